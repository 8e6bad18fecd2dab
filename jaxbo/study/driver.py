"""Runs a method on a table of trials. Exact values stay on the host; JAX gets the unit cube."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbo import limits, search
from jaxbo.buckets import bucket
from jaxbo.cube import Cube
from jaxbo.history import History
from jaxbo.protocols import Method
from jaxbo.study.values import Values
from jaxbo.tracing import compiled


def trial_key(seed: Any, number: Any) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), number)


@compiled("method", "budget")
def _init(method: Method, cube: Cube, seed: Any, budget: int | None) -> Any:
    return method.init(cube, jax.random.wrap_key_data(seed, impl="threefry2x32"), budget)


@compiled("method")
def _suggest(
    method: Method, memory: Any, history: History, cube: Cube, seed: Any, number: Any
) -> tuple[Any, Array, Array, Array]:
    key = trial_key(seed, number)
    memory, u, fault, report = search.suggest(method, memory, history, cube, key)
    return memory, u, fault, report.pack()


class Suggestion(NamedTuple):
    x: np.ndarray
    memory: Any  # to keep if the point is taken
    report: Array | None  # packed `Diagnostics`; None if the method had no say


class Driver:
    """A method and a space. Its tables hold NumPy arrays, with exact outcomes to be minimised."""

    def __init__(
        self, values: Values, method: Method, seed: int, noisy: bool, budget: int | None
    ) -> None:
        self.values, self.method, self._room = values, method, 0
        self.seed = np.random.SeedSequence(seed).generate_state(2)
        self.dtype = jnp.result_type(float)
        self.require_room(budget or 0)
        self.cube = values.codec.cube(self.dtype, noisy)
        self.first = jax.device_get(_init(method, self.cube, self.seed, budget))

    def require_room(self, trials: int) -> None:
        """Raises unless there is memory for that many trials."""
        if (rows := bucket(trials)) > self._room:
            dim = len(self.values.codec.low)
            # The host holds each point in a record, a trial, a report and a table with spare rows.
            needed = rows * (36 * dim + 1000)
            what = f"a study of {max(trials, 1):,} trials in {dim:,} dimensions"
            limits.require_memory(needed, limits.host_memory(), what, "plan or add fewer")
            limits.require_step(self.method, rows, self.values.layout, 1, self.dtype)
            self._room = rows

    def scaled(self, table: History) -> tuple[History, np.ndarray, np.ndarray]:
        """A copy with outcomes of order 1; and half the shifts and scales that undo that.

        Constraints are not shifted, since their sign matters.
        """
        m, complete = table.objectives, table.complete
        half = table.y / 2  # Differences of halves cannot overflow.
        low = np.zeros(half.shape[1])
        low[:m] = half[complete, :m].min(axis=0) if complete.any() else 0.0
        excess = np.where(complete[:, None], half - low, 0)
        ranked = np.sort(np.where(excess != 0, abs(excess), np.inf), axis=0)
        scale = ranked[
            np.maximum(np.count_nonzero(excess, axis=0) - 1, 0) // 2, np.arange(len(low))
        ]
        scale = np.where(np.isfinite(scale), scale, np.where(low != 0, abs(low), 0.5))
        stderr = None
        with np.errstate(over="ignore"):
            y = np.clip(excess / scale, -1e30, 1e30).astype(self.dtype)
            if table.stderr is not None and table.stderr.any():
                stderr = np.minimum(table.stderr / 2 / scale[:m], 1e30).astype(self.dtype)
        copies = table.status.copy(), table.arrival.copy()
        return History(table.x.astype(self.dtype), y, *copies, stderr, m), low[:m], scale[:m]

    def fixing(self, fixed: np.ndarray) -> Cube:
        """The cube, held at `fixed` (d,), in the user's units, where that is not NaN."""
        codec, free = self.values.codec, np.isnan(fixed)
        at = codec.encode_each(np.where(free, codec.low, fixed)).astype(self.dtype)
        low, high = (np.where(free, bound, at) for bound in self.cube.bounds)
        return dataclasses.replace(self.cube, low=low, high=high)

    def suggest(
        self, memory: Any, table: History, cube: Cube, number: int, fixed: np.ndarray | None = None
    ) -> Suggestion:
        """The point in `cube` for trial `number`, equal to `fixed` where that is not NaN."""
        self.require_room(table.capacity)
        arguments = memory, self.scaled(table)[0], cube, self.seed, np.uint32(number)
        memory, u, fault, report = _suggest(self.method, *arguments)
        self.values.codec.throw(np.asarray(fault))
        return Suggestion(self.values.decode(np.asarray(u), fixed), memory, report)
