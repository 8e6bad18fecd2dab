"""Closed-form test functions, for NumPy arrays and for JAX arrays and tracers alike.

Each formula takes a point `z` of its usual domain and the array namespace `xp` of that point.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbo.problems.problem import Problem

Formula = Callable[[Any, Any], Any]

_HARTMANN_WEIGHTS = (1.0, 1.2, 3.0, 3.2)
_HARTMANN_SHARPNESS = (
    (10.0, 3.0, 17.0, 3.5, 1.7, 8.0),
    (0.05, 10.0, 17.0, 0.1, 8.0, 14.0),
    (3.0, 3.5, 1.7, 10.0, 17.0, 8.0),
    (17.0, 8.0, 0.05, 10.0, 0.1, 14.0),
)
_HARTMANN_CENTRES = (
    (0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886),
    (0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991),
    (0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650),
    (0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381),
)
_HARTMANN_ARGMIN = (0.20168951, 0.15001069, 0.47687397, 0.27533243, 0.31165162, 0.65730053)


def branin() -> Problem:
    """Branin on [−5, 10] × [0, 15]; `argmin` is one of its three minimisers."""
    argmin = np.array([math.pi + 5, 2.275]) / 15
    return _problem("branin", _branin, argmin, origin=np.array([1 / 3, 0.0]), width=15.0)


def hartmann6(dim: int = 6) -> Problem:
    """Hartmann-6 on the first six coordinates; any further ones have no effect."""
    _check_dim("hartmann6", dim, least=6)
    argmin = np.concatenate([_HARTMANN_ARGMIN, np.full(dim - 6, 0.5)])
    name = "hartmann6" if dim == 6 else f"hartmann6-{dim}"
    return _problem(name, _hartmann6, argmin, origin=np.zeros(dim), width=1.0)


def levy(dim: int, seed: int = 0) -> Problem:
    """Levy on [−10, 10]^dim, shifted to put the optimum at a seeded point."""
    return _shifted("levy", _levy, dim, seed, width=20.0, minimiser=1.0)


def ackley(dim: int, seed: int = 0) -> Problem:
    """Ackley on [−32.768, 32.768]^dim, shifted to put the optimum at a seeded point."""
    return _shifted("ackley", _ackley, dim, seed, width=65.536)


def rastrigin(dim: int, seed: int = 0) -> Problem:
    """Rastrigin on [−5.12, 5.12]^dim, shifted to put the optimum at a seeded point."""
    return _shifted("rastrigin", _rastrigin, dim, seed, width=10.24)


def rosenbrock(dim: int, seed: int = 0) -> Problem:
    """Rosenbrock on [−5, 10]^dim, shifted to put the optimum at a seeded point."""
    _check_dim("rosenbrock", dim, least=2)
    return _shifted("rosenbrock", _rosenbrock, dim, seed, width=15.0, minimiser=1.0)


def griewank(dim: int, seed: int = 0) -> Problem:
    """Griewank on [−600, 600]^dim, shifted to put the optimum at a seeded point."""
    return _shifted("griewank", _griewank, dim, seed, width=1200.0)


def sphere(dim: int, seed: int = 0) -> Problem:
    """The sum of squares on [−5.12, 5.12]^dim, shifted to put the optimum at a seeded point."""
    return _shifted("sphere", _sphere, dim, seed, width=10.24)


def _branin(z: Any, xp: Any) -> Any:
    valley = z[1] - 5.1 / (4 * math.pi**2) * z[0] ** 2 + 5 / math.pi * z[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * xp.cos(z[0]) + 10


def _hartmann6(z: Any, xp: Any) -> Any:
    weights, sharpness, centres = (
        xp.asarray(table, dtype=z.dtype)
        for table in (_HARTMANN_WEIGHTS, _HARTMANN_SHARPNESS, _HARTMANN_CENTRES)
    )
    return -xp.sum(weights * xp.exp(-xp.sum(sharpness * (z[:6] - centres) ** 2, axis=1)))


def _levy(z: Any, xp: Any) -> Any:
    w = 1 + (z - 1) / 4
    middle = (w[:-1] - 1) ** 2 * (1 + 10 * xp.sin(math.pi * w[:-1] + 1) ** 2)
    last = (w[-1] - 1) ** 2 * (1 + xp.sin(2 * math.pi * w[-1]) ** 2)
    return xp.sin(math.pi * w[0]) ** 2 + xp.sum(middle) + last


def _ackley(z: Any, xp: Any) -> Any:
    square = xp.mean(z**2)
    # The square root's slope is infinite at the optimum, where it would make the gradient NaN.
    radius = xp.where(square == 0, 0.0, xp.sqrt(xp.where(square == 0, 1.0, square)))
    return -20 * xp.expm1(-0.2 * radius) - math.e * xp.expm1(xp.mean(xp.cos(2 * math.pi * z)) - 1)


def _rastrigin(z: Any, xp: Any) -> Any:
    return xp.sum(z**2 + 10 * (1 - xp.cos(2 * math.pi * z)))


def _rosenbrock(z: Any, xp: Any) -> Any:
    return xp.sum(100 * (z[1:] - z[:-1] ** 2) ** 2 + (z[:-1] - 1) ** 2)


def _griewank(z: Any, xp: Any) -> Any:
    index = xp.arange(1, z.shape[0] + 1, dtype=z.dtype)
    return xp.sum(z**2) / 4000 + (1 - xp.prod(xp.cos(z / xp.sqrt(index))))


def _sphere(z: Any, xp: Any) -> Any:
    return xp.sum(z**2)


def _check_dim(name: str, dim: int, least: int) -> None:
    if not isinstance(dim, int | np.integer) or dim < least:
        raise ValueError(f"{name} needs an integer dim of at least {least}, but got {dim!r}.")


def _shifted(
    name: str, formula: Formula, dim: int, seed: int, width: float, minimiser: float = 0.0
) -> Problem:
    """Unshifted, these optima lie at or near the centre, which many methods try first."""
    _check_dim(name, dim, least=1)
    # Salted, or a search seeded alike would start on the optimum.
    argmin = np.random.default_rng([seed, dim, 1]).uniform(0.2, 0.8, dim)
    problem = _problem(f"{name}-{dim}", formula, argmin, argmin - minimiser / width, width)
    # Evaluating the formula would leave rounding error in a minimum that is exactly zero.
    return dataclasses.replace(problem, optimum=0.0)


def _problem(
    name: str, formula: Formula, argmin: np.ndarray, origin: np.ndarray, width: float
) -> Problem:
    """`origin` is the point, in the cube's coordinates, at which the formula sees z = 0."""
    argmin.setflags(write=False)
    # A partial, unlike a closure, can be pickled and so sent to worker processes.
    function = functools.partial(_evaluate, formula, origin, width)
    return Problem(name, len(argmin), function, float(function(argmin)), argmin)


def _evaluate(formula: Formula, origin: np.ndarray, width: float, x: Any) -> Any:
    xp = x.__array_namespace__()
    dtype = x.dtype if xp.isdtype(x.dtype, "real floating") else float
    return formula(width * (xp.asarray(x, dtype=dtype) - xp.asarray(origin, dtype=dtype)), xp)
