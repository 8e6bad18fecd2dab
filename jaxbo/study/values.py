"""Converts between the user's own Python values and float64 columns."""

import collections
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbo.codec import Codec
from jaxbo.layout import Slot, numeric, parameters, path_name
from jaxbo.space import Box, Choice


def stable_repr(value: Any) -> str:
    """A repr that is the same in the next process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def native(value: Any) -> Any:
    """Any library's array or number as Python's, even a tensor on a GPU or with a gradient."""
    if hasattr(value, "tolist") and not isinstance(value, type):  # An option may be np.float32.
        return value.tolist()
    other = isinstance(value, numbers.Number) and not isinstance(value, int | complex)
    return float(value) if other else value


def labels(options: Sequence[Any]) -> list[str]:
    """What identifies each option in a file: a function's or class's name, else its repr."""
    names = [getattr(o, "__qualname__", None) or stable_repr(_plain(o)) for o in options]
    counts = collections.Counter(names)
    return [
        f"{getattr(option, '__module__', '')}.{name}" if counts[name] > 1 else name
        for option, name in zip(options, names, strict=True)
    ]


def _index(name: str, options: Sequence[Any], value: Any) -> int:
    """Which option `value` is. The looser tests undo what tables and CSV files do to values."""
    value = _plain(value)

    def equal(option: Any) -> bool:
        try:
            return bool(np.all(option == value)) and np.shape(option) == np.shape(value)
        except ValueError:
            return option == value if isinstance(option, list | tuple) else False

    blank = isinstance(value, str | float) and str(value).strip() in ("", "nan")
    scalar = native(value)

    def rounded(option: Any) -> bool:
        floats = isinstance(option, float) and isinstance(scalar, float)
        return floats and math.isclose(option, scalar, rel_tol=2**-23)

    labelled = list(zip(options, labels(options), strict=True))
    for matches in (
        lambda option, label: option is value,
        lambda option, label: type(option) is type(value) and equal(option),
        lambda option, label: (
            isinstance(option, bool) == isinstance(scalar, bool) and equal(option)
        ),
        lambda option, label: rounded(option),
        lambda option, label: str(value).strip() == (option if isinstance(option, str) else label),
        lambda option, label: blank and option is None,
    ):
        for index, (option, label) in enumerate(labelled):
            if matches(_plain(option), label):
                return index
    raise ValueError(f"{name}: {value!r} is not one of {', '.join(labels(options))}")


class Values:
    """A space on the host. A point is a float64 vector in the user's units, a choice its index."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.codec = Codec.of(space, np.float64)
        self.layout = self.codec.layout
        named, _ = parameters(space)
        self.options = {name: list(p.options) for name, p in named if isinstance(p, Choice)}

    def value(self, slot: Slot, piece: np.ndarray) -> Any:
        """One slot's columns as the user's value."""
        if slot.kind is Box:
            return piece.copy()
        if slot.kind is Choice:
            return self.options[slot.name][int(piece)]
        return int(piece) if slot.integer else float(piece)

    def params(self, x: np.ndarray) -> Any:
        """A point in the structure of the space."""
        pieces = zip(self.layout.slots, self.layout.pieces(x), strict=True)
        return self.layout.tree.unflatten([self.value(slot, piece) for slot, piece in pieces])

    def decode(self, u: np.ndarray) -> np.ndarray:
        """The point for u (d,) in the unit cube."""
        return self._tidy(self.codec.decode(u.astype(np.float64)))

    def _tidy(self, x: np.ndarray) -> np.ndarray:
        """x on its grid and within its bounds, with 0.3 where 3 × 0.1 is 0.30000000000000004."""
        low, high, step = self.codec.low, self.codec.high, self.codec.step
        for i in (slot.start for slot in self.layout.slots if slot.stepped and not slot.integer):
            level = low[i] + np.round((x[i] - low[i]) / step[i]) * step[i]
            x[i] = round(float(level), 10 - int(np.log10(step[i]))) + 0.0
        return np.clip(x, low, high)

    def columns(self, values: list[Any]) -> np.ndarray:
        """One value per slot, checked, as a point."""
        values = [
            _index(slot.name, self.options[slot.name], value) if slot.options else native(value)
            for slot, value in zip(self.layout.slots, values, strict=True)
        ]
        x = self.layout.flatten(self.layout.arrays(values), np.float64, np)
        self.codec.throw(self.codec.point_fault(x), x)
        return self._tidy(x)

    def point(self, params: Any) -> np.ndarray:
        """The checked point for params in the structure of the space."""
        return self.columns(self.layout.split(params))

    def partial(self, params: Any) -> np.ndarray:
        """Like `point` for some of the parameters, nested or by dotted name; the rest are NaN."""
        slots = self.layout.slots
        names = {slot.name for slot in slots}
        if isinstance(self.space, Box | Choice):
            given = {"x": params}
        else:
            pairs = jax.tree.leaves_with_path(
                params,
                lambda path, value: value is None or (bool(path) and path_name(path) in names),
                is_leaf_takes_path=True,
            )
            given = {path_name(path): value for path, value in pairs}
        if unknown := sorted(given.keys() - names):
            raise ValueError(
                f"unknown parameter {', '.join(unknown)}: the space has {sorted(names)}"
            )
        lowest = map(self.value, slots, self.layout.pieces(self.codec.low))
        x = self.columns([given.get(s.name, low) for s, low in zip(slots, lowest, strict=True)])
        return np.where(
            np.repeat([s.name in given for s in slots], [s.size for s in slots]), x, np.nan
        )


def outcome(value: Any) -> float:
    """A result as a float."""
    array = numeric("the result", native(value))
    if array.size != 1:
        raise ValueError(f"the result must be one value, but has shape {array.shape}")
    return float(array.item())
