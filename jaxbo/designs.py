"""Initial designs: the points tried before there is a model."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbo.candidates import sobol
from jaxbo.cube import Cube
from jaxbo.errors import require_count
from jaxbo.history import OLDEST, History

_RESUMED = 2**20  # where in the sequence a design goes on when it resumes


def design_size(n_init: int | None, usual: int, budget: int | None) -> Array:
    """`n_init` if given; else `usual`, but at most a fifth of the budget."""
    usual = usual if budget is None else min(usual, budget // 5)
    return jnp.int32(usual if n_init is None else n_init)


def featureless(history: History, y: Array) -> Array:
    """Whether the results y (n,) could be mere noise on a plateau.

    None stands out, few of the newest beat all of the oldest, and a Kolmogorov–Smirnov test cannot
    tell the oldest from the rest.
    """
    oldest = history.oldest(history.finished)
    later = history.finished.at[oldest].set(False)
    newest = later & (history.arrival > history.results - OLDEST)
    ranked = jnp.sort(y[oldest])
    progress = jnp.sum(newest & (y < ranked[0])) >= OLDEST // 3
    # The spread leaves out the best, which may be the centre, and the bad tail.
    second, middle, upper = (ranked[int(share * len(ranked))] for share in (0.1, 0.5, 0.75))
    stands_out = middle - y.min(where=history.finished, initial=middle) > 4 * (upper - second)
    count = jnp.maximum(jnp.sum(later, dtype=y.dtype), 1)
    below = jnp.concatenate([y <= y[oldest, None], y < y[oldest, None]]).astype(y.dtype)
    gaps = below[:, oldest].mean(axis=1) - jnp.sum(below * later, axis=1) / count
    alike = jnp.abs(gaps).max() < 1.36 * jnp.sqrt(1 / OLDEST + 1 / count)  # at 5%
    return (count >= OLDEST) & alike & ~progress & ~stands_out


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

    def resumes(self, history: History, y: Array, cube: Cube) -> tuple[Any, Any]:
        """Whether the next trial is one of its points though there is a model, and its index."""
        if self.width == 1:
            return np.False_, 0
        trials = history.results + jnp.sum(history.pending, dtype=jnp.int32)
        # Added results may have taken its place. Random ones look featureless, but are not narrow.
        first, free = history.x[history.oldest(history.finished)], cube.levels == 0
        outside = jnp.sum(free & (jnp.abs(first - 0.5) > self.width / 2), dtype=y.dtype)
        narrow = outside < len(first) * jnp.sum(free, dtype=y.dtype) * (1 - self.width) / 2
        return narrow & featureless(history, y) & (trials % 2 == 0), _RESUMED + trials // 2

    def point(self, seed: Array, index: Any, cube: Cube) -> Array:
        """Point `index` (d,) of the sequence that `seed` names."""
        u = sobol(seed, index, cube.dim, cube.dtype)
        if self.width < 1:
            u = jnp.where((cube.levels == 0) & (index < self.most), 0.5 + self.width * (u - 0.5), u)
        return jnp.where(index == 0, 0.5, u) if self.centre else u
