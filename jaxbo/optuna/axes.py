"""Optuna's distributions as ranges of numbers. A choice is its index."""

import math
from typing import Any, NamedTuple

from optuna.distributions import CategoricalDistribution, IntDistribution

from jaxbo.space import Choice, Float, Int, Parameter

_MOST_LEVELS = 2**20  # A finer grid is searched as continuous, and rounded.
_MOST_BRANCHES = 12  # values of a parameter on which another may depend

When = tuple[tuple[str, tuple[int, ...]], ...]


class Axis(NamedTuple):
    """With no `step` it is continuous. A `relative` one stands for whatever range a trial has."""

    low: float
    high: float
    step: float | None
    log: bool = False
    kind: type = Float
    when: When = ()
    relative: bool = False

    @classmethod
    def of(cls, distribution: Any) -> "Axis":
        if isinstance(distribution, CategoricalDistribution):
            return cls(0, len(distribution.choices) - 1, 1, kind=Choice)
        kind = Int if isinstance(distribution, IntDistribution) else Float
        return cls(distribution.low, distribution.high, distribution.step, distribution.log, kind)

    @property
    def levels(self) -> float:
        return round((self.high - self.low) / self.step) + 1 if self.step else math.inf

    @property
    def searchable(self) -> bool:
        """Whether float64 can tell its values apart."""
        width, size = self.high - self.low, max(abs(self.low), abs(self.high))
        return 1e-9 * size + 1e-290 < width < 1e308 and not (self.log and self.low < 1e-290)

    @property
    def branches(self) -> range:
        """Its values, if other parameters may depend on them."""
        if self.kind is Float or self.levels > _MOST_BRANCHES:
            return range(0)
        return range(int(self.low), int(self.high) + 1, int(self.step or 1))

    def nearest(self, value: float) -> float:
        """The closest value that it has."""
        if self.step:
            value = self.low + round((value - self.low) / self.step) * self.step
        return min(max(value, self.low), self.high)

    def _ends(self) -> tuple[float, float]:
        half = (self.step or 0) / 2
        low, high = self.low - half, self.high + half
        return (math.log(low), math.log(high)) if self.log else (low, high)

    def _along(self, position: float) -> float:
        low, high = self._ends()
        return ((math.log(position) if self.log else position) - low) / (high - low)

    def share(self, value: float) -> float:
        """How far along it a value lies, from 0 to 1."""
        return self._along(self.nearest(value)) if self.searchable else 0.5

    def span(self, value: float) -> tuple[float, float]:
        """The least and the greatest share that give a value."""
        if not self.searchable:
            return 0.0, 1.0
        value, half = self.nearest(value), (self.step or 0) / 2
        return self._along(value - half), self._along(value + half)

    def at(self, share: float) -> float:
        """The inverse of `share`."""
        low, high = self._ends()
        position = low + share * (high - low)
        return self.nearest(math.exp(position) if self.log else position)

    def parameter(self) -> Parameter:
        when = {repr(parent): list(values) for parent, values in self.when} or None
        if self.kind is Choice:
            return Choice(range(int(self.high) + 1), when=when)
        if self.levels > _MOST_LEVELS:
            return Float(float(self.low), float(self.high), log=self.log, when=when)
        return self.kind(self.low, self.high, log=self.log, step=self.step, when=when)


SHARES = Axis(0.0, 1.0, None, relative=True)
