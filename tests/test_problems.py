"""Tests on the real data read the folder named by JAXBO_DATA, and skip without it."""

import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import interpolate, optimize, spatial
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold, cross_val_score, train_test_split

from jaxbo import problems
from jaxbo.problems import lasso

pytestmark = pytest.mark.filterwarnings("error")

DNA, CENTRES = "dna.scale", "rover_obstacle_centres.csv"
BUILD = {DNA: problems.lasso_dna, CENTRES: problems.rover}
SHIFTED = ["levy", "ackley", "rastrigin", "rosenbrock", "griewank", "sphere"]
SYNTHETIC = [problems.branin(), problems.hartmann6(8), *(getattr(problems, n)(5) for n in SHIFTED)]


@pytest.fixture
def data():
    if not os.environ.get("JAXBO_DATA"):
        pytest.skip("JAXBO_DATA is not set")
    return Path(os.environ["JAXBO_DATA"])


@pytest.mark.parametrize(
    ("name", "width", "offset", "expected"),
    [
        ("sphere", 10.24, [1, -2, 3], 14),
        ("rastrigin", 10.24, [0.5, 1], 21.25),
        ("ackley", 65.536, [1, -1, 1], 20 - 20 * np.exp(-0.2)),
        ("ackley", 65.536, [0.5, 0.5], 20 - 20 * np.exp(-0.1) + np.e - 1 / np.e),
        ("griewank", 1200, [np.pi, 2 * np.pi * 2**0.5], 2 + 9 * np.pi**2 / 4000),
        ("rosenbrock", 15, [0.3, -1, 2], optimize.rosen([1.3, 0, 3])),
        ("levy", 20, [2, 1], 1 + (1 + 10 * np.cos(1) ** 2) / 4 + 2 / 16),
    ],
)
def test_value_at_an_offset_from_the_optimum(name, width, offset, expected):
    problem = getattr(problems, name)(len(offset), seed=3)
    assert problem(problem.argmin + np.array(offset) / width) == pytest.approx(expected)


def test_branin_and_hartmann_match_published_values():
    branin = problems.branin()
    for a, b in [(-np.pi, 12.275), (np.pi, 2.275), (9.42478, 2.475)]:
        assert branin([(a + 5) / 15, b / 15]) == pytest.approx(0.397887, abs=1e-6)
    assert branin(np.zeros(2, int)) == pytest.approx(308.129, abs=1e-3)
    assert problems.hartmann6().optimum == pytest.approx(-3.32237, abs=1e-5)
    assert problems.hartmann6(8)([0.5] * 6 + [0, 1]) == pytest.approx(-0.505315, abs=1e-6)


@pytest.mark.parametrize("problem", SYNTHETIC, ids=lambda p: p.name)
def test_argmin_attains_the_optimum(problem):
    assert problem(problem.argmin) == pytest.approx(problem.optimum, abs=1e-12)
    assert optimize.minimize(problem, problem.argmin).fun > problem.optimum - 1e-9


@pytest.mark.parametrize("problem", SYNTHETIC, ids=lambda p: p.name)
def test_jax_agrees_with_numpy(problem):
    x = np.random.default_rng(1).random(problem.dim)
    batch = jnp.asarray([x, problem.argmin], dtype=jnp.float32)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(problem)))(batch)
    assert isinstance(problem(x), np.float64)
    assert values.dtype == jnp.float32
    np.testing.assert_allclose(values, [problem(x), problem.optimum], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(slopes[0], optimize.approx_fprime(x, problem), rtol=2e-3, atol=1e-5)
    assert np.isfinite(slopes[1]).all()


def test_the_shift_is_seeded():
    first, again, other = (problems.levy(500, seed).argmin for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()
    assert 0.2 <= first.min() < 0.21 and 0.79 < first.max() <= 0.8


def test_space_is_the_unit_cube():
    space = problems.sphere(3).space
    np.testing.assert_array_equal([space.low, space.high], [[0, 0, 0], [1, 1, 1]])


@pytest.mark.parametrize("x", [0.5, [0.5] * 2, np.zeros((1, 3))])
def test_wrong_shape(x):
    with pytest.raises(ValueError, match=r"sphere-3 takes one point of shape \(3,\)"):
        problems.sphere(3)(x)


@pytest.mark.parametrize(("name", "dim"), [("hartmann6", 5), ("rosenbrock", 1), ("levy", 2.5)])
def test_wrong_dim(name, dim):
    with pytest.raises(ValueError, match="integer dim of at least"):
        getattr(problems, name)(dim)


@pytest.mark.parametrize("problem", [problems.levy(4), problems.rover()], ids=lambda p: p.name)
def test_pickles(problem):
    x = np.linspace(0, 1, problem.dim)
    assert pickle.loads(pickle.dumps(problem))(x) == problem(x)


def reference_lasso(table, x):
    table, _ = train_test_split(table, test_size=0.15, random_state=42)
    features, y = table[:, 1:], table[:, 0]
    top = np.log(np.abs(features.T @ y).max() / len(y))
    alpha = np.exp(np.interp(x, [0, 1], [top - np.log(1e5), top]))
    model = Lasso(1.0, fit_intercept=False, precompute=True, tol=1e-8, max_iter=50_000)
    folds = KFold(5, shuffle=True, random_state=42)
    scoring = "neg_mean_squared_error"
    return -cross_val_score(model, features / alpha, y, cv=folds, scoring=scoring).mean()


@pytest.mark.parametrize("max_solves", [30, 0], ids=["active set", "fallback"])
def test_lasso_matches_scikit_learn_on_random_data(monkeypatch, max_solves):
    rng = np.random.default_rng(0)
    features = rng.random((600, 180)) < 0.25
    table = np.column_stack([features @ rng.normal(size=180) + rng.normal(size=600), features])
    monkeypatch.setattr(lasso, "read_data", lambda *_: table)
    monkeypatch.setattr(lasso, "_MAX_SOLVES", max_solves)
    problem = problems.lasso_dna("unused")
    for x in (rng.random(180), rng.random(180).round(), np.ones(180)):
        assert problem(x) == pytest.approx(reference_lasso(table, x), rel=1e-6)
    assert np.isnan(problem(np.full(180, np.nan)))


def test_lasso_dna(data):
    features, y = load_svmlight_file(str(data / DNA))
    table = np.column_stack([y, features.toarray()])
    problem = problems.lasso_dna(str(data))
    centre = problem(np.full(180, 0.5))
    assert centre == pytest.approx(0.30467, abs=1e-5)
    for x in (np.full(180, 0.5), np.random.default_rng(0).random(180)):
        assert problem(x) == pytest.approx(reference_lasso(table, x), abs=1e-6)
    assert pickle.loads(pickle.dumps(problem))(np.full(180, 0.5)) == centre


def test_scikit_learn_is_optional():
    code = "import sys; sys.modules['sklearn'] = None; from jaxbo import problems as p; "
    code += "p.rover(); p.lasso_dna('.')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[problems]"' in result.stderr


def straight(start, end):
    return (np.linspace(start, end, 30).ravel() + 0.1) / 1.2


@pytest.mark.parametrize(
    ("start", "end", "blocked", "miss"),
    [
        ((0.05, 0.05), (0.95, 0.95), 0.05 * 2**0.5, 0),
        ((0.05, 0.05), (0.05, 0.95), 0, 0.9),
        ((0.05, 0.05), (1.1, 0.05), 0.1, 1.05),
    ],
    ids=["through the obstacle", "clear", "off the field"],
)
def test_rover_cost_of_straight_paths(monkeypatch, start, end, blocked, miss):
    module = importlib.import_module("jaxbo.problems.rover")
    monkeypatch.setattr(module, "read_data", lambda *_: np.array([[0.5, 0.5]]))
    expected = 0.05 * np.hypot(*np.subtract(end, start)) + 20 * blocked + 10 * miss - 5
    # One sample more or fewer in an obstacle is worth up to 0.03.
    assert problems.rover("unused")(straight(start, end)) == pytest.approx(expected, abs=0.03)


def test_rover_is_pure_and_seeded():
    x = np.random.default_rng(0).random(60)
    problem = problems.rover(seed=1)
    assert problem.name == "rover-seeded"
    assert problem(x) == problem(x.tolist()) == problems.rover(seed=1)(x) != problems.rover()(x)


def test_rover_is_finite_at_corners():
    corners = np.random.default_rng(0).random((100, 60)) < np.linspace(0, 1, 100)[:, None]
    problem = problems.rover()
    assert all(-5 < problem(x) < np.inf for x in corners)
    assert problem(np.zeros(60)) == pytest.approx(10 * (0.3 + 2.1) - 5, abs=0.2)
    assert np.isnan(problem(np.full(60, np.nan)))


def test_rover(data):
    problem = problems.rover(data)
    assert problem.name == "rover"
    assert problem(np.full(60, 0.5)) == pytest.approx(13.002, abs=0.01)

    x = np.random.default_rng(0).random(60)
    spline, _ = interpolate.splprep((1.2 * x - 0.1).reshape(30, 2).T, k=3)
    path = np.transpose(interpolate.splev(np.linspace(0, 1, 1000), spline))
    centres = np.loadtxt(data / CENTRES, delimiter=",", skiprows=1)
    nearest = spatial.distance.cdist(path, centres, "chebyshev").min(axis=1)
    blocked = (nearest < 0.025) | (np.abs(path - 0.5).max(axis=1) > 0.5)
    travelled = np.cumsum(np.hypot(*np.diff(path, axis=0, prepend=path[:1]).T))
    miss = np.abs(path[[0, -1]] - [[0.05], [0.95]]).sum()
    expected = np.trapezoid(0.05 + 20 * blocked, travelled) + 10 * miss - 5
    assert problem(x) == pytest.approx(expected, abs=0.1)
    assert 0 < abs(problems.rover(data, seed=1)(x) - problem(x)) < 0.1


@pytest.mark.parametrize("name", BUILD)
def test_missing_file(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=f"no file {name} .*https://"):
        BUILD[name](tmp_path)
    (tmp_path / name).touch()
    with pytest.raises(NotADirectoryError, match="name the folder"):
        BUILD[name](tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (DNA, b"", "0 rows, not 2000"),
        (DNA, b"\xef\xbb\xbf1 2:1\r\n3 4:1\r\n\r\n", "2 rows, not 2000"),
        (DNA, b"1 2:1\n3 4:", "line 2 is damaged"),
        (DNA, b"1 181:1\n", "line 1 is damaged"),
        (DNA, b"<!DOCTYPE html>\n", "line 1 is damaged"),
        (DNA, b"\x1f\x8b\x08", "not UTF-8"),
        pytest.param(DNA, b"1 2:1\n" * 2000, "checksum", id="other rows"),
        (CENTRES, b"\xef\xbb\xbf0.1,0.2\r\n\r\n", "1 centres, not 113"),
        (CENTRES, b"x,y\n0.1,0.2\n0.3", "line 3.*not two numbers"),
        (CENTRES, b"x,y\nNA,0.2\n", "line 2.*not two numbers"),
        (CENTRES, b"x,y\n0.1,0.2\n0.1,nan\n", "line 3.*number 2 is nan"),
        (CENTRES, b"x,y\n0.1,0.2\n0.1,1.5\n", "line 3.*unit square"),
        pytest.param(CENTRES, b"0.1,0.2\n" * 113, "checksum", id="other centres"),
    ],
)
def test_damaged_file(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        BUILD[name](tmp_path)


@pytest.mark.parametrize("name", BUILD)
def test_real_file_saved_on_windows_or_cut_short(data, tmp_path, name):
    text = (data / name).read_text()
    original = BUILD[name](data)
    x = np.random.default_rng(0).random(original.dim)
    (tmp_path / name).write_text(text + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert BUILD[name](tmp_path)(x) == original(x)
    (tmp_path / name).write_text(text.rstrip()[:-5])
    with pytest.raises(ValueError, match="checksum"):
        BUILD[name](tmp_path)
