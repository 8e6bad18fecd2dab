"""What is particular to Grid, TPE, Neural and SAASBO."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import BayesianRidge

import jaxbo
from jaxbo.codec import Codec
from jaxbo.methods.tpe import Parzen
from jaxbo.surrogates.network import linear_regression
from jaxbo.surrogates.saas import SAAS, log_prior


def test_grid_visits_each_point_once_and_then_stops():
    space = {"act": jaxbo.Choice(["a", "b"]), "lr": jaxbo.Float(1e-4, 1e-2, log=True)}
    study = jaxbo.Study(space, method=jaxbo.Grid(levels=3))
    study.add({"act": "b", "lr": 1e-3}, 1.0)
    study.cancel(study.ask())
    with pytest.warns(UserWarning, match="exhausted"):
        study.optimize(lambda params: params["lr"], 10, progress=False)
    tried = [t.params for t in study.trials if t.state == "complete"]
    points = sorted((p["act"], round(p["lr"], 9)) for p in tried)
    assert points == list(itertools.product("ab", [1e-4, 1e-3, 1e-2]))


def test_parzen_samples_follow_its_probabilities():
    space = (jaxbo.Int(1, 6, log=True), jaxbo.Choice(list("abc")))
    cube = jax.tree.map(jnp.asarray, Codec.of(space, np.float32).cube(np.float32))
    points = cube.centre(jnp.array(list(itertools.product(range(6), range(3))), float))
    parzen = Parzen.of(points[jnp.array([0, 1, 9, 9, 17])], jnp.arange(5) < 4, cube)
    expected = np.exp(jax.jit(parzen.log_density)(points))
    drawn = jax.jit(lambda key: cube.level(parzen.sample(key, 100_000)))(jax.random.key(0))
    assert expected.sum() == pytest.approx(1, abs=1e-4)
    counts = np.bincount(np.asarray(drawn, int) @ [3, 1], minlength=18)
    np.testing.assert_allclose(counts / 100_000, expected, atol=0.004)


def test_the_last_layer_is_bayesian_ridge_regression():
    rng = np.random.default_rng(0)
    phi = rng.normal(size=(60, 8))
    y = phi @ rng.normal(0, 0.4, 8) + rng.normal(0, 0.3, 60)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-9).fit(phi, y)
    mean, alpha, beta = jax.jit(linear_regression)(phi, y, 60.0)
    np.testing.assert_allclose(mean, theirs.coef_, atol=1e-3)
    np.testing.assert_allclose([alpha, beta], [theirs.lambda_, theirs.alpha_], rtol=0.01)


def test_neural_memory_is_linear_in_the_trials():
    def start(key):
        return jaxbo.init(jaxbo.Box(np.zeros(20), 1), key, 20_480, method=jaxbo.Neural())

    key = jax.random.key(0)
    step = jax.jit(lambda state: jaxbo.state.step(state, key, sizes=(20_480,), diagnose=False))
    assert (
        step.lower(jax.eval_shape(start, key)).compile().memory_analysis().temp_size_in_bytes < 3e8
    )


def test_nuts_draws_from_the_sparsity_prior():
    pytest.importorskip("blackjax")
    sampler = SAAS(warmup=300, samples=3000, thinning=6)
    draws = np.exp(
        jax.jit(lambda key: sampler.draw(key, log_prior, jnp.zeros(5)))(jax.random.key(0))
    )
    cauchy = stats.halfcauchy
    priors = (
        cauchy(),
        cauchy(scale=0.1),
        stats.gamma(2, scale=1 / 0.15),
        stats.gamma(0.9, scale=0.1),
        stats.lognorm(1),
    )
    assert min(stats.kstest(d, p.cdf).pvalue for d, p in zip(draws.T, priors, strict=True)) > 0.001
