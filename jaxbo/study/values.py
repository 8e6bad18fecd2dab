"""Converts between the user's own Python values and float64 columns."""

import collections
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

    blank = isinstance(value, float) and np.isnan(value)
    labelled = list(zip(options, labels(options), strict=True))
    for matches in (
        lambda option, label: option is value,
        lambda option, label: type(option) is type(value) and equal(option),
        lambda option, label: isinstance(option, bool) == isinstance(value, bool) and equal(option),
        lambda option, label: isinstance(value, str) and value == label,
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
        """The point for u (d,), with 0.3 where 3 × 0.1 would give 0.30000000000000004."""
        x = self.codec.decode(u.astype(np.float64))
        for slot in self.layout.slots:
            if slot.stepped and not slot.integer:
                i = slot.start
                tidy = round(float(x[i]), 10 - int(np.log10(self.codec.step[i])))
                x[i] = np.clip(tidy + 0.0, self.codec.low[i], self.codec.high[i])
        return x

    def columns(self, values: list[Any]) -> np.ndarray:
        """One value per slot, checked, as a point."""
        values = [
            _index(slot.name, self.options[slot.name], value) if slot.kind is Choice else value
            for slot, value in zip(self.layout.slots, values, strict=True)
        ]
        x = self.layout.flatten(self.layout.arrays(values), np.float64, np)
        self.codec.throw(self.codec.point_fault(x), x)
        return x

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
                lambda path, _: bool(path) and path_name(path) in names,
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
    array = numeric("the result", value)
    if array.size != 1:
        raise ValueError(f"the result must be one value, but has shape {array.shape}")
    return float(array.item())
