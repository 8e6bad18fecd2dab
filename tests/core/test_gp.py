"""The Gaussian process against scikit-learn's, and under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as reference

from jaxbo import gp, kernels, linalg, priors
from jaxbo.priors import Params

LENGTHSCALES = np.array([0.3, 0.7, 1.5])
KERNELS = {
    kernels.Matern52(): reference.Matern(LENGTHSCALES, nu=2.5),
    kernels.RBF(): reference.RBF(LENGTHSCALES),
}


def data(n=30, dtype=np.float32):
    x = np.random.default_rng(0).random((n, 3))
    return x.astype(dtype), (np.sin(5 * x[:, 0]) + x[:, 1] ** 2).astype(dtype)


def params(dtype=np.float32):
    return Params(*(np.asarray(v, dtype) for v in (LENGTHSCALES, 1.7, 0.02, 0.4)))


def close(actual, expected, dtype=np.float32):
    tolerance = 1e-9 if dtype is np.float64 else 2e-3
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("kernel", "n"), [(kernels.Matern52(), 301), (kernels.RBF(), 30)])
def test_likelihood_gradient_and_posterior_match_scikit_learn(kernel, n, dtype):
    (x, y), p = data(n, dtype), params(dtype)
    theirs = reference.ConstantKernel(1.7) * KERNELS[kernel] + reference.WhiteKernel(0.02)
    model = GaussianProcessRegressor(theirs, alpha=0, optimizer=None)
    model.fit(x.astype(float), y.astype(float) - 0.4)
    expected, log_slope = model.log_marginal_likelihood(theirs.theta, eval_gradient=True)

    value, g = jax.value_and_grad(gp.log_marginal_likelihood)(p, x, y, kernel=kernel)
    assert value.dtype == dtype
    close(value, expected, dtype)
    close(
        [g.scale * p.scale, *g.lengthscales * p.lengthscales, g.noise * p.noise], log_slope, dtype
    )
    close(g.mean, model.alpha_.sum(), dtype)

    points = np.concatenate([x[:3], x[:9] ** 2])
    mean, std = gp.posterior(p, x, y, kernel=kernel).predict(points)
    their_mean, their_std = model.predict(points.astype(float), return_std=True)
    close(mean, their_mean + 0.4, dtype)
    close(std, np.sqrt(their_std**2 - 0.02), dtype)


def test_padding_changes_nothing():
    (x, y), mask = data(), np.arange(30) % 3 > 0
    padded = np.where(mask[:, None], x, np.nan), np.where(mask, y, np.inf), mask
    for function in (
        lambda *d: jax.value_and_grad(gp.log_marginal_likelihood)(params(), *d),
        lambda *d: gp.posterior(params(), *d).predict(x),
        lambda *d: gp.fit(*d, steps=5),
    ):
        jax.tree.map(close, function(*padded), function(x[mask], y[mask]))


def test_pending_rows_remove_uncertainty_and_leave_the_mean():
    (x, y), pending = data(), np.arange(30) % 4 == 1
    before = gp.posterior(params(), x, y, ~pending).predict(x)
    posterior = gp.posterior(params(), x, y, ~pending, pending=pending)
    mean, std = posterior.predict(x)
    close(mean, before[0])
    close(np.sort(posterior.fitted), np.sort(mean))
    assert std[pending].max() < 0.01 < before[1][pending].min()


@pytest.mark.parametrize("kernel", KERNELS)
def test_sampled_functions_have_the_posterior_moments(kernel):
    x, y = data(12)
    posterior, points = gp.posterior(params(), x, y, kernel=kernel), data()[0][8:]
    keys = jax.random.split(jax.random.key(0), 4000)
    draws = jax.jit(jax.vmap(lambda key: posterior.sample(key, 64)(points)))(keys)
    mean, std = posterior.predict(points)
    assert np.abs((draws.mean(0) - mean) / std).max() < 0.07
    np.testing.assert_allclose(draws.std(0), std, rtol=0.07)


def test_custom_derivatives_match_finite_differences():
    with jax.enable_x64(True):
        (x, y), p = data(8, np.float64), params(np.float64)

        @jax.jit
        def both(p, x, y):
            mean, std = gp.posterior(p, x, y).predict(x[:2] + 0.1)
            return gp.log_marginal_likelihood(p, x, y) + mean + std

        check_grads(both, (p, x, y), order=1, eps=1e-6)


def test_grad_and_vmap_commute():
    x, y = data()
    ys = np.stack([y, -y, y**2])

    def one(y):
        return (
            gp.log_marginal_likelihood(params(), x, y)
            + gp.posterior(params(), x * y[0], y).predict(x[:1])[1][0]
        )

    expected = np.stack([jax.jit(jax.grad(one))(y) for y in ys])
    close(jax.jit(jax.vmap(jax.grad(one)))(ys), expected)
    close(jax.jit(jax.grad(lambda ys: jax.vmap(one)(ys).sum()))(ys), expected)


def test_gradient_is_finite_at_a_data_point():
    x, y = data()
    posterior = gp.posterior(params(), x, y)
    assert np.isfinite(jax.grad(lambda x: sum(posterior.predict(x)).sum())(x)).all()


def test_a_singular_matrix_gets_jitter():
    w, retries = linalg.inverse_cholesky(jnp.ones((40, 40)))
    assert retries >= 1 and np.isfinite(w).all()
    assert linalg.inverse_cholesky(jnp.eye(40))[1] == 0


def test_the_scaled_start_learns_where_the_usual_one_cannot():
    x = np.random.default_rng(0).random((120, 1000), np.float32)
    y = stats.zscore(x[:, 0] + x[:, 1])
    scaled = gp.fit(x, y).lengthscales
    assert set(np.argsort(scaled)[:2].tolist()) == {0, 1}
    usual = gp.fit(x, y, prior=priors.MaximumLikelihood(lengthscale=0.2)).lengthscales
    np.testing.assert_allclose(usual, 0.2, rtol=1e-3)


def test_priors_match_scipy():
    a, b = params(), Params(np.full(3, 2.0), 0.5, 0.3)

    def msr(p):
        return stats.gamma(2, scale=1 / 0.15).logpdf(p.scale) + stats.gamma(1.1, scale=20).logpdf(
            p.noise
        )

    def dsp(p):
        lengthscale = stats.lognorm(3**0.5, scale=np.exp(2**0.5) * 3**0.5)
        return lengthscale.logpdf(p.lengthscales).sum() + stats.lognorm(1, scale=np.exp(-4)).logpdf(
            p.noise
        )

    for prior, expected in ((priors.MaximumLikelihood(), msr), (priors.DimensionScaled(), dsp)):
        close(prior.log_density(a) - prior.log_density(b), expected(a) - expected(b))


def test_options_of_a_choice_are_equally_far_apart():
    kernel = kernels.OneHot(kernels.RBF(), ((1, 4),))
    x = np.stack([np.zeros(4), np.arange(4) / 4 - 0.5], axis=1)
    close(kernel(jnp.array(x), jnp.array(x), jnp.array([1.0, 2.0])), np.exp(-(1 - np.eye(4)) / 8))


def test_a_large_batch_gives_what_each_member_gives_alone():
    x, y = data(12)
    ys = y * np.random.default_rng(0).normal(size=(4000, 12)).astype(np.float32)

    def one(y):
        slope = jax.grad(gp.log_marginal_likelihood)(params(), x, y)
        return slope, gp.posterior(params(), x, y).predict(x**2)

    jax.tree.map(close, jax.jit(jax.vmap(one))(ys), jax.lax.map(one, ys))
