"""ARD kernels of unit variance.

A kernel is any hashable callable `kernel(x1, x2, lengthscales)` that maps (n, d), (m, d) and (d,)
to (n, m). Thompson sampling also needs its `sample` method.
"""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbo.linalg import matmul
from jaxbo.tracing import compiled, traced

Kernel = Callable[[Array, Array, Array], Array]


def squared_distances(x1: Array, x2: Array, lengthscales: Array) -> Array:
    """Σₖ (x1ᵢₖ − x2ⱼₖ)² / ℓₖ², shape (n, m), by one matmul and with no (n, m, d) array.

    It is never quite zero, so its square root has a finite gradient.
    Rounding errors grow with the distance from the origin, so centre the inputs where it matters.
    """
    # Weighting one side leaves the other constant, so the gradient in ℓ is one matmul too.
    weights = lengthscales**-2
    norms = matmul(x1**2, weights)[:, None] + matmul(x2**2, weights)
    return jnp.maximum(norms - 2 * matmul(x1, (x2 * weights).T), 1e-30)


class Stationary(abc.ABC):
    """A kernel that depends only on the scaled distance r."""

    @abc.abstractmethod
    def profile(self, r2: Array) -> Array:
        """The kernel as a function of r²."""

    @abc.abstractmethod
    def frequencies(self, key: Array, shape: tuple[int, int], dtype: Any) -> Array:
        """Rows drawn from the spectral density at unit lengthscales."""

    def __call__(self, x1: Array, x2: Array, lengthscales: Array) -> Array:
        return _gram(self, x1, x2, lengthscales)

    def sample(self, key: Array, lengthscales: Array, features: int) -> Callable[[Array], Array]:
        """A function (m, d) → (m,) drawn from the prior, as a sum of random Fourier features."""
        dtype = lengthscales.dtype
        key_frequencies, key_weights = jax.random.split(key)
        omega = self.frequencies(key_frequencies, (features, len(lengthscales)), dtype)
        a, b = jax.random.normal(key_weights, (2, features), dtype)
        amplitude, phase = jnp.hypot(a, b) / math.sqrt(features), jnp.arctan2(a, b)
        return lambda x: matmul(jnp.cos(matmul(x / lengthscales, omega.T) + phase), amplitude)


@compiled("kernel")
def _gram(kernel: Stationary, x1: Array, x2: Array, lengthscales: Array) -> Array:
    return kernel.profile(squared_distances(x1, x2, lengthscales))


@dataclasses.dataclass(frozen=True)
class RBF(Stationary):
    """exp(−r²/2)."""

    def profile(self, r2: Array) -> Array:
        return jnp.exp(-r2 / 2)

    def frequencies(self, key: Array, shape: tuple[int, int], dtype: Any) -> Array:
        return jax.random.normal(key, shape, dtype)


@dataclasses.dataclass(frozen=True)
class Matern52(Stationary):
    """(1 + √5 r + 5r²/3) exp(−√5 r)."""

    def profile(self, r2: Array) -> Array:
        return _matern52(r2)

    def frequencies(self, key: Array, shape: tuple[int, int], dtype: Any) -> Array:
        # Student's t with 5 degrees of freedom: a normal over the RMS of five more.
        normal = jax.random.normal(key, (shape[0], shape[1] + 5), dtype)
        return normal[:, 5:] / jnp.sqrt(jnp.mean(normal[:, :5] ** 2, axis=1, keepdims=True))


@jax.custom_jvp
def _matern52(r2: Array) -> Array:
    s = jnp.sqrt(5 * r2)
    return (1 + s + s**2 / 3) * jnp.exp(-s)


@_matern52.defjvp
def _matern52_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Autodiff would divide a difference that cancels by r, which near a data point is noise.
    s = jnp.sqrt(5 * primals[0])
    return _matern52(primals[0]), -5 / 6 * (1 + s) * jnp.exp(-s) * tangents[0]


@dataclasses.dataclass(frozen=True)
class OneHot:
    """`kernel`, with any two options of a choice one unit apart.

    `choices` holds (column, number of options) pairs. Each choice keeps one lengthscale.
    """

    kernel: Any
    choices: tuple[tuple[int, int], ...]

    def _embed(self, x: Array) -> Array:
        # Inputs are offsets from a valid point: whole numbers of options, counted round a circle.
        columns, sizes, options = self._indicators()
        hot = jnp.round(x[:, columns] * sizes.astype(x.dtype)).astype(int) % sizes == options
        numeric = x.at[:, jnp.array([column for column, _ in self.choices])].set(0)
        return jnp.concatenate([numeric, hot.astype(x.dtype) * math.sqrt(0.5)], axis=1)

    def _indicators(self) -> Array:
        return jnp.array([(column, k, i) for column, k in self.choices for i in range(k)]).T

    def _extend(self, lengthscales: Array) -> Array:
        return jnp.concatenate([lengthscales, lengthscales[self._indicators()[0]]])

    def __call__(self, x1: Array, x2: Array, lengthscales: Array) -> Array:
        return self.kernel(self._embed(x1), self._embed(x2), self._extend(lengthscales))

    def sample(self, key: Array, lengthscales: Array, features: int) -> Callable[[Array], Array]:
        path = self.kernel.sample(key, self._extend(lengthscales), features)
        return lambda x: path(self._embed(x))


def diagonal(kernel: Kernel, x: Array, lengthscales: Array) -> Array:
    """k(xᵢ, xᵢ) for each row of x, or one scalar for all."""
    if isinstance(kernel, OneHot) and isinstance(kernel.kernel, Stationary):
        kernel = kernel.kernel
    if isinstance(kernel, Stationary):
        return kernel.profile(jnp.zeros((), x.dtype))
    return jax.vmap(lambda row: kernel(row, row, lengthscales)[0, 0])(x[:, None])


def validate(kernel: Kernel, dim: int) -> None:
    """Refuses a kernel on which a fit would silently stand still."""
    if isinstance(kernel, type) or not callable(kernel):
        raise TypeError(f"kernel must be a function or an instance such as RBF(), got {kernel!r}")
    if isinstance(kernel, RBF | Matern52):
        return
    with jax.ensure_compile_time_eval():
        x = jnp.full((1, dim), 0.5)
        slope = jax.grad(lambda scales: kernel(x, x, scales).sum())(jnp.ones(dim))
        if not traced(slope) and not jnp.isfinite(slope).all():
            raise ValueError(
                "the kernel's gradient is not finite at distance zero, as happens with the square "
                "root of a sum of squares: take the root of jaxbo.kernels.squared_distances"
            )


def for_choices(kernel: Kernel, choices: tuple[tuple[int, int], ...]) -> Kernel:
    return OneHot(kernel, choices) if choices else kernel
