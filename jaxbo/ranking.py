"""Orders trials that have constraints or several objectives. All objectives are minimised."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbo.history import History
from jaxbo.warping import positive_median

_CHUNK = 256  # rows compared with all others at a time, so that memory stays linear
_typical = jax.vmap(positive_median, (1, None))  # of each column


def dominates(a: Any, b: Any) -> Any:
    """Whether a (..., m) is nowhere above b, and somewhere below it."""
    return (a <= b).all(axis=-1) & (a < b).any(axis=-1)


def on_front(y: Any, mask: Any) -> Any:
    """Which rows of y (n, m), of those in `mask`, no other dominates."""
    return mask & ~lax.map(lambda row: jnp.any(mask & dominates(y, row)), y, batch_size=_CHUNK)


def sorted_places(*keys: Array) -> Array:
    """How many rows come before each, by the first key (n,), then the second, … Ties share one."""
    rows = jnp.arange(len(keys[0]))
    *ranked, order = lax.sort((*keys, rows), num_keys=len(keys))
    differs = jnp.stack([key != jnp.roll(key, 1) for key in ranked]).any(axis=0)
    return rows.at[order].set(lax.cummax(jnp.where(differs, rows, 0)), unique_indices=True)


def _places(history: History, costs: Array) -> History:
    """A history whose one outcome is how many trials beat each: by violation, then by `costs`."""
    g = history.y[:, history.objectives :]
    violation = jnp.sum(jnp.maximum(g, 0) / _typical(jnp.abs(g), history.complete), axis=1)
    violation = jnp.where(history.feasible, -1, violation)

    def beaten(own: tuple[Array, Array]) -> Array:
        ahead = (violation < own[0]) | ((violation == own[0]) & dominates(costs, own[1]))
        return jnp.sum(ahead & history.complete)

    if costs.shape[1] == 1:
        places = sorted_places(~history.complete, violation, costs[:, 0])
    else:
        places = lax.map(beaten, (violation, costs), batch_size=_CHUNK)
    y = places[:, None].astype(history.y.dtype)
    return dataclasses.replace(history, y=y, stderr=None, objectives=1)


def by_dominance(history: History) -> History:
    """The history with one outcome, which is lowest on the feasible Pareto front."""
    plain = history.y.shape[1] == 1
    return history if plain else _places(history, history.y[:, : history.objectives])


def random_weights(key: Array, count: int, dtype: Any) -> Array:
    """A step's trade-off between `count` objectives: uniform on the simplex."""
    draws = jax.random.exponential(jax.random.fold_in(key, 2**31 + 2), (count,), dtype) + 1e-3
    return draws / draws.sum()


def scalarised(history: History, key: Array) -> History:
    """The history with one outcome, which ranks several objectives by a random trade-off."""
    if history.objectives == 1:
        return by_dominance(history)
    y = history.y[:, : history.objectives]
    excess = y - jnp.min(jnp.where(history.complete[:, None], y, jnp.inf), axis=0)
    terms = excess / _typical(excess, history.complete) * random_weights(key, y.shape[1], y.dtype)
    return _places(history, (terms.max(axis=1) + terms.sum(axis=1) / 20)[:, None])
