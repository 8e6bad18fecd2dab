"""Bookkeeping and errors of the pure core."""

import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbo
from jaxbo import Box, Choice, Float, Int, buckets
from jaxbo.kernels import RBF, squared_distances

KEY = jax.random.key(0)
BOX = Box(np.array([-5.0, 0.1]), np.array([10.0, 0.3]))


def naive(x1, x2, lengthscales):
    return jnp.exp(-jnp.linalg.norm((x1[:, None] - x2) / lengthscales, axis=-1))


def fresh(capacity=4, space=BOX, **options):
    return jaxbo.init(space, KEY, capacity, method=jaxbo.Random(), **options)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"w": Box(np.zeros(3), np.array([1, -1, 1]))}, r"w\[1\].*low is above high"),
        ({"w": Box(np.zeros(3), np.ones(4))}, r"w: low has shape \(3,\)"),
        ({"a": {"b": Float(0, np.inf)}}, "a.b.*finite"),
        ({"a": Float(np.nan, 1)}, "a.*finite"),
        ({"a": Float(0, 1e39)}, "a.*finite"),
        ({"a": Float(0, 1, log=True)}, "a.*log scale"),
        ({"a": Float(0, 1, step=0)}, "a.*step"),
        ({"a": Int(0.5, 3)}, "a.*whole"),
        ({"a": Float(1e8, 1e8 + 1)}, "a.*float64"),
        ({"a": Int(0, 2**30)}, "a.*float64"),
        ({"a": Choice([])}, "a: .*at least one"),
        ({"a": Choice("abc")}, "a: .*list"),
        ({"a": Float("0", 1)}, "a: .*real numbers"),
        ({"a": (0, 1)}, "a.0: expected a Box"),
        ({"a": Box([], [])}, "a: .*empty"),
        ({}, "empty"),
    ],
)
def test_bad_spaces_name_the_parameter(space, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fresh(space=space)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: jaxbo.observe(s, np.zeros(3), 1.0), r"expected shape \(2,\)"),
        (lambda s: jaxbo.observe(s, [0, 0.4], 1.0), r"x\[1\].*outside"),
        (lambda s: jaxbo.observe(s, [np.nan, 0.2], 1.0), r"x\[0\].*outside"),
        (lambda s: jaxbo.observe(s, [0, 0.2], [1.0, 2.0]), "one value"),
        (lambda s: jaxbo.observe(s, [0, 0.2], "1.0"), "real numbers"),
        (lambda s: jaxbo.observe(s, [0, 0.2], 1.0, row=1), "no pending"),
        (lambda s: jaxbo.cancel(s, [0, 0.2]), "no pending"),
        (lambda s: jaxbo.add(s, np.full((3, 2), 0.2), np.zeros(2)), "one value per point"),
        (lambda s: jaxbo.add(s, np.full(2, 0.2), np.zeros(2)), "leading axis"),
        (lambda s: jaxbo.add(s, np.full((5, 2), 0.2), np.zeros(5)), "grow"),
        (lambda s: jaxbo.run(s, jnp.sum, KEY, 5), "grow"),
        (lambda s: jaxbo.run(s, jnp.sin, KEY, 2), "one value"),
        (lambda s: jaxbo.observe(s, [0, 0.2], -1e39), "too low"),
        (lambda s: jaxbo.observe(fresh(space=Int(0, 9)), 2**32 + 3, 1), "outside"),
        (
            lambda s: jaxbo.run(jaxbo.add(fresh(9, Int(0, 3)), [0, 1], [1, 1]), abs, KEY, 3),
            "exhausted",
        ),
        (lambda s: jaxbo.init(BOX, KEY, 4, method=jaxbo.MSR(n_init=5), on_full="evict"), "n_init"),
        (lambda s: jaxbo.init(BOX, KEY, 4, method=jaxbo.MSR(kernel=RBF)), "instance"),
        (lambda s: jaxbo.init(BOX, KEY, 4, method=jaxbo.MSR(kernel=naive)), "distance zero"),
        (lambda s: jaxbo.step(s, 0), "random key"),
        (lambda s: jaxbo.step(jaxbo.step(s, KEY), KEY), "State"),
        (lambda s: jaxbo.grow(s, 2), "at least 4"),
        (lambda s: jaxbo.best(s), "no result"),
        (lambda s: jaxbo.predict(s, [0, 0.2]), "no result"),
        (lambda s: jaxbo.init(BOX, KEY, 4, method=jaxbo.MSR), "instance"),
        (lambda s: jaxbo.init(BOX, KEY, 4, dtype=np.float64), "x64"),
        (lambda s: jaxbo.MSR(n_init=-1), "n_init"),
        (lambda s: jaxbo.TuRBO(kernel=lambda a, b, scales: a @ b.T), "sample"),
    ],
)
def test_bad_calls_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(fresh())


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ({"a": 0.5}, "missing n"),
        ({"a": 0.5, "n": 2, "z": 1}, "unknown z"),
        ({"a": 0.0, "n": 2}, "a .*outside"),
        ({"a": 0.5, "n": 3}, "n .*whole number of steps"),
    ],
)
def test_bad_points_name_the_parameter(point, message):
    with pytest.raises(ValueError, match=message):
        jaxbo.observe(
            fresh(space={"a": Float(1e-9, 1, log=True), "n": Int(0, 8, step=2)}), point, 1
        )


def test_a_rounded_point_completes_its_trial_and_is_what_is_stored():
    state, x = jaxbo.step(fresh(), jax.random.PRNGKey(0))
    told = np.asarray(x).round(3)
    state = jaxbo.observe(state, told, 2)
    assert state.history.status.tolist() == [2, 0, 0, 0]
    np.testing.assert_array_equal(jaxbo.best(state)[0], told)
    np.testing.assert_allclose(state.codec.decode(state.history.x[0]), told, atol=1e-5)


def test_rows_name_trials_and_cancelled_ones_are_reused():
    state, x = jaxbo.step(fresh(), KEY)
    state, _ = jaxbo.step(state, KEY)
    state = jaxbo.observe(jaxbo.cancel(state, x), [0, 0.2], -np.inf, row=state.row)
    assert state.history.status.tolist() == [0, 3, 0, 0]
    assert jax.jit(jaxbo.best)(state)[1] == np.inf and np.isnan(jax.jit(jaxbo.best)(state)[0]).all()
    assert jaxbo.step(state, KEY)[0].row == 0


def test_overflow_in_a_trace_keeps_the_rows_and_the_best_and_raises_later():
    full = jaxbo.add(fresh(), np.full((4, 2), 0.2), np.arange(4))
    state = jax.jit(jaxbo.observe)(full, np.array([1, 0.25]), -1.0)
    chex.assert_trees_all_equal(state.history, full.history)
    with pytest.raises(ValueError, match="grow"):
        jaxbo.best(state)
    grown = jaxbo.grow(state, 8)
    x, y = jaxbo.best(grown)
    assert x.tolist() == [1, 0.25] and y == -1 == grown.history.values[4]
    with pytest.raises(ValueError, match="outside"):
        jaxbo.grow(jax.jit(jaxbo.observe)(state, np.array([1, 9.0]), 0.0), 8)


def test_a_bad_point_in_a_trace_is_left_out():
    state = jax.jit(jaxbo.add)(fresh(), np.array([[0, 0.2], [0, 9], [1, 0.2]]), np.array([3, 1, 2]))
    with pytest.raises(ValueError, match=r"x\[1\].*outside"):
        jaxbo.step(state, KEY)
    assert jaxbo.best(jaxbo.clear_error(state))[1] == 2


def test_bounds_vmap_and_their_faults_are_reported():
    def first_point(high):
        return jaxbo.step(fresh(space={"n": Int(5, high), "w": Box(1.0, jnp.full(2, high))}), KEY)

    states, x = jax.vmap(first_point)(jnp.array([5, 50, 2]))
    assert x["n"][0] == 5 < x["n"][1] <= 50 and (x["w"][0] < x["w"][1]).all()
    assert (states.error != 0).tolist() == [False, False, True]
    with pytest.raises(ValueError, match=r"n .*low is above high"):
        jaxbo.check(states)
    with pytest.raises(ValueError, match="vmap"):
        jaxbo.step(states, KEY)
    assert jaxbo.grow(jaxbo.clear_error(states), 9).history.x.shape == (3, 9, 3)


def test_eviction_spares_the_best_and_pending_trials():
    state = jaxbo.add(fresh(on_full="evict"), np.full((3, 2), 0.2), [0, 5, 6])
    state, _ = jaxbo.step(state, KEY)
    state = jaxbo.add(state, np.full((3, 2), 0.2), [7, np.nan, 8])
    assert state.history.status.tolist() == [2, 2, 3, 1]
    assert state.history.y[:2, 0].tolist() == [0, 8]
    for key in jax.random.split(KEY, 2):
        state, _ = jaxbo.step(state, jax.random.fold_in(key, 1))
    with pytest.raises(ValueError, match="full"):
        jaxbo.step(state, KEY)


def test_run_passes_keys_and_takes_closures():
    def study(shift):
        return jaxbo.run(
            fresh(), lambda x, key: shift + jax.random.uniform(key), KEY, 4, with_key=True
        )

    _, (_, ys) = jax.vmap(study)(jnp.array([0.0, 10.0]))
    assert len(set(ys[0].tolist())) == 4
    np.testing.assert_allclose(ys[1] - ys[0], 10, rtol=1e-6)


def test_run_sees_an_objectives_new_data():
    data = {"shift": 0.0, "weights": np.zeros(2)}

    def f(x):
        return data["shift"] + (data["weights"] + 0 * x).sum()

    results = []
    for change in ({}, {"weights": np.ones(2)}, {"shift": 5.0}):
        data |= change
        results.append(jaxbo.run(fresh(), f, KEY, 1)[1][1].item())
    assert results == [0, 2, 7]


def test_works_under_jaxs_strict_settings():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"), jax.debug_nans():
        state = jaxbo.init({"w": BOX, "n": Int(1, 9, log=True)}, KEY, 10)
        state, (_, ys) = jaxbo.run(state, lambda x: x["w"][0], KEY, 10)
        assert jaxbo.best(state)[1] == ys.min()


def test_a_nan_acquisition_is_reported():
    method = jaxbo.MSR(acquisition=lambda posterior, best, key: lambda x: jnp.log(-1 - x[:, 0]))
    with pytest.raises(ValueError, match="NaN"):
        jaxbo.step(modelled(20, 32, method), KEY)


def modelled(n, capacity, method=None):
    xs = np.random.default_rng(0).uniform(BOX.low, BOX.high, (n, 2))
    return jaxbo.add(jaxbo.init(BOX, KEY, capacity, method=method), xs, 100 + 3 * xs[:, 0])


def test_predict_is_in_the_objectives_units_and_differentiable():
    state, xs = modelled(140, 300), np.array([[0, 0.2], [4, 0.15]], np.float32)
    mean, std = jaxbo.predict(state, xs)
    np.testing.assert_allclose(mean, [100, 112], atol=0.05)
    assert (std > 0).all() and (std < 0.2).all()
    # With the state traced, the bucket is picked inside the program.
    slopes = jax.jit(jax.vmap(jax.grad(lambda x, s: jaxbo.predict(s, x)[0]), (0, None)))(xs, state)
    np.testing.assert_allclose(slopes[:, 0], 3, atol=0.05)
    total = jax.grad(lambda xs: jax.vmap(lambda x: jaxbo.predict(state, x)[0])(xs).sum())
    np.testing.assert_allclose(jax.jit(total)(xs)[:, 0], 3, atol=0.05)


def test_a_users_own_kernel_and_acquisition():
    def matern32(x1, x2, lengthscales):
        r = jnp.sqrt(3 * squared_distances(x1, x2, lengthscales))
        return (1 + r) * jnp.exp(-r)

    def highest_mean(posterior, best, key):
        return lambda x: posterior.predict(x)[0]

    state = modelled(20, 32, jaxbo.MSR(kernel=matern32, acquisition=highest_mean))
    state, x = jaxbo.step(state, KEY)
    lengthscales = state.memory.surrogate.fit.params.lengthscales
    assert x[0] > 9.5 and lengthscales[1] > lengthscales[0]


@pytest.mark.parametrize(("every", "expected"), [(1, [20, 21, 22]), (16, [20, 20, 20])])
def test_refit_schedule(every, expected):
    state, fresh_at = modelled(20, 32, jaxbo.MSR(refit_every=every)), []
    for _ in range(3):
        state, x = jaxbo.step(state, KEY)
        state = jaxbo.observe(state, x, 100 + 3 * x[0])
        fresh_at.append(int(state.memory.surrogate.fresh_at))
    assert fresh_at == expected


def test_buckets_are_few_and_tight():
    sizes = [buckets.bucket(n) for n in range(2001)]
    assert len(set(sizes)) == 12 and all(
        n <= s <= max(n + 128, 1.25 * n) for n, s in enumerate(sizes)
    )
    assert buckets.ladder(0, 2000) == (128, 256, 512, 1024, 2000)


def test_only_the_batchs_largest_bucket_runs():
    def size(rows):
        return buckets.switch((128, 256, 512), rows, jnp.int32)

    assert jax.vmap(jax.vmap(size))(jnp.array([[1, 2], [129, 3]])).tolist() == [[256, 256]] * 2


def test_state_round_trips_through_orbax(tmp_path):
    checkpoint = pytest.importorskip("orbax.checkpoint")
    state, _ = jaxbo.step(modelled(20, 32), KEY)
    with checkpoint.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "state", jaxbo.init(BOX, KEY, 32))
    chex.assert_trees_all_equal(jaxbo.step(restored, KEY), jaxbo.step(state, KEY))


def test_the_layout_that_checkpoints_rely_on():
    """Users' checkpoints hold these leaves by name: a change needs a migration."""
    pairs = jax.tree.leaves_with_path(jaxbo.init(BOX, KEY, 32, method=jaxbo.MSR()))
    layout = " ".join(jax.tree_util.keystr(path) + str(list(leaf.shape)) for path, leaf in pairs)
    assert layout == (
        ".history.x[32, 2] .history.y[32, 1] .history.status[32] .history.arrival[32] "
        ".memory.surrogate.fit.theta[6] .memory.surrogate.fit.moments.count[] "
        ".memory.surrogate.fit.moments.mu[6] .memory.surrogate.fit.moments.nu[6] "
        ".memory.surrogate.fresh_at[] .memory.surrogate.fitted_at[] .memory.surrogate.fallbacks[] "
        ".memory.n_init[] .memory.seed[] .memory.drawn[] .memory.active[] "
        ".codec.low[2] .codec.high[2] .codec.step[2] .best_x[2] .best_y[] .row[] .error[]"
    )


def python(program):
    return subprocess.run(
        [sys.executable, "-c", program], timeout=300, check=True, capture_output=True, text=True
    ).stdout


def test_import_loads_no_extra():
    loaded = python("import jaxbo, sys; print(*sys.modules)").split()
    assert not {"matplotlib", "sklearn", "pandas", "optuna", "jaxbo.problems"} & set(loaded)
