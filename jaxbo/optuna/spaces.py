"""Infers a space from trials that each declared their own parameters, ranges and branches."""

import itertools
from typing import NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution

from jaxbo.history import COMPLETE
from jaxbo.optuna.axes import SHARES, Axis, When
from jaxbo.optuna.mirror import Mirror
from jaxbo.space import Choice

_RECENT = 10  # trials
_SETTLED = 30  # trials with one range, after which it counts as fixed again
_EVIDENCE = 5  # trials that bear a condition out, beyond the first for each of its cases

Parents = dict[str, tuple[range, np.ndarray]]  # the possible values and the column of each


class Inferred(NamedTuple):
    axes: dict[str, Axis]
    columns: dict[str, np.ndarray]
    """Each trial's place on each axis: NaN if it has none, and infinite if the axis lacks it.

    A parameter that a trial did not ask for has the value that was meant for it. So a model learns
    that it had no effect there, and does not propose the same again.
    """
    spans: dict[str, np.ndarray]
    """The least and the greatest place (2, trials) that would lead a trial the same way.

    Only for the axes where those can differ: a trial did not ask, or rounded a share.
    """

    def alike(self, places: dict[str, float]) -> np.ndarray:
        """Which trials ran just as one at these places would."""
        alike = np.ones(1, bool)
        for name, place in places.items():
            low, high = self.spans.get(name, [self.columns[name]] * 2)
            slack = 1e-12 * abs(place)
            if not (alike := alike & (low <= place + slack) & (place - slack <= high)).any():
                break
        return alike


def _conditions(parents: Parents, present: np.ndarray, absent: np.ndarray) -> When:
    """The fewest conditions, up to two, that explain every absence of a parameter; or none.

    A parent's value that has not been seen yet is allowed.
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


def _dependent(ranges: dict[int, Axis], parents: Parents) -> bool:
    """Whether other parameters set these ranges, which are by trial; or else the user did."""
    own = list(ranges.values())
    if any(r.kind is Choice for r in own):
        return False
    changes = np.flatnonzero([a != b for a, b in itertools.pairwise(own)])
    if len(changes) >= len(set(own)):  # A range has come back.
        for _, column in parents.values():
            cases = np.nan_to_num(column[list(ranges)], nan=0.5).tolist()
            if len(set(zip(cases, own, strict=True))) == len(set(cases)):
                return True
    lulls = np.flatnonzero(np.diff(changes, append=len(own) - 1) >= _SETTLED)
    changes = changes[lulls.max(initial=-1) + 1 :]
    if not np.any(changes[2:] - changes[:-2] < _RECENT):
        return False
    low, high = np.transpose([own[i][:2] for i in (changes[0], *changes + 1)])
    # A user or a schedule moves a range, or narrows it, one way only.
    moves = np.sign(np.diff([low, high, high - low]))
    return not np.any(abs(moves.sum(axis=1)) == len(changes))


def _converted(
    mirror: Mirror, name: str, now: BaseDistribution, asked: np.ndarray, parents: Parents
) -> tuple[Axis, np.ndarray, np.ndarray | None]:
    """The axis, column and any spans of a parameter whose distribution was not always `now`."""
    drawn = {row: d for row, d in sorted(mirror.drawn[name].items()) if not np.isnan(asked[row])}
    ranges = {row: Axis.of(distribution) for row, distribution in drawn.items()}
    if _dependent(ranges, parents):
        shares = mirror.shares.get(mirror.rows, [name])[:, 0]
        spans = np.full((2, mirror.rows), np.nan)
        for row, own in ranges.items():
            spans[:, row] = own.span(asked[row])
            if not spans[0, row] <= shares[row] <= spans[1, row]:
                shares[row] = own.share(asked[row])
        return SHARES, shares, spans
    column = asked.copy()
    for row, distribution in drawn.items():
        try:
            column[row] = now.to_internal_repr(distribution.to_external_repr(asked[row]))
        except ValueError:
            column[row] = np.inf
    return Axis.of(now), column, None


def infer(mirror: Mirror, asking: dict[str, BaseDistribution]) -> Inferred:
    """The space of a trial that is `asking` for these, and for the rest as the newest trials did.

    A parameter that is sometimes absent depends on earlier ones, if that explains when. If not,
    it leaves the space once the newest complete trials all lack it.
    """
    names, complete = list(mirror.drawn), mirror.status == COMPLETE
    newest, space = np.flatnonzero(complete)[-_RECENT:], Inferred({}, {}, {})
    ended = complete | np.isin(np.arange(mirror.rows), mirror.declined)
    parents: Parents = {}
    tables = (columns.get(mirror.rows, names).T for columns in (mirror.asked, mirror.planned))
    for name, column, planned in zip(names, *tables, strict=True):
        last = mirror.drawn[name][mirror.newest[name]]
        now, present = asking.get(name, last), ~np.isnan(column)
        axis, spans = Axis.of(now), None
        if name in mirror.varied or (now is not last and now != last):
            axis, column, spans = _converted(mirror, name, now, column, parents)
        existed = np.cumsum(present) > 0  # It may be new to the objective.
        if (absent := complete & ~present).any() and present.any():
            since = absent & existed
            when = _conditions(parents, present, absent) or _conditions(parents, present, since)
            if not when and len(newest) == _RECENT and mirror.newest[name] < newest[0]:
                continue
            axis = axis._replace(when=when)
        if (unasked := ended & existed & ~present).any():
            spans = np.stack([column, column]) if spans is None else spans
            spans[:, unasked] = [[-np.inf], [np.inf]]
        if axis.searchable:
            meant = column if axis.relative else np.clip(planned, axis.low, axis.high)
            space.axes[name], space.columns[name] = axis, np.where(present, column, meant)
            if spans is not None:
                space.spans[name] = spans
            if axis.branches:
                parents[name] = axis.branches, column
    return space
