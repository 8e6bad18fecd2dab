"""The structure of a space: how a user's pytree lies in one flat vector of columns."""

import dataclasses
import functools
import graphlib
import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbo.batching import concatenate
from jaxbo.conditions import Rule
from jaxbo.limits import require_dimensions
from jaxbo.options import index_of
from jaxbo.space import Box, Choice, Float, Int, Parameter
from jaxbo.tracing import traced


@dataclasses.dataclass(frozen=True)
class Slot:
    """One `Box`, `Float`, `Int` or `Choice`, without its bounds."""

    name: str  # such as "optimiser.lr"; "x" if the space is this slot alone
    kind: type
    start: int  # its first column
    shape: tuple[int, ...] = ()
    log: bool = False
    stepped: bool = False
    options: int = 0
    when: tuple[tuple[str, tuple[int, ...]], ...] = ()  # its parents, and the values it needs

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def integer(self) -> bool:
        return self.kind in (Int, Choice)


def path_name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".") or "x"


def numeric(name: str, value: Any) -> Any:
    """`value` as an array of real numbers. JAX arrays and tracers stay in JAX."""
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        array: Any = value if isinstance(value, jax.Array) else jax.numpy.asarray(value)
    else:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if not (jax.numpy.issubdtype(array.dtype, np.floating) or array.dtype.kind in "biu"):
        raise TypeError(f"{name}: expected real numbers, got {value!r}")
    return array


def _parse(name: str, start: int, parameter: Any) -> tuple[Slot, tuple[Any, Any, Any]]:
    if not isinstance(parameter, Parameter):
        raise TypeError(
            f"{name}: expected a Box, Float, Int or Choice, got {parameter!r}. Write a range as "
            "Float(low, high), several as Box(lows, highs), and options as Choice([...])"
        )
    if isinstance(parameter, Choice):
        options = parameter.options
        if isinstance(options, str) or not isinstance(options, Sequence | np.ndarray):
            raise TypeError(f"{name}: a Choice takes a list of options, got {options!r}")
        if len(options) == 0:
            raise ValueError(f"{name}: a Choice needs at least one option")
        return Slot(name, Choice, start, stepped=True, options=len(options)), (
            0,
            len(options) - 1,
            1,
        )
    low, high = numeric(name, parameter.low), numeric(name, parameter.high)
    if isinstance(parameter, Box):
        if low.shape != high.shape and low.shape and high.shape:
            raise ValueError(f"{name}: low has shape {low.shape} but high has shape {high.shape}")
        return Slot(name, Box, start, low.shape or high.shape), (low, high, 0)
    stepped = parameter.step is not None or isinstance(parameter, Int)
    step = numeric(name, parameter.step) if stepped else np.asarray(0)
    if low.shape or high.shape or step.shape:
        raise ValueError(f"{name}: a Float or Int takes scalars; use a Box for an array")
    kind = Int if isinstance(parameter, Int) else Float
    return Slot(name, kind, start, log=parameter.log, stepped=stepped), (low, high, step)


def _needs(name: str, when: Any, named: dict[str, Any]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """A parameter's `when`, checked, with options as their indices."""
    if when is not None and not (
        isinstance(when, tuple) and all(isinstance(p, tuple) for p in when)
    ):
        raise TypeError(f'{name}: when must be a dict such as {{"optimiser": "sgd"}}, got {when!r}')
    needs = []
    for parent, values in when or ():
        above = named.get(parent)
        if not isinstance(above, Choice | Int):
            parents = [n for n, p in named.items() if isinstance(p, Choice | Int)]
            raise ValueError(f"{name}: when names {parent!r}, not a Choice or an Int of {parents}")
        if not values:
            raise ValueError(f"{name}: when gives no value for {parent}")
        if isinstance(above, Choice):
            values = [index_of(f"{name}: when {parent}", above.options, v) for v in values]
        elif not traced(above):
            levels = range(int(above.low), int(above.high) + 1, int(above.step) or 1)
            if never := [v for v in values if not isinstance(v, numbers.Real) or v not in levels]:
                raise ValueError(
                    f"{name}: when asks for {parent} = {never[0]!r}, which it never is. "
                    "For several values, give a list"
                )
        needs.append((parent, tuple(sorted({int(v) for v in values}))))
    return tuple(sorted(needs))


def parameters(space: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The named parameters of a space, and its tree structure."""
    pairs, tree = jax.tree.flatten_with_path(space, lambda node: isinstance(node, Parameter))
    return [(path_name(path), parameter) for path, parameter in pairs], tree


@dataclasses.dataclass(frozen=True)
class Layout:
    """Static and compared by value, so spaces that differ only in bounds share a compilation."""

    tree: Any
    slots: tuple[Slot, ...]

    @classmethod
    def parse(cls, space: Any) -> tuple["Layout", list[tuple[Any, Any, Any]]]:
        """The layout of a space, and each slot's (low, high, step)."""
        named, tree = parameters(space)
        slots: list[Slot] = []
        bounds, start = [], 0
        for name, parameter in named:
            slot, limits = _parse(name, start, parameter)
            if slot.size == 0:
                raise ValueError(f"{name}: the Box is empty")
            if any(name == other.name for other in slots):
                raise ValueError(f"{name}: two parameters have this name")
            slots.append(slot)
            bounds.append(limits)
            start += slot.size
        if not slots:
            raise ValueError("the space is empty: it needs at least one Box, Float, Int or Choice")
        require_dimensions(start)
        by_name = dict(named)
        needs = [_needs(name, parameter.when, by_name) for name, parameter in named]
        slots = [
            dataclasses.replace(s, when=n) if n else s for s, n in zip(slots, needs, strict=True)
        ]
        return cls(tree, tuple(slots)), bounds

    @functools.cached_property
    def sizes(self) -> tuple[int, int]:
        """The number of columns; and of those that a model sees, with one more for each option."""
        dim = sum(slot.size for slot in self.slots)
        return dim, dim + sum(slot.options for slot in self.slots)

    @functools.cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The slots' conditions, those of parents first."""
        slots = {slot.name: slot for slot in self.slots}
        parents = {slot.name: [name for name, _ in slot.when] for slot in self.slots if slot.when}
        try:
            order = [slots[name] for name in graphlib.TopologicalSorter(parents).static_order()]
        except graphlib.CycleError as error:
            raise ValueError(f"the conditions go in a circle: {', '.join(error.args[1])}") from None
        return tuple(
            Rule(slot.start, slot.start + slot.size, slots[parent].start, values)
            for slot in order
            for parent, values in slot.when
        )

    @functools.cached_property
    def flags(self) -> dict[str, np.ndarray]:
        """Which columns are `log`, `stepped` and `integer`."""
        sizes = [slot.size for slot in self.slots]
        return {
            flag: np.repeat([getattr(slot, flag) for slot in self.slots], sizes)
            for flag in ("log", "stepped", "integer")
        }

    @functools.cached_property
    def columns(self) -> list[str]:
        """A name for each column, such as "lr" or "w[2, 0]"."""
        return [
            slot.name + (str(list(index)) if index else "")
            for slot in self.slots
            for index in itertools.product(*map(range, slot.shape))
        ]

    def named(self, part: Any) -> dict[str, Any]:
        """What `part` holds for some of the slots, nested or by dotted name."""
        names = {slot.name for slot in self.slots}
        if self.tree.num_nodes == 1 and self.slots[0].kind in (Box, Choice):
            by_name = self.slots[0].kind is Box and isinstance(part, dict)
            return part if by_name and part.keys() <= names else {"x": part}
        pairs = jax.tree.leaves_with_path(
            part,
            lambda path, value: value is None or (bool(path) and path_name(path) in names),
            is_leaf_takes_path=True,
        )
        given = {path_name(path): value for path, value in pairs}
        if unknown := sorted(given.keys() - names):
            raise ValueError(
                f"unknown parameter {', '.join(unknown)}: the space has {sorted(names)}"
            )
        return given

    def split(self, point: Any) -> list[Any]:
        """What `point` holds for each slot."""
        try:
            return self.tree.flatten_up_to(point)
        except ValueError as error:
            given = [
                path_name(path) + "."
                for path, _ in jax.tree.leaves_with_path(point, lambda v: v is None)
            ]
            wanted = [slot.name + "." for slot in self.slots]
            missing = [w[:-1] for w in wanted if not any(g.startswith(w) for g in given)]
            unknown = [g[:-1] for g in given if not g.startswith(tuple(wanted))]
            found = {"missing": missing, "unknown": unknown}
            causes = "; ".join(f"{k} {', '.join(names)}" for k, names in found.items() if names)
            raise ValueError(f"the point does not match the space: {causes or error}") from None

    def arrays(self, values: list[Any], batch_axes: int | None = 0) -> list[Any]:
        """One checked array per slot, all with the same `batch_axes` leading axes (None: any)."""
        arrays = [numeric(slot.name, value) for slot, value in zip(self.slots, values, strict=True)]
        if batch_axes is None:
            batch_axes = max(arrays[0].ndim - len(self.slots[0].shape), 0)
        batch = arrays[0].shape[:batch_axes]
        for slot, array in zip(self.slots, arrays, strict=True):
            if array.shape != batch + slot.shape or len(batch) < batch_axes:
                rows = " after one leading axis of common length" if batch_axes else ""
                raise ValueError(
                    f"{slot.name}: expected shape {slot.shape}{rows}, got {array.shape}"
                )
        return arrays

    def flatten(self, arrays: list[Any], dtype: Any, xp: Any) -> Any:
        """Checked arrays as columns (..., d)."""
        batch = arrays[0].shape[: arrays[0].ndim - len(self.slots[0].shape)]
        pairs = zip(self.slots, arrays, strict=True)
        return concatenate([xp.asarray(a, dtype).reshape(*batch, s.size) for s, a in pairs], xp)

    def pieces(self, columns: Any) -> list[Any]:
        """Columns (..., d) as one array per slot."""
        batch = columns.shape[:-1]
        return [
            columns[..., s.start : s.start + s.size].reshape(batch + s.shape) for s in self.slots
        ]

    def unflatten(self, columns: Any) -> Any:
        """Columns (..., d) as a pytree of arrays, with integers for an `Int` or a `Choice`."""
        pairs = zip(self.slots, self.pieces(columns), strict=True)
        return self.tree.unflatten([a.astype(int) if slot.integer else a for slot, a in pairs])
