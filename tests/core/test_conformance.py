"""What every method must do. Add a new method to METHODS."""

import dataclasses
import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbo

METHODS = {
    "MSR": jaxbo.MSR,
    "DSP": jaxbo.DSP,
    "Auto-wide": lambda: jaxbo.Auto().compose(101),
    "Pooled": jaxbo.Pooled,
    "TuRBO": jaxbo.TuRBO,
    "SAASBO": functools.partial(jaxbo.SAASBO, warmup=32, samples=8, thinning=4),
    "Bounce": jaxbo.Bounce,
    "Neural": jaxbo.Neural,
    "TPE": jaxbo.TPE,
    "Grid": jaxbo.Grid,
    "Random": jaxbo.Random,
}
# How close 40 evaluations must come: the less a method models, the less is asked of it.
SLACK = {jaxbo.Random: 50, jaxbo.Grid: 150, jaxbo.TPE: 10, jaxbo.Neural: 5}
BOX = jaxbo.Box(np.array([-1.0, 0.0, 10.0]), np.array([1.0, 5.0, 20.0]))
KEYS = jax.random.split(jax.random.key(0), 64)
CAPACITY = 40
PLATFORMS = ["cuda", "tpu"]


@pytest.fixture(params=METHODS)
def make(request):
    if request.param == "SAASBO":
        pytest.importorskip("blackjax")
    return METHODS[request.param]


# DSP and Pooled differ from MSR and Auto only in their priors, and each test compiles for seconds.
distinct = pytest.mark.parametrize(
    "make", [m for m in METHODS if m not in ("DSP", "Pooled")], indirect=True
)


def unit(x):
    return (x - BOX.low) / (BOX.high - BOX.low)


def f(x):
    return ((unit(x) - 0.3) ** 2).sum(axis=-1)


def inside(x):
    return bool(np.all((unit(np.asarray(x)) >= 0) & (unit(np.asarray(x)) <= 1)))


def assert_agree(make, a, b):
    """Two programs round differently, which a Markov chain turns into different draws."""
    assert inside(a) and inside(b)
    if make is not METHODS["SAASBO"]:
        np.testing.assert_allclose(unit(a), unit(b), atol=0.02)


def started(method, capacity=CAPACITY, n=12, **options):
    xs = np.random.default_rng(n).uniform(BOX.low, BOX.high, (n, 3))
    return jaxbo.add(jaxbo.init(BOX, KEYS[0], capacity, method=method, **options), xs, f(xs))


def play(state, keys, step=jaxbo.step, observe=jaxbo.observe):
    xs = []
    for key in keys:
        state, x = step(state, key)
        state = observe(state, x, f(x))
        xs.append(x)
    return state, np.array(xs)


def test_eager_search_converges_and_repeats_itself(make):
    first = jaxbo.init(BOX, KEYS[0], CAPACITY, method=make())
    state, xs = play(first, KEYS[:CAPACITY])
    x, y = jaxbo.best(state)
    assert inside(xs) and len(np.unique(xs, axis=0)) == CAPACITY
    np.testing.assert_array_equal(x, xs[f(xs).argmin()])
    assert y < 0.002 * SLACK.get(make, 1)
    np.testing.assert_array_equal(play(first, KEYS[:CAPACITY])[1], xs)


@pytest.mark.parametrize("make", ["MSR", "TPE", "Grid", "Random"], indirect=True)
def test_jit_agrees_with_eager_and_traces_once(make):
    traces = []

    @jax.jit
    def step(state, key):
        traces.append(None)
        return jaxbo.step(state, key)

    _, xs = play(started(make()), KEYS[:6], step, jax.jit(jaxbo.observe))
    play(started(make()), KEYS[:2], step)
    step(jaxbo.init(jaxbo.Box(np.zeros(3), 2), KEYS[1], CAPACITY, method=make()), KEYS[0])
    assert len(traces) == 1
    assert_agree(make, xs[0], jaxbo.step(started(make()), KEYS[0])[1])


@distinct
def test_vmap_of_scan_keeps_studies_apart(make):
    # One study is still in its initial design while the other is modelling.
    states = [started(make(), n=0), started(make())]
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
    batch, (xs, ys) = jax.jit(jax.vmap(lambda s, k: jaxbo.run(s, f, k, 28)))(batch, KEYS[:2])
    assert inside(xs) and not batch.error.any()
    np.testing.assert_allclose(ys, f(xs), rtol=1e-4, atol=1e-6)
    assert (batch.history.complete.sum(axis=1) == np.array([28, 40])).all()
    assert (jax.vmap(jaxbo.best)(batch)[1] < 0.005 * SLACK.get(make, 2)).all()
    for state, key, x in zip(states, KEYS, xs[:, 0], strict=False):
        alone = jaxbo.step(state, jax.random.split(key, (28, 2))[0, 0])[1]
        assert_agree(make, x, alone)


def test_pending_points_differ_and_results_come_in_any_order(make):
    state, xs = started(make()), []
    for key in KEYS[:4]:
        state, x = jaxbo.step(state, key)
        xs.append(np.asarray(x))
    gaps = np.linalg.norm(unit(np.array(xs))[:, None] - unit(np.array(xs)), axis=-1)
    assert gaps[np.triu_indices(4, 1)].min() > 0.01
    for i in (3, 0, 2):
        state = jaxbo.observe(state, xs[i], float(i))
    assert state.history.y[12:16, 0].tolist() == [0, 0, 2, 3]
    assert np.flatnonzero(state.history.pending).tolist() == [13]
    assert inside(play(state, KEYS[4:7])[1])


@distinct
def test_past_capacity_raises_and_grow_goes_on(make):
    state = started(make(), n=CAPACITY)
    with pytest.raises(ValueError, match="grow"):
        jaxbo.step(state, KEYS[0])
    grown, xs = play(jaxbo.grow(state, 200), KEYS[:2])
    np.testing.assert_array_equal(grown.history.x[:CAPACITY], state.history.x)
    assert grown.history.complete.sum() == CAPACITY + 2 and inside(xs)


@distinct
def test_padding_changes_nothing(make):
    small, large = started(make()), jaxbo.grow(started(make()), 200)
    junk = dataclasses.replace(
        large.history, x=large.history.x.at[12:].set(0.3), y=large.history.y.at[12:].set(-9)
    )
    x = jaxbo.step(large, KEYS[0])[1]
    dirty = dataclasses.replace(large, history=junk)
    np.testing.assert_array_equal(jaxbo.step(dirty, KEYS[0])[1], x)
    assert_agree(make, x, jaxbo.step(small, KEYS[0])[1])


@pytest.mark.parametrize("ys", [[], [1.0], [2.0] * 12, [np.nan] * 12, [1.0] + [np.inf] * 11])
def test_uninformative_results_still_give_new_points(make, ys):
    state = jaxbo.init(BOX, KEYS[0], CAPACITY, method=make())
    for key, y in zip(KEYS, [*ys, np.nan, np.nan], strict=False):
        state, x = jaxbo.step(state, key)
        state = jaxbo.observe(state, x, y)
        assert inside(x)
    assert len(np.unique(state.history.x[: len(ys) + 2], axis=0)) == len(ys) + 2


@distinct
def test_identical_rows_are_noise(make):
    state = jaxbo.grow(started(make(), n=0), 200)
    state = jaxbo.add(state, np.tile(BOX.low, (60, 1)), np.random.default_rng(0).normal(size=60))
    assert inside(play(state, KEYS[:5])[1])


@distinct
def test_mixed_space_under_jit(make):
    space = {
        "rate": jaxbo.Float(1e-4, 1.0, log=True),
        "net": (jaxbo.Int(1, 9, step=2), jaxbo.Choice(["a", "b", "c"])),
        "fixed": jaxbo.Float(7.0, 7.0),
    }

    def loss(x):
        return (jnp.log10(x["rate"]) + 1) ** 2 + (x["net"][0] - 7) ** 2 / 9 + (x["net"][1] != 1)

    state = jaxbo.init(space, KEYS[0], CAPACITY, method=make())
    state, (xs, _) = jaxbo.run(state, loss, KEYS[1], CAPACITY)
    assert set(xs["net"][0].tolist()) <= {1, 3, 5, 7, 9} and set(xs["net"][1].tolist()) == {0, 1, 2}
    assert (xs["fixed"] == 7).all() and ((xs["rate"] >= 1e-4) & (xs["rate"] <= 1)).all()
    assert jaxbo.best(state)[1] < 0.03 * SLACK.get(make, 1.5)


def test_lowers_for_accelerators_with_no_host_call_and_full_precision(make):
    def round_(state, key):
        state, x = jaxbo.step(state, key)
        return jaxbo.observe(state, x, f(x))

    batch = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2), started(make()))
    export = jax.export.export(jax.jit(jax.vmap(round_), donate_argnums=0), platforms=PLATFORMS)
    text = export(batch, KEYS[:2]).mlir_module()
    assert not re.search("callback|infeed|outfeed|lapack|xf64>", text)
    assert all("HIGHEST" in line for line in re.findall(r"stablehlo\.dot_general.*", text))
    assert text.count("tf.aliasing_output") >= len(jax.tree.leaves(batch.history))


@distinct
def test_traces_under_shard_map(make):
    def study(key):
        space = (BOX, jaxbo.Choice(["a", "b"]))
        state = jaxbo.init(space, KEYS[0], 200, method=make())
        state, (xs, _) = jaxbo.run(state, lambda x: f(x[0]), key[0], 3)
        return jaxbo.predict(state, xs)[0]

    mesh = jax.sharding.Mesh(jax.devices()[:1], "studies")
    checked = make is not METHODS["SAASBO"]  # BlackJAX's loops do not pass the check.
    sharded = jax.shard_map(
        study, mesh=mesh, check_vma=checked, in_specs=jax.P("studies"), out_specs=jax.P("studies")
    )
    assert jax.eval_shape(sharded, KEYS[:1]).shape == (3,)


def test_keeps_its_dtype_under_x64(make):
    with jax.enable_x64(True):
        for dtype in (np.float32, np.float64):
            state = started(make(), dtype=dtype)
            after, x = jax.eval_shape(jaxbo.step, state, KEYS[0])
            assert x.dtype == dtype
            assert [v.dtype for v in jax.tree.leaves(after)] == [
                v.dtype for v in jax.tree.leaves(state)
            ]
