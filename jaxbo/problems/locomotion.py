"""Ant and Humanoid: the weights of a linear policy for a simulated robot."""

import functools
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbo.problems.problem import Problem, needs_extra, read_data
from jaxbo.problems.table import parse_rows

if TYPE_CHECKING:
    from jaxbo.problems.robots import Robot

# SHA-256 of the exact numbers, because a rollout amplifies a change in their last digit.
_DIGESTS = {
    "ant": "030856626540eeef2cd8056256ec191f82026bfad7328b160745ef8eea1cc79c",
    "humanoid": "eef79fd3d09b3828e6fbd98f8e67fc1e412a87e76a249f0a17ed0c3895a0c172",
}
_ORIGIN = (
    "Save items 1 and 2 of arr_0, in {}-v1/lin_policy_plus.npz under MujocoBenchmarks in "
    "https://github.com/LeoIV/bencher, with one mean,std pair a line and every digit."
)


def ant(data: str | Path, seed: int = 0) -> Problem:
    """Negative return of one rollout of Ant-v4; `data` is the folder with `ant_obs_mean_std.csv`.

    The 888 coordinates are the 8 × 111 weights, row by row, from −1 at 0 to 1 at 1.
    `seed` fixes the starting state. Cannot be traced by JAX.
    """
    return _problem("ant", Path(data), seed, observations=111, rollouts=1)


def humanoid(data: str | Path, seed: int = 0) -> Problem:
    """Negative mean return of five rollouts of Humanoid-v4, with 17 × 376 = 6,392 weights.

    `data` is the folder with `humanoid_obs_mean_std.csv`. Otherwise like `ant`.
    """
    return _problem("humanoid", Path(data), seed, observations=376, rollouts=5)


def _problem(name: str, data: Path, seed: int, observations: int, rollouts: int) -> Problem:
    parse = functools.partial(_parse, observations, _DIGESTS[name])
    mean, std = read_data(data / f"{name}_obs_mean_std.csv", parse, _ORIGIN.format(name.title()))
    with needs_extra(name.title(), "Gymnasium and MuJoCo", "mujoco"):
        from jaxbo.problems.robots import build

    robot = build(name, rollouts, seed)
    # Some observations were constant where the statistics were gathered, but vary here. Dividing
    # by their std of 1e-8 would drown out all the others, so they count as 0.
    std = np.where(std < 1e-6, np.inf, std)
    function = functools.partial(_negative_return, robot, mean, std)
    return Problem(name, robot.model.nu * observations, function)


def _negative_return(robot: "Robot", mean: np.ndarray, std: np.ndarray, x: Any) -> float:
    weights = 2 * np.asarray(x, dtype=float).reshape(-1, len(mean)) - 1
    if not np.isfinite(weights).all():
        return float("nan")
    return -robot.mean_return(lambda observation: weights.dot((observation - mean) / std))


def _parse(observations: int, digest: str, text: str) -> np.ndarray:
    """The means and the standard deviations: (2, observations)."""
    rows = parse_rows(text, ["mean", "std"], "two numbers written like -0.25,0.75")
    if len(rows) != observations:
        raise ValueError(f"it has {len(rows)} rows, not {observations}")
    table = np.array(list(rows.values()), dtype="<f8")
    if hashlib.sha256(table.tobytes()).hexdigest() != digest:
        raise ValueError("its checksum is wrong: a number was changed, moved, rounded or cut short")
    return table.T.copy()
