"""Infers a space from trials that each declared their own parameters, ranges and branches."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution

from jaxbo.history import COMPLETE
from jaxbo.optuna.axes import Axis, When
from jaxbo.optuna.mirror import Mirror
from jaxbo.space import Choice, Int

_RECENT = 10  # trials
_SETTLED = 30  # trials with one range, after which it counts as fixed again
_EVIDENCE = 5  # trials that bear a condition out, beyond the first for each of its cases


class Inferred(NamedTuple):
    axes: dict[str, Axis]
    columns: dict[str, np.ndarray]
    """Each trial's place on each axis: NaN if it has none, and infinite if the axis lacks it.

    A parameter that a trial did not ask for has the value that was meant for it. So a model learns
    that it had no effect there, and does not propose the same again.
    """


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
            cases = np.nan_to_num([parents[name][1][present | absent] for name in names], nan=0.5)
            if cases.shape[1] - np.unique(cases, axis=1).shape[1] >= _EVIDENCE:
                return tuple((name, found[name][0]) for name in names)
    return ()


def _relative(ranges: list[Axis]) -> Axis | None:
    """An axis for shares of these ranges, if they keep changing so that others must set them.

    Every point of the model's space can then be reached, whatever the rule.
    """
    changes = np.flatnonzero([a != b for a, b in itertools.pairwise(ranges)])
    frequent = np.any(changes[2:] - changes[:-2] < _RECENT)
    if (
        not frequent
        or changes[-1] < len(ranges) - _SETTLED
        or any(r.kind is Choice for r in ranges)
    ):
        return None
    levels = max(math.inf if r.log else r.levels for r in ranges)
    axis = Axis(0.0, 1.0, None) if math.isinf(levels) else Axis(0, levels - 1, 1, kind=Int)
    return axis._replace(relative=True)


def _converted(
    mirror: Mirror, name: str, now: BaseDistribution, asked: np.ndarray
) -> tuple[Axis, np.ndarray]:
    """The axis and the column of a parameter whose distribution has not always been `now`."""
    drawn = {row: d for row, d in sorted(mirror.drawn[name].items()) if not np.isnan(asked[row])}
    ranges = {row: Axis.of(distribution) for row, distribution in drawn.items()}
    if (axis := _relative(list(ranges.values()))) is not None:
        shares = mirror.shares.get(mirror.rows, [name])[:, 0]
        for row, own in ranges.items():
            if np.isnan(shares[row]) or own.at(shares[row]) != asked[row]:
                shares[row] = own.share(asked[row])
        return axis, np.array([s if math.isnan(s) else axis.at(s) for s in shares.tolist()])
    column = asked.copy()
    for row, distribution in drawn.items():
        try:
            column[row] = now.to_internal_repr(distribution.to_external_repr(asked[row]))
        except ValueError:
            column[row] = np.inf
    return Axis.of(now), column


def infer(mirror: Mirror, asking: dict[str, BaseDistribution]) -> Inferred:
    """The space of a trial that is `asking` for these, and for the rest as the newest trials did.

    A parameter that is sometimes absent depends on earlier ones, if that explains when. If not,
    it leaves the space once the newest complete trials all lack it.
    """
    names, complete = list(mirror.drawn), mirror.status == COMPLETE
    newest, space = np.flatnonzero(complete)[-_RECENT:], Inferred({}, {})
    parents: dict[str, tuple[range, np.ndarray]] = {}
    tables = (columns.get(mirror.rows, names).T for columns in (mirror.asked, mirror.planned))
    for name, column, planned in zip(names, *tables, strict=True):
        last = mirror.drawn[name][mirror.newest[name]]
        now, present = asking.get(name, last), ~np.isnan(column)
        changed = name in mirror.varied or (now is not last and now != last)
        axis, column = _converted(mirror, name, now, column) if changed else (Axis.of(now), column)
        if (absent := complete & ~present).any() and present.any():
            since = absent & (np.cumsum(present) > 0)  # It may be new to the objective.
            when = _conditions(parents, present, absent) or _conditions(parents, present, since)
            if not when and len(newest) == _RECENT and mirror.newest[name] < newest[0]:
                continue
            axis = axis._replace(when=when)
        if axis.searchable:
            meant = column if axis.relative else np.clip(planned, axis.low, axis.high)
            space.axes[name], space.columns[name] = axis, np.where(present, column, meant)
            if axis.branches:
                parents[name] = axis.branches, column
    return space
