"""Keeps the cost of a step in line with the rows in use, whatever the table's capacity."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")

_FIRST = 128
_CHUNK = 4096


def bucket(rows: int) -> int:
    """The padded size for `rows` rows: 128, 256, 384, … 1024, then four sizes per doubling.

    A further size costs a compilation, which only pays where steps are slow.
    """
    stride = max(_FIRST, 2 ** (rows - 1).bit_length() // 8)
    return max(_FIRST, -(-rows // stride) * stride)


def ladder(least: int, most: int) -> tuple[int, ...]:
    """Doubling sizes that cover `least` to `most` rows. A trace compiles all, so they are few."""
    doublings = (_FIRST * 2**i for i in range(most.bit_length()))
    return (*(size for size in doublings if least <= size and size * 1.25 < most), most)


@jax.custom_batching.custom_vmap
def batch_max(value: Array) -> Array:
    """A scalar as it is; under `vmap`, its maximum over the batch, unbatched.

    A batched index would make `lax.switch` and `lax.cond` run every branch.
    """
    return value


@batch_max.def_vmap
def _batch_max(size: int, batched: list[bool], value: Array) -> tuple[Array, bool]:
    return batch_max(jnp.max(value)), False


def switch(sizes: tuple[int, ...], rows: Array, work: Callable[[int], T]) -> T:
    """`work(size)` for the smallest of `sizes` that holds `rows`."""
    if len(sizes) == 1:
        return work(sizes[0])
    index = batch_max(jnp.sum(rows > jnp.array(sizes[:-1])))
    return lax.switch(index, [functools.partial(work, size) for size in sizes])


def in_chunks(function: Callable[[Array], T], points: Array) -> T:
    """`function` of points (m, d), which gives arrays (m,), with memory for a few at a time."""
    if len(points) <= _CHUNK:
        return function(points)
    padded = jnp.pad(points, ((0, -len(points) % _CHUNK), (0, 0)), mode="edge")
    chunks = lax.map(jax.checkpoint(function), padded.reshape(-1, _CHUNK, points.shape[1]))
    return jax.tree.map(lambda leaf: leaf.reshape(-1)[: len(points)], chunks)
