"""A model-based method for constraints and several objectives: one surrogate per outcome."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbo import hypervolume, ranking
from jaxbo.acquisitions import LogEI, Thompson, log_normal_cdf
from jaxbo.cube import Cube
from jaxbo.history import EMPTY, History
from jaxbo.hypervolume import Front
from jaxbo.maximisers import MultiStart
from jaxbo.methods.model_based import ModelBased, fit_key
from jaxbo.outcomes import GAP, Targets, diverged, standardise
from jaxbo.protocols import Posterior, Score
from jaxbo.surrogates import GP

MOST_SEPARATE = 16  # constraints that each get a Gaussian process of their own


class Beliefs(NamedTuple):
    """About k outcomes, objectives first. All is on the surrogates' own scales."""

    separate: Any  # posteriors, stacked along a first axis
    shared: Any  # one posterior for all constraints, if they are not among those
    seen: Array  # (k, rows) the results as told; for pending rows, the mean
    fitted: Array  # (k, rows) the mean
    zero: Array  # (k,) where an outcome is 0

    def member(self, i: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[i], self.separate)

    def predict(self, x: Array, first: int, last: int | None = None) -> tuple[Array, Array]:
        """Means and standard deviations (last − first, m) of those outcomes, at x (m, d)."""
        if first and self.shared is not None:
            mean, std = self.shared.predict(x)
            return mean, jnp.broadcast_to(std, mean.shape)
        return jax.vmap(lambda one: one.predict(x))(self.member(slice(first, last)))


@dataclasses.dataclass(frozen=True)
class MultiOutput(ModelBased):
    """Weights the acquisition by the probability of feasibility, which alone counts until a trial
    is feasible. For two or three objectives `LogEI` means the log expected hypervolume
    improvement; for more, that of a random Chebyshev scalarisation.

    Beyond `MOST_SEPARATE` constraints, they share hyperparameters, and so one factorisation.
    """

    objectives: int = 1
    constraints: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objectives > 1 and not isinstance(self.acquisition, LogEI | Thompson):
            raise TypeError(
                f"several objectives need LogEI() or Thompson(), got {self.acquisition!r}"
            )

    @classmethod
    def of(cls, method: ModelBased, objectives: int, constraints: int) -> "MultiOutput":
        parts = {
            field.name: getattr(method, field.name) for field in dataclasses.fields(ModelBased)
        }
        if isinstance(search := method.maximiser, MultiStart):  # Its scores have narrow ridges.
            parts["maximiser"] = dataclasses.replace(search, axial=search.axial or 128)
        return cls(**parts, objectives=objectives, constraints=constraints)

    @property
    def _shares(self) -> bool:
        return self.constraints > MOST_SEPARATE and isinstance(self.surrogate, GP)

    @property
    def _separate(self) -> int:
        return self.objectives + (0 if self._shares else self.constraints)

    @property
    def models(self) -> int:
        return self._separate + self._shares

    def blank(self, cube: Cube) -> Any:
        one = self.surrogate.init(cube)
        stacked = jax.tree.map(lambda leaf: jnp.stack([leaf] * self._separate), one)
        return stacked, one if self._shares else None

    def beliefs(
        self, memory: Any, history: History, cube: Cube, key: Array, gap: float = GAP
    ) -> tuple[Any, Beliefs]:
        """The next memory of the surrogates, and their posteriors."""
        count, stderr = self._separate, history.stderr
        if stderr is not None:
            stderr = jnp.pad(stderr, ((0, 0), (0, self.constraints)))

        def prepare(y: Array, stderr: Array | None, limit: Array) -> tuple[Array, Any, Targets]:
            one = dataclasses.replace(history, y=y, stderr=stderr, objectives=1)
            # An outlier of a constraint still says on which side it lies, so it is only cut short.
            size = dataclasses.replace(one, y=jnp.abs(y))
            most = jnp.max(size.y[:, 0], initial=0, where=one.complete & ~diverged(size, gap))
            one = dataclasses.replace(one, y=jnp.where(limit, jnp.clip(y, -most, most), y))
            rows, targets = standardise(one, jnp.where(limit, jnp.inf, gap))
            return rows.status, rows.stderr, targets

        y, stderr = jax.tree.map(lambda table: table.T[..., None], (history.y, stderr))
        limits = jnp.arange(history.y.shape[1]) >= self.objectives
        status, stderr, targets = jax.vmap(prepare)(y, stderr, limits)
        zero = -targets.shift / targets.scale

        def fit(memory: Any, status: Array, stderr: Any, y: Array, zero: Array) -> tuple:
            rows = dataclasses.replace(history, status=status, stderr=stderr)
            memory, posterior = self.surrogate.fit(memory, rows, y, cube, fit_key(key))
            if (warp := getattr(posterior, "warp", None)) is not None:
                y, zero = warp.forward(y), warp.forward(zero)
            fitted = posterior.fitted
            return memory, posterior, (jnp.where(rows.finished, y, fitted), fitted, zero)

        parts = jax.tree.map(lambda leaf: leaf[:count], (status, stderr, targets.y, zero))
        stacked, separate, levels = jax.vmap(fit)(memory[0], *parts)
        common = shared = None
        if self._shares:
            common, shared, rest = fit(memory[1], status[-1], None, targets.y[count:], zero[count:])
            levels = jax.tree.map(lambda *both: jnp.concatenate(both), levels, rest)
        return (stacked, common), Beliefs(separate, shared, *levels)

    def slack(self, beliefs: Beliefs, x: Array) -> Array:
        """By how many standard deviations (constraints, m) each constraint holds at x (m, d)."""
        mean, std = beliefs.predict(x, self.objectives)
        return (beliefs.zero[self.objectives :, None] - mean) / std

    def model(
        self, memory: Any, history: History, rows: History, y: Array, cube: Cube, key: Array
    ) -> tuple[Any, Posterior, Score]:
        status = jnp.where(rows.held, history.status, EMPTY)
        history, m = dataclasses.replace(history, x=rows.x, status=status), self.objectives
        memory, beliefs = self.beliefs(memory, history, cube, key)
        hoped = history.pending & jnp.all(beliefs.fitted[m:] <= beliefs.zero[m:, None], axis=0)
        feasible = history.feasible | hoped
        gain = (self._gain if m == 1 else self._joint_gain)(beliefs, feasible, key)

        def score(x: Array) -> Array:
            chance = log_normal_cdf(self.slack(beliefs, x)).sum(0) if self.constraints else 0
            return jnp.where(feasible.any(), gain(x), 0) + chance

        return memory, beliefs.member(0), score

    def _gain(self, beliefs: Beliefs, feasible: Array, key: Array) -> Score:
        """The logarithm of the acquisition, against the best feasible trial."""
        best = jnp.min(jnp.where(feasible, beliefs.fitted[0], jnp.inf))
        best = jnp.where(feasible.any(), best, 0)
        score = self.scorer(beliefs.member(0), key, best)
        if getattr(self.acquisition, "logarithmic", False):
            return score
        if getattr(self.acquisition, "nonnegative", False):
            return lambda x: jnp.log(jnp.maximum(score(x), 1e-30))
        return lambda x: _log_positive(score(x) + best)

    def _joint_gain(self, beliefs: Beliefs, feasible: Array, key: Array) -> Score:
        """The logarithm of the gain over the feasible front."""
        m = self.objectives
        front = Front.of(beliefs.seen[:m].T, feasible)
        if m > 3 or isinstance(self.acquisition, Thompson):
            return self._scalarised_gain(beliefs, front, key)
        cells = front.partition(key)
        return lambda x: hypervolume.log_hypervolume_improvement(*beliefs.predict(x, 0, m), *cells)

    def _scalarised_gain(self, beliefs: Beliefs, front: Front, key: Array) -> Score:
        m, extent = self.objectives, front.reference - front.ideal
        weights = ranking.random_weights(key, m, extent.dtype) * m / extent
        utopia = front.ideal - extent / 10
        costs = jnp.max(weights * (front.points - utopia), axis=1)
        best = jnp.min(jnp.where(front.members, costs, jnp.inf))

        def terms(f: Array) -> Array:
            return weights[:, None] * (f - utopia[:, None]) - best

        def expected(x: Array) -> Array:
            mean, std = beliefs.predict(x, 0, m)
            return hypervolume.log_chebyshev_improvement(terms(mean), weights[:, None] * std)

        if not isinstance(self.acquisition, Thompson):
            return expected
        features = self.acquisition.features
        paths = [beliefs.member(i).sample(jax.random.fold_in(key, i), features) for i in range(m)]
        return lambda x: _log_positive(-terms(jnp.stack([path(x) for path in paths])).max(axis=0))


def _log_positive(gain: Array) -> Array:
    """About log(gain) where that is positive, and falling steeply but smoothly where it is not."""
    return jnp.arcsinh(100 * gain)
