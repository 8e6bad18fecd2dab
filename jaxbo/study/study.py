"""Level 3 of the API: ask and tell."""

import collections
import contextlib
import numbers
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, overload

import numpy as np

from jaxbo import search
from jaxbo.diagnostics import Diagnostics
from jaxbo.errors import NO_BEST, NO_FEASIBLE, NO_RESULT, SpaceExhausted, require_count
from jaxbo.protocols import Method
from jaxbo.space import Linear
from jaxbo.study import loop, settings, tables
from jaxbo.study.engine import Engine
from jaxbo.study.goals import Goals, Outcome
from jaxbo.study.ledger import Ledger, awaited, columns
from jaxbo.study.storage import StorageError, Store
from jaxbo.study.trial import Trial, storable
from jaxbo.study.values import Values


class Study:
    """A search whose trials may run anywhere, in any order, and fail. Threads can share it.

    With `path` it lives in an SQLite file, which reopens where it stopped and which several
    processes can share. `widen=True` accepts a `space` that contains the stored one. `noisy=True`
    lets a point be suggested again. `budget`, the number of trials planned, shortens the
    initial design and sets `Bounce`'s schedule.

    A list of directions means several objectives. Each result comes with `constraints` numbers,
    and is feasible if all are at most 0. Every suggestion meets the `linear` constraints.
    """

    def __init__(
        self,
        space: Any,
        direction: str | Sequence[str] = "minimize",
        *,
        seed: int = 0,
        method: Method | None = None,
        path: str | os.PathLike[str] | None = None,
        noisy: bool = False,
        widen: bool = False,
        budget: int | None = None,
        constraints: int = 0,
        linear: Sequence[Linear] = (),
    ) -> None:
        goals = Goals.of(direction, constraints)
        require_count(0, seed=seed, budget=budget or 0)
        values = Values(space, linear)
        self._method = search.resolve(method, len(values.codec.low), *goals.counts)
        self._ledger = Ledger(values, goals, path, widen)
        self._options = seed, bool(noisy), budget
        self._built = self._ledger.values, Engine(self._ledger, self.method, *self._options)
        with contextlib.suppress(StorageError):  # A file that cannot be written can still be read.
            self._ledger.reap()

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "Study":
        """Opens a file with its own direction and space: a flat dict, with objects as names."""
        if not os.path.getsize(os.path.expanduser(path)):  # `Store` would start a study there.
            raise StorageError(f"{path} is empty")
        for record in Store(path).since(0):
            if record.kind == "study":
                body = record.body
                space, linear = settings.stand_in(body["space"]), body.get("linear", ())
                own = {
                    "constraints": body.get("constraints", 0),
                    "linear": [Linear(**row) for row in linear],
                }
                return cls(space, body["direction"], path=path, **own | options)
        raise StorageError(f"{path} holds no study")

    def __repr__(self) -> str:
        counts = collections.Counter(trial.state for trial in self.trials)
        parts = [f"{n} {state}" for state, n in counts.items()] or ["no trials"]
        parts += [loop.summary(self).replace("best ", "best=")] if counts["complete"] else []
        parts += [f"path={str(path)!r}"] if (path := self._ledger.store.path) else []
        return f"Study({self.direction}, {', '.join(parts)})"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Study cannot be pickled or copied: send its trials to the workers, or give it a "
            "path and open that in each process"
        )

    @property
    def _engine(self) -> Engine:
        """Follows the ledger's space, so that the two agree even if `widen` is interrupted."""
        if self._built[0] is not (values := self._ledger.values):
            self._built = values, Engine(self._ledger, self.method, *self._options)
        return self._built[1]

    @property
    def direction(self) -> Any:
        """A word, or a list of them for several objectives."""
        return self._ledger.goals.direction

    @property
    def method(self) -> Method:
        return self._method

    @property
    def space(self) -> Any:
        return self._ledger.values.space

    @property
    def trials(self) -> list[Trial]:
        """Every trial, by number."""
        with self._ledger.reading():
            return [self._ledger.trials[number] for number in range(len(self._ledger.trials))]

    @property
    def best(self) -> Trial:
        """The feasible trial with the best value."""
        with self._ledger.reading():
            history = self._ledger.history
            if history.objectives > 1:
                raise ValueError(NO_BEST)
            if not history.feasible.any():
                raise ValueError(NO_FEASIBLE if history.complete.any() else NO_RESULT)
            values = np.where(history.feasible, history.y[:, 0], np.inf)
            return self._ledger.trials[int(values.argmin())]

    @property
    def pareto_front(self) -> list[Trial]:
        """The feasible trials that no other dominates, best first in the first objective."""
        with self._ledger.reading():
            return self._ledger.front

    def _next(self, fixed: np.ndarray | None, owner: str | None = None) -> Trial:
        """Writes a new pending trial. Call it while writing."""
        ledger, inherited, number = self._ledger, {}, len(self._ledger.trials)
        while fixed is None and (queued := ledger.next_queued()):
            try:
                x, memory, report = self._engine.suggest(columns(queued))
            except SpaceExhausted:  # Only with these values: the rest of the space may not be.
                ledger.put_taken(queued)
                ledger.preview()
            else:
                ledger.put_taken(queued, trial=number)
                inherited = {"_notes": queued.body["notes"], "deaths": queued.body["deaths"]}
                break
        else:
            x, memory, report = self._engine.suggest(fixed)
        self._engine.remember(memory)
        if report is not None:
            ledger.put_report(number, report)
        x.flags.writeable = False
        return ledger.put(
            Trial(number, x, ledger.values, started=time.time(), owner=owner, **inherited)
        )

    def _ask(self, owner: str, total: int | None) -> Trial | None:
        """A new trial for `optimize`, or None if `total` are held already."""
        self._ledger.reap()
        with self._ledger.writing():
            full = total is not None and np.sum(self._ledger.history.held) >= total
            return None if full else self._next(None, owner)

    @overload
    def ask(self, n: None = None, *, fixed: Any = None) -> Trial: ...
    @overload
    def ask(self, n: int, *, fixed: Any = None) -> list[Trial]: ...
    def ask(self, n: int | None = None, *, fixed: Any = None) -> Any:
        """A trial to evaluate, or a list of `n`. Each is pending until it is told or cancelled.

        Queued points come first, unless `fixed` gives values for some parameters. Raises
        `SpaceExhausted` if no new point is left; if fewer than `n` are, warns and returns those.
        After any other error, no trial of the batch is kept.
        """
        count, ledger = 1 if n is None else n, self._ledger
        require_count(0, n=count)
        ledger.reap()
        trials: list[Trial] = []
        with ledger.writing():
            x = None if fixed is None else ledger.values.partial(fixed)
            try:
                for _ in range(count):
                    if trials:
                        ledger.preview()
                    trials.append(self._next(x))
            except SpaceExhausted as error:
                if not trials:
                    raise
                warnings.warn(f"only {len(trials)} of {n} trials: {error}", stacklevel=2)
        return trials[0] if n is None else trials

    def _stored(self, trial: Trial | int, allowed: Callable[[Trial], bool] | None = None) -> Trial:
        number = trial.number if isinstance(trial, Trial) else trial
        if isinstance(number, bool) or not isinstance(number, numbers.Integral):
            raise TypeError(f"expected a trial or its number, got {trial!r}")
        stored = self._ledger.trials.get(int(number))
        if stored is None or (isinstance(trial, Trial) and not np.array_equal(trial.x, stored.x)):
            raise ValueError(f"trial {number} is not from this study")
        if allowed and not allowed(stored):
            raise ValueError(f"trial {number} is already {stored.state}")
        return stored

    def tell(
        self, trial: Trial | int, value: Any, *, constraints: Any = None, stderr: Any = None
    ) -> Trial:
        """Records a pending or abandoned trial's result. NaN or an infinity makes it fail.

        `stderr` is the standard error of the value, if it is known.
        """
        with self._ledger.writing():
            stored = self._stored(trial, awaited)
            return self._ledger.put_result(
                stored, self._ledger.goals.outcome(value, constraints, stderr)
            )

    def fail(self, trial: Trial | int, cause: BaseException | str = "failed") -> Trial:
        """Records that a pending trial gave no result. The search then avoids its surroundings."""
        text = (
            "".join(traceback.format_exception(cause))
            if isinstance(cause, BaseException)
            else str(cause)
        )
        with self._ledger.writing():
            return self._ledger.put_result(self._stored(trial, awaited), Outcome(error=text))

    def cancel(self, trial: Trial | int) -> Trial:
        """Makes the search forget a pending trial, or a failure that was not its point's fault."""
        with self._ledger.writing():
            stored = self._stored(trial, lambda t: t.state in ("pending", "failed"))
            return self._ledger.put_cancelled(stored)

    def note(self, trial: Trial | int, /, **notes: Any) -> Trial:
        """Adds to a trial's `notes`: anything that JSON can hold, arrays and paths."""
        with self._ledger.writing():
            stored = self._stored(trial)
            return self._ledger.put(stored, _notes=stored.notes | storable(notes))

    def _add(self, results: list[tables.Row]) -> list[Trial]:
        ledger, trials = self._ledger, []
        with ledger.writing():
            self._engine.require_room(len(ledger.trials) + len(results))
            stored = ledger.results
            for i, (x, outcome, notes) in enumerate(results):
                trial = Trial(len(ledger.trials) + i, x, ledger.values, _notes=storable(notes))
                trials.append(ledger.put_result(trial, outcome, after=stored + i))
        return trials

    def add(
        self,
        params: Any,
        value: Any,
        *,
        constraints: Any = None,
        stderr: Any = None,
        notes: dict[str, Any] | None = None,
    ) -> Trial:
        """Records a result from elsewhere."""
        x = self._ledger.values.allowed(self._ledger.values.point(params))
        return self._add([(x, self._ledger.goals.outcome(value, constraints, stderr), notes)])[0]

    def add_many(self, records: Any, *, value: str | Sequence[str] = "value") -> list[Trial]:
        """Records all of many results, or none if one is wrong.

        `records` is a DataFrame or a list of dicts, with columns named as in `to_dataframe` and the
        result under `value`, which may list one column for each objective; or a list of
        (params, result) pairs, or of trials.
        """
        return self._add(tables.read(records, self._ledger.values, self._ledger.goals, value))

    def enqueue(
        self, params: Any, *, notes: dict[str, Any] | None = None, again: bool = False
    ) -> None:
        """Queues a point to try first. The method chooses any parameter left out.

        A point that is queued, or was tried and not cancelled, is skipped unless `again`, so a
        script can be rerun.
        """
        ledger = self._ledger
        with ledger.writing():
            x = ledger.values.partial(params)
            if again or not ledger.knows(x):
                ledger.put_queued(x, storable(notes))

    def widen(self, space: Any) -> None:
        """Goes on in `space`, which has the same or wider bounds, and may append options."""
        self._ledger.open(Values(space, self._ledger.values.linear), widen=True)

    def recommend(self) -> Any:
        """The parameters with the best posterior mean: the better answer if results are noisy."""
        with self._ledger.reading():
            _ = self.best
            return self._ledger.values.params(self._engine.recommend())

    def predict(self, points: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Posterior mean and standard deviation of the noise-free objective at a list of params."""
        if isinstance(points, Mapping):
            raise TypeError("predict takes a list of points: for one, pass [params]")
        with self._ledger.reading():
            values = self._ledger.values
            if not self._ledger.history.complete.any():
                raise ValueError(NO_RESULT)
            xs = np.reshape([values.point(p) for p in points], (-1, len(values.codec.low)))
            return self._engine.predict(xs)

    def diagnostics(self) -> Diagnostics:
        """How each suggestion was made, with one row per trial: NaN for those added or queued."""
        with self._ledger.reading():
            return Diagnostics.unpack(self._ledger.reports())

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with one row per trial and one column per scalar parameter."""
        return tables.write(self.trials, self._ledger.values, self._ledger.goals)

    def optimize(
        self,
        f: Callable[..., Any],
        n_trials: int | None = None,
        *,
        total_trials: int | None = None,
        timeout: float | None = None,
        patience: int | None = None,
        callbacks: Sequence[Callable[["Study", Trial], Any]] = (),
        progress: bool = True,
    ) -> None:
        """Evaluates `f(params)`, or `f(params, trial)` if it has a parameter named `trial`.

        It returns what `tell` takes: a value, (value, constraints), or a dict of its arguments.
        Stops after `n_trials` more trials; once the study holds `total_trials` that are complete,
        failed or pending; when `timeout` seconds have passed; when `patience` results in a row
        bring no improvement; when a `callback(study, trial)` returns True; or when the space is
        exhausted. An exception in `f` is a failed trial. If `f` never works, it is raised and those
        trials are cancelled.
        """
        limits = loop.Limits(n_trials, total_trials, timeout, patience)
        loop.optimize(self, f, limits, callbacks, progress)
