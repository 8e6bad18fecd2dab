"""A Gaussian process with one fitted set of hyperparameters."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jaxbo import gp
from jaxbo.cube import Cube
from jaxbo.errors import require_count, require_nonnegative, require_positive
from jaxbo.history import History
from jaxbo.kernels import Kernel, Matern52, for_choices, validate
from jaxbo.priors import MaximumLikelihood, Prior
from jaxbo.warping import SOFTNESS, Warp, typical_excess


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class GPMemory:
    fit: gp.Fit
    fresh_at: Array  # the number of results at the last fresh fit; 0 before the first
    fitted_at: Array  # the number of results at the last fit of either kind
    fallbacks: Array  # posteriors that needed extra jitter


@dataclasses.dataclass(frozen=True)
class GP:
    """A Gaussian process with a point estimate of its hyperparameters.

    They are fitted afresh, by `fit_steps` steps from the prior's start, once the results have
    grown by `refit_every` or by half. Between those fits, each new result gets `warm_steps` more
    steps. Warm steps alone would let the lengthscales settle on what the first results suggested.
    With `warp`, it models the targets through a fitted `Warp`, which bends only once the worst
    lies `skew` times as far from an ordinary result as the best does. In a longer study it sees the
    `most_rows` most telling trials. A fresh fit starts with the prior `temper` times weaker, so
    that a pooled one does not hold back the few axes that matter.
    """

    kernel: Kernel = Matern52()
    prior: Prior = MaximumLikelihood()
    refit_every: int = 16
    fit_steps: int = 15
    warm_steps: int = 1
    warp: bool = False
    most_rows: int = 2048
    temper: float = 1.0
    skew: float = 0.0

    def __post_init__(self) -> None:
        require_count(1, refit_every=self.refit_every)
        require_positive(temper=self.temper)
        require_nonnegative(skew=self.skew)
        require_count(8, most_rows=self.most_rows)
        require_count(0, fit_steps=self.fit_steps, warm_steps=self.warm_steps)

    def init(self, cube: Cube) -> GPMemory:
        validate(self.kernel, cube.dim + sum(options for _, options in cube.choices))
        zero = jnp.zeros((), jnp.int32)
        return GPMemory(gp.start_fit(self.prior, cube.dim, cube.dtype), zero, zero, zero)

    def _excess(self, history: History, y: Array) -> Array:
        """The warp's least knee; one so high that it is straight, unless y is skewed."""
        excess = typical_excess(y, history.finished)
        if not self.skew:
            return excess
        gaps = jnp.where(history.finished, y - history.oldest_median(y), 0)
        return excess * jnp.where(gaps.max() > -self.skew * gaps.min(), 1, SOFTNESS[1])

    def fit(
        self, memory: GPMemory, history: History, y: Array, cube: Cube, key: Array
    ) -> tuple[GPMemory, gp.Posterior]:
        kernel = for_choices(self.kernel, cube.choices)
        results, known = history.results, history.finished
        fresh = results - memory.fresh_at >= jnp.minimum(
            self.refit_every, (memory.fresh_at + 1) // 2
        )
        steps = jnp.where(fresh, self.fit_steps, self.warm_steps * (results > memory.fitted_at))
        start = gp.start_fit(self.prior, cube.dim, cube.dtype)
        fit = jax.tree.map(lambda a, b: jnp.where(fresh, a, b), start, memory.fit)
        excess = self._excess(history, y) if self.warp and y.ndim == 1 else None
        warp, variance = None, history.variance
        fit = gp.continue_fit(
            fit, history.x, y, known, steps, kernel, self.prior, excess, variance, self.temper
        )
        if excess is not None:
            warp, warped, _ = Warp.apply(y, known, fit.softness * excess)
            y, variance = warped, warp.variance(y, variance)
        posterior = gp.posterior(
            fit.params,
            history.x,
            y,
            known,
            pending=history.pending,
            variance=variance,
            kernel=kernel,
        )
        fallbacks = memory.fallbacks + (posterior.retries > 0).astype(jnp.int32)
        fresh_at = jnp.where(fresh, results, memory.fresh_at)
        posterior = dataclasses.replace(posterior, warp=warp, gradient=fit.gradient)
        return GPMemory(fit, fresh_at, results, fallbacks), posterior
