"""What users write to describe a search space: these four, or any pytree of them.

Bounds are pytree leaves, so `vmap` can give each study its own. They are checked when a search
starts, where an error can name the parameter.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Box:
    """An array of real numbers. `low` and `high` have its shape, or one of them is a scalar."""

    low: Any
    high: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Float:
    """A real number from `low` to `high`; with `step`, one of low, low + step, … up to `high`."""

    low: Any
    high: Any
    _: dataclasses.KW_ONLY
    log: bool = dataclasses.field(default=False, metadata={"static": True})
    step: Any = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Int:
    """One of low, low + step, … up to and including `high`."""

    low: Any
    high: Any
    _: dataclasses.KW_ONLY
    log: bool = dataclasses.field(default=False, metadata={"static": True})
    step: Any = 1


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """One of `options`, which may be any objects and have no order."""

    options: Sequence[Any]


Parameter = Box | Float | Int | Choice
