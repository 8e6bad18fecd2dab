"""Runs a task in a virtual environment of its own, which it makes beside this file if needed.

python run.py demo    optimise a 200-dimensional function
python run.py test    run the tests; further arguments go to pytest
python run.py lint    run ruff and mypy
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TASKS = {  # What to install, and what to run with Python.
    "demo": (".", ["examples/high_dimensional.py"]),
    "test": (".[test]", ["-m pytest -n auto --maxprocesses 8 --dist loadfile"]),
    "lint": (".[test,lint]", ["-m ruff check", "-m ruff format --check", "-m mypy"]),
}


def call(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def prepare(requirement: str) -> Path:
    """The Python of an environment that has `requirement`, as pyproject.toml now defines it."""
    home = ROOT / ".venv-{}.{}".format(*sys.version_info)
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, definition = home / f"installed{requirement}txt", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != definition:
        print(f"Installing into {home.name}, which takes a minute the first time.", flush=True)
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
        call(python, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", requirement)
        stamp.write_bytes(definition)
    return python


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, commands = TASKS[sys.argv[1]]
    python = prepare(requirement)
    for command in commands:
        call(python, *command.split(), *sys.argv[2:])
