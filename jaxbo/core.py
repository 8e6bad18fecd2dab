"""Level 1 of the API: pure functions that work eagerly and under jit, vmap and scan.

They check their arguments, pick the buckets to compile, and raise faults where Python can.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import multihost_utils

from jaxbo import buckets, conditions, limits, results, search
from jaxbo import state as transitions
from jaxbo.batching import on_mesh
from jaxbo.codec import Codec
from jaxbo.cube import Cube
from jaxbo.errors import NO_BEST, NO_FEASIBLE, NO_RESULT, Fault, exception, require_count
from jaxbo.history import COMPLETE, EMPTY, extent
from jaxbo.layout import numeric
from jaxbo.protocols import Method
from jaxbo.space import Linear
from jaxbo.state import State
from jaxbo.tracing import Snapshot, compiled, traced, varying


def check(state: State) -> State:
    """Raises the fault recorded in a state, or in any of a batch of states. Returns `state`.

    Every eager call does this. Inside a trace it does nothing.
    """
    if traced(state.error):
        return state
    # Of a batch spread over several processes, each must learn of a fault in any.
    spread = not getattr(state.error, "is_fully_addressable", True)
    gather = functools.partial(multihost_utils.process_allgather, tiled=True) if spread else None
    if (errors := gather(state.error) if gather else np.asarray(state.error)).any():
        codec = gather(state.codec) if gather else jax.device_get(state.codec)
        study = tuple(int(i) for i in np.argwhere(errors)[0])
        try:
            jax.tree.map(lambda leaf: leaf[study], codec).throw(errors[study])
        except ValueError as error:
            if study:
                error.add_note(f"This is study {list(study)} of the batch.")
            raise
    return state


def clear_error(state: State) -> State:
    """The state without its recorded fault, to go on from the results that it did store."""
    return dataclasses.replace(state, error=jnp.zeros_like(state.error))


def _single(state: State) -> State:
    if not isinstance(state, State):
        raise TypeError(f"expected the State from jaxbo.init, got {type(state).__name__}")
    if state.error.shape:
        raise ValueError(f"this state is a batch of shape {state.error.shape}: use jax.vmap")
    return check(state)


def _with_result(state: State) -> State:
    status = _single(state).history.status
    if not traced(status) and not np.any(np.asarray(status) == COMPLETE):
        raise ValueError(NO_RESULT)
    return state


def _with_best(state: State) -> State:
    if _single(state).history.objectives > 1:
        raise ValueError(NO_BEST)
    if not traced(state.best_y) and np.isinf(np.asarray(state.best_y)):
        raise ValueError(NO_FEASIBLE if state.history.constraints else NO_RESULT)
    return state


def _key(key: Any) -> Array:
    """A typed key, so that both of JAX's kinds share one compilation."""
    if not isinstance(key, jax.Array | np.ndarray) or key.ndim != (key.dtype == np.uint32):
        raise TypeError(f"expected one random key, such as jax.random.key(0), got {key!r}")
    if jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        return key  # type: ignore[return-value]
    return jax.random.wrap_key_data(jnp.asarray(key))


def _sizes(state: State) -> tuple[int, ...]:
    """The buckets that the history may need: just one, where Python can count its rows."""
    if traced(state.history.status):
        return buckets.ladder(0, state.capacity)
    return (min(buckets.bucket(int(extent(np.asarray(state.history.status)))), state.capacity),)


def _point(state: State, x: Any, batch_axes: int | None = 0) -> list[Any]:
    arrays = state.codec.layout.arrays(state.codec.layout.split(x), batch_axes)
    # JAX would wrap a large NumPy integer round into range.
    return [a.astype(state.dtype) if isinstance(a, np.ndarray) else a for a in arrays]


def _told(
    state: State, value: Any, constraints: Any, stderr: Any, batch: tuple[int, ...] = ()
) -> transitions.Told:
    history, dtype = state.history, state.dtype
    counts = history.objectives, history.constraints
    y, stderr = results.checked(counts, value, constraints, stderr, batch)
    if history.stderr is None and stderr is not None:
        raise ValueError("this state has no room for standard errors: pass stderr=True to init")
    if history.stderr is not None:
        stderr = np.zeros((*batch, counts[0]), dtype) if stderr is None else stderr.astype(dtype)
    if isinstance(y, np.ndarray) and np.any(np.isfinite(y) & (y < float(jnp.finfo(dtype).min))):
        raise ValueError(f"the result {y.min()} is too low for {dtype}: scale it, or use x64")
    with np.errstate(over="ignore"):  # One that is too high has diverged, and counts as failed.
        return y.astype(dtype), stderr


def _row(row: Any) -> Array | None:
    if row is not None and ((row := numeric("row", row)).shape or row.dtype.kind not in "iu"):
        raise TypeError(f"row must be one integer, such as state.row, got {row!r}")
    return row


def _table_bytes(state: State, capacity: int) -> int:
    columns = state.history.x.shape[-1] + state.history.y.shape[-1]
    return limits.table_bytes(capacity, columns, state.dtype)


def init(
    space: Any,
    key: Array,
    capacity: int,
    *,
    method: Method | None = None,
    on_full: Literal["raise", "evict"] = "raise",
    noisy: bool = False,
    dtype: Any = None,
    objectives: int = 1,
    constraints: int = 0,
    linear: Sequence[Linear] = (),
    stderr: bool = False,
) -> State:
    """Starts a search of `space` with room for `capacity` trials.

    With `on_full="evict"` the least useful trial makes way for a new one. `noisy=True` lets a point
    be suggested again. `dtype` is JAX's default float unless given. Each result has `objectives`
    values and `constraints` more, which hold where they are at most 0; with `stderr`, it may have
    standard errors. Every suggestion meets the `linear` constraints.
    """
    if on_full not in ("raise", "evict"):
        raise ValueError(f'on_full must be "raise" or "evict", got {on_full!r}')
    require_count(2 if on_full == "evict" else 1, capacity=capacity)
    results.require_counts(objectives, constraints)
    dtype = np.dtype(dtype or jnp.result_type(float))
    if dtype not in (np.float32, jnp.result_type(float)):
        raise ValueError(f"dtype must be float32, or float64 with jax_enable_x64 set, got {dtype}")
    codec = jax.tree.map(lambda leaf: leaf.astype(dtype), Codec.of(space, dtype, linear))
    method, evict = (
        search.resolve(method, len(codec.low), objectives, constraints),
        on_full == "evict",
    )
    if evict and (getattr(method, "n_init", None) or 0) > capacity:
        raise ValueError(f"a capacity of {capacity} can never hold the method's n_init trials")
    options = method, evict, bool(noisy), (int(objectives), int(constraints), bool(stderr))
    capacity, key, columns = int(capacity), _key(key), objectives * (1 + stderr) + constraints
    limits.require_step(method, capacity, codec.layout, columns, dtype)
    table = limits.table_bytes(capacity, len(codec.low) + columns, dtype)
    limits.require_batch((key, codec), table)
    return check(transitions.init(codec, key, capacity, *options))


@overload
def step(state: State, key: Array) -> tuple[State, Any]: ...
@overload
def step(state: State, key: Array, *, diagnose: bool) -> tuple[Any, ...]: ...
def step(state: State, key: Array, *, diagnose: bool = False) -> tuple[Any, ...]:
    """Suggests a point, in the space's structure and units, and holds it as pending.

    Returns the state and the point; with `diagnose`, their `Diagnostics` too.
    """
    sizes, key = _sizes(_single(state)), _key(key)
    limits.require_batch((state, key), _table_bytes(state, state.capacity))
    state, found = transitions.step(state, key, sizes=sizes, diagnose=bool(diagnose))
    return check(state), *found


def observe(
    state: State, x: Any, y: Any, *, row: Any = None, constraints: Any = None, stderr: Any = None
) -> State:
    """Records that `x` gave `y`. A result that is NaN or infinite is a failed trial.

    It completes pending trial `row`, or else the nearest one within 2% of every axis. If there is
    none, it is a new trial.
    """
    arrays = _point(_single(state), x)
    told = _told(state, y, constraints, stderr)
    return check(transitions.observe(state, arrays, told, _row(row))[0])


def add(state: State, xs: Any, ys: Any, *, constraints: Any = None, stderr: Any = None) -> State:
    """Records results from elsewhere. All of the arguments have one leading axis."""
    arrays = _point(_single(state), xs, 1)
    told = _told(state, ys, constraints, stderr, (len(arrays[0]),))
    return check(transitions.add(state, arrays, told)[0])


def cancel(state: State, x: Any = None, *, row: Any = None) -> State:
    """Drops a pending trial, named by its point or its row."""
    if (x is None) == (row is None):
        raise TypeError("cancel takes either x or row")
    arrays = None if x is None else _point(_single(state), x)
    return check(transitions.cancel(_single(state), arrays, _row(row))[0])


def best(state: State) -> tuple[Any, Array]:
    """The feasible point with the lowest result, and that. Traced, with none yet: NaN and +inf."""
    x = _with_best(state).best_x
    x = jnp.where(jnp.isinf(state.best_y), jnp.nan, x) if traced(state.best_y) else x
    return state.codec.layout.unflatten(x), state.best_y


def pareto_front(state: State) -> tuple[Any, Array, Array]:
    """Every row's point and objectives, and a mask of the feasible rows that no other dominates."""
    return transitions.pareto_front(_single(state))[1]


def active(state: State, x: Any) -> Any:
    """For each parameter of x, or of many, whether its conditions are met."""
    layout = _single(state).codec.layout
    mask = conditions.active(layout.rules, layout.flatten(_point(state, x, None), state.dtype, jnp))
    return layout.tree.unflatten([mask[..., slot.start] for slot in layout.slots])


def recommend(state: State, key: Array) -> Any:
    """The point with the lowest posterior mean: the better answer if results are noisy."""
    return transitions.recommend(_with_best(state), _key(key), sizes=_sizes(state))[1]


def predict(state: State, xs: Any) -> tuple[Array, Array]:
    """Posterior mean and standard deviation of the noise-free objective, in its own units.

    `xs` is one point, or many along leading axes, which the results then have, and after
    them an axis of objectives if there are several.
    """
    return transitions.predict(state, _point(_with_result(state), xs, None), sizes=_sizes(state))[1]


def grow(state: State, capacity: int) -> State:
    """The state with room for `capacity` trials. Clears the fault of having been full."""
    if traced(state):
        raise TypeError("grow changes shapes, so call it outside jit, vmap and scan")
    require_count(state.capacity, capacity=capacity)
    layout, columns = state.codec.layout, state.history.y.shape[-1]
    limits.require_step(state.method, int(capacity), layout, columns, state.dtype)
    limits.require_studies(state.error.size, _table_bytes(state, int(capacity)))
    return check(transitions.grow(state, int(capacity)))


def _require_unseen(state: State, steps: int) -> None:
    """Raises unless there are `steps` points left to suggest."""
    cube, held = jax.device_get(state.codec).cube(), np.asarray(state.history.status) != EMPTY
    remaining = getattr(state.method, "remaining", Cube.remaining)
    if remaining(cube, np.asarray(state.history.x)[held]) < steps:
        raise exception(Fault.EXHAUSTED)


@compiled("steps", "sizes", "diagnose")
def _run(
    state: State, f: Snapshot, key: Array, steps: int, sizes: tuple[int, ...], diagnose: bool
) -> tuple[State, tuple[Any, ...]]:
    def trial(state: State, keys: Array) -> tuple[State, tuple[Any, ...]]:
        state, (x, *report) = transitions.step(state, keys[0], sizes=sizes, diagnose=diagnose)
        y, stderr = f(x, keys[1])
        state, _ = transitions.observe(state, _point(state, x), (y, stderr), None)
        m = state.history.objectives
        value = y[:m] if m > 1 else y[0]
        return state, (x, (value, y[m:]) if state.history.constraints else value, *report)

    state, key = on_mesh(varying((state, key), f), f)
    return lax.scan(trial, state, jax.random.split(key, (steps, 2)))


def run(
    state: State,
    f: Callable[..., Any],
    key: Array,
    steps: int,
    *,
    with_key: bool = False,
    diagnose: bool = False,
) -> tuple[State, tuple[Any, ...]]:
    """`steps` rounds of step, f and observe in one `lax.scan`. Returns the state and (xs, ys).

    `f(x)`, or `f(x, key)` if `with_key`, must be traceable. With constraints it returns
    (value, constraints), and ys is such a pair. With `diagnose`, every step's `Diagnostics` follow
    ys. A fault that is raised carries both returns, as `.state` and `.trials`.
    """
    require_count(0, steps=steps)
    held, first, last = 0, 0, _single(state).capacity
    if not traced(state):
        status = np.asarray(state.history.status)
        held, first = int(np.sum(status != EMPTY)), int(extent(status))
        last = min(last, buckets.bucket(first + steps))
        if not state.noisy and not state.evict:
            _require_unseen(state, steps)
    if not state.evict and held + steps > state.capacity:
        raise ValueError(
            f"{steps} steps after {held} trials do not fit a capacity of {state.capacity}: "
            "call jaxbo.grow(state, capacity) first"
        )

    returned = steps * state.dtype.itemsize * state.best_x.size * (2 if diagnose else 1)
    what = f"the points of {steps:,} steps"
    limits.require_memory(returned, limits.device_memory(), what, "run fewer at a time")

    def objective(x: Any, key: Array) -> transitions.Told:
        returned = f(x, key) if with_key else f(x)
        return _told(state, **results.fields(returned, state.history.constraints))

    state, key = varying((state, _key(key)))
    snapshot = Snapshot.of(f, objective, state.codec.layout.unflatten(state.best_x), key)
    limits.require_batch((state, key, snapshot), _table_bytes(state, state.capacity) + returned)
    state, trials = _run(state, snapshot, key, steps, buckets.ladder(first, last), diagnose)
    try:
        return check(state), trials
    except ValueError as error:
        vars(error).update(state=state, trials=trials)
        error.add_note("The run's results are in this exception's .state and .trials.")
        raise
