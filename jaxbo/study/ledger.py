"""A study's records as Python objects, kept in step with its store."""

import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxbo.buckets import bucket
from jaxbo.history import COMPLETE, EMPTY, FAILED, PENDING, History
from jaxbo.ranking import dominates
from jaxbo.study import owners, settings
from jaxbo.study.goals import Goals, Outcome
from jaxbo.study.storage import Record, Store
from jaxbo.study.trial import Trial
from jaxbo.study.values import Values

RETRIES = 2  # of a point whose process died, or whose failure was excused
_DIED = "its process died"
_STATUS = {"pending": PENDING, "complete": COMPLETE, "failed": FAILED}
_COLUMNS = np.dtype("<f8")
_REPORT = np.dtype("<f4")


class Ledger:
    """Changes go to the store first, and are seen here only once committed and read back.

    So a write that fails or is interrupted leaves the two in agreement, and this process's changes
    arrive by the same path as any other's.
    """

    def __init__(
        self, values: Values, goals: Goals, path: str | os.PathLike[str] | None, widen: bool
    ) -> None:
        self.goals, self._lock = goals, threading.RLock()
        if path is not None:  # A refused space must not leave a file behind.
            settings.require_identifiable(settings.describe(values, goals))
        self.store = Store(path)
        self.open(values, widen)

    def open(self, values: Values, widen: bool) -> None:
        """Reads every record in terms of `values`, which must match or widen the stored space."""
        given = settings.describe(values, self.goals)

        def needs_writing() -> bool:
            records = self.store.since(0)
            stored = next((record.body for record in records if record.kind == "study"), None)
            numbers = sorted(record.key for record in records if record.kind == "trial")
            if (records and stored is None) or numbers != list(range(len(numbers))):
                raise self.store.error("is damaged (records are missing)")
            if stored is not None:
                settings.require_compatible(stored, given, widen)
            return stored != given

        with self._lock:
            self.store.abort()
            if self.store.path:
                settings.require_identifiable(given)
            self._offered = values, given
            if needs_writing():
                with self.store.transaction():
                    if needs_writing():
                        self.store.put("study", 0, given)
            self._adopt()

    def _adopt(self) -> None:
        """Switches to the space last offered to `open`."""
        self._unsure = True
        self.values, self.settings = self._offered
        self._catch_up()

    def _catch_up(self) -> None:
        """Reads the new records, or all of them if what is held here may not match the store."""
        if self._unsure:
            self.trials: dict[int, Trial] = {}
            self.pending: set[int] = set()
            self.queue: dict[int, Record] = {}  # points still to try
            self._queued = 0
            self._sources: dict[int, bytes] = {}  # trial number → the queued point it came from
            self.memory: Record | None = None
            self._reports: dict[int, bytes] = {}  # trial number → its packed diagnostics
            self._version = 0
            # Row i is trial i. Inputs are in the unit cube; outcomes are exact, and minimised.
            dim = len(self.values.codec.low)
            self.history = History.empty(bucket(0), dim, np.float64, np, *self.goals.counts, True)
            self._unsure = False
        self._read()

    def _read(self) -> None:
        for record in self.store.since(self._version):
            if record.kind == "trial":
                self._take(Trial.load(record.key, columns(record), self.values, record.body))
            elif record.kind == "queue":
                self._queued = max(self._queued, record.key + 1)
                if "trial" in record.body:
                    self._sources[record.body["trial"]] = record.data
                self.queue[record.key] = record
                if record.body["taken"]:
                    del self.queue[record.key]
            elif record.kind == "memory":
                self.memory = record
            elif record.kind == "diagnostics":
                self._reports[record.key] = record.data
            elif record.body != self.settings:
                if record.body == self._offered[1]:  # `open` was cut short after it wrote.
                    return self._adopt()
                settings.require_compatible(record.body, self.settings, widen=False)
            self._version = record.version

    def preview(self) -> None:
        """Shows what this transaction has written. If it then fails, everything is read afresh."""
        self._unsure = True
        self._read()

    def _take(self, trial: Trial) -> None:
        row = trial.number
        if row >= self.history.capacity:
            self.history = self.history.resize(bucket(2 * row))
        if row not in self.trials:
            self.history.x[row] = self.values.codec.encode(trial.x)
        if trial.value is not None:
            self.history.y[row] = *(self.goals.signs * trial.value), *(trial.constraints or ())
            self.history.stderr[row] = trial.stderr or 0.0
        self.history.status[row] = _STATUS.get(trial.state, EMPTY)
        self.history.arrival[row] = trial.arrival
        (self.pending.add if trial.state == "pending" else self.pending.discard)(row)
        self.trials[row] = trial

    @property
    def front(self) -> list[Trial]:
        """The feasible trials that no other dominates, best first in the first objective."""
        rows = np.flatnonzero(self.history.feasible)
        y, kept = self.history.y[rows, : self.history.objectives], []
        order = np.lexsort(y.T[::-1])
        while len(order):  # The first in that order is on the front, and so are its equals.
            first, rest = y[order[0]], y[order]
            equal = (rest == first).all(axis=1)
            kept.extend(rows[order[equal]])
            order = order[~equal & ~dominates(first, rest)]
        return [self.trials[row] for row in kept]

    @property
    def results(self) -> int:
        """The latest arrival."""
        return int(self.history.arrival.max())

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Up to date, and closed to other threads."""
        with self._lock:
            self.store.abort()
            self._catch_up()
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Up to date, and closed to other threads and processes. All or nothing is written."""
        with self._lock:
            with self.store.transaction():
                self._catch_up()
                yield
            self._unsure = False

    def put(self, trial: Trial, **changes: Any) -> Trial:
        """Writes a trial with `changes`, and returns it."""
        trial = dataclasses.replace(trial, **changes) if changes else trial
        self.store.put("trial", trial.number, trial.body(), _bytes(trial.x))
        return trial

    def put_result(self, trial: Trial, outcome: Outcome, after: int | None = None) -> Trial:
        """Writes a trial's result. It arrives `after` so many, by default all that are stored."""
        if trial.state == "abandoned":  # It was alive after all, so it needs no retry.
            for record in self.queue.values():
                if record.body["retry"] and record.data == _bytes(trial.x):
                    self.put_taken(record)
                    break
        changes = outcome._asdict() | {"state": "failed" if outcome.value is None else "complete"}
        arrival = (self.results if after is None else after) + 1
        return self.put(trial, arrival=arrival, finished=time.time(), **changes)

    def put_report(self, number: int, packed: Any) -> None:
        self.store.put("diagnostics", number, {}, np.asarray(packed, _REPORT).tobytes())

    def reports(self) -> np.ndarray:
        """Each trial's packed diagnostics, (trials, d + 5)."""
        table = np.full((len(self.trials), len(self.values.codec.low) + 5), np.nan)
        for number, data in self._reports.items():
            table[number] = np.frombuffer(data, _REPORT)
        return table

    def put_cancelled(self, trial: Trial) -> Trial:
        """Writes a trial that no longer counts, even in the order of results."""
        return self.put(trial, state="cancelled", arrival=0, finished=time.time())

    def put_queued(self, x: np.ndarray, notes: dict[str, Any], deaths: int | None = None) -> None:
        """Queues a point, NaN where the method is to choose. `deaths` marks a retry."""
        body = {"taken": False, "retry": deaths is not None, "deaths": deaths or 0, "notes": notes}
        self.store.put("queue", self._queued, body, _bytes(x))

    def put_taken(self, queued: Record, **by: int) -> None:
        """Takes a point off the queue. `trial=` gives the number of the trial that it becomes."""
        self.store.put("queue", queued.key, queued.body | {"taken": True} | by, queued.data)

    def knows(self, x: np.ndarray) -> bool:
        """Whether a point, or one that the method made of it, is queued or held by the search."""
        data, history = _bytes(x), self.history
        points = [x, *(self.trials[n].x for n, source in self._sources.items() if source == data)]
        waiting = {record.data for record in self.queue.values()}

        def held(point: np.ndarray) -> bool:
            same = np.all(history.x == self.values.codec.encode(point), axis=1) & history.held
            return bool(same.any() and not np.isnan(point).any())

        return any(_bytes(point) in waiting or held(point) for point in points)

    def next_queued(self) -> Record | None:
        """Retries come first."""
        return min(self.queue.values(), key=lambda r: (not r.body["retry"], r.key), default=None)

    def abandon(self, number: int, cause: str, died: bool) -> None:
        """Gives up on a trial that is still pending, and queues its point to be tried again."""
        with self.writing():
            if (trial := self.trials[number]).state != "pending":
                return
            deaths = trial.deaths + died
            if deaths > RETRIES:  # The point itself is the likely cause, so the model should know.
                self.put_result(trial, Outcome(error=f"{cause}, {deaths} times at this point"))
            else:
                self.put(trial, state="abandoned", error=cause, finished=time.time())
                self.put_queued(trial.x, trial.notes, deaths)

    def excuse(self, numbers: list[int]) -> None:
        """Cancels failures that a bug may explain, and queues again those that were queued.

        The points may be to blame after all. So where a rerun would try the same ones, as the queue
        and a model with unchanged results do, the failures stand after `RETRIES` excuses.
        """
        with self.writing():
            excused = [t for t in self.trials.values() if t.state == "cancelled" and t.error]
            latest = max(np.flatnonzero(self.history.complete), default=np.inf)
            stuck = sum(t.number > latest for t in excused) >= RETRIES * len(numbers)
            for trial in [self.trials[n] for n in numbers if self.trials[n].state == "failed"]:
                if trial.number not in self._sources:
                    if not stuck:
                        self.put_cancelled(trial)
                elif sum(np.array_equal(t.x, trial.x) for t in excused) < RETRIES:
                    self.put_cancelled(trial)
                    self.put_queued(trial.x, trial.notes, trial.deaths)
                    self.preview()

    def running(self) -> list[Trial]:
        """The pending trials of `optimize` calls."""
        with self.reading():
            return [self.trials[n] for n in sorted(self.pending) if self.trials[n].owner]

    def reap(self) -> None:
        """Abandons the trials of `optimize` calls that have died."""
        if (path := self.store.path) is not None:
            for trial in self.running():
                if not owners.alive(path, str(trial.owner)):
                    self.abandon(trial.number, _DIED, died=True)


def awaited(trial: Trial) -> bool:
    """Whether a trial can take a result. A lost lock makes a live process look dead."""
    presumed_dead = trial.state == "failed" and str(trial.error).startswith(_DIED)
    return trial.state in ("pending", "abandoned") or presumed_dead


def _bytes(x: np.ndarray) -> bytes:
    return x.astype(_COLUMNS).tobytes()


def columns(record: Record) -> np.ndarray:
    """The read-only point in a trial's or a queue's record."""
    return np.frombuffer(record.data, _COLUMNS)
