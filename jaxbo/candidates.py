"""Points to try: scrambled Sobol points anywhere, and RAASP points near the best."""

import functools
import importlib.resources
import math
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbo.tracing import compiled

_BITS = 10  # Sobol points come in independently scrambled blocks of 2**_BITS


@functools.lru_cache(maxsize=8)
def _directions(dim: int) -> np.ndarray:
    """Sobol's direction numbers (_BITS, dim), with their bits reversed.

    They are Joe and Kuo's (2008), as SciPy has them. Importing its sampler would take a second.
    """
    with importlib.resources.files("jaxbo").joinpath("sobol.npz").open("rb") as file:
        directions = np.load(file)["directions"][:, :dim]
    # Past that table, random unit-triangular generators keep each axis stratified.
    top = 1 << np.arange(_BITS)[:, None]
    extra = top + np.random.default_rng(0).integers(0, top, (_BITS, dim - directions.shape[1]))
    return np.concatenate([directions, extra], axis=1).astype(np.uint32)


def _hash(x: Array) -> Array:
    """MurmurHash3's 32-bit finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = (x ^ x >> shift) * np.uint32(factor)
    return x ^ x >> 16


def _reverse_bits(x: Array) -> Array:
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF)):
        x = (x >> shift) & mask | (x & mask) << shift
    return x >> 16 | x << 16


def sobol_seed(key: Array) -> Array:
    """The 32-bit seed that names one scrambled sequence."""
    return functools.reduce(lambda seed, word: _hash(seed + 1) ^ word, jax.random.key_data(key))


@compiled("dim", "dtype")
def sobol(seed: Array, index: Array, dim: int, dtype: Any = float) -> Array:
    """Points `index` (...) of an Owen-scrambled Sobol sequence in the unit cube, shape (..., dim).

    The scrambling is a hash in which each bit depends only on the coarser ones (Burley 2020).
    """
    index = index.astype(jnp.uint32)[..., None]
    terms = ((index >> k & 1) * row for k, row in enumerate(_directions(dim)))
    x = functools.reduce(jnp.bitwise_xor, terms)
    x += _hash(_hash(_hash(seed) + (index >> _BITS)) + jnp.arange(dim, dtype=jnp.uint32))
    for factor in (0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6):
        x ^= x * np.uint32(factor)
    return ((_reverse_bits(x) >> 9).astype(dtype) + 0.5) / 2**23


def truncated_normal(uniform: Array, mean: Array, sigma: Any, low: Any, high: Any) -> Array:
    """The quantiles `uniform` of a normal whose mean lies between the bounds, cut off at them."""
    width = sigma * math.sqrt(2)
    below, above = lax.erf((low - mean) / width), lax.erf((high - mean) / width)
    return jnp.clip(mean + width * lax.erf_inv(below + uniform * (above - below)), low, high)


def perturbed_axes(uniform: Array) -> Array:
    """Picks each axis with probability min(1, 20/d), and at least one, given uniforms (..., d)."""
    return uniform <= jnp.maximum(20 / uniform.shape[-1], uniform.min(axis=-1, keepdims=True))


@compiled("count")
def raasp(
    key: Array,
    x: Array,
    y: Array,
    count: int,
    low: Array | float = 0.0,
    high: Array | float = 1.0,
    sigma: Array | float = 1e-3,
) -> Array:
    """Random axis-aligned subspace perturbations of the best 5% of x (n, d), shape (count, d).

    Rows whose y (n,) is not finite are ignored. Half of the candidates move along every axis and
    half along about 20, by a normal of standard deviation `sigma`, truncated to the bounds.
    """
    chex.assert_rank([x, y], [2, 1])
    known = jnp.isfinite(y)
    top = jnp.argsort(jnp.where(known, y, jnp.inf))
    parents = top[jnp.arange(count) // 2 % jnp.maximum(jnp.sum(known) // 20, 1)]
    uniform = jax.random.uniform(key, (count, 2, x.shape[1]), x.dtype)

    def perturb(origin: Array, sparse: Array, uniform: Array) -> Array:
        moved = truncated_normal(uniform[0], origin, sigma, low, high)
        return jnp.where(sparse & ~perturbed_axes(uniform[1]), origin, moved)

    return jax.vmap(perturb)(jnp.clip(x[parents], low, high), jnp.arange(count) % 2 == 1, uniform)


def axial(key: Array, best: Array, count: int, low: Array, high: Array) -> Array:
    """Copies (count, d) of `best` with one axis redrawn, a tenth of them to each bound."""
    pick, position = jax.random.uniform(jax.random.fold_in(key, 2**30), (2, count, 1), best.dtype)
    moved = jnp.arange(len(best)) == (pick * len(best)).astype(int)
    return jnp.clip(
        jnp.where(moved, low + (1.25 * position - 0.125) * (high - low), best), low, high
    )
