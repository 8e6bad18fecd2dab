"""Acquisition functions, for minimisation.

An acquisition is any hashable callable `acquisition(posterior, best, key)`. It is called once per
suggestion and returns a function that scores points (m, d) → (m,), higher being better. `best` is
the lowest posterior mean at any trial; like the posterior, it is in standardised units.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc

from jaxbo.protocols import Posterior, Score
from jaxbo.tracing import compiled

Acquisition = Callable[[Posterior, Array, Array], Score]


def _log_h_and_slope(z: Array) -> tuple[Array, Array]:
    """log h(z) and its derivative Φ(z)/h(z), where h(z) = φ(z) + zΦ(z)."""
    edge, terms = (5.0, 30) if z.dtype == jnp.float64 else (3.0, 16)
    log_root = math.log(2 * math.pi) / 2

    near = jnp.maximum(z, -edge)
    cdf = erfc(-near / math.sqrt(2)) / 2
    h = jnp.exp(-(near**2) / 2 - log_root) + near * cdf

    # Below the edge the two terms of h cancel. Laplace's continued fraction for Φ/φ = 1/(t + 1/c),
    # with t = −z and c = t + 2/(t + 3/(t + …)), gives h = φ/(1 + tc) and Φ/h = c, which do not.
    t = c = jnp.maximum(-z, edge)
    for k in range(terms, 1, -1):
        c = t + k / c
    tail = -(t**2) / 2 - log_root - jnp.log1p(t * c)
    return jnp.where(z < -edge, tail, jnp.log(h)), jnp.where(z < -edge, c, cdf / h)


@jax.custom_jvp
def _log_h(z: Array) -> Array:
    return _log_h_and_slope(z)[0]


@_log_h.defjvp
def _log_h_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, slope = _log_h_and_slope(*primals)
    return value, slope * tangents[0]


@compiled()
def log_expected_improvement(mean: Array, std: Array, best: Array) -> Array:
    """log E[max(best − f, 0)] for f ~ N(mean, std²), accurate where EI itself underflows."""
    certain = std == 0
    std, gain = jnp.where(certain, 1, std), jnp.where(certain, jnp.maximum(best - mean, 0), 1)
    return jnp.where(certain, jnp.log(gain), _log_h((best - mean) / std) + jnp.log(std))


@dataclasses.dataclass(frozen=True)
class LogEI:
    """The logarithm of expected improvement (Ament et al. 2023)."""

    def __call__(self, posterior: Posterior, best: Array, key: Array) -> Score:
        return lambda x: log_expected_improvement(*posterior.predict(x), best)


@dataclasses.dataclass(frozen=True)
class Thompson:
    """Thompson sampling: the lowest point of one function drawn from the posterior.

    The draw is a sum of `features` Fourier features and an exact update, so it can be scored at
    any number of points, and differentiated.
    """

    features: int = 512

    def __call__(self, posterior: Posterior, best: Array, key: Array) -> Score:
        path = posterior.sample(key, self.features)
        return lambda x: -path(x)
