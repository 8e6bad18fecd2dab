"""The problems on which the default method was chosen, and a third set aside to confirm it.

Each is built from a run's seed, which moves its optimum or its active axes, except for plain
Branin and Hartmann-6. Optima lie in [0.2, 0.8] unless `far` or `bounds` moves them out.
`build(name, seed)` gives the problem as a method sees it, and its value without noise or outliers.
"""

import dataclasses
import zlib

import numpy as np
from scipy.stats import ortho_group

from jaxbo import problems
from jaxbo.problems import Problem


def ellipsoid(dim, seed):
    """A quadratic whose curvatures span a factor of 1,000."""
    sphere, weights = problems.sphere(dim, seed), np.logspace(0, 3, dim)
    return dataclasses.replace(sphere, function=lambda x: weights @ (x - sphere.argmin) ** 2)


def styblinski_tang(dim, seed):
    """Two basins on each axis, neither near the centre."""
    signs = np.random.default_rng([seed, 2]).choice([-1, 1], dim)

    def function(x):
        z = signs * (10 * x - 5)
        return np.sum(z**4 - 16 * z**2 + 5 * z) / 2 + 39.16617 * dim

    return Problem("styblinski-tang", dim, function)


def two_basins(dim, seed):
    """A shallow one at the centre, and a deep one in a corner."""

    def function(x):
        near, corner = (np.sum((x - place) ** 2) for place in (0.45, 0.92))
        return 1.001 - 0.3 * np.exp(-near / 0.05) - np.exp(-corner / 0.03)

    return Problem("two-basins", dim, function)


def plateau(dim, seed):
    """Level, but for a pocket along one bound."""
    return Problem("plateau", dim, lambda x: 1.0 - (x[0] > 0.85 and x[1] < 0.5))


def steep(dim, seed):
    """The exponential of a quadratic."""
    optimum = problems.sphere(dim, seed).argmin
    return Problem("steep", dim, lambda x: np.expm1(48 * np.mean((x - optimum) ** 2)))


def diverging(dim, seed):
    """A bowl that explodes past a point on one axis, as a loss does with its learning rate."""
    optimum = np.append(0.55, problems.sphere(dim - 1, seed).argmin)

    def function(x):
        return np.sum((x - optimum) ** 2) + np.expm1(20 * max(x[0] - 0.6, 0))

    return Problem("diverging", dim, function)


def rotated(base, rng):
    turn = ortho_group.rvs(base.dim, random_state=rng)
    return dataclasses.replace(
        base, function=lambda x: base(base.argmin + turn @ (x - base.argmin))
    )


def moved(base, target):
    return dataclasses.replace(base, function=lambda x: base(x - target + base.argmin))


def far(base, rng):
    """The optimum lies within 0.15 of a bound on every axis."""
    return moved(base, np.abs(rng.integers(2, size=base.dim) - rng.uniform(0.05, 0.15, base.dim)))


def bounds(base, rng):
    """The optimum lies on a bound of half of the axes."""
    sides = rng.integers(2, size=base.dim)
    return moved(base, np.where(np.arange(base.dim) % 2, sides, base.argmin))


def among(dim):
    """The problem on a few of `dim` axes."""

    def embed(base, rng):
        axes = rng.choice(dim, base.dim, replace=False)
        return Problem(base.name, dim, lambda x: base(x[axes]))

    return embed


def failing(base, rng):
    """NaN beyond a plane that passes 0.1 from the optimum and the centre, or further."""
    normal = rng.normal(size=base.dim)
    normal /= np.linalg.norm(normal)
    edge = max(normal @ (base.argmin - 0.5), 0) + 0.1
    return dataclasses.replace(
        base, function=lambda x: np.nan if normal @ (x - 0.5) > edge else base(x)
    )


def noise(f, rng):
    """A tenth of the objective's standard deviation over the cube."""
    std = np.std([f(x) for x in rng.random((64, f.dim))]) / 10
    return lambda x: f(x) + std * rng.normal()


def outliers(f, rng):
    """A tenth of the results diverge."""
    return lambda x: 10 ** rng.uniform(7, 30) if rng.random() < 0.1 else f(x)


def fixed(make):
    return lambda dim, seed: make()


BRANIN, HARTMANN = fixed(problems.branin), fixed(problems.hartmann6)
# name: the function, its dimension, a change of shape, and a corruption of its results
DEVELOPMENT = {
    "branin": (BRANIN, 2, None, None),
    "ackley-2": (problems.ackley, 2, None, None),
    "hartmann6": (HARTMANN, 6, None, None),
    "hartmann6-noisy": (HARTMANN, 6, None, noise),
    "levy-6-outliers": (problems.levy, 6, rotated, outliers),
    "rosenbrock-6-failing": (problems.rosenbrock, 6, failing, None),
    "ackley-20-rotated": (problems.ackley, 20, rotated, None),
    "rosenbrock-20-bounds": (problems.rosenbrock, 20, bounds, None),
    "levy-20-failing": (problems.levy, 20, failing, None),
    "sphere-20-noisy": (problems.sphere, 20, far, noise),
    "two-basins-in-20": (two_basins, 2, among(20), None),
    "plateau-in-24": (plateau, 2, among(24), noise),
    "steep-24": (steep, 24, None, None),
    "diverging-8-in-60": (diverging, 8, among(60), None),
    "levy-60": (problems.levy, 60, None, None),
    "ellipsoid-60-rotated": (ellipsoid, 60, rotated, None),
    "levy-60-far": (problems.levy, 60, far, None),
    "hartmann6-in-60": (HARTMANN, 6, among(60), None),
    "levy-10-in-180": (problems.levy, 10, among(180), None),
    "diverging-8-in-180": (diverging, 8, among(180), None),
    "levy-10-in-1000": (problems.levy, 10, among(1000), None),
    "styblinski-tang-24": (styblinski_tang, 24, None, None),
    "rastrigin-24-rotated": (problems.rastrigin, 24, rotated, None),
    "ellipsoid-24-noisy": (ellipsoid, 24, bounds, noise),
    "rosenbrock-40-outliers": (problems.rosenbrock, 40, far, outliers),
    "griewank-40-failing": (problems.griewank, 40, failing, None),
    "branin-in-40": (BRANIN, 2, among(40), None),
    "ackley-500-rotated": (problems.ackley, 500, rotated, None),
}
SET_ASIDE = {
    "rastrigin-3": (problems.rastrigin, 3, None, None),
    "styblinski-tang-5": (styblinski_tang, 5, None, None),
    "ellipsoid-5-noisy": (ellipsoid, 5, rotated, noise),
    "ackley-10-bounds": (problems.ackley, 10, bounds, None),
    "ackley-30-far": (problems.ackley, 30, far, None),
    "rosenbrock-30-noisy": (problems.rosenbrock, 30, rotated, noise),
    "levy-30-outliers": (problems.levy, 30, bounds, outliers),
    "ellipsoid-48-failing": (ellipsoid, 48, failing, None),
    "griewank-48-rotated": (problems.griewank, 48, rotated, None),
    "styblinski-tang-4-in-48": (styblinski_tang, 4, among(48), None),
    "sphere-300-far": (problems.sphere, 300, far, None),
}
PROBLEMS = DEVELOPMENT | SET_ASIDE


def build(name, seed):
    make, dim, reshape, corrupt = PROBLEMS[name]
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    truth = reshape(make(dim, seed), rng) if reshape else make(dim, seed)
    return Problem(name, truth.dim, corrupt(truth, rng) if corrupt else truth), truth


def regret(name, values):
    """How far values lie above the optimum; but a hundredth of the centre's is as good as none."""
    make, dim, *_ = PROBLEMS[name]
    optimum, truth = make(dim, 0).optimum or 0, build(name, 0)[1]
    return values - optimum + (truth(np.full(truth.dim, 0.5)) - optimum) / 100
