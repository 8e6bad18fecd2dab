"""Gaussian processes sampled under a sparsity prior (SAASBO, Eriksson and Jankowiak 2021)."""

import dataclasses
import importlib.util
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbo import buckets, gp
from jaxbo.cube import Cube
from jaxbo.errors import require_count
from jaxbo.history import History, extent
from jaxbo.kernels import Kernel, Matern52, for_choices
from jaxbo.priors import Params
from jaxbo.protocols import Score

_SIZES = (16, 32, 48, 64)  # A suggestion takes some 40,000 gradients, so finer buckets pay.


def hyperparameters(theta: Array) -> Params:
    """From (d + 4,): the logs of each 1/(τℓ²), of τ, of the scale and of the noise; the mean."""
    scale = jnp.exp(theta[-3])
    noise = jnp.exp(theta[-2]) + jnp.maximum(1e-4, scale * gp.noise_floor(theta.dtype))
    return Params(jnp.exp(-(theta[:-4] + theta[-4]) / 2), scale, noise, theta[-1])


def log_prior(theta: Array) -> Array:
    """τ ~ HalfCauchy(0.1), 1/ℓ² ~ HalfCauchy(τ), scale ~ Gamma(2, 0.15), noise ~ Gamma(0.9, 10)
    and mean ~ N(0, 1), as a density over `theta`, up to a constant."""
    cauchy = theta[:-3].at[-1].add(jnp.log(10).astype(theta.dtype))
    gammas = 2 * theta[-3] - 0.15 * jnp.exp(theta[-3]) + 0.9 * theta[-2] - 10 * jnp.exp(theta[-2])
    return gammas - jnp.sum(jnp.logaddexp(cauchy, -cauchy)) - theta[-1] ** 2 / 2


def log_posterior(kernel: Kernel, history: History, y: Array) -> Callable[[Array], Array]:
    """The density of `theta` given the finished rows, at a cost that follows their number."""
    rows = extent(history.status)
    sizes = (*(size for size in _SIZES if size < len(y)), len(y))
    x, y, known = gp.masked(history.x, y, history.finished)
    _, offsets = gp.centred(x, y, known)
    # Made once, since XLA lifts nothing out of a branch in a loop.
    columns = offsets, y, known, jnp.zeros_like(y) + history.variance
    data = {size: [column[:size] for column in columns] for size in sizes}

    def leading(theta: Array, size: int) -> Array:
        return gp.centred_log_likelihood(kernel, hyperparameters(theta), *data[size]) + log_prior(
            theta
        )

    # Differentiated from outside, a branch would fill the residuals of all the others with zeros.
    @jax.jit
    def value_and_slope(theta: Array) -> tuple[Array, Array]:
        return buckets.switch(sizes, rows, lambda size: jax.value_and_grad(leading)(theta, size))

    def density(theta: Array) -> Array:
        value, slope = value_and_slope(lax.stop_gradient(theta))
        return value + jnp.sum(slope * (theta - lax.stop_gradient(theta)))

    return density


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Ensemble:
    """An equal mixture of posteriors, stacked along the first axis of `members`."""

    members: gp.Posterior

    @property
    def lengthscales(self) -> Array:
        return jnp.median(self.members.lengthscales, axis=0)

    @property
    def retries(self) -> Array:
        return self.members.retries

    @property
    def fitted(self) -> Array:
        return jnp.mean(self.members.fitted, axis=0)

    def predict(self, x: Array) -> tuple[Array, Array]:
        mean, std = jax.vmap(lambda member: member.predict(x))(self.members)
        return mean.mean(axis=0), jnp.sqrt(mean.var(axis=0) + jnp.mean(std**2, axis=0))

    unwarped = predict

    def sample(self, key: Array, features: int) -> Score:
        key_member, key_path = jax.random.split(key)
        i = jax.random.randint(key_member, (), 0, len(self.members.fitted))
        return jax.tree.map(lambda leaf: leaf[i], self.members).sample(key_path, features)


@dataclasses.dataclass(frozen=True)
class SAAS:
    """Draws hyperparameters by NUTS: `warmup` steps, then every `thinning`-th of `samples`.

    In a longer study it sees the `most_rows` most telling trials.
    """

    kernel: Kernel = Matern52()
    warmup: int = 512
    samples: int = 256
    thinning: int = 16
    max_depth: int = 6
    most_rows: int = 512

    def __post_init__(self) -> None:
        require_count(1, warmup=self.warmup, thinning=self.thinning, max_depth=self.max_depth)
        require_count(8, most_rows=self.most_rows)
        require_count(self.thinning, samples=self.samples)
        if importlib.util.find_spec("blackjax") is None:
            raise ImportError(
                'SAASBO needs BlackJAX: run `pip install ".[saasbo]"` in a clone of jaxbo.'
            )

    def init(self, cube: Cube) -> None:
        return None

    def draw(self, key: Array, log_density: Any, start: Array) -> Array:
        """Thinned draws (samples // thinning, d + 4)."""
        import blackjax

        # BlackJAX works in JAX's default float, and its matmuls name no precision.
        def density(theta: Array) -> Array:
            return log_density(theta.astype(start.dtype)).astype(theta.dtype)

        key_warmup, key_samples = jax.random.split(key)
        with jax.default_matmul_precision("highest"):
            warmup = blackjax.window_adaptation(
                blackjax.nuts, density, initial_step_size=0.1, max_num_doublings=self.max_depth
            )
            (state, tuned), _ = warmup.run(key_warmup, start.astype(float), self.warmup)
            sampler = blackjax.nuts(density, **tuned)

            def advance(state: Any, key: Array) -> tuple[Any, Array]:
                state, _ = sampler.step(key, state)
                return state, state.position

            _, chain = lax.scan(advance, state, jax.random.split(key_samples, self.samples))
        return chain[self.thinning - 1 :: self.thinning].astype(start.dtype)

    def fit(
        self, memory: None, history: History, y: Array, cube: Cube, key: Array
    ) -> tuple[None, Ensemble]:
        kernel, known = for_choices(self.kernel, cube.choices), history.finished
        start = jnp.array([0.0] * cube.dim + [-3.0, 0.0, -3.0, 0.0], cube.dtype)
        thetas = self.draw(key, log_posterior(kernel, history, y), start)

        def member(theta: Array) -> gp.Posterior:
            return gp.posterior(
                hyperparameters(theta),
                history.x,
                y,
                known,
                pending=history.pending,
                variance=history.variance,
                kernel=kernel,
            )

        return None, Ensemble(jax.vmap(member)(thetas))
