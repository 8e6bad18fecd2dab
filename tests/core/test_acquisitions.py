import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import stats

import jaxbo
from jaxbo.acquisitions import (
    EI,
    PI,
    UCB,
    EntropySearch,
    entropy_reduction,
    log_expected_improvement,
    sample_minima,
)


def exact(z):
    with mpmath.workdps(60):
        z = mpmath.mpf(float(z))
        h = mpmath.npdf(z) + z * mpmath.ncdf(z)
        return float(mpmath.log(h)), float(mpmath.ncdf(z) / h)


def test_log_ei_and_its_gradient_match_mpmath(dtype):
    edges = [-26.6, -9.3, -5.000001, -5, -4.999999, -3.000001, -3, -2.999999]
    z = np.concatenate([-np.logspace(-3, 6, 200), np.linspace(-10, 10, 201), edges]).astype(dtype)
    function = jax.value_and_grad(lambda z: log_expected_improvement(dtype(0), dtype(1), z))
    value, slope = jax.vmap(function)(z)
    expected = np.array([exact(one) for one in z])
    tolerance = 2e-5 if dtype is np.float32 else 1e-12
    assert value.dtype == dtype
    np.testing.assert_allclose(value, expected[:, 0], rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(slope, expected[:, 1], rtol=tolerance)


def test_log_ei_is_the_mean_improvement():
    draws = np.random.default_rng(0).normal(2.0, 3.0, 10**6)
    value = np.exp(log_expected_improvement(2.0, 3.0, 1.0))
    np.testing.assert_allclose(value, np.maximum(1 - draws, 0).mean(), rtol=0.01)


def test_log_ei_of_a_certain_value():
    value = log_expected_improvement(np.array([-1.0, 1.0, 2.0]), 0.0, 1.0)
    np.testing.assert_allclose(value, [np.log(2), -np.inf, -np.inf])


class Beliefs:
    """A posterior whose mean and standard deviation are a point's two coordinates."""

    lengthscales = np.ones(2)

    def predict(self, x):
        return x[:, 0], x[:, 1]


POINTS = jnp.array([[0.5, 1.0], [-0.2, 0.3], [2.0, 1.5]])
KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("acquisition", "utility"),
    [
        (EI(xi=0.3), lambda f: np.maximum(0.1 - 0.3 - f, 0)),
        (PI(xi=0.3), lambda f: f < 0.1 - 0.3),
        (UCB(beta=4.0), lambda f: 2 * math.sqrt(math.pi / 2) * abs(f - f.mean(0)) - f),
    ],
)
def test_acquisitions_match_monte_carlo(acquisition, utility):
    draws = np.random.default_rng(0).normal(*np.asarray(POINTS).T, (10**6, 3))
    scores = acquisition(Beliefs(), jnp.float32(0.1), KEY)(POINTS)
    np.testing.assert_allclose(scores, utility(draws).mean(axis=0), rtol=0.02)


def test_equal_numbers_do_not_make_equal_acquisitions():
    assert EI(0.0) != PI(0.0) and EI(0.1) == EI(0.1)
    with pytest.raises(ValueError, match="beta"):
        UCB(-1)


def test_sampled_minima_match_monte_carlo():
    rng = np.random.default_rng(0)
    mean, std = rng.normal(size=200), rng.uniform(0.5, 1.5, 200)
    expected = rng.normal(mean, std, (20_000, 200)).min(axis=1)
    drawn = sample_minima(KEY, jnp.array(mean), jnp.array(std), 20_000)
    levels = [0.1, 0.25, 0.5, 0.75, 0.9]
    np.testing.assert_allclose(np.quantile(drawn, levels), np.quantile(expected, levels), atol=0.08)


def test_entropy_reduction_is_that_of_a_truncated_normal():
    minima = np.array([-4.0, -1.0, 0.0, 5.0])
    after = np.mean([stats.truncnorm(low, 12).entropy() for low in minima])
    value = entropy_reduction(jnp.zeros(1), jnp.ones(1), jnp.array(minima))
    np.testing.assert_allclose(value, stats.norm.entropy() - after, rtol=1e-4)


@pytest.mark.parametrize("acquisition", [EI(), PI(), UCB(), EntropySearch()], ids=repr)
def test_acquisitions_drive_a_search(acquisition):
    box, method = jaxbo.Box(np.zeros(3), 1), jaxbo.MSR(acquisition=acquisition)
    result = jaxbo.minimize(lambda x: ((x - 0.3) ** 2).sum(), box, 40, method=method)
    assert result.fun < 0.002
