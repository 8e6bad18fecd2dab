"""Regions: which trials are modelled, and where the next one may go."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jaxbo.cube import Cube
from jaxbo.history import History


@dataclasses.dataclass(frozen=True)
class WholeSpace:
    """Every trial, and anywhere."""

    def init(self, cube: Cube) -> None:
        return None

    def update(self, memory: None, history: History, cube: Cube, active: Array) -> None:
        return None

    def rows(self, memory: None, history: History) -> History:
        return history

    def box(
        self, memory: None, best: Array, lengthscales: Array, cube: Cube
    ) -> tuple[Array, Array]:
        return cube.bounds


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrustMemory:
    length: Array  # the box's side, as a geometric mean over the axes
    successes: Array  # in a row
    failures: Array  # in a row
    counted: Array  # results taken in so far
    restarted: Array  # results before the last restart, which the model forgets


@dataclasses.dataclass(frozen=True)
class TrustRegion:
    """TuRBO's box around the best point (Eriksson et al. 2019).

    Its side doubles after `successes` improvements in a row and halves after max(4, d) results
    without one. Below `shortest` the search restarts from a new initial design. Results that
    arrive between two suggestions count as one batch.
    """

    length: float = 0.8
    longest: float = 1.6
    shortest: float = 2**-7
    successes: int = 3

    def init(self, cube: Cube) -> TrustMemory:
        zero = jnp.zeros((), jnp.int32)
        return TrustMemory(jnp.asarray(self.length, cube.dtype), zero, zero, zero, zero)

    def update(
        self, memory: TrustMemory, history: History, cube: Cube, active: Array
    ) -> TrustMemory:
        values = self.rows(memory, history).values
        is_new = history.arrival > memory.counted
        before = jnp.min(jnp.where(is_new, jnp.inf, values))
        # The paper's margin is 0.001 |best|. Measuring from the mean makes it ignore offsets.
        typical = jnp.nanmedian(jnp.where(jnp.isfinite(values), values, jnp.nan))
        improved = active & (jnp.min(values) < before - 1e-3 * jnp.abs(typical - before))
        arrived = jnp.where(active, history.results - memory.counted, 0)

        successes = jnp.where(improved, memory.successes + 1, memory.successes * (arrived == 0))
        failures = jnp.where(improved, 0, memory.failures + arrived)
        grow, shrink = successes >= self.successes, failures >= max(4, cube.dim)
        length = jnp.minimum(
            memory.length * jnp.where(grow, 2, jnp.where(shrink, 0.5, 1)), self.longest
        )
        restart = length < self.shortest
        return TrustMemory(
            jnp.where(restart, self.length, length),
            jnp.where(grow, 0, successes),
            jnp.where(shrink, 0, failures),
            history.results,
            jnp.where(restart, history.results, memory.restarted),
        )

    def rows(self, memory: TrustMemory, history: History) -> History:
        return history.only(history.pending | (history.arrival > memory.restarted))

    def box(
        self, memory: TrustMemory, best: Array, lengthscales: Array, cube: Cube
    ) -> tuple[Array, Array]:
        half = memory.length / 2 * lengthscales / jnp.exp(jnp.mean(jnp.log(lengthscales)))
        # A stepped axis can always reach its next level, and a choice any option.
        half = jnp.maximum(half, jnp.where(cube.levels > 0, 1 / cube.levels, 0))
        for axis, _ in cube.choices:
            half = half.at[axis].set(1)
        return jnp.clip(best - half, *cube.bounds), jnp.clip(best + half, *cube.bounds)
