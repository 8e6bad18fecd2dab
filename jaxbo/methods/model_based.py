"""The one model-based method, of which MSR and its kin are presets."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbo.acquisitions import Acquisition, LogEI, Thompson
from jaxbo.buckets import batch_max
from jaxbo.candidates import sobol, sobol_seed
from jaxbo.cube import Cube
from jaxbo.errors import require_count
from jaxbo.history import NEAR, History
from jaxbo.maximisers import MultiStart
from jaxbo.outcomes import standardise
from jaxbo.protocols import Maximiser, Posterior, Region, Score, Surrogate
from jaxbo.regions import WholeSpace
from jaxbo.surrogates import GP
from jaxbo.tracing import varying


def _choose(x: Array, value: Array, history: History, cube: Cube) -> Array:
    """The best finalist, new and clear of pending trials if possible; NaN if the scores are."""
    wide = dataclasses.replace(cube, resolution=jnp.full_like(cube.resolution, NEAR))
    penalty = 2 * history.contains(x, cube) + history.only(history.pending).contains(x, wide)
    allowed = penalty == penalty.min()
    lowest = jnp.finfo(value.dtype).min
    best = jnp.argmax(jnp.where(allowed, jnp.fmax(value, lowest), -jnp.inf))
    return jnp.where(jnp.isnan(value[-1]) & ~jnp.isfinite(value).any(), jnp.nan, x[best])


def fit_key(key: Array) -> Array:
    """The surrogate's share of a step's key."""
    return jax.random.fold_in(key, 2**31 + 1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Memory:
    surrogate: Any
    region: Any
    n_init: Array
    seed: Array  # of the initial design
    drawn: Array  # points taken from the initial design
    active: Array  # whether the model chose the last point


@dataclasses.dataclass(frozen=True)
class ModelBased:
    """Sobol points first; then fit a surrogate, and maximise an acquisition within a region.

    The Sobol points last until `n_init` trials are held and two outcomes differ. By default
    `n_init` is ⌊3√d⌋ or `least_init` if larger, and at most a fifth of the budget.
    """

    surrogate: Surrogate = GP()
    acquisition: Acquisition = LogEI()
    maximiser: Maximiser = MultiStart()
    region: Region = WholeSpace()
    n_init: int | None = None
    least_init: int = 0

    def __post_init__(self) -> None:
        if self.n_init is not None:
            require_count(0, n_init=self.n_init)
        if isinstance(self.acquisition, type) or not callable(self.acquisition):
            raise TypeError(
                f"acquisition must be an instance such as LogEI(), got {self.acquisition!r}"
            )
        kernel = getattr(self.surrogate, "kernel", None)
        if isinstance(self.acquisition, Thompson) and kernel and not hasattr(kernel, "sample"):
            raise TypeError("Thompson sampling needs a kernel with a `sample` method")

    def init(self, cube: Cube, key: Array, budget: int | None) -> Memory:
        default = max(int(3 * math.sqrt(cube.dim)), self.least_init)
        default = default if budget is None else min(default, budget // 5)
        n_init = jnp.int32(default if self.n_init is None else self.n_init)
        surrogate, region = self.surrogate.init(cube), self.region.init(cube)
        return Memory(surrogate, region, n_init, sobol_seed(key), jnp.int32(0), jnp.bool_(False))

    def scorer(self, posterior: Posterior, key: Array) -> Score:
        """The acquisition, against the lowest mean at any trial, as noise flatters results."""
        best, key = jnp.min(posterior.fitted), jax.random.fold_in(key, 2**31)
        members = getattr(posterior, "members", None)
        if members is None or isinstance(self.acquisition, Thompson):
            return self.acquisition(posterior, best, key)

        def average(x: Array) -> Array:
            scores = jax.vmap(lambda member: self.acquisition(member, best, key)(x))(members)
            logarithmic = getattr(self.acquisition, "logarithmic", False)
            return jax.nn.logmeanexp(scores, axis=0) if logarithmic else scores.mean(axis=0)

        return average

    def propose(
        self, memory: Memory, history: History, cube: Cube, key: Array
    ) -> tuple[Memory, Array]:
        region = self.region.update(memory.region, history, cube, memory.active)
        rows, targets = standardise(self.region.rows(region, history))
        y = targets.y
        active = (jnp.sum(rows.held) >= memory.n_init) & jnp.any(y != 0)

        def search() -> tuple[Any, Array]:
            surrogate, posterior = self.surrogate.fit(memory.surrogate, rows, y, cube, fit_key(key))
            scales = posterior.lengthscales
            box = self.region.box(region, rows.x[jnp.argmin(rows.values)], scales, cube)
            x, value = self.maximiser(self.scorer(posterior, key), rows, cube, box, scales, key)
            return varying((surrogate, _choose(x, value, history, cube)), (history, key))

        design = self.surrogate.init(cube), sobol(memory.seed, memory.drawn, cube.dim, cube.dtype)
        # Under vmap the search runs if any study needs it, and each keeps what is its own.
        found = lax.cond(batch_max(active), search, lambda: varying(design, (history, key)))
        surrogate, x = jax.tree.map(lambda a, b: jnp.where(active, a, b), found, design)
        drawn = jnp.where(active, memory.drawn, memory.drawn + 1)
        return Memory(surrogate, region, memory.n_init, memory.seed, drawn, active), x
