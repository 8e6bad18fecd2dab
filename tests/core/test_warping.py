import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from jaxbo.warping import Warp

Y = jnp.array([0.5, -1.0, 7.0, 2.0, 300.0, np.nan])
MASK = jnp.isfinite(Y)


def test_the_likelihood_of_a_warp_is_box_coxs():
    for knee in (0.1, 30.0):
        _, warped, log_jacobian = Warp.apply(Y, MASK, jnp.float32(knee))
        shifted = np.asarray(Y[:5]) + 1 + knee
        np.testing.assert_allclose(warped[:5], stats.zscore(np.log(shifted)), atol=1e-5)
        np.testing.assert_allclose(log_jacobian, stats.boxcox_llf(0, shifted), rtol=1e-5)


def test_moments_undo_the_warp():
    warp, warped, _ = Warp.apply(Y, MASK, jnp.float32(2))
    np.testing.assert_allclose(warp.moments(warped[:5], jnp.zeros(5))[0], Y[:5], rtol=1e-4)
    mean, std = jax.device_get(warp.moments(jnp.zeros(1), jnp.full(1, 0.2)))
    exact = stats.lognorm(0.2 * float(warp.scale), -3, 2 * np.exp(float(warp.shift)))
    np.testing.assert_allclose([mean[0], std[0]], [exact.mean(), exact.std()], rtol=1e-4)
