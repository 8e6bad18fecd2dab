"""Converts between the user's units and the unit cube.

The same code runs on JAX arrays in the core and on float64 NumPy arrays in a `Study`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbo import conditions
from jaxbo.cube import Cube
from jaxbo.errors import COLUMN, Fault, exception
from jaxbo.layout import Layout
from jaxbo.linear import System
from jaxbo.polytope import Polytope
from jaxbo.space import Linear
from jaxbo.tracing import traced


def _first_fault(xp: Any, checks: dict[Fault, Any]) -> Any:
    """The error code of the first column (d,) that fails a check, or 0."""
    if xp is np and not any(failed.any() for failed in checks.values()):
        return np.int32(0)
    faults = xp.select(list(checks.values()), [int(fault) for fault in checks], 0)
    codes = xp.where(faults > 0, faults + COLUMN * xp.arange(len(faults)), 0)
    return codes[xp.argmax(faults > 0)].astype(np.int32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Codec:
    """The bounds of every column. A `Choice` runs from 0 to its last index."""

    low: Any  # (d,)
    high: Any  # (d,)
    step: Any  # (d,) 0 where continuous
    layout: Layout = dataclasses.field(metadata={"static": True})
    linear: System | None = None

    @classmethod
    def of(cls, space: Any, dtype: Any, linear: Sequence[Linear] = ()) -> "Codec":
        """The codec of a space to be held in `dtype`: checked and in float64, unless traced."""
        layout, bounds = Layout.parse(space)
        system, _ = System.of(layout, linear), layout.rules  # That refuses a circle of them.
        xp, wide = (jnp, dtype) if traced((bounds, system)) else (np, np.float64)
        low, high, step = (
            layout.flatten(
                [xp.broadcast_to(b, s.shape) for s, b in zip(layout.slots, side, strict=True)],
                wide,
                xp,
            )
            for side in zip(*bounds, strict=True)
        )
        codec = cls(low, high, step, layout, system)
        if xp is np:
            with np.errstate(all="ignore"):
                codec.throw(codec.bounds_fault(dtype))
            if system is not None:
                system.require_solution(low, high, step)
        return codec

    @property
    def _xp(self) -> Any:
        return self.low.__array_namespace__()

    def _warp(self, x: Any) -> Any:
        log, xp = self.layout.flags["log"], self._xp
        return xp.where(log, xp.log(xp.where(log, x, 1)), x) if log.any() else x

    def _rounding(self, dtype: Any) -> Any:
        """The gap between neighbouring values of `dtype`, as a share of each column's range."""
        xp, low, high, info = (
            self._xp,
            self._warp(self.low),
            self._warp(self.high),
            jnp.finfo(dtype),
        )
        size = xp.maximum(abs(low), abs(high)) + self.layout.flags["log"]
        return (info.eps * size + info.tiny) / xp.where(high > low, high - low, xp.inf)

    def _steps(self, x: Any) -> tuple[Any, Any]:
        """How many steps x is above low, and the error that rounding may have put in that."""
        xp, step = self._xp, self._xp.where(self.step > 0, self.step, 1)
        error = 2 * xp.finfo(step.dtype).eps * (abs(x) + abs(self.low)) / step
        return (x - self.low) / step, xp.where(
            self.layout.flags["integer"], 0, xp.minimum(error, 0.25)
        )

    def bounds_fault(self, dtype: Any) -> Any:
        """The error code for these bounds in `dtype`."""
        xp, flags, info = self._xp, self.layout.flags, jnp.finfo(dtype)
        low, high, step = self.low, self.high, self.step
        size = xp.maximum(abs(low), abs(high))
        fractional = (low % 1 != 0) | (high % 1 != 0) | (step % 1 != 0)
        too_fine = info.eps * size > xp.where(flags["integer"], 2, step / 8)
        underflows = flags["log"] & (low < info.tiny)
        checks = {
            Fault.NOT_FINITE: ~(xp.maximum(size, high - low) <= info.max),
            Fault.REVERSED: low > high,
            Fault.LOG_OF_ZERO: flags["log"] & (low <= 0),
            Fault.BAD_STEP: flags["stepped"] & ~(step > 0) | flags["integer"] & fractional,
            Fault.UNRESOLVED: xp.where(flags["stepped"], too_fine, self._rounding(dtype) > 1e-3)
            | underflows,
        }
        return _first_fault(xp, checks)

    def point_fault(self, x: Any, slack: Any = 0.0) -> Any:
        """The error code for a point (d,), which may overshoot by `slack` of a continuous range."""
        fault = self.range_fault(self.canonical(x), slack)
        if self.linear is None:
            return fault
        return self._xp.where(fault == 0, self.linear_fault(x, slack), fault)

    def linear_fault(self, x: Any, slack: Any = 0.0) -> Any:
        """The same for the linear constraints alone, less those that have a NaN term."""
        assert self.linear is not None
        xp, unknown = self._xp, self._xp.isnan(x)
        x, room = xp.where(unknown, 0, x), xp.where(self.step > 0, 0, self.high - self.low)
        size = xp.where(self.step > 0, abs(x) / 100, abs(x) + room * ~self.layout.flags["log"])
        broken = self.linear.broken(x, size, slack * xp.where(self.layout.flags["log"], size, room))
        judged = ~xp.any((self.linear.matrix != 0) & unknown, axis=1)
        return _first_fault(xp, {Fault.LINEAR: broken & judged})

    def range_fault(self, x: Any, slack: Any = 0.0) -> Any:
        """The same for the bounds and steps alone."""
        xp, stepped = self._xp, self.layout.flags["stepped"]
        log = self.layout.flags["log"]
        with np.errstate(all="ignore"):
            low, high, warped = self._warp(self.low), self._warp(self.high), self._warp(x)
            # A bound that went through float32 on the user's side is still in range.
            cast = 2**-22 * (xp.maximum(abs(low), abs(high)) + log)
            cast = xp.where(high > low, xp.minimum(cast, (high - low) / 100), cast)
            margin = cast + xp.where(stepped, 0, slack * (high - low))
            margin = xp.where(self.layout.flags["integer"], 0, margin)
            steps, error = self._steps(x)
            checks = {
                Fault.OUTSIDE: ~((warped >= low - margin) & (warped <= high + margin)),
                Fault.OFF_GRID: stepped & (abs(steps - xp.round(steps)) > 1e-3 + error),
            }
        return _first_fault(xp, checks)

    def throw(self, code: Any, x: Any = None) -> None:
        """Raises the exception for an error code, unless it is 0."""
        column, fault = divmod(int(code), COLUMN)
        if fault == Fault.LINEAR:
            assert self.linear is not None
            row, low, high = (np.asarray(part)[column] for part in jax.tree.leaves(self.linear))
            total = "" if x is None else f": its sum is {row @ np.nan_to_num(x):.9g}"
            raise exception(fault, f"{column} (low {low}, high {high}){total}")
        if fault:
            value = "" if x is None else f" = {x[column]!s}"
            bounds = (
                f" (low {np.asarray(self.low)[column]!s}, high {np.asarray(self.high)[column]!s})"
            )
            raise exception(fault, self.layout.columns[column] + value + bounds)

    def cube(self, dtype: Any = None, noisy: bool = False) -> Cube:
        """The space as methods see it, in `dtype`. If `noisy`, no two points count as the same."""
        xp, flags, dtype = self._xp, self.layout.flags, dtype or self.low.dtype
        levels = curve = xp.zeros_like(self.low)
        finest = max(64 * float(jnp.finfo(dtype).eps), 1e-8)
        resolution = xp.maximum(2 * self._rounding(self.low.dtype), finest)
        if flags["stepped"].any():
            steps, error = self._steps(self.high)
            levels = xp.where(flags["stepped"], xp.floor(steps + error) + 1, levels)
            curve = xp.where(flags["log"], self.step / xp.where(flags["log"], self.low, 1), 0)
            resolution = xp.where(flags["stepped"], 1e-6, resolution)
        margin = ((self.low == self.high) & ~flags["stepped"]).astype(dtype) / 2
        polytope = None
        if self.linear is not None:
            span = xp.where(flags["stepped"], (levels - 1) * self.step, self.high - self.low)
            stretch = self._warp(self.high) - self._warp(self.low)
            stretch = xp.where(flags["log"] & ~flags["stepped"], stretch, 0)
            polytope = Polytope.of(self.linear, self.low, span, self.step, stretch, dtype)
        rules = self.layout.rules
        return Cube(
            low=margin,
            high=1 - margin,
            levels=levels.astype(dtype),
            curve=curve.astype(dtype),
            resolution=(-resolution if noisy else resolution).astype(dtype),
            discrete=tuple(slot.start for slot in self.layout.slots if slot.stepped),
            choices=tuple((slot.start, slot.options) for slot in self.layout.slots if slot.options),
            rules=rules,
            numbering=(self.low.astype(dtype), self.step.astype(dtype)) if rules else None,
            polytope=polytope,
        )

    def canonical(self, x: Any) -> Any:
        """Columns (..., d) with each inactive one at the middle of its range."""
        if not self.layout.rules:
            return x
        middle = self.decode(self._xp.full_like(self.low, 0.5))
        return self._xp.where(conditions.active(self.layout.rules, x), x, middle)

    def encode(self, x: Any) -> Any:
        """Points in the user's units (..., d) to the unit cube."""
        return self.encode_each(self.canonical(x))

    def encode_each(self, x: Any) -> Any:
        """The same for each column alone, active or not."""
        xp, stepped = self._xp, self.layout.flags["stepped"]
        low, high = self._warp(self.low), self._warp(self.high)
        u = xp.where(high > low, (self._warp(x) - low) / xp.where(high > low, high - low, 1), 0.5)
        if stepped.any():
            u = xp.where(stepped, self.cube().centre(xp.round(self._steps(x)[0])), u)
        return u

    def decode(self, u: Any) -> Any:
        """Points of the unit cube (..., d) to the user's units. The bounds come back exactly."""
        xp, flags = self._xp, self.layout.flags
        low, high = self._warp(self.low), self._warp(self.high)
        x = low + u * (high - low)
        if flags["log"].any():
            x = xp.where(flags["log"], xp.exp(xp.where(flags["log"], x, 0)), x)
        x = xp.where(u <= 0, self.low, xp.where(u >= 1, self.high, x))
        if flags["stepped"].any():
            x = xp.where(flags["stepped"], self.low + self.cube().level(u) * self.step, x)
        return xp.clip(x, self.low, self.high)
