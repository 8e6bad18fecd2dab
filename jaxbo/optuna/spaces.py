"""Infers a space from trials that each declared their own parameters, ranges and branches."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from jaxbo.history import COMPLETE
from jaxbo.optuna.mirror import RECENT, Mirror
from jaxbo.space import Choice, Float, Int, Parameter

_MOST_LEVELS = 2**20  # A finer grid is searched as continuous, and rounded.
_MOST_BRANCHES = 64  # values of a parameter on which another may depend

When = tuple[tuple[str, tuple[int, ...]], ...]


class Axis(NamedTuple):
    """A range of Optuna's internal values. With no `step` it is continuous."""

    low: float
    high: float
    step: float | None
    log: bool = False
    kind: type = Float
    when: When = ()

    @classmethod
    def of(cls, distribution: Any) -> "Axis":
        if isinstance(distribution, CategoricalDistribution):
            return cls(0, len(distribution.choices) - 1, 1, kind=Choice)
        kind = Int if isinstance(distribution, IntDistribution) else Float
        return cls(distribution.low, distribution.high, distribution.step, distribution.log, kind)

    @classmethod
    def around(cls, distributions: Iterable[BaseDistribution]) -> "Axis":
        """The least that holds them all."""
        first, *others = dict.fromkeys(map(cls.of, distributions))
        low, high, step = first[:3]
        for other in others:
            low, high = min(low, other.low), max(high, other.high)
            if step and (other.step != step or other.nearest(first.low, False) != first.low):
                step = 1 if first.kind is Int else None
        if step and (high - low) / step > _MOST_LEVELS:
            return cls(float(low), float(high), None, first.log)
        return first._replace(low=low, high=high, step=step)

    def nearest(self, value: float, clip: bool = True) -> float:
        """The value on the grid that is closest."""
        if self.step:
            value = self.low + round((value - self.low) / self.step) * self.step
        return min(max(value, self.low), self.high) if clip else value

    @property
    def branches(self) -> range:
        """Its values, if other parameters may depend on them."""
        if self.kind is Float:
            return range(0)
        levels = range(int(self.low), int(self.high) + 1, int(self.step or 1))
        return levels if len(levels) <= _MOST_BRANCHES else range(0)

    def parameter(self) -> Parameter:
        when = {repr(parent): list(values) for parent, values in self.when} or None
        if self.kind is Choice:
            return Choice(range(int(self.high) + 1), when=when)
        return self.kind(self.low, self.high, log=self.log, step=self.step, when=when)


def _conditions(
    parents: dict[str, tuple[range, np.ndarray]], present: np.ndarray, absent: np.ndarray
) -> When:
    """The fewest conditions, up to two, that explain every absence of a parameter; or none.

    `parents` has the possible values and the column of each. A value not yet seen is allowed.
    """
    found = {}
    for name, (levels, column) in sorted(parents.items(), key=lambda item: len(item[1][0])):
        if not np.isnan(column[present]).any():
            never = np.setdiff1d(column[absent], column[present])
            allowed = tuple(value for value in levels if value not in never)
            found[name] = allowed, ~np.isin(column[absent], allowed)
    useful = [name for name, (allowed, explained) in found.items() if allowed and explained.any()]
    for names in itertools.chain(*(itertools.combinations(useful, count) for count in (1, 2))):
        if np.any([found[name][1] for name in names], axis=0).all():
            return tuple((name, found[name][0]) for name in names)
    return ()


def infer(mirror: Mirror) -> dict[str, Axis]:
    """What the newest trials search: each range is the least that holds their ranges.

    A parameter that is sometimes absent depends on earlier ones, if that explains when. If not,
    it leaves the space once the newest complete trials all lack it.
    """
    names, complete = list(mirror.recent), mirror.status == COMPLETE
    newest = np.flatnonzero(complete)[-RECENT:]
    axes: dict[str, Axis] = {}
    parents: dict[str, tuple[range, np.ndarray]] = {}
    for name, column in zip(names, mirror.asked.get(mirror.rows, names).T, strict=True):
        axis, present = Axis.around(mirror.recent[name].values()), ~np.isnan(column)
        if (absent := complete & ~present).any() and present.any():
            since = absent & (np.cumsum(present) > 0)  # It may be new to the objective.
            when = _conditions(parents, present, absent) or _conditions(parents, present, since)
            if not when and len(newest) == RECENT and max(mirror.recent[name]) < newest[0]:
                continue
            axis = axis._replace(when=when)
        if axis.low < axis.high:
            axes[name] = axis
            if axis.branches:
                parents[name] = axis.branches, column
    return axes
