"""Known linear constraints on the parameters, in the user's units."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbo.batching import concatenate
from jaxbo.layout import Layout, numeric
from jaxbo.space import Choice, Linear
from jaxbo.tracing import traced

_LEEWAY = 1e-5  # A told point may miss a constraint by this share of the size of its terms.


def listed(linear: Any) -> tuple[Linear, ...]:
    """None, one constraint or many, as a tuple."""
    return (linear,) if isinstance(linear, Linear) else () if linear is None else tuple(linear)


def _row(layout: Layout, constraint: Linear) -> tuple[Any, Any, Any]:
    """One constraint's coefficients (d,) and its two limits."""
    if not isinstance(constraint, Linear):
        raise TypeError(f"expected Linear(coefficients, high=...), got {constraint!r}")
    low, high, equals = constraint.low, constraint.high, constraint.equals
    if (low is None and high is None) == (equals is None):
        raise ValueError("give low, high or both; or else equals")
    low, high = (low, high) if equals is None else (equals, equals)
    limits = (
        numeric("a limit", -np.inf if low is None else low),
        numeric("a limit", np.inf if high is None else high),
    )
    given, pieces = layout.named(constraint.coefficients), []
    xp: Any = jax.numpy if traced(given) else np
    for slot in layout.slots:
        if slot.name in given and (slot.kind is Choice or slot.when):
            raise ValueError(f"{slot.name}: a Choice or a conditional parameter cannot be a term")
        piece = numeric(slot.name, given.get(slot.name, 0.0))
        if piece.shape not in ((), slot.shape):
            raise ValueError(f"{slot.name}: expected shape {slot.shape}, got {piece.shape}")
        pieces.append(xp.broadcast_to(piece, slot.shape))
    row = layout.flatten(pieces, float, xp)
    if limits[0].shape or limits[1].shape:
        raise ValueError("a limit must be one number: write one Linear for each row")
    if not traced((row, limits)) and not (np.isfinite(row).all() and ~np.isnan(limits).any()):
        raise ValueError("the coefficients must be finite, and the limits not NaN")
    return row, *limits


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class System:
    """low ≤ matrix · x ≤ high."""

    matrix: Any  # (m, d)
    low: Any  # (m,)
    high: Any  # (m,)

    @classmethod
    def of(cls, layout: Layout, constraints: Sequence[Linear]) -> "System | None":
        rows = []
        for i, constraint in enumerate(listed(constraints)):
            try:
                rows.append(_row(layout, constraint))
            except ValueError as error:
                raise ValueError(f"linear constraint {i}: {error}") from None
        xp: Any = jax.numpy if traced(rows) else np
        parts = ([xp.asarray(row, float)[None] for row in part] for part in zip(*rows, strict=True))
        return cls(*(concatenate(part, xp, 0) for part in parts)) if rows else None

    def broken(self, x: Any, size: Any, slack: Any = 0.0) -> Any:
        """Which constraints (m,) a point misses, if each column (d,) may be off by `slack`."""
        total = (self.matrix * x).sum(axis=1)
        leeway = (abs(self.matrix) * (_LEEWAY * size + slack)).sum(axis=1)
        return (total < self.low - leeway) | (total > self.high + leeway)

    def solvable(self, low: np.ndarray, high: np.ndarray, step: np.ndarray) -> bool:
        """Whether a point within these bounds (d,), and on their steps, meets them all."""
        from scipy import optimize  # Slow to import.

        if np.any((self.low > self.high) | np.isposinf(self.low) | np.isneginf(self.high)):
            return False
        used = self.matrix.any(axis=0) | (np.arange(len(low)) == 0)
        unit = np.where(step > 0, step, np.where(high > low, high - low, 1))[used]
        matrix, shift = self.matrix[:, used] * unit, self.matrix @ low
        norms = np.linalg.norm(matrix, axis=1) + ~matrix.any(axis=1)
        limits = (self.low - shift) / norms, (self.high - shift) / norms
        found = optimize.milp(
            np.zeros(len(unit)),
            integrality=step[used] > 0,
            bounds=optimize.Bounds(0, (high - low)[used] / unit + 1e-9),
            constraints=optimize.LinearConstraint(matrix / norms[:, None], *limits),
            options={"time_limit": 10},
        )
        return found.status != 2

    def require_solution(self, *space: np.ndarray) -> None:
        """Raises unless it is `solvable`, naming a constraint that cannot be met even alone."""
        if not self.solvable(*space):
            rows = (
                System(self.matrix[[i]], self.low[[i]], self.high[[i]])
                for i in range(len(self.low))
            )
            alone = next((i for i, row in enumerate(rows) if not row.solvable(*space)), None)
            which = "all the linear constraints" if alone is None else f"linear constraint {alone}"
            raise ValueError(f"the feasible set is empty: no point of the space meets {which}")

    def polish(self, x: np.ndarray, low: np.ndarray, high: np.ndarray, free: Any) -> np.ndarray:
        """x (d,), moved along `free` columns to remove what float32 left of any miss."""
        missed = np.zeros(len(self.low), bool)
        for _ in range(3):
            total = self.matrix @ x
            miss = np.clip(total, self.low, self.high) - total
            missed |= miss != 0
            room = free * np.minimum(x - low, high - x)
            move = np.linalg.lstsq(self.matrix[missed] * room, miss[missed])[0]
            x = x + room * np.clip(move, -1, 1)
        return x
