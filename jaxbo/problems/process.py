"""Running an outside program so that nothing it starts outlives the call."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path


def run(executable: Path, folder: Path, timeout: float) -> str:
    """Run `executable` in `folder`; a crash raises RuntimeError and a hang TimeoutError.

    Returns a sentence quoting the end of what it printed, for the caller's own errors.
    """
    # A file, because a pipe could fill up, or be held open by a child.
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [executable],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        finished = _wait_then_kill(process, timeout)
        log.seek(max(0, log.seek(0, os.SEEK_END) - 500))
        tail = log.read().decode(errors="replace").strip()
    printed = f"It printed {tail!r}." if tail else "It printed nothing."
    if not finished:
        raise TimeoutError(f"{executable} was killed at its timeout of {timeout:g} s. {printed}")
    if (status := process.returncode) < 0:
        cause = f"signal {-status} ({signal.strsignal(-status)})"
        raise RuntimeError(f"{executable} crashed with {cause}. {printed}")
    if status:
        raise RuntimeError(f"{executable} failed with exit status {status}. {printed}")
    return printed


def _wait_then_kill(process: subprocess.Popen, timeout: float) -> bool:
    """Whether it ended in time. Its children are killed either way, and on Ctrl-C too."""
    try:
        # Popen.wait with a timeout polls, which would add up to 50 ms to each call.
        waiter = threading.Thread(target=process.wait, daemon=True)
        waiter.start()
        waiter.join(min(timeout, threading.TIMEOUT_MAX))
        return not waiter.is_alive()
    finally:
        if sys.platform != "win32":
            # A group that has already ended gives the first on Linux and the second on macOS.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        elif process.returncode is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        process.wait()
