"""Rover (Wang, Gehring, Kohli and Jegelka 2018): a spline through a field of obstacles."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import splev, splprep

from jaxbo.problems.problem import Problem, read_data
from jaxbo.problems.table import parse_rows

_POINTS, _OBSTACLES = 30, 113
_HALF_WIDTH = 0.025
_START, _GOAL = 0.05, 0.95
# SHA-256 of the sorted centres rather than the file, so that order and formatting are free.
_DIGEST = "426dc88883c3d0532865929944db826446e59970323f29a1a83c64c970142b2a"
_ORIGIN = (
    "Save the 113 centres in create_cost_large, in test_functions/rover_function.py of "
    "https://github.com/zi-w/Ensemble-Bayesian-Optimization, with one x,y pair a line."
)


def rover(data: str | Path | None = None, seed: int = 0) -> Problem:
    """Negative reward of a path; `data` is the folder with `rover_obstacle_centres.csv`.

    With no folder the obstacles are drawn from `seed`, so the values are not comparable with
    published ones. `seed` also fixes the jitter. Cannot be traced by JAX.
    """
    rng = np.random.default_rng(seed)
    jitter_seed = int(rng.integers(2**32))
    if data is None:
        name, centres = "rover-seeded", rng.random((_OBSTACLES, 2))
    else:
        path = Path(data) / "rover_obstacle_centres.csv"
        name, centres = "rover", read_data(path, _parse, _ORIGIN)
    return Problem(name, 2 * _POINTS, functools.partial(_negative_reward, centres, jitter_seed))


def _negative_reward(centres: np.ndarray, seed: int, x: Any) -> float:
    points = 1.2 * np.asarray(x, dtype=float) - 0.1
    if not np.isfinite(points).all():
        return float("nan")
    # The spline fit rejects repeated points, which the jitter separates. Seeding it with the
    # points keeps the function pure, and leaves no fixed offset that an input could cancel.
    rng = np.random.default_rng([seed, *points.view(np.uint32).tolist()])
    points = points + rng.normal(0, 1e-4, points.shape)
    # full_output silences FITPACK's warnings that it only came close to its smoothing target.
    (spline, _), *_ = splprep(points.reshape(_POINTS, 2).T, k=3, full_output=True)
    path = np.stack(splev(np.linspace(0, 1, 1000), spline), axis=1)

    rate = 0.05 + 20 * _blocked(path, centres)
    lengths = np.linalg.norm(np.diff(path, axis=0), axis=1)
    travel = lengths @ (rate[:-1] + rate[1:]) / 2
    miss = np.abs(path[0] - _START).sum() + np.abs(path[-1] - _GOAL).sum()
    return float(travel + 10 * miss - 5)


def _blocked(path: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Which rows of `path`, (n, 2), lie in an obstacle or outside the unit square."""
    x, y = path.T
    (left, bottom), (right, top) = (centres.T[..., None] + h for h in (-_HALF_WIDTH, _HALF_WIDTH))
    hit = (left <= x) & (x < right) & (bottom <= y) & (y < top)
    return hit.any(axis=0) | ((path < 0) | (path >= 1)).any(axis=1)


def _parse(text: str) -> np.ndarray:
    """The (113, 2) centres. The checksum makes it safe to be lenient about their layout."""
    rows = parse_rows(text, ["x", "y"], "two numbers written like 0.25,0.75")
    for number, row in rows.items():
        if row.min() < 0 or row.max() > 1:
            raise ValueError(f"line {number}, {row.tolist()}, is not a point of the unit square")
    if len(rows) != _OBSTACLES:
        raise ValueError(f"it has {len(rows)} centres, not {_OBSTACLES}")
    centres = np.array(sorted(map(tuple, rows.values())))
    if hashlib.sha256(np.rint(centres * 1e8).astype("<i8").tobytes()).hexdigest() != _DIGEST:
        raise ValueError(
            "its checksum is wrong: a centre was changed, rounded or cut short, or y precedes x"
        )
    return centres
