"""Exact Gaussian process regression: likelihood, fit and posterior.

Notation: x (n, d) inputs, y (n,) outcomes, K their covariance with noise, L its Cholesky factor,
W = L⁻¹, α = K⁻¹(y − mean). Rows where `mask` is False are padding and change nothing;
without a mask, those whose y is not finite are. With a mask, y may be (k, n): k functions that
share their hyperparameters.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxbo import limits
from jaxbo.kernels import Kernel, Matern52, diagonal, validate
from jaxbo.linalg import gaussian_log_density, inverse_cholesky, matmul, times
from jaxbo.priors import MaximumLikelihood, Params, Prior
from jaxbo.tracing import compiled, varying
from jaxbo.warping import SOFTNESS, Warp

_KERNEL = Matern52()
_PRIOR = MaximumLikelihood()
_RATE = 0.2  # Adam's step, in the logarithm of a hyperparameter
_DECAY = 0.99  # of its mean squared gradient
_TEMPERED = 8  # steps


def noise_floor(dtype: Any) -> float:
    """The least noise, as a share of the signal variance, at which K factorises reliably."""
    return max(30 * float(jnp.finfo(dtype).eps), 1e-10)


def masked(x: Array, y: Array, mask: Array | None) -> tuple[Array, Array, Array]:
    mask = jnp.isfinite(y) if mask is None else mask
    chex.assert_rank([x, y, mask], [2, {1, 2}, 1])
    chex.assert_equal_shape_prefix([x, y.T, mask], 1)
    return jnp.where(mask[:, None], x, 0), jnp.where(mask, y, 0), mask


def centred(x: Array, y: Array, mask: Array) -> tuple[Array, Array]:
    """The best point, and offsets from it: float32 is then accurate where the points cluster."""
    centre = x[jnp.argmin(jnp.where(mask, y if y.ndim == 1 else y.max(axis=0), jnp.inf))]
    return centre, x - centre


def _covariance(kernel: Kernel, params: Params, x: Array, mask: Array, noise: Array) -> Array:
    chex.assert_shape(params.lengthscales, x.shape[1:], custom_message="one lengthscale per axis")
    needed, what = (
        limits.model_bytes(len(x), x.shape[1], x.dtype),
        f"a Gaussian process on {len(x):,} rows",
    )
    limits.require_memory(needed, limits.device_memory(), what, "give it fewer")
    signal = jnp.where(mask[:, None] & mask, params.scale * kernel(x, x, params.lengthscales), 0)
    # A point's distance from itself comes out of a matmul as rounding noise, not zero.
    variance = params.scale * diagonal(kernel, x, params.lengthscales) + noise
    return jnp.where(jnp.eye(len(x), dtype=bool), jnp.where(mask, variance, 1), signal)


def centred_log_likelihood(
    kernel: Kernel, params: Params, x: Array, y: Array, mask: Array, variance: Any = 0.0
) -> Array:
    cov = _covariance(kernel, params, x, mask, params.noise + variance)
    return gaussian_log_density(cov, jnp.where(mask, y - params.mean, 0))


@compiled("kernel")
def log_marginal_likelihood(
    params: Params, x: Array, y: Array, mask: Array | None = None, *, kernel: Kernel = _KERNEL
) -> Array:
    """log p(y | x, params), a scalar."""
    x, y, mask = masked(x, y, mask)
    constant = jnp.sum(mask, dtype=x.dtype) * (y.size // len(x)) * math.log(2 * math.pi) / 2
    return centred_log_likelihood(kernel, params, centred(x, y, mask)[1], y, mask) - constant


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Fit:
    """A fit in progress. One flat vector keeps the compiled optimiser small."""

    theta: Array  # (d + 4,) logs of the lengthscales, softness, scale and noise; then the mean
    moments: Any  # Adam's state

    @property
    def params(self) -> Params:
        positive = jnp.exp(self.theta)
        return Params(positive[:-4], positive[-3], positive[-2], self.theta[-1])

    @property
    def softness(self) -> Array:
        """The knee of the targets' warp, if there is one, over their typical excess."""
        return jnp.exp(self.theta[-4])

    @property
    def gradient(self) -> Array:
        """The largest slope in a log lengthscale, as Adam's RMS over the steps so far."""
        squares = optax.tree.bias_correction(self.moments.nu, _DECAY, self.moments.count)
        return jnp.sqrt(jnp.max(squares[:-4]))


def _flatten(params: Params, softness: float, dim: int, dtype: Any) -> Array:
    lengthscales = jnp.log(jnp.full(dim, params.lengthscales, dtype))
    rest = jnp.array([*map(math.log, (softness, params.scale, params.noise)), params.mean], dtype)
    return jnp.concatenate([lengthscales, rest])


def _adam() -> optax.GradientTransformation:
    return optax.scale_by_adam(b1=0.8, b2=_DECAY)


def start_fit(prior: Prior, dim: int, dtype: Any) -> Fit:
    """A fit at the prior's starting point."""
    theta = _flatten(prior.start(dim), 1.0, dim, dtype)
    return Fit(theta, _adam().init(theta))


def continue_fit(
    fit: Fit,
    x: Array,
    y: Array,
    mask: Array,
    steps: Any,
    kernel: Kernel,
    prior: Prior,
    excess: Array | None = None,
    variance: Any = 0.0,
    temper: float = 1.0,
) -> Fit:
    """`steps` more steps of Adam up the log posterior; `steps` may be traced.

    With `excess`, y is warped with a knee of that times the fit's softness. `variance` (n,) is
    noise that is known, on top of that which is fitted. The prior starts `temper` times weaker,
    and has its full weight after 8 steps.
    """
    x, y, mask = lax.stop_gradient(masked(x, y, mask))
    _, x = centred(x, y, mask)
    dim = x.shape[1]
    low, high = (
        _flatten(*ends, dim, x.dtype) for ends in zip(prior.bounds(), SOFTNESS, strict=True)
    )
    is_noise = jnp.arange(dim + 4) == dim + 2
    # Softness and noise may lie orders of magnitude from their starts, so they step further.
    rate = _RATE * jnp.array([1] * dim + [2, 1, 3, 1], x.dtype)

    def log_posterior(theta: Array, step: Array) -> Array:
        fit, targets, log_jacobian = Fit(theta, None), y, jnp.zeros((), x.dtype)
        noise = variance
        if excess is not None:
            curve, targets, log_jacobian = Warp.apply(y, mask, fit.softness * excess)
            noise = curve.variance(y, variance)
        likelihood = (
            centred_log_likelihood(kernel, fit.params, x, targets, mask, noise) + log_jacobian
        )
        early = jnp.maximum(1 - step.astype(x.dtype) / _TEMPERED, 0)
        return likelihood + (1 if temper == 1 else temper**-early) * prior.log_density(fit.params)

    def climb(_: Array, fit: Fit) -> Fit:
        slope = jax.grad(log_posterior)(fit.theta, fit.moments.count)
        # A gradient that is not finite must not spoil the last good fit.
        direction, moments = _adam().update(jnp.where(jnp.isfinite(slope), slope, 0), fit.moments)
        theta = jnp.clip(fit.theta + rate * direction, low, high)
        least_noise = theta[-3] + math.log(noise_floor(x.dtype))
        return Fit(jnp.where(is_noise, jnp.maximum(theta, least_noise), theta), moments)

    return lax.fori_loop(0, steps, climb, varying(fit, (x, y, mask)))


@compiled("kernel", "prior")
def fit(
    x: Array,
    y: Array,
    mask: Array | None = None,
    *,
    kernel: Kernel = _KERNEL,
    prior: Prior = _PRIOR,
    steps: int = 15,
) -> Params:
    """Hyperparameters for x in the unit cube and standardised y; by default MSR's, from √d/10."""
    x, y, mask = masked(x, y, mask)
    validate(kernel, x.shape[1])
    start = start_fit(prior, x.shape[1], x.dtype)
    return continue_fit(start, x, y, mask, steps, kernel, prior).params


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Posterior:
    """A Gaussian process conditioned on data."""

    params: Params
    centre: Array  # (d,) the best input
    offsets: Array  # (n, d) inputs less the centre
    whitener: Array  # (n, n) W, zero for padding
    alpha: Array  # (n,)
    noise: Array  # (n,) variance of each row's noise
    fitted: Array  # (n,) posterior mean at each row as given, +inf for padding
    retries: Array  # times the factorisation needed more jitter
    kernel: Any = dataclasses.field(metadata={"static": True})
    warp: Warp | None = None  # what made its targets from the standardised outcomes
    gradient: Any = math.nan  # of the fit that gave `params`, if known

    @property
    def lengthscales(self) -> Array:
        return self.params.lengthscales

    def _cross(self, offsets: Array) -> Array:
        """(n, m). The data goes on the left, where a product need not repack it."""
        return self.params.scale * self.kernel(self.offsets, offsets, self.lengthscales)

    @compiled()
    def predict(self, x: Array) -> tuple[Array, Array]:
        """Mean and standard deviation of the noise-free function at x (m, d), each (m,)."""
        chex.assert_shape(x, (None, len(self.centre)))
        offsets = x - self.centre
        cross = self._cross(offsets)
        prior = diagonal(self.kernel, offsets, self.lengthscales)
        explained = jnp.sum(matmul(self.whitener, cross) ** 2, axis=0)
        least = self.params.scale * jnp.finfo(x.dtype).eps
        variance = jnp.maximum(self.params.scale * prior - explained, least)
        return self.params.mean + matmul(self.alpha, cross), jnp.sqrt(variance)

    def unwarped(self, x: Array) -> tuple[Array, Array]:
        """Like `predict`, but of the targets as they were before any warp."""
        return self.predict(x) if self.warp is None else self.warp.moments(*self.predict(x))

    def sample(self, key: Array, features: int = 512) -> Callable[[Array], Array]:
        """A function (m, d) → (m,) drawn from the posterior by Matheron's rule (Wilson 2020)."""
        key_path, key_noise = jax.random.split(key)
        path = self.kernel.sample(key_path, self.lengthscales, features)
        amplitude = jnp.sqrt(self.params.scale)
        noise = jnp.sqrt(self.noise) * jax.random.normal(
            key_noise, self.noise.shape, self.noise.dtype
        )
        drawn = amplitude * path(self.offsets) + noise
        weights = self.alpha - matmul(matmul(self.whitener, drawn), self.whitener)

        def sampled(x: Array) -> Array:
            offsets = x - self.centre
            update = matmul(weights, self._cross(offsets))
            return self.params.mean + amplitude * path(offsets) + update

        return sampled


@compiled("kernel")
def posterior(
    params: Params,
    x: Array,
    y: Array,
    mask: Array | None = None,
    *,
    pending: Array | None = None,
    variance: Any = 0.0,
    kernel: Kernel = _KERNEL,
) -> Posterior:
    """The posterior given the rows in `mask`.

    Rows in `pending` (n,) have no outcome yet. They are believed to equal the posterior mean,
    which removes the uncertainty around them and leaves the mean as it is. `variance` (n,) is
    noise that is known, on top of `params.noise`.
    """
    mask = jnp.isfinite(y) if mask is None else mask
    pending = jnp.zeros_like(mask) if pending is None else pending
    # With pending rows last, the leading block of W is that of the known rows alone.
    order = jnp.argsort(pending)
    known = (mask & ~pending)[order]
    x, y, held = masked(x[order], y[..., order], (mask | pending)[order])
    centre, offsets = centred(x, y, known)
    noise = params.noise + (variance[order] if jnp.ndim(variance) else variance)
    noise = jnp.where(known, noise, params.scale * noise_floor(x.dtype))
    cov = _covariance(kernel, params, offsets, held, noise)
    w, retries = inverse_cholesky(cov)
    whitened = jnp.where(known, times(w, jnp.where(known, y - params.mean, 0)), 0)
    alpha = matmul(whitened, w)
    fitted = jnp.where(held, params.mean + times(cov, alpha) - noise * alpha, jnp.inf)
    fitted = fitted.at[..., order].set(fitted, unique_indices=True)
    whitener = jnp.where(held, w, 0)
    return Posterior(params, centre, offsets, whitener, alpha, noise, fitted, retries, kernel)
