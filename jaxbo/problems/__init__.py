"""Benchmark problems, all minimised over the unit cube."""

from jaxbo.problems.lasso import lasso_dna
from jaxbo.problems.problem import Problem
from jaxbo.problems.rover import rover
from jaxbo.problems.synthetic import (
    ackley,
    branin,
    griewank,
    hartmann6,
    levy,
    rastrigin,
    rosenbrock,
    sphere,
)

__all__ = [
    "Problem",
    "ackley",
    "branin",
    "griewank",
    "hartmann6",
    "lasso_dna",
    "levy",
    "rastrigin",
    "rosenbrock",
    "rover",
    "sphere",
]
