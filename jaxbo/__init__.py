"""Bayesian optimisation as pure JAX functions."""

import importlib
from types import ModuleType

from jaxbo import acquisitions, ascent, candidates, gp, kernels, priors
from jaxbo.core import (
    active,
    add,
    best,
    cancel,
    check,
    clear_error,
    grow,
    init,
    observe,
    pareto_front,
    predict,
    recommend,
    run,
    step,
)
from jaxbo.diagnostics import Diagnostics
from jaxbo.errors import SpaceExhausted
from jaxbo.methods import (
    DSP,
    MSR,
    SAASBO,
    TPE,
    Auto,
    Bounce,
    Grid,
    ModelBased,
    Neural,
    Pooled,
    Random,
    TuRBO,
)
from jaxbo.space import Box, Choice, Float, Int, Linear
from jaxbo.state import State
from jaxbo.study import Result, StorageError, Study, Trial, maximize, minimize

__all__ = [
    "DSP",
    "MSR",
    "SAASBO",
    "TPE",
    "Auto",
    "Bounce",
    "Box",
    "Choice",
    "Diagnostics",
    "Float",
    "Grid",
    "Int",
    "Linear",
    "ModelBased",
    "Neural",
    "Pooled",
    "Random",
    "Result",
    "SpaceExhausted",
    "State",
    "StorageError",
    "Study",
    "Trial",
    "TuRBO",
    "acquisitions",
    "active",
    "add",
    "ascent",
    "best",
    "cancel",
    "candidates",
    "check",
    "clear_error",
    "gp",
    "grow",
    "init",
    "kernels",
    "maximize",
    "minimize",
    "observe",
    "pareto_front",
    "predict",
    "priors",
    "recommend",
    "run",
    "step",
]


def __getattr__(name: str) -> ModuleType:
    """Loads `jaxbo.optuna`, `jaxbo.plot` and `jaxbo.problems` on first use."""
    if name in ("optuna", "plot", "problems"):
        return importlib.import_module(f"jaxbo.{name}")
    raise AttributeError(f"module 'jaxbo' has no attribute {name!r}")
