"""Objectives that break other optimisers, through the pure core."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbo
from jaxbo.history import History
from jaxbo.outcomes import diverged

KEYS = list(jax.random.split(jax.random.key(0), 200))
METHODS = pytest.mark.parametrize(
    "method",
    [jaxbo.Pooled(), jaxbo.MSR(), jaxbo.DSP(), jaxbo.TuRBO()],
    ids=["Pooled", "MSR", "DSP", "TuRBO"],
)
SQUARE = jaxbo.Box(np.zeros(2), np.ones(2))


def search(f, steps, method=None, space=SQUARE, seed=0, **options):
    state, xs = jaxbo.init(space, KEYS[seed], 128, method=method, **options), []
    for key in KEYS[seed : seed + steps]:
        state, x = jaxbo.step(state, key)
        xs.append(np.asarray(x, float))
        state = jaxbo.observe(state, x, f(xs[-1]))
    return state, np.array(xs)


def bowl(x):
    return ((x - 0.3) ** 2).sum(axis=-1)


@METHODS
def test_a_slope_to_a_corner_never_repeats_a_point(method):
    state, xs = search(np.sum, 100, method)
    assert len(np.unique(xs.round(6), axis=0)) == 100 and jaxbo.best(state)[1] < 0.01


@METHODS
def test_learns_to_stay_out_of_a_failing_half(method):
    state, xs = search(lambda x: np.nan if x[0] > 0.5 else bowl(x), 50, method)
    assert (xs[10:, 0] > 0.5).mean() < 0.2 and jaxbo.best(state)[1] < 1e-3


@METHODS
@pytest.mark.parametrize("factor", [1.0, 1e-12, 1e12, 1e30])
def test_the_scale_of_results_does_not_matter(method, factor):
    assert bowl(search(lambda x: factor * bowl(x), 30, method)[1]).min() < 5e-4


def test_an_offset_does_not_matter_in_float64():
    with jax.enable_x64(True):
        state, xs = search(lambda x: bowl(x) + 1e8, 30)
        assert state.dtype == np.float64 and bowl(xs).min() < 1e-4


@METHODS
def test_the_scale_of_bounds_does_not_matter(method):
    low, high = np.array([0, 1e-9]), np.array([200, 1e-8])
    state, _ = search(lambda x: bowl((x - low) / (high - low)), 30, method, jaxbo.Box(low, high))
    assert jaxbo.best(state)[1] < 5e-4


@pytest.mark.parametrize("seed", range(3))
def test_diverged_results_are_no_worse_than_failures(seed):
    def regret(bad):
        values = (bad(i) if i % 10 == 3 + seed else None for i in range(50))
        return jaxbo.best(search(lambda x: next(values) or bowl(x), 50, seed=seed)[0])[1]

    exploding = regret(lambda i: 10.0 ** [6, 30, 12, 7, 20][i // 10])
    assert exploding < max(2 * regret(lambda i: np.nan), 1e-4) and exploding < 5e-3


@pytest.mark.parametrize(
    ("ys", "expected"),
    [
        ([1, 3, 1e6, 2, 1e30, 4], [2, 4]),
        ([1, 10, 100, 1e3, 1e4, 1e5], []),  # steep, but with no gap
        ([1e30] * 8 + [*range(1, 21)], [*range(8)]),  # from the very start
        ([5, 5, 5, 5, 6, 5], []),
        ([0.9, 0.5, 0.2, 0.7, 0.3, 0.4, 0.6, 0.8, *np.arange(20) * 1e-6], []),  # converged
    ],
)
def test_what_counts_as_diverged(ys, expected):
    n = len(ys)
    history = History(
        jnp.zeros((n, 1)), jnp.array(ys, float)[:, None], jnp.full(n, 2), jnp.arange(1, n + 1)
    )
    assert np.flatnonzero(diverged(history.resize(32), 100)).tolist() == expected


def test_recommend_sees_through_noise():
    rng = np.random.default_rng(0)
    state, _ = search(lambda x: bowl(x) + rng.normal(0, 0.05), 100)
    assert bowl(jaxbo.recommend(state, KEYS[0])) < 0.005
    mean, std = jaxbo.predict(state, np.array([0.3, 0.3]))
    assert jaxbo.best(state)[1] < -0.07 and abs(mean) < 0.03 and std < 0.025


def test_noise_is_fitted_rather_than_interpolated():
    rng = np.random.default_rng(0)
    xs = rng.random((100, 2))
    ys = bowl(xs) + rng.normal(0, 0.05, 100)
    state = jaxbo.add(jaxbo.init(SQUARE, KEYS[0], 128), xs, ys)
    assert np.std(jaxbo.predict(state, xs)[0] - ys) == pytest.approx(0.05, rel=0.25)


def test_a_lone_failure_does_not_hide_the_optimum_beside_it():
    xs = np.random.default_rng(0).random((20, 2))
    xs[0] = 0.31
    state = jaxbo.add(jaxbo.init(SQUARE, KEYS[0], 128), xs, [np.nan, *bowl(xs[1:])])
    assert bowl(jaxbo.recommend(state, KEYS[0])) < 0.002


def test_a_long_bad_tail_does_not_flatten_the_good_results():
    def steep(x):
        return np.expm1(10 * np.sqrt(bowl(x) + 0.01))

    state, xs = search(steep, 35)
    assert bowl(xs).min() < 2e-4
    grid = np.random.default_rng(0).random((100, 2))
    assert jaxbo.predict(state, grid)[0].min() > 0.5 * steep(np.full(2, 0.3))


def test_predict_believes_a_plateau_of_bad_results():
    xs = np.random.default_rng(0).random((40, 2))
    ys = np.where(xs[:, 0] > 0.6, 0.9, 0.02 + 0.005 * xs[:, 1])
    state = jaxbo.add(jaxbo.init(SQUARE, KEYS[0], 128), xs, ys)
    assert jaxbo.predict(state, xs)[0][xs[:, 0] > 0.7].min() > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_spreads_out_after_convergence(seed):
    state, _ = search(bowl, 40, seed=seed)
    for key in KEYS[100:104]:
        state, _ = jaxbo.step(state, key)
    batch = state.history.x[40:44]
    assert np.abs(batch[:, None] - batch).max(axis=-1)[np.triu_indices(4, 1)].min() > 0.02


def test_turbo_shrinks_and_then_restarts():
    state, xs = search(bowl, 100, jaxbo.TuRBO())
    restarted = int(state.memory.region.restarted)
    assert restarted > 28 and bowl(xs[restarted - 4 : restarted]).max() < 1e-3
    assert bowl(xs[restarted : restarted + 4]).max() > 0.1


def test_a_grid_has_no_repeat_until_it_is_exhausted():
    space = (jaxbo.Int(0, 9), jaxbo.Int(1, 4, log=True), jaxbo.Choice([None, "a", 1]))
    state, xs = search(lambda x: bowl(x / 10), 120, space=space)
    assert len(np.unique(xs, axis=0)) == 120 and bowl(xs[:25] / 10).min() == bowl(xs / 10).min()
    with pytest.raises(jaxbo.SpaceExhausted):
        jaxbo.step(state, KEYS[0])


def test_noisy_searches_may_repeat():
    _, xs = search(float, 5, jaxbo.Random(), jaxbo.Int(0, 1), noisy=True)
    assert set(xs) <= {0, 1} and len(xs) == 5


def test_two_thousand_steps_in_bounded_memory():
    state = jaxbo.init(SQUARE, KEYS[0], 32, on_full="evict")
    state, (xs, ys) = jaxbo.run(state, bowl, KEYS[1], 2000)
    assert state.history.x.shape == (32, 2) and state.history.results == 2000
    assert state.history.values.min() == ys.min() < 1e-5
    np.testing.assert_array_equal(jaxbo.best(state)[0], xs[ys.argmin()])


def test_finds_few_active_axes_among_many():
    problem = jaxbo.problems.hartmann6(100)
    state, _ = search(problem, 128, space=problem.space)
    assert jaxbo.best(state)[1] < -3.0
