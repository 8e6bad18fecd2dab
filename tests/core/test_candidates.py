import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from jaxbo.ascent import ascend
from jaxbo.candidates import _directions, raasp, sobol, sobol_seed

KEY = jax.random.key(0)


@pytest.mark.parametrize("dim", [3, 21_300])
def test_sobol_points_fill_every_stratum_of_every_axis(dim):
    points = np.asarray(sobol(sobol_seed(KEY), jnp.arange(64), dim))
    assert (np.sort((points * 64).astype(int), axis=0) == np.arange(64)[:, None]).all()


def test_sobol_points_are_as_even_as_scipys():
    seeds = [sobol_seed(jax.random.key(i)) for i in range(10)]
    ours = [stats.qmc.discrepancy(np.asarray(sobol(s, jnp.arange(128), 5))) for s in seeds]
    theirs = [stats.qmc.discrepancy(stats.qmc.Sobol(5, rng=i).random(128)) for i in range(10)]
    assert len(set(ours)) == 10 and np.mean(ours) < 1.15 * np.mean(theirs)


def test_sobol_points_are_uniform_over_keys_and_never_repeat():
    seeds = jax.vmap(lambda i: sobol_seed(jax.random.key(i)))(jnp.arange(2000))
    first = np.asarray(jax.vmap(lambda seed: sobol(seed, jnp.array(0), 3))(seeds))
    assert min(stats.kstest(axis, "uniform").pvalue for axis in first.T) > 0.001
    assert np.abs(np.corrcoef(first.T) - np.eye(3)).max() < 0.08
    assert len(np.unique(sobol(seeds[0], jnp.arange(5000), 3), axis=0)) == 5000


def test_raasp_perturbs_the_top_twentieth():
    x = np.random.default_rng(0).random((50, 400), np.float32)
    y = np.where(np.arange(50) < 10, np.nan, np.arange(50))
    points = np.asarray(raasp(KEY, x, y, 400, sigma=0.01))
    parents = np.abs(points[:, None] - x).sum(axis=-1).argmin(axis=1)
    moved = (points != x[parents]).sum(axis=1)
    assert set(parents) == {10, 11}
    assert moved[::2].min() > 395 and moved.min() >= 1
    assert moved[1::2].mean() == pytest.approx(20, rel=0.1)


def test_raasp_steps_are_truncated_normals():
    points = raasp(KEY, jnp.array([[0.05]]), jnp.zeros(1), 4000, sigma=0.1)
    assert stats.kstest(points[:, 0], stats.truncnorm(-0.5, 9.5, 0.05, 0.1).cdf).pvalue > 0.001


@jax.jit
def climb_bowl(matrix, target, starts):
    def score(x):
        return -jnp.sum((jnp.matmul(x, matrix.T, precision="highest") - target) ** 2, axis=1)

    return *ascend(score, starts, steps=200), score(starts)


@given(st.integers(0, 10**6))
def test_ascent_finds_the_bounded_optimum(seed):
    rng = np.random.default_rng(seed)
    matrix, target = 30 * (np.eye(6) + rng.normal(0, 0.15, (6, 6))), rng.normal(15, 20, 6)
    x, value, initial = climb_bowl(matrix, target, rng.random((4, 6)))
    assert ((x >= 0) & (x <= 1)).all() and (value >= initial).all()
    np.testing.assert_allclose(
        x[value.argmax()], optimize.lsq_linear(matrix, target, (0, 1)).x, atol=0.01
    )


def test_ascent_backs_away_from_nan():
    x, value = ascend(lambda x: jnp.where(x[:, 0] > 0.5, jnp.nan, 10 * x[:, 0]), jnp.array([[0.1]]))
    assert 0.49 < x[0, 0] <= 0.5 and value[0] == pytest.approx(10 * x[0, 0])


def test_the_stored_direction_numbers_are_scipys():
    engine = stats.qmc.Sobol(stats.qmc.Sobol.MAXDIM, scramble=False)
    # SciPy walks a Gray code, in which point 2ᵏ⁺¹ − 1 is the k-th direction.
    known = np.concatenate(
        [engine.reset().fast_forward(2 ** (k + 1) - 1).random() for k in range(10)]
    )
    digits = (known[..., None] * 2 ** np.arange(1, 11)).astype(int) & 1
    np.testing.assert_array_equal(_directions(engine.d), digits @ 2 ** np.arange(10))
