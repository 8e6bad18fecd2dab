"""Initial designs: the points tried before there is a model."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbo.candidates import sobol
from jaxbo.cube import Cube
from jaxbo.errors import require_count


def design_size(n_init: int | None, usual: int, budget: int | None) -> Array:
    """`n_init` if given; else `usual`, but at most a fifth of the budget."""
    usual = usual if budget is None else min(usual, budget // 5)
    return jnp.int32(usual if n_init is None else n_init)


@dataclasses.dataclass(frozen=True)
class Sobol:
    """⌊3√d⌋ Sobol points, but from `least` to `most`.

    With `centre`, the first is the centre of the space. The continuous axes of the first `most`
    span the middle `width` of their ranges; if results stay alike, later points go anywhere.
    """

    least: int = 0
    most: int = 2**30
    centre: bool = False
    width: float = 1.0

    def __post_init__(self) -> None:
        require_count(0, least=self.least)
        require_count(self.least, most=self.most)
        if not 0 < self.width <= 1:
            raise ValueError(f"width must be above 0 and at most 1, got {self.width!r}")

    def size(self, dim: int) -> int:
        return min(max(int(3 * math.sqrt(dim)), self.least), self.most)

    def point(self, seed: Array, index: Any, cube: Cube) -> Array:
        """Point `index` (d,) of the sequence that `seed` names."""
        u = sobol(seed, index, cube.dim, cube.dtype)
        if self.width < 1:
            u = jnp.where((cube.levels == 0) & (index < self.most), 0.5 + self.width * (u - 0.5), u)
        return jnp.where(index == 0, 0.5, u) if self.centre else u
