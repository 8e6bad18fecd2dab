"""What every benchmark problem shares."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxbo.space import Box


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """A function to minimise over the unit cube; call it on a point of shape (dim,).

    `optimum` is the lowest value and `argmin`, of shape (dim,), a point that attains it.
    Both are None where they are unknown.
    """

    name: str
    dim: int
    function: Callable[[Any], Any] = dataclasses.field(repr=False)
    optimum: float | None = None
    argmin: np.ndarray | None = dataclasses.field(default=None, repr=False)

    @property
    def space(self) -> Box:
        """The unit cube."""
        return Box(np.zeros(self.dim), np.ones(self.dim))

    def __call__(self, x: Any) -> Any:
        return self.function(self._point(x))

    def _point(self, x: Any) -> Any:
        if not hasattr(x, "__array_namespace__"):
            x = np.asarray(x, dtype=float)
        if x.shape != (self.dim,):
            raise ValueError(
                f"{self.name} takes one point of shape ({self.dim},), but got shape {x.shape}."
            )
        return x


@contextlib.contextmanager
def needs_extra(problem: str, packages: str, extra: str) -> Iterator[None]:
    """Turn a failed import into advice on installing the extra."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'{problem} needs {packages}: run `pip install ".[{extra}]"` in a clone of jaxbo.'
        ) from error


def one_blas_thread() -> contextlib.AbstractContextManager:
    """On small matrices, BLAS threads cost several times what they save."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> Any:
    """Cached because finding the pools takes longer than an evaluation."""
    from threadpoolctl import ThreadpoolController  # Installed with scikit-learn.

    return ThreadpoolController()


def read_data(path: Path, parse: Callable[[str], Any], origin: str) -> Any:
    """Apply `parse` to a data file's text; a failure names the file, the cause and `origin`."""
    path = path.expanduser()
    if path.parent.is_file():
        raise NotADirectoryError(f"{path.parent} is a file: name the folder holding {path.name}.")
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path.name} in {path.parent}. {origin}")
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot use {path}: it is not UTF-8 text. {origin}") from error
    except ValueError as error:
        raise ValueError(f"Cannot use {path}: {error}. {origin}") from error
