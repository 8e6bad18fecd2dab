"""Mopta08 (Jones 2008): the mass of a car under 68 constraints, from an outside program."""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxbo.problems.problem import Problem
from jaxbo.problems.process import run
from jaxbo.problems.table import parse_numbers

_OUTPUTS = 1 + 68
_ORIGIN = (
    "Download the build for this machine, such as mopta08_elf64.bin for 64-bit Linux, from "
    "https://leonard.papenmeier.io/2023/02/09/mopta08-executables.html"
)


class Evaluation(NamedTuple):
    """All that one run of the executable gives."""

    objective: float
    constraints: np.ndarray  # (68,), each met at 0 or below.

    @property
    def value(self) -> float:
        """f + 10 Σ max(0, gᵢ), the penalty of Eriksson and Jankowiak 2021."""
        return float(self.objective + 10 * np.maximum(self.constraints, 0).sum())


@dataclasses.dataclass(frozen=True, eq=False)
class Mopta08(Problem):
    """A problem whose value has parts, which `evaluate` gives."""

    simulate: Callable[[Any], Evaluation] = dataclasses.field(repr=False, kw_only=True)

    def evaluate(self, x: Any) -> Evaluation:
        """The `objective`, `constraints` and penalised `value` at a point of shape (124,)."""
        return self.simulate(self._point(x))


def mopta08(executable: str | Path, timeout: float = 60.0) -> Mopta08:
    """The penalised mass, from one run of `executable` a call. Cannot be traced by JAX.

    A crash or bad output raises RuntimeError. After `timeout` seconds the run is killed, with
    its children, and TimeoutError is raised.
    """
    if not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, but got {timeout!r}.")
    # Absolute, because it is started from another folder.
    path = Path(executable).expanduser().absolute()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name the executable itself. {_ORIGIN}")
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path.name} in {path.parent}. {_ORIGIN}")
    if not os.access(path, os.X_OK):
        raise PermissionError(f"{path} is not executable: run `chmod +x` on it.")
    simulate = functools.partial(_simulate, path, timeout)
    return Mopta08("mopta08", 124, functools.partial(_value, simulate), simulate=simulate)


def _value(simulate: Callable[[Any], Evaluation], x: Any) -> float:
    return simulate(x).value


def _simulate(executable: Path, timeout: float, x: Any) -> Evaluation:
    x = np.asarray(x, dtype=float)
    outputs = (
        _exchange(executable, timeout, x) if np.isfinite(x).all() else np.full(_OUTPUTS, np.nan)
    )
    return Evaluation(float(outputs[0]), outputs[1:])


def _exchange(executable: Path, timeout: float, x: np.ndarray) -> np.ndarray:
    # The file names are fixed, so calls that shared a folder could read each other's output.
    with tempfile.TemporaryDirectory(prefix="mopta08-") as name:
        folder = Path(name)
        (folder / "input.txt").write_text("".join(f"{value!r}\n" for value in x.tolist()))
        try:
            printed = run(executable, folder, timeout)
        except TimeoutError:  # An OSError too, but no sign of a wrong build.
            raise
        except OSError as error:
            raise RuntimeError(f"Cannot start {executable}: {error.strerror}. {_ORIGIN}") from error
        try:
            return parse_numbers((folder / "output.txt").read_text("utf-8-sig").split(), _OUTPUTS)
        except FileNotFoundError:
            raise RuntimeError(f"{executable} wrote no output.txt. {printed}") from None
        except ValueError as error:
            raise RuntimeError(
                f"{executable} wrote an output.txt that is not {_OUTPUTS} finite numbers, the "
                f"objective and then the constraints ({error}). {printed}"
            ) from error
