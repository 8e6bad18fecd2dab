"""An Optuna study's trials as arrays, kept up to date by reading only those still open."""

import contextlib
import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from jaxbo.buckets import bucket
from jaxbo.history import COMPLETE, EMPTY, FAILED, PENDING

PLAN = "jaxbo:plan:"  # and a count: system attributes that hold the values meant for a trial
_STATUS = {TrialState.RUNNING: PENDING, TrialState.COMPLETE: COMPLETE, TrialState.WAITING: EMPTY}


class Columns:
    """Numbers by trial and name, NaN until they are set."""

    def __init__(self) -> None:
        self.index: dict[Any, int] = {}  # in order of first appearance
        self._cells = np.empty((0, 0))

    def _reserve(self, rows: int) -> None:
        shapes = zip((rows, len(self.index)), self._cells.shape, strict=True)
        if any(more := [2 * size - held if size > held else 0 for size, held in shapes]):
            self._cells = np.pad(self._cells, [(0, n) for n in more], constant_values=np.nan)

    def put(self, row: int, values: dict[Any, float]) -> None:
        columns = [self.index.setdefault(name, len(self.index)) for name in values]
        self._reserve(row + 1)
        self._cells[row, columns] = list(values.values())

    def get(self, rows: int, names: Sequence[Any]) -> np.ndarray:
        columns = [self.index.setdefault(name, len(self.index)) for name in names]
        self._reserve(rows)
        return self._cells[:rows, columns]


def at_the_end(reported: np.ndarray, others: np.ndarray, finals: np.ndarray) -> np.ndarray:
    """Where trials that `reported` these would have ended, judging by the ranks of complete ones.

    Those reported `others` at the same step, and ended at `finals`. Lower is better.
    """
    others, finals = np.sort(others), np.sort(finals)
    slope = np.ptp(finals) / np.ptp(others) if np.ptp(others) and np.ptp(finals) else 1.0
    return np.interp(reported, others, finals) + slope * np.maximum(reported - others[-1], 0)


class Mirror:
    """Row i is trial i. Parameters are in Optuna's internal form: a choice is its index."""

    def __init__(self, directions: Sequence[StudyDirection]) -> None:
        self.signs = np.array([-1 if d == StudyDirection.MAXIMIZE else 1 for d in directions])
        self.asked, self.planned, self.shares = Columns(), Columns(), Columns()
        self.drawn: dict[str, dict[int, BaseDistribution]] = {}  # by name, then trial
        self.newest: dict[str, int] = {}  # the last trial that has each name
        self.varied: set[str] = set()  # names that have had more than one distribution
        self.declined: list[int] = []  # trials that the objective pruned before any report
        self.status = np.zeros(0, np.int32)  # A pruned trial is FAILED here.
        self.arrival = np.zeros(0, np.int32)
        self._values, self._constraints = Columns(), Columns()
        self._curves: dict[int, dict[int, float]] = {}  # step → complete trial → its report
        self._pruned: dict[int, dict[int, float]] = {}  # last step → pruned trial → its report
        self._open: set[int] = set()
        self._count = self._results = 0

    @property
    def rows(self) -> int:
        return len(self.status)

    def read(self, trials: Sequence[FrozenTrial]) -> set[int]:
        """Takes in those of all the study's trials that were open or new; returns their numbers."""
        # A database that is being written can show a trial before an earlier one, or unnumbered.
        count = max([self._count, *((trial.number or 0) + 1 for trial in trials[-64:])])
        self._open |= set(range(self._count, count))
        self._count, more = count, bucket(count) - self.rows
        self.status, self.arrival = (np.pad(a, (0, more)) for a in (self.status, self.arrival))
        changed = [trial for trial in trials if trial.number in self._open]
        for trial in sorted(changed, key=lambda t: t.datetime_complete or datetime.datetime.max):
            self._take(trial)
        return {trial.number for trial in changed}

    def _take(self, trial: FrozenTrial) -> None:
        row, asked = trial.number, {}
        for name, distribution in list(trial.distributions.items()):  # A thread may be adding.
            self._note(row, name, distribution)
            with contextlib.suppress(KeyError):
                asked[name] = distribution.to_internal_repr(trial.params[name])
        self.asked.put(row, asked)
        parts = [part for key, part in list(trial.system_attrs.items()) if key.startswith(PLAN)]
        plan = {name: value for part in parts for name, value in part.items()}
        self.planned.put(row, {name: v for name, v in plan.items() if not isinstance(v, list)})
        self.shares.put(row, {name: v[0] for name, v in plan.items() if isinstance(v, list)})
        self.status[row] = _STATUS.get(trial.state, FAILED) if asked or parts else EMPTY
        if trial.state.is_finished():
            self._open.discard(row)
            self._results += 1
            self.arrival[row] = self._results
            self._take_result(trial)

    def _take_result(self, trial: FrozenTrial) -> None:
        row, sign = trial.number, self.signs[0]
        curve = {s: sign * v for s, v in trial.intermediate_values.items() if np.isfinite(v)}
        self._constraints.put(row, trial.constraints)
        if trial.state == TrialState.COMPLETE and np.isfinite(trial.values).all():
            self._values.put(row, dict(enumerate(self.signs * trial.values)))
            for step, reported in curve.items():
                self._curves.setdefault(step, {})[row] = reported
        elif trial.state == TrialState.PRUNED and not trial.intermediate_values:
            self.declined.append(row)
        elif trial.state == TrialState.PRUNED and curve:
            step = max(trial.intermediate_values)
            if step in curve:  # Else it diverged.
                self._pruned.setdefault(step, {})[row] = curve[step]

    def _note(self, row: int, name: str, distribution: BaseDistribution) -> None:
        drawn, newest = self.drawn.setdefault(name, {}), self.newest.get(name, row)
        drawn[row], self.newest[name] = distribution, max(newest, row)
        if drawn[newest] != distribution:
            self.varied.add(name)

    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """Objectives to minimise and then constraints, (rows, k); and how each row counts."""
        y = self._values.get(self.rows, range(len(self.signs)))
        for step in self._pruned.keys() & self._curves.keys():
            stopped, ended = self._pruned[step], self._curves[step]
            reports = (np.array(list(group.values())) for group in (stopped, ended))
            y[list(stopped), 0] = at_the_end(*reports, y[list(ended), 0])  # type: ignore[call-arg]
        g = self._constraints.get(self.rows, list(self._constraints.index))
        # Optuna takes a constraint that a complete trial lacks as met.
        missing, complete = np.isnan(g), self.status == COMPLETE
        for column, gaps in zip(g.T, missing.T, strict=True):
            if gaps[complete].any():
                met = column[column <= 0]
                column[gaps] = np.median(met) if len(met) else -np.nanmin(column)
        valued = np.isfinite(y).all(axis=1) & (complete | ~missing.any(axis=1))
        status = np.where(self.status >= COMPLETE, np.where(valued, COMPLETE, FAILED), self.status)
        return np.nan_to_num(np.concatenate([y, g], axis=1)), status.astype(np.int32)
