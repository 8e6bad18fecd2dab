"""Levels 2 and 3 of the API: mutation and I/O around the pure search."""

from jaxbo.study.one_call import Result, maximize, minimize
from jaxbo.study.storage import StorageError
from jaxbo.study.study import Study
from jaxbo.study.trial import Trial

__all__ = ["Result", "StorageError", "Study", "Trial", "maximize", "minimize"]
