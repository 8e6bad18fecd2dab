"""The table of trials."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbo.cube import Cube

EMPTY, PENDING, COMPLETE, FAILED = range(4)
NEAR = 0.02  # Within this share of every axis, a point answers a pending trial, or would crowd it.
OLDEST = 15  # results that stand for the initial design, and show what an ordinary point is worth


def finite_median(values: Array) -> Array:
    return jnp.nanmedian(jnp.where(jnp.isfinite(values), values, jnp.nan))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class History:
    """A fixed number of rows. A trial keeps its row; empty rows are zeros or leftovers."""

    x: Any  # (rows, d) inputs in the unit cube
    y: Any  # (rows, k) objectives, then constraints: finite, and meaningless unless complete
    status: Any  # (rows,) EMPTY, PENDING, COMPLETE or FAILED
    arrival: Any  # (rows,) 1 for the first result told, 2 for the second, …
    stderr: Any = None  # (rows, objectives) known standard errors, if any are
    objectives: int = dataclasses.field(default=1, metadata={"static": True})

    @classmethod
    def empty(
        cls,
        rows: int,
        dim: int,
        dtype: Any,
        xp: Any = jnp,
        objectives: int = 1,
        constraints: int = 0,
        stderr: bool = False,
    ) -> "History":
        x, y = xp.zeros((rows, dim), dtype), xp.zeros((rows, objectives + constraints), dtype)
        errors = xp.zeros((rows, objectives), dtype) if stderr else None
        return cls(x, y, xp.zeros(rows, np.int32), xp.zeros(rows, np.int32), errors, objectives)

    @property
    def constraints(self) -> int:
        return self.y.shape[-1] - self.objectives

    @property
    def variance(self) -> Any:
        """The known variance (rows,) of the first objective's noise, or 0."""
        return 0.0 if self.stderr is None else self.stderr[:, 0] ** 2

    @property
    def capacity(self) -> int:
        return self.status.shape[-1]

    @property
    def held(self) -> Array:
        return self.status != EMPTY

    @property
    def pending(self) -> Array:
        return self.status == PENDING

    @property
    def complete(self) -> Array:
        return self.status == COMPLETE

    @property
    def finished(self) -> Array:
        return self.status >= COMPLETE

    @property
    def feasible(self) -> Array:
        """The complete rows whose constraints are all at most 0."""
        if not self.constraints:
            return self.complete
        return self.complete & (self.y[..., self.objectives :] <= 0).all(axis=-1)

    @property
    def values(self) -> Array:
        """The first objective of each row, +inf where there is none or it is infeasible."""
        return jnp.where(self.feasible, self.y[:, 0], jnp.inf)

    @property
    def results(self) -> Array:
        """How many results have been told, evicted ones included."""
        return jnp.max(self.arrival)

    def oldest(self, among: Array) -> Array:
        """The `OLDEST` rows of the mask `among` that were told first; others if it has too few."""
        age = jnp.where(among, -self.arrival, jnp.iinfo(jnp.int32).min)
        return lax.top_k(age, min(OLDEST, self.capacity))[1]

    def oldest_median(self, values: Array) -> Array:
        """The median of the finite `values` (rows,) of the `OLDEST` first complete trials."""
        return finite_median(jnp.where(self.complete, values, jnp.inf)[self.oldest(self.complete)])

    def resize(self, rows: int) -> "History":
        """The first `rows` rows, with empty ones added if there are fewer."""

        def fit(column: Any) -> Any:
            if rows <= len(column):
                return column[:rows]
            padding = [(0, rows - len(column))] + [(0, 0)] * (column.ndim - 1)
            return column.__array_namespace__().pad(column, padding)

        return jax.tree.map(fit, self)

    def only(self, rows: Array) -> "History":
        """The table with all but `rows` (a mask) empty."""
        return dataclasses.replace(self, status=jnp.where(rows, self.status, EMPTY))

    def write(self, row: Array, x: Array, y: Array | None = None, stderr: Any = None) -> "History":
        """Stores a result (k,), or without one a pending trial. A row past the end is dropped."""

        def put(column: Array, value: Any) -> Array:
            return column.at[row].set(value, mode="drop")

        if y is None:
            return dataclasses.replace(self, x=put(self.x, x), status=put(self.status, PENDING))
        ok = jnp.isfinite(y).all()
        return History(
            put(self.x, x),
            put(self.y, jnp.where(ok, y, 0)),
            put(self.status, jnp.where(ok, COMPLETE, FAILED)),
            put(self.arrival, self.results + 1),
            self.stderr if stderr is None else put(self.stderr, jnp.where(ok, stderr, 0)),
            self.objectives,
        )

    def least_useful(self) -> Array:
        """The row to evict: the oldest of the worse half. It is past the end if none can go.

        The best and the pending stay. Evicting the very worst would forget each disappointment at
        once, and invite it again.
        """
        values = self.values
        median = jnp.sort(values)[jnp.sum(self.complete) // 2]
        is_best = self.complete & (jnp.arange(self.capacity) == jnp.argmin(values))
        spare = self.finished & (values >= median) & ~is_best
        worse = spare & (values > jnp.min(values))  # A whole Pareto front ties for best.
        spare = jnp.where(worse.any(), worse, spare)
        oldest = jnp.argmin(jnp.where(spare, self.arrival, self.results + 1))
        return jnp.where(spare.any(), oldest, self.capacity)

    def contains(self, u: Array, cube: Cube) -> Array:
        """Whether each point of u (..., d) has been tried or is pending."""
        same = jnp.all(jnp.abs(u[..., None, :] - self.x) <= cube.resolution, axis=-1)
        return jnp.any(same & self.held, axis=-1)

    def crowds(self, u: Array, cube: Cube) -> Array:
        """For each point of u (..., d): 2 if it is held, 1 if near a pending trial, else 0."""
        reach = jnp.where(self.pending[:, None], NEAR, cube.resolution)
        gap = jnp.abs(u[..., None, :] - self.x)
        level = jnp.where(gap <= cube.resolution, 2, jnp.where(gap <= reach, 1, 0))
        return jnp.max(jnp.min(level.astype(jnp.int8), axis=-1) * self.held, axis=-1)


def extent(status: Any) -> Any:
    """One past the last row in use, for a NumPy or JAX array of statuses."""
    xp = status.__array_namespace__()
    return xp.max(xp.where(status != EMPTY, xp.arange(1, len(status) + 1), 0))
