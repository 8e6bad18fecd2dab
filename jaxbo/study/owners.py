"""Tells whether the `optimize` call that took a trial is still alive.

While a trial runs, its call locks an empty file beside the study, and the operating system frees
the lock when the process dies. Unlike a process ID or a heartbeat, that holds across containers and
long trials. SQLite takes the lock, because it does so alike on every platform and between threads.
It is also lost if the file is deleted or its process reads it, so "dead" is only a presumption.
"""

import contextlib
import glob
import sqlite3
import uuid
from pathlib import Path


def _file(study: Path, name: str) -> Path:
    return study.with_name(f"{study.name}-worker-{name}")


def _lock(file: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{file.as_uri()}?mode={mode}", timeout=0, uri=True)
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def alive(study: Path, name: str) -> bool:
    """Whether owner `name` holds its lock. Removes the file of one that does not."""
    file = _file(study, name)
    try:
        _lock(file, "rw").close()
    except sqlite3.OperationalError:
        return file.exists()
    with contextlib.suppress(OSError):  # The folder may be read-only.
        file.unlink()
    return False


def claim(study: Path | None, until: contextlib.ExitStack) -> str:
    """Becomes a new owner until the stack closes. Call it inside a transaction on the study."""
    name = uuid.uuid4().hex
    if study is None:
        return name
    for stale in glob.glob(glob.escape(str(_file(study, ""))) + "[0-9a-f]" * 32):
        alive(study, stale[-32:])
    until.callback(_file(study, name).unlink, missing_ok=True)
    until.callback(_lock(_file(study, name), "rwc").close)
    return name
