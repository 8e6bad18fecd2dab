import jax
import mpmath
import numpy as np

from jaxbo.acquisitions import log_expected_improvement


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
