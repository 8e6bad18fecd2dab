"""The one model-based method, of which MSR and its kin are presets."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbo.acquisitions import Acquisition, LogEI, Thompson
from jaxbo.buckets import batch_max
from jaxbo.candidates import sobol_seed
from jaxbo.cube import Cube
from jaxbo.designs import Sobol, design_size
from jaxbo.diagnostics import Diagnostics
from jaxbo.errors import require_count
from jaxbo.history import NEAR, History
from jaxbo.maximisers import MultiStart
from jaxbo.outcomes import standardise
from jaxbo.protocols import Finalists, Maximiser, Posterior, Region, Score, Surrogate
from jaxbo.ranking import scalarised
from jaxbo.regions import WholeSpace
from jaxbo.subset import telling
from jaxbo.surrogates import GP
from jaxbo.tracing import varying


def _choose(finalists: Finalists, history: History, cube: Cube) -> tuple[Array, Array]:
    """The best finalist, new and clear of pending trials if possible, and where it grew from.

    It is NaN if the scores are.
    """
    x, value = finalists.x, finalists.scores
    penalty = history.crowds(x, cube) + 4 * ~cube.allows(x)
    allowed = penalty == penalty.min()
    lowest = jnp.finfo(value.dtype).min
    best = jnp.argmax(jnp.where(allowed, jnp.fmax(value, lowest), -jnp.inf))
    broken = jnp.isnan(value[-1]) & ~jnp.isfinite(value).any()
    return jnp.where(broken, jnp.nan, x[best]), finalists.perturbed[best]


def _anchor(history: History, cube: Cube) -> Array:
    """The best point, and if possible one that agrees with the axes that are held fixed."""
    agrees = jnp.abs(history.x - jnp.clip(history.x, *cube.bounds)) <= NEAR
    values = jnp.where(agrees.all(axis=1), history.values, jnp.inf)
    return history.x[jnp.argmin(jnp.where(jnp.isfinite(values).any(), values, history.values))]


def _report(posterior: Posterior, moved: Array, perturbed: Array) -> Diagnostics:
    gradient, retries = (getattr(posterior, name, jnp.nan) for name in ("gradient", "retries"))
    scales = posterior.lengthscales + (0 if getattr(posterior, "fits_scales", True) else jnp.nan)
    report = Diagnostics(scales, gradient, moved, perturbed, jnp.nan, jnp.max(retries))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, moved.dtype), report)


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
    """An initial design; then fit a surrogate, and maximise an acquisition within a region.

    The design lasts until `n_init` trials are held and two outcomes differ. By default
    `n_init` is the design's own size, and at most a fifth of the budget.
    """

    surrogate: Surrogate = GP()
    acquisition: Acquisition = LogEI()
    maximiser: Maximiser = MultiStart()
    region: Region = WholeSpace()
    n_init: int | None = None
    design: Sobol = Sobol()

    def __post_init__(self) -> None:
        if self.n_init is not None:
            require_count(0, n_init=self.n_init)
        slots: dict[str, Any] = {
            "surrogate": Surrogate,
            "acquisition": Callable,
            "maximiser": Maximiser,
            "region": Region,
            "design": Sobol,
        }
        for name, kind in slots.items():
            if isinstance(part := getattr(self, name), type) or not isinstance(part, kind):
                example = type(getattr(ModelBased, name)).__name__
                raise TypeError(f"{name} must be an instance such as {example}(), got {part!r}")
        kernel = getattr(self.surrogate, "kernel", None)
        if isinstance(self.acquisition, Thompson) and kernel and not hasattr(kernel, "sample"):
            raise TypeError("Thompson sampling needs a kernel with a `sample` method")

    def init(self, cube: Cube, key: Array, budget: int | None) -> Memory:
        n_init = design_size(self.n_init, self.design.size(cube.dim), budget)
        surrogate, region = self.blank(cube), self.region.init(cube, key, budget)
        return Memory(surrogate, region, n_init, sobol_seed(key), jnp.int32(0), jnp.bool_(False))

    @property
    def models(self) -> int:
        """How many surrogates it fits."""
        return 1

    def modelled(self, history: History, views: Any = None) -> Any:
        """The trials that the surrogate has room for; or the same rows of `views` of them."""
        table, most = views or history, getattr(self.surrogate, "most_rows", None)
        if most is None or history.capacity <= most:
            return table
        kept = telling(history, most)
        return jax.tree.map(lambda column: column[kept], table)

    def blank(self, cube: Cube) -> Any:
        """The surrogate's first memory."""
        return self.surrogate.init(cube)

    def model(
        self, memory: Any, history: History, rows: History, y: Array, cube: Cube, key: Array
    ) -> tuple[Any, Posterior, Score]:
        """The surrogate's next memory, its posterior, and the score to maximise.

        `rows` is the region's view of `history`, with one outcome, and y its targets.
        """
        memory, posterior = self.surrogate.fit(memory, rows, y, cube, fit_key(key))
        # The best trial is judged by the model, as noise flatters results.
        return memory, posterior, self.scorer(posterior, key, jnp.min(posterior.fitted))

    def scorer(self, posterior: Posterior, key: Array, best: Array) -> Score:
        """The acquisition, averaged over an ensemble."""
        key = jax.random.fold_in(key, 2**31)
        members = getattr(posterior, "members", None)
        if members is None or isinstance(self.acquisition, Thompson):
            return self.acquisition(posterior, best, key)

        def average(x: Array) -> Array:
            scores = jax.vmap(lambda member: self.acquisition(member, best, key)(x))(members)
            logarithmic = getattr(self.acquisition, "logarithmic", False)
            return jax.nn.logmeanexp(scores, axis=0) if logarithmic else scores.mean(axis=0)

        return average

    def replay(self, memory: Memory, history: History, cube: Cube) -> Memory:
        """A first memory, with its region as it would be had the results come one by one."""
        ranked = scalarised(self.modelled(history), jax.random.key(0))

        def take(region: Any, arrival: Array) -> tuple[Any, None]:
            told = ranked.finished & (ranked.arrival <= arrival)
            past = dataclasses.replace(ranked.only(told), arrival=ranked.arrival * told)
            active = jnp.sum(self.region.view(region, past, cube)[0].held) > memory.n_init
            return self.region.update(region, past, cube, active), None

        region, _ = lax.scan(take, memory.region, jnp.sort(ranked.arrival))
        return dataclasses.replace(memory, region=region)

    def propose(
        self, memory: Memory, history: History, cube: Cube, key: Array
    ) -> tuple[Memory, Array]:
        return self.explain(memory, history, cube, key)[:2]

    def explain(
        self, memory: Memory, history: History, whole: Cube, key: Array
    ) -> tuple[Memory, Array, Diagnostics]:
        """`propose`, and how it came to its point."""
        ranked = scalarised(history, key)
        region = self.region.update(memory.region, ranked, whole, memory.active)
        rows, cube = self.region.view(region, ranked, whole)
        held, remembered = jnp.sum(rows.held), history.only(rows.held)
        history, rows = self.modelled(remembered, (history, rows))
        rows, targets = standardise(rows)
        y = targets.y
        ready = (held >= memory.n_init) & jnp.any(y != 0)
        resumes, index = self.design.resumes(rows, y, cube)
        active, index = ready & ~resumes, jnp.where(ready, index, memory.drawn)

        def search() -> tuple[Any, Array, Diagnostics]:
            surrogate, posterior, score = self.model(memory.surrogate, history, rows, y, cube, key)
            scales = posterior.lengthscales
            box = self.region.box(region, _anchor(rows, cube), scales, cube)
            finalists = self.maximiser(score, rows, cube, box, scales, key)
            x, perturbed = _choose(finalists, rows, cube)
            report = _report(posterior, finalists.moved, perturbed)
            return varying((surrogate, x, report), (history, key))

        kept = jax.tree.map(partial(jnp.where, ready), memory.surrogate, self.blank(cube))
        design = kept, self.design.point(memory.seed, index, cube), Diagnostics.blank(cube)
        # Under vmap the search runs if any study needs it, and each keeps what is its own.
        found = lax.cond(batch_max(active), search, lambda: varying(design, (history, key)))
        surrogate, x, report = jax.tree.map(lambda a, b: jnp.where(active, a, b), found, design)
        count = jnp.where(ready, memory.drawn, memory.drawn + 1)
        memory = Memory(surrogate, region, memory.n_init, memory.seed, count, active)
        return memory, self.region.lift(region, x, whole), report
