"""Benchmark problems, all minimised over the unit cube."""

from jaxbo.problems.lasso import lasso_dna
from jaxbo.problems.locomotion import ant, humanoid
from jaxbo.problems.mopta import Mopta08, mopta08
from jaxbo.problems.problem import Problem
from jaxbo.problems.rover import rover
from jaxbo.problems.svm import svm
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
    "Mopta08",
    "Problem",
    "ackley",
    "ant",
    "branin",
    "griewank",
    "hartmann6",
    "humanoid",
    "lasso_dna",
    "levy",
    "mopta08",
    "rastrigin",
    "rosenbrock",
    "rover",
    "sphere",
    "svm",
]
