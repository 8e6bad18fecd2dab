"""Bounds the cost of a model in a long study, by showing it only the most telling trials."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbo.history import History
from jaxbo.ranking import dominates, scalarised, sorted_places

_TRADE_OFFS = 8  # of several objectives
_JUDGES = 64  # the best trials by those: whatever none of them dominates may be on the front


def _places(cost: Array, counted: Array) -> Array:
    """How many of the `counted` rows come before each (n,); for the others, n."""
    rows = jnp.arange(len(cost))
    return jnp.where(counted, sorted_places(~counted, cost, rows), len(cost))


def _merit(history: History) -> Array:
    """Each row's place (n,), with the feasible Pareto front first, in time linear in n."""

    def traded(key: Array) -> Array:
        return _places(scalarised(history, key).values, history.complete)

    if history.objectives == 1:
        return traded(jax.random.key(0))
    places = jax.vmap(traded)(jax.random.split(jax.random.key(0), _TRADE_OFFS)).min(axis=0)
    y, judges = history.y[:, : history.objectives], jnp.argsort(places)[:_JUDGES]
    beaten = jnp.any(dominates(y[judges], y[:, None]) & history.feasible[judges], axis=1)
    return _places(places + len(y) * (beaten | ~history.feasible), history.complete)


def telling(history: History, count: int) -> Array:
    """The numbers (count,) of the rows to model, in order.

    Four lists take turns: the best trials, those nearest the very best, the newest, which keep a
    disappointment from being tried again, and the oldest, which span the space. The last pending
    trials take up to half of the places.
    """
    best, rows = _merit(history), jnp.arange(history.capacity)
    distance = jnp.sum((history.x - history.x[jnp.argmin(best)]) ** 2, axis=1)
    costs = jnp.stack([distance, -history.arrival, history.arrival])
    turn = jnp.minimum(best, jax.vmap(_places, (0, None))(costs, history.finished).min(axis=0))
    waiting = _places(-rows, history.pending)
    turn = jnp.where(history.pending, jnp.where(waiting < count // 2, -1, waiting), turn)
    return jnp.sort(jnp.argsort(turn)[:count])
