"""Tests on the real statistics read the folder named by JAXBO_DATA, and skip without it."""

import importlib.util
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from jaxbo import problems
from jaxbo.problems import locomotion

SHAPES = {"ant": (8, 111), "humanoid": (17, 376)}
DATA = os.environ.get("JAXBO_DATA")
needs_data = pytest.mark.skipif(not DATA, reason="JAXBO_DATA is not set")
needs_mujoco = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["gymnasium", "mujoco"])), reason="MuJoCo is missing"
)


@pytest.fixture(params=SHAPES)
def name(request):
    return request.param


@pytest.fixture
def statistics(name, monkeypatch):
    """Stand-ins for the real ones, with every seventh observation constant."""
    rng, size = np.random.default_rng(0), SHAPES[name][1]
    mean, std = rng.normal(0, 0.1, size), rng.uniform(0.5, 2, size)
    std[::7] = 1e-8
    monkeypatch.setattr(locomotion, "read_data", lambda *_: (mean, std))
    return mean, std


def gymnasium_returns(name, mean, std, x, seed):
    import gymnasium

    options = {"use_contact_forces": True} if name == "ant" else {}
    env = gymnasium.make(gymnasium.spec(f"{name.title()}-v4"), **options)
    weights = (2 * x - 1).reshape(SHAPES[name])
    for rollout in range(1 if name == "ant" else 5):
        (observation, _), total, done = env.reset(seed=None if rollout else seed), 0, False
        while not done:
            action = weights.dot(np.where(std < 1e-6, 0, (observation - mean) / std))
            action = np.clip(action, env.action_space.low, env.action_space.high)
            observation, reward, fallen, out_of_time, _ = env.step(action)
            total, done = total + reward, fallen or out_of_time
        yield total


@needs_mujoco
@pytest.mark.parametrize(("spread", "seed"), [(0.01, 0), (0.5, 3)])
def test_matches_gymnasium(name, statistics, spread, seed):
    problem = getattr(problems, name)("unused", seed)
    x = 0.5 + np.random.default_rng(1).uniform(-spread, spread, problem.dim)
    expected = -np.mean(list(gymnasium_returns(name, *statistics, x, seed)))
    assert problem(x) == pytest.approx(expected, abs=1e-8)


@needs_mujoco
@pytest.mark.filterwarnings("error")
def test_is_pure_across_calls_threads_and_pickling(name, statistics):
    problem = getattr(problems, name)("unused")
    xs = np.random.default_rng(2).random((2, problem.dim))
    values = [problem(x) for x in xs]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(problem, xs[::-1])) == values[::-1]
    assert pickle.loads(pickle.dumps(problem))(xs[0].tolist()) == values[0] != values[1]
    assert np.isnan(problem(np.full(problem.dim, np.nan)))


@needs_data
@needs_mujoco
def test_zero_policy(name):
    dim, value = {"ant": (888, -997.7), "humanoid": (6392, -208.4)}[name]
    problem = getattr(problems, name)(DATA)
    assert problem.name == name
    assert problem(np.full(dim, 0.5)) == pytest.approx(value, abs=1)


@pytest.mark.parametrize("module", ["mujoco", "gymnasium.envs.mujoco.ant_v4"])
def test_missing_extra(name, statistics, module, monkeypatch):
    monkeypatch.delitem(sys.modules, "jaxbo.problems.robots", raising=False)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r'pip install "\.\[mujoco\]"` in a clone'):
        getattr(problems, name)("unused")


def test_missing_file(name, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"no file {name}_obs.*{name.title()}-v1.*https://"):
        getattr(problems, name)(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("mean,std\n-0.1,0.2\n", "1 rows, not 111"),
        ("mean,std\n0.1,0.2\n0.3", "line 3.*not two numbers.*found 1"),
        ("0,1;0,2\n", "line 1.*found 4"),
        ("0.1,inf\n", "line 1.*number 2 is inf"),
        ("std,mean\n", "std in place of mean"),
        pytest.param("0.1,0.2\n" * 111, "checksum", id="other numbers"),
    ],
)
def test_damaged_file(tmp_path, content, cause):
    (tmp_path / "ant_obs_mean_std.csv").write_text(content)
    with pytest.raises(ValueError, match=f"ant_obs_mean_std.csv: .*{cause}.*https://"):
        problems.ant(tmp_path)


@needs_data
@needs_mujoco
def test_real_file_saved_on_windows_or_rounded(name, tmp_path):
    source, copy = (Path(folder, f"{name}_obs_mean_std.csv") for folder in (DATA, tmp_path))
    table = np.loadtxt(source, delimiter=",", skiprows=1)
    x = np.random.default_rng(0).random(np.prod(SHAPES[name]))
    expected = -np.mean(list(gymnasium_returns(name, *table.T, x, seed=0)))
    copy.write_text(source.read_text().replace(",", ";"), encoding="utf-8-sig", newline="\r\n")
    assert getattr(problems, name)(tmp_path)(x) == pytest.approx(expected, abs=1e-8)
    np.savetxt(copy, table, "%.15g", delimiter=",")
    with pytest.raises(ValueError, match="rounded"):
        getattr(problems, name)(tmp_path)
