"""Initial designs: the points tried before there is a model."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbo.candidates import sobol
from jaxbo.cube import Cube
from jaxbo.errors import require_count
from jaxbo.history import History

_SAMPLE = 15  # results that stand for the initial design, and the fewest to compare with them


def design_size(n_init: int | None, usual: int, budget: int | None) -> Array:
    """`n_init` if given; else `usual`, but at most a fifth of the budget."""
    usual = usual if budget is None else min(usual, budget // 5)
    return jnp.int32(usual if n_init is None else n_init)


def featureless(history: History, y: Array) -> Array:
    """Whether the standardised results y (n,) could be mere noise on a plateau.

    None stands out, and a Kolmogorov–Smirnov test cannot tell the later ones from the oldest.
    """
    oldest = history.oldest(history.finished, _SAMPLE)
    later = history.finished.at[oldest].set(False)
    count = jnp.maximum(jnp.sum(later, dtype=y.dtype), 1)
    below = jnp.concatenate([y <= y[oldest, None], y < y[oldest, None]]).astype(y.dtype)
    gaps = below[:, oldest].mean(axis=1) - jnp.sum(below * later, axis=1) / count
    alike = jnp.abs(gaps).max() < 1.36 * jnp.sqrt(1 / _SAMPLE + 1 / count)  # at 5%
    return (count >= _SAMPLE) & alike & (y.min() > -4)


@dataclasses.dataclass(frozen=True)
class Sobol:
    """⌊3√d⌋ Sobol points, but from `least` to `most`.

    With `centre`, the first is the centre of the space. The continuous axes of the first `most`
    span the middle `width` of their ranges; later points go anywhere. Such a narrow design
    takes every other trial while the results are `featureless`, as a model of noise stays near it.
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

    def resumes(self, history: History, y: Array) -> Array:
        """Whether the next trial is one of its points, though there is a model."""
        if self.width == 1:
            return jnp.bool_(False)
        return featureless(history, y) & ((history.results + jnp.sum(history.pending)) % 2 == 0)

    def point(self, seed: Array, index: Any, cube: Cube) -> Array:
        """Point `index` (d,) of the sequence that `seed` names."""
        u = sobol(seed, index, cube.dim, cube.dtype)
        if self.width < 1:
            u = jnp.where((cube.levels == 0) & (index < self.most), 0.5 + self.width * (u - 0.5), u)
        return jnp.where(index == 0, 0.5, u) if self.centre else u
