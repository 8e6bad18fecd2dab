"""Regions: which trials are modelled, and where the next one may go."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbo.cube import Cube
from jaxbo.errors import require_count, require_nonnegative, require_positive
from jaxbo.history import History, finite_median


@dataclasses.dataclass(frozen=True)
class WholeSpace:
    """Every trial, and anywhere. Other regions override what they narrow."""

    def init(self, cube: Cube, key: Array, budget: int | None) -> Any:
        return None

    def update(self, memory: Any, history: History, cube: Cube, active: Array) -> Any:
        return None

    def view(self, memory: Any, history: History, cube: Cube) -> tuple[History, Cube]:
        return history, cube

    def box(self, memory: Any, best: Array, lengthscales: Array, cube: Cube) -> tuple[Array, Array]:
        return cube.bounds

    def lift(self, memory: Any, x: Array, cube: Cube) -> Array:
        return x


def require_sides(shortest: float, length: float, longest: float) -> None:
    require_positive(shortest=shortest, length=length, longest=longest)
    if not shortest <= length <= longest:
        raise ValueError(f"length must lie from {shortest} to {longest}, got {length}")


def improves(values: Array, is_new: Array) -> Array:
    """Whether one of the new `values` (n,) beats the others by a margin."""
    before = jnp.min(jnp.where(is_new, jnp.inf, values))
    # TuRBO's margin is 0.001 |best|. Measuring from the median makes it ignore offsets.
    return jnp.min(values) < before - 1e-3 * jnp.abs(finite_median(values) - before)


def box_around(best: Array, side: Array, lengthscales: Array, cube: Cube) -> tuple[Array, Array]:
    """A box whose sides are as the lengthscales, with geometric mean `side`, within the cube."""
    half = side / 2 * lengthscales / jnp.exp(jnp.mean(jnp.log(lengthscales)))
    # A stepped axis can always reach its next level, and a choice any option.
    level = cube.level(best)
    up, down = (jnp.abs(cube.centre(jnp.maximum(level + i, 0)) - best) for i in (1, -1))
    half = jnp.maximum(half, jnp.where(cube.levels > 0, jnp.maximum(up, down), 0))
    for axis, _ in cube.choices:
        half = half.at[axis].set(1)
    return jnp.clip(best - half, *cube.bounds), jnp.clip(best + half, *cube.bounds)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrustMemory:
    length: Array  # the box's side, as a geometric mean over the axes
    successes: Array  # in a row
    failures: Array  # in a row
    counted: Array  # results taken in so far
    restarted: Array  # results before the last restart, which the model forgets


@dataclasses.dataclass(frozen=True)
class TrustRegion(WholeSpace):
    """TuRBO's box around the best point (Eriksson et al. 2019).

    Its side doubles after `successes` improvements in a row and halves after max(4, d) results
    without one. Below `shortest` the search restarts from a new initial design. Results that
    arrive between two suggestions count as one batch.
    """

    length: float = 0.8
    longest: float = 1.6
    shortest: float = 2**-7
    successes: int = 3

    def __post_init__(self) -> None:
        require_sides(self.shortest, self.length, self.longest)
        require_count(1, successes=self.successes)

    def init(self, cube: Cube, key: Array, budget: int | None) -> TrustMemory:
        zero = jnp.zeros((), jnp.int32)
        return TrustMemory(jnp.asarray(self.length, cube.dtype), zero, zero, zero, zero)

    def update(
        self, memory: TrustMemory, history: History, cube: Cube, active: Array
    ) -> TrustMemory:
        values = self.view(memory, history, cube)[0].values
        improved = active & improves(values, history.arrival > memory.counted)
        arrived = jnp.where(active, jnp.maximum(history.results - memory.counted, 0), 0)
        return self.resize(memory, history, improved, arrived, max(4, cube.dim))

    def resize(
        self, memory: TrustMemory, history: History, improved: Array, setbacks: Array, patience: int
    ) -> TrustMemory:
        """The memory after an improvement, or else after `setbacks` more failures."""
        successes = jnp.where(improved, memory.successes + 1, memory.successes * (setbacks == 0))
        failures = jnp.where(improved, 0, memory.failures + setbacks)
        grow, shrink = successes >= self.successes, failures >= patience
        length = jnp.minimum(
            memory.length * jnp.where(grow, 2, jnp.where(shrink, 0.5, 1)), self.longest
        )
        restart = length < self.shortest
        return TrustMemory(
            jnp.where(restart, self.length, length),
            jnp.where(grow, 0, successes),
            jnp.where(shrink, 0, failures),
            history.results,
            # Cancelling failed trials takes the count of results back.
            jnp.where(restart, history.results, jnp.minimum(memory.restarted, history.results)),
        )

    def view(self, memory: TrustMemory, history: History, cube: Cube) -> tuple[History, Cube]:
        return history.only(history.pending | (history.arrival > memory.restarted)), cube

    def box(
        self, memory: TrustMemory, best: Array, lengthscales: Array, cube: Cube
    ) -> tuple[Array, Array]:
        return box_around(best, memory.length, lengthscales, cube)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class NeighbourhoodMemory:
    trust: TrustMemory
    stale: Array  # results since the last improvement
    urge: Array  # builds up while stale; at 1, a suggestion may go anywhere


@dataclasses.dataclass(frozen=True)
class Neighbourhood(WholeSpace):
    """A trust region that forgets nothing, and that looks elsewhere when it stops improving.

    Its side halves after `patience` results without an improvement, and where `trust` would
    restart it opens again. A result that gives up half of the best one's lead over the oldest few
    shows that the box is far too wide, and counts `penalty` more times. After s results without an
    improvement, a share s / (3 `patience`) of suggestions, at most `roaming`, ignore the box.
    """

    trust: TrustRegion = TrustRegion(0.4, shortest=0.05)
    patience: int = 20
    penalty: int = 5
    roaming: float = 2 / 3

    def __post_init__(self) -> None:
        require_count(1, patience=self.patience)
        require_count(0, penalty=self.penalty)
        require_nonnegative(roaming=self.roaming)

    def init(self, cube: Cube, key: Array, budget: int | None) -> NeighbourhoodMemory:
        trust = self.trust.init(cube, key, budget)
        return NeighbourhoodMemory(trust, trust.failures, jnp.zeros_like(trust.length))

    def update(
        self, memory: NeighbourhoodMemory, history: History, cube: Cube, active: Array
    ) -> NeighbourhoodMemory:
        values, new = (
            history.values,
            active & history.finished & (history.arrival > memory.trust.counted),
        )
        improved = active & improves(values, new)
        # A result from well outside the box says nothing about its size.
        gaps = jnp.abs(history.x - history.x[jnp.argmin(values)]) * (cube.levels == 0)
        inside = new & (jnp.mean(gaps, axis=1) <= 0.6 * memory.trust.length)
        poor = values > jnp.min(values) / 2 + history.oldest_median(values) / 2
        setbacks = jnp.sum(inside * (1 + self.penalty * poor), dtype=jnp.int32)
        trust = self.trust.resize(memory.trust, history, improved, setbacks, self.patience)
        stale = jnp.where(improved, 0, memory.stale + jnp.sum(new, dtype=jnp.int32))
        share = jnp.minimum(stale.astype(cube.dtype) / (3 * self.patience), self.roaming)
        return NeighbourhoodMemory(trust, stale, memory.urge % 1 + share)

    def box(
        self, memory: NeighbourhoodMemory, best: Array, lengthscales: Array, cube: Cube
    ) -> tuple[Array, Array]:
        side = jnp.where(memory.urge >= 1, jnp.inf, memory.trust.length)
        return box_around(best, side, lengthscales, cube)
