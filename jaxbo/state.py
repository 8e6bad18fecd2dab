"""The state of a search, and its transitions. These never raise: they record faults."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbo import buckets, ranking, search
from jaxbo.batching import any_sharding, per_study
from jaxbo.codec import Codec
from jaxbo.errors import COLUMN, Fault
from jaxbo.history import EMPTY, NEAR, History, extent
from jaxbo.protocols import Method
from jaxbo.tracing import compiled, varying

Told = tuple[Array, Array | None]  # outcomes (..., k), and standard errors (..., objectives)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """Everything a search knows, as a pytree of fixed shapes."""

    history: History
    memory: Any  # the method's own
    codec: Codec
    best_x: Array  # (d,) exactly as told, which the unit cube would round
    best_y: Array  # of the first objective; +inf until a result is feasible
    row: Array  # where the last `step` put its trial
    error: Array  # 0, or the first fault: see `jaxbo.check`
    method: Method = dataclasses.field(metadata={"static": True})
    evict: bool = dataclasses.field(metadata={"static": True})
    noisy: bool = dataclasses.field(metadata={"static": True})

    @property
    def capacity(self) -> int:
        return self.history.capacity

    @property
    def dtype(self) -> Any:
        return self.best_y.dtype


def _update(state: State, fault: Any = 0, **changes: Any) -> State:
    # The first fault stands, except FULL: `grow` clears that, and must not hide another.
    yields = (state.error == 0) | ((state.error == Fault.FULL) & (fault != 0))
    error = jnp.where(yields, fault, state.error).astype(jnp.int32)
    return dataclasses.replace(state, error=error, **changes)


def _transition(*static: str, heavy: bool = False) -> Callable[..., Any]:
    """Compiles `function(state, …) -> (state, result)`, whose `static` arguments go by keyword.

    Leaves that do not change are not copied.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @compiled(*static)
        @functools.wraps(function)
        def changes(*args: Any, **options: Any) -> tuple[list[Any], Any]:
            def one(*args: Any) -> tuple[list[Any], Any]:
                state, *rest = varying(args)
                new, result = function(state, *rest, **options)
                pairs = zip(jax.tree.leaves(new), jax.tree.leaves(state), strict=True)
                return [None if leaf is old else leaf for leaf, old in pairs], result

            return (per_study if heavy else any_sharding)(one)(*args)

        def apply(state: State, *args: Any, **options: Any) -> tuple[State, Any]:
            leaves, tree = jax.tree.flatten(state)
            changed, result = changes(state, *args, **options)
            pairs = zip(changed, leaves, strict=True)
            leaves = [old if leaf is None else leaf for leaf, old in pairs]
            return jax.tree.unflatten(tree, leaves), result

        return apply

    return decorate


def _free_row(state: State) -> tuple[Array, Array]:
    """The row for a new trial, which is past the end if there is no room, and the fault if so."""
    held = state.history.held
    spare = ranking.by_dominance(state.history).least_useful() if state.evict else state.capacity
    row = jnp.where(held.all(), spare, jnp.argmin(held)).astype(jnp.int32)
    return row, jnp.where(row == state.capacity, Fault.FULL, 0)


def _pending_row(state: State, u: Array | None, row: Array | None) -> tuple[Array, Array]:
    """`row`, or else the pending row nearest to u; and whether that is a match."""
    history, cube = state.history, state.codec.cube()
    if row is not None:
        return row, (row >= 0) & (row < state.capacity) & history.pending[row]

    def nearest(size: int) -> tuple[Array, Array]:
        rows = history.resize(size)
        tolerance = jnp.where(cube.levels > 0, cube.resolution, NEAR)
        distance = jnp.where(rows.pending, jnp.max(jnp.abs(rows.x - u) / tolerance, 1), jnp.inf)
        return jnp.argmin(distance), jnp.min(distance) <= 1

    return buckets.switch(buckets.ladder(0, state.capacity), extent(history.status), nearest)


def _record(state: State, row: Array, x: Array, told: Told, invalid: Array, fault: Array) -> State:
    """Stores a result unless it is `invalid`. The best is kept even where there is no room."""
    y, stderr = told
    ok = jnp.isfinite(y).all()
    if stderr is not None:
        bad = ok & ~jnp.all(jnp.isfinite(stderr) & (stderr >= 0))
        invalid = jnp.where(bad & (invalid == 0), Fault.BAD_STDERR, invalid)
    feasible = ok & jnp.all(y[state.history.objectives :] <= 0)
    better = (invalid == 0) & feasible & (y[0] < state.best_y)
    row = jnp.where(invalid == 0, row, state.capacity)
    return _update(
        state,
        jnp.where(invalid == 0, fault, invalid),
        history=state.history.write(row, state.codec.encode(x), y, stderr),
        best_x=jnp.where(better, state.codec.canonical(x), state.best_x),
        best_y=jnp.where(better, y[0], state.best_y),
    )


def _on_bucket(state: State, sizes: tuple[int, ...], function: Any, *args: Any) -> Any:
    def work(size: int) -> Any:
        return function(state.history.resize(size), state.codec.cube(noisy=state.noisy), *args)

    return buckets.switch(sizes, extent(state.history.status), work)


@compiled("capacity", "method", "evict", "noisy", "outcomes")
def init(
    codec: Codec,
    key: Array,
    capacity: int,
    method: Method,
    evict: bool,
    noisy: bool,
    outcomes: tuple[int, int, bool],
) -> State:
    def start(codec: Codec, key: Array) -> State:
        dtype, cube = codec.low.dtype, codec.cube()
        state = State(
            History.empty(capacity, cube.dim, dtype, jnp, *outcomes),
            method.init(cube, key, capacity),
            codec,
            best_x=jnp.zeros(cube.dim, dtype),
            best_y=jnp.full((), jnp.inf, dtype),
            row=jnp.int32(-1),
            error=codec.bounds_fault(dtype),
            method=method,
            evict=evict,
            noisy=noisy,
        )
        return varying(state, key)  # So that a loop can carry it.

    return any_sharding(start)(codec, key)


@_transition("sizes", "diagnose", heavy=True)
def step(state: State, key: Array, *, sizes: tuple[int, ...], diagnose: bool) -> tuple[State, Any]:
    suggest = functools.partial(search.suggest, state.method, state.memory)
    memory, u, trouble, report = _on_bucket(state, sizes, suggest, key)
    row, fault = _free_row(state)
    fault = jnp.where(trouble != 0, trouble, fault)
    state = _update(state, fault, history=state.history.write(row, u), memory=memory, row=row)
    x = state.codec.layout.unflatten(state.codec.decode(u))
    return state, (x, report) if diagnose else (x,)


@_transition()
def observe(state: State, arrays: list[Array], told: Told, row: Array | None) -> tuple[State, None]:
    x = state.codec.layout.flatten(arrays, state.dtype, jnp)
    pending, matched = _pending_row(state, state.codec.encode(x), row)
    free, fault = _free_row(state)
    invalid = state.codec.point_fault(x, jnp.where(matched, NEAR, 0).astype(x.dtype))
    if row is not None:
        invalid = jnp.where(matched, invalid, Fault.NOT_PENDING)
    row, fault = jnp.where(matched, pending, free), jnp.where(matched, 0, fault)
    return _record(state, row, x, told, invalid, fault), None


@_transition()
def add(state: State, arrays: list[Array], told: Told) -> tuple[State, None]:
    def append(state: State, result: tuple[Array, Told]) -> tuple[State, None]:
        row, fault = _free_row(state)
        return _record(state, row, *result, state.codec.point_fault(result[0]), fault), None

    xs = state.codec.layout.flatten(arrays, state.dtype, jnp)
    return lax.scan(append, state, (xs, told))


@_transition()
def cancel(state: State, arrays: list[Array] | None, row: Array | None) -> tuple[State, None]:
    codec = state.codec
    u = None if arrays is None else codec.encode(codec.layout.flatten(arrays, state.dtype, jnp))
    row, matched = _pending_row(state, u, row)
    status = state.history.status.at[jnp.where(matched, row, state.capacity)].set(
        EMPTY, mode="drop"
    )
    history = dataclasses.replace(state.history, status=status)
    return _update(state, jnp.where(matched, 0, Fault.NOT_PENDING), history=history), None


@compiled("capacity")
def grow(state: State, capacity: int) -> State:
    if state.error.shape:
        return jax.vmap(lambda one: grow(one, capacity))(state)
    error = jnp.where(state.error % COLUMN == Fault.FULL, 0, state.error)
    history = state.history.resize(capacity)
    if history.y.shape[1] == 1:  # The best result may have come when there was no row for it.
        row = jnp.where(state.best_y < history.values.min(), state.capacity, capacity)
        history = history.write(row, state.codec.encode(state.best_x), state.best_y)
    return dataclasses.replace(state, history=history, error=error)


@_transition("sizes")
def predict(state: State, arrays: list[Array], *, sizes: tuple[int, ...]) -> tuple[State, Any]:
    u = state.codec.encode(state.codec.layout.flatten(arrays, state.dtype, jnp))
    moments = functools.partial(search.predict, state.method)
    mean, std = _on_bucket(state, sizes, moments, u.reshape(-1, u.shape[-1]))
    known, m = state.history.complete.any(), state.history.objectives
    shape = u.shape[:-1] + ((m,) if m > 1 else ())
    return state, tuple(jnp.where(known, v, jnp.nan).reshape(shape) for v in (mean, std))


@_transition("sizes", heavy=True)
def recommend(state: State, key: Array, *, sizes: tuple[int, ...]) -> tuple[State, Any]:
    u = _on_bucket(state, sizes, functools.partial(search.recommend, state.method), key)
    x = state.codec.decode(u)
    return state, state.codec.layout.unflatten(jnp.where(jnp.isfinite(state.best_y), x, jnp.nan))


@_transition()
def pareto_front(state: State) -> tuple[State, tuple[Any, Array, Array]]:
    history, codec = state.history, state.codec
    xs, ys = codec.layout.unflatten(codec.decode(history.x)), history.y[:, : history.objectives]
    return state, (xs, ys, ranking.on_front(ys, history.feasible))
