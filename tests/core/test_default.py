"""The default method from 20 dimensions up, and the box that it searches past 100."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbo
from jaxbo import gp, regions
from jaxbo.codec import Codec
from jaxbo.designs import featureless
from jaxbo.history import COMPLETE, History
from jaxbo.maximisers import MultiStart
from jaxbo.priors import PooledLengthscales

SPACE = {"t": jaxbo.Float(0, 1), "x": jaxbo.Box(np.zeros(23), 1.0)}


def boxed(dim):
    """The default as it is past 100 dimensions, with the prior's sizes for fewer."""
    narrow, wide = jaxbo.Auto().compose(dim), jaxbo.Auto().compose(101)
    surrogate = dataclasses.replace(narrow.surrogate, temper=wide.surrogate.temper)
    return dataclasses.replace(wide, surrogate=surrogate)


BOXED = boxed(24)
EITHER = pytest.mark.parametrize("method", [None, BOXED], ids=["default", "boxed"])


def search(f, trials, method=None, study=None):
    study = study or jaxbo.Study(SPACE, method=method)
    study.optimize(lambda p: f(p["x"]), trials, progress=False)
    return study


def test_starts_at_the_centre_and_closes_in():
    study = search(lambda x: ((x - np.linspace(0.1, 0.9, 23)) ** 2).sum(), 100)
    assert (study.trials[0].x == 0.5).all() and study.best.value < study.trials[0].value / 10
    assert study.method == jaxbo.Study(SPACE, method=jaxbo.Auto()).method


def test_tempering_lets_two_active_axes_stand_out():
    prior, x = jaxbo.Auto().compose(40).surrogate.prior, np.random.default_rng(0).random((20, 40))
    y = 2 * x[:, 0] + x[:, 1] ** 2

    @jax.jit(static_argnums=0)
    def contrast(temper):
        start, data = gp.start_fit(prior, 40, np.float32), (x, stats.zscore(y), np.ones(20, bool))
        fit = gp.continue_fit(start, *data, 15, jaxbo.kernels.Matern52(), prior, temper=temper)
        return jnp.median(fit.params.lengthscales) / fit.params.lengthscales[:2]

    assert contrast(1.0).max() < 3 < contrast(30.0).max()


@EITHER
def test_leaves_a_shallow_basin(method):
    def f(x):
        near, corner = (np.sum((x[:2] - place) ** 2) for place in (0.45, 0.92))
        return -0.3 * np.exp(-near / 0.05) - np.exp(-corner / 0.03)

    assert search(f, 128, method).best.value < -0.6


@EITHER
@pytest.mark.parametrize("seed", range(4))
def test_crosses_a_noisy_plateau(method, seed):
    rng, study = np.random.default_rng(seed), jaxbo.Study(SPACE, method=method, seed=seed)
    search(lambda x: -1 if x[0] > 0.85 and x[1] < 0.5 else rng.normal(0, 1e-6), 128, study=study)
    assert study.best.value == -1


def test_results_are_featureless_if_scipy_finds_them_alike_and_none_stands_out():
    rng, check, verdicts = np.random.default_rng(0), jax.jit(featureless), set()
    order = rng.permutation(64)  # Rows need not be in order of arrival.
    for count, shift in itertools.product([20, 30, 45, 64], np.linspace(-2, 2, 15)):
        told = np.arange(64) < count
        y = stats.zscore((rng.normal(size=count) + shift * (np.arange(count) >= 15)).round(1))
        arrival, padded = (np.arange(64) + 1) * told, np.pad(y, (0, 64 - count))[order]
        history = History(
            np.zeros((64, 1)), padded[:, None], COMPLETE * told[order], arrival[order]
        )
        distance = stats.ks_2samp(y[:15], y[15:]).statistic
        alike = stats.kstwobign.sf(distance / np.sqrt(1 / 15 + 1 / (count - 15))) > 0.05
        progress = np.sum(y[-15:] < y[:15].min()) >= 5
        assert check(history, padded) == (alike and count >= 30 and not progress)
        # A long bad tail does not hide a result that stands out.
        assert not check(history, np.select([order == 0, order == 3], [-20, 999], padded))
        verdicts.add(bool(alike and count >= 30))
    assert verdicts == {False, True}


def test_a_model_that_works_keeps_every_trial_after_a_warm_start():
    def f(x):
        return ((x - np.linspace(0.1, 0.9, 23)) ** 2).sum()

    study, rng = jaxbo.Study(SPACE), np.random.default_rng(0)
    study.add_many([({"t": 0.5, "x": x}, f(x)) for x in rng.random((80, 23))])
    ordinary = np.quantile([trial.value for trial in study.trials], 0.25)
    assert all(trial.value < ordinary for trial in search(f, 20, study=study).trials[80:])


def test_warps_only_results_with_a_long_bad_tail():
    rng, method = np.random.default_rng(0), jaxbo.Auto().compose(24)
    x, cube = rng.random((32, 24), np.float32), Codec.of(SPACE, np.float32).cube(np.float32)

    @jax.jit
    def knee(y):
        history, surrogate = (
            History(x, y[:, None], np.full(32, COMPLETE), np.arange(1, 33)),
            method.surrogate,
        )
        return surrogate.fit(surrogate.init(cube), history, y, cube, None)[1].warp.knee

    assert knee(stats.zscore(np.exp(12 * x[:, 0]))) < 1 and knee(stats.zscore(x[:, 0])) > 1000


@EITHER
def test_one_result_that_is_too_good_does_not_trap_it(method):
    study, optimum = jaxbo.Study(SPACE, method=method), np.resize([0.15, 0.85], 23)
    study.add({"t": 0.5, "x": 1 - optimum}, -0.01)
    search(lambda x: ((x - optimum)[:6] ** 2).sum(), 127, study=study)
    assert min(trial.value for trial in study.trials[1:]) < 0.15


def test_follows_a_fixed_value_away_from_the_best_point():
    study = jaxbo.Study(SPACE, method=BOXED)
    for t in [0.0] * 40 + [1.0] * 80:
        trial = study.ask(fixed={"t": t})
        study.tell(trial, ((trial.params["x"][:4] - 0.15 - 0.7 * t) ** 2).sum() + t)
    assert min(trial.value for trial in study.trials[40:]) < 1.15


def test_a_box_reaches_the_next_level_of_a_log_axis():
    cube = Codec.of(jaxbo.Int(1, 1000, log=True), np.float32).cube(np.float32)
    _, high = regions.box_around(cube.centre(jnp.zeros(1)), 0.01, jnp.ones(1), cube)
    assert cube.level(high) == 1


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: regions.TrustRegion(length=-1), "length"),
        (lambda: regions.TrustRegion(shortest=5), "length"),
        (lambda: regions.Neighbourhood(patience=0), "patience"),
        (lambda: PooledLengthscales(spread=0), "spread"),
        (lambda: MultiStart(sigma=0), "sigma"),
        (lambda: jaxbo.ModelBased(region=regions.TrustRegion), "region"),
        (lambda: jaxbo.ModelBased(region=MultiStart()), "region"),
        (lambda: jaxbo.ModelBased(surrogate="gp"), "surrogate"),
        (lambda: jaxbo.Auto(acquisition="ei"), "acquisition"),
    ],
)
def test_parts_that_do_not_fit_are_refused(build, name):
    with pytest.raises((TypeError, ValueError), match=name):
        build()


def test_the_box_finds_a_very_small_scale():
    def spike(x):
        return -np.exp(-((x - 0.51) ** 2).sum() / 0.01)

    assert search(spike, 128, BOXED).best.value < 1.05 * spike(np.full(23, 0.5))
