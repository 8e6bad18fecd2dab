"""jaxbo as a sampler for Optuna: `optuna.create_study(sampler=jaxbo.optuna.Sampler())`."""

import importlib.util

if importlib.util.find_spec("optuna") is None:
    raise ImportError(
        'jaxbo.optuna needs Optuna: run `pip install ".[optuna]"` in a clone of jaxbo.'
    )

from jaxbo.optuna.sampler import Sampler

__all__ = ["Sampler"]
