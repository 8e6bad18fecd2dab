"""Random search."""

import dataclasses

import jax
from jax import Array

from jaxbo.cube import Cube
from jaxbo.history import History


@dataclasses.dataclass(frozen=True)
class Random:
    """Independent uniform points (log-uniform on log axes)."""

    def init(self, cube: Cube, key: Array, budget: int | None) -> None:
        return None

    def propose(self, memory: None, history: History, cube: Cube, key: Array) -> tuple[None, Array]:
        return None, jax.random.uniform(key, (cube.dim,), cube.dtype)
