"""Level 3 of the API: ask and tell."""

import json
import numbers
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, overload

import numpy as np

from jaxbo import search
from jaxbo.errors import NO_RESULT, SpaceExhausted, require_count
from jaxbo.history import EMPTY
from jaxbo.protocols import Method
from jaxbo.study import loop, tables
from jaxbo.study.engine import Engine
from jaxbo.study.ledger import Ledger, columns
from jaxbo.study.trial import Trial
from jaxbo.study.values import Values, outcome


def _notes(notes: dict[str, Any] | None) -> dict[str, Any]:
    """Notes as they will read after reopening."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if not hasattr(value, "tolist"):
            raise TypeError(f"a note must be text, a number, or a list or dict of them: {value!r}")
        return value.tolist()

    return json.loads(json.dumps(dict(notes), default=plain)) if notes else {}


class Study:
    """A search whose trials may run anywhere, in any order, and fail. Safe to share between threads.

    With `path` it lives in an SQLite file, which reopens where it stopped and which several
    processes can share. `widen=True` accepts a `space` that contains the stored one. `noisy=True`
    lets a point be suggested again. `budget`, the number of trials planned, only shortens the
    initial design.
    """

    def __init__(
        self,
        space: Any,
        direction: Literal["minimize", "maximize"] = "minimize",
        *,
        seed: int = 0,
        method: Method | None = None,
        path: str | os.PathLike[str] | None = None,
        noisy: bool = False,
        widen: bool = False,
        budget: int | None = None,
    ) -> None:
        if direction not in ("minimize", "maximize"):
            raise ValueError(f'direction must be "minimize" or "maximize", got {direction!r}')
        require_count(0, seed=seed, budget=budget or 0)
        self.direction, self.method = direction, search.resolve(method)
        self._ledger = Ledger(Values(space), direction, path, widen)
        self._new_engine = lambda: Engine(self._ledger, self.method, seed, bool(noisy), budget)
        self._engine = self._new_engine()
        self._ledger.reap()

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
        """The complete trial with the best value."""
        with self._ledger.reading():
            history = self._ledger.history
            if not history.complete.any():
                raise ValueError(NO_RESULT)
            return self._ledger.trials[np.where(history.complete, history.y[:, 0], np.inf).argmin()]

    def _ask(
        self, fixed: Any = None, owner: str | None = None, total: int | None = None
    ) -> Trial | None:
        """A new pending trial, or None if `total` are held already."""
        ledger = self._ledger
        ledger.reap()
        with ledger.writing():
            if total is not None and np.sum(ledger.history.status != EMPTY) >= total:
                return None
            x = None if fixed is None else ledger.values.partial(fixed)
            inherited = {}
            if x is None and (queued := ledger.next_queued()):
                ledger.store.put("queue", queued.key, queued.body | {"taken": True}, queued.data)
                x, inherited = columns(queued), {k: queued.body[k] for k in ("notes", "deaths")}
            x, memory = self._engine.suggest(x)
            self._engine.remember(memory)
            x.flags.writeable = False
            number = len(ledger.trials)
            return ledger.put(
                Trial(number, x, ledger.values, started=time.time(), owner=owner, **inherited)
            )

    @overload
    def ask(self, n: None = None, *, fixed: Any = None) -> Trial: ...
    @overload
    def ask(self, n: int, *, fixed: Any = None) -> list[Trial]: ...
    def ask(self, n: int | None = None, *, fixed: Any = None) -> Any:
        """A trial to evaluate, or a list of `n`. Each is pending until it is told or cancelled.

        Queued points come first, unless `fixed` gives values for some parameters. Raises
        `SpaceExhausted` if no new point is left; if fewer than `n` are, warns and returns those.
        """
        if n is None:
            return self._ask(fixed)
        require_count(0, n=n)
        trials = []
        try:
            for _ in range(n):
                trials.append(self._ask(fixed))
        except SpaceExhausted as error:
            if not trials:
                raise
            warnings.warn(f"only {len(trials)} of {n} trials: {error}", stacklevel=2)
        return trials

    def _stored(self, trial: Trial | int, *states: str) -> Trial:
        number = trial.number if isinstance(trial, Trial) else trial
        if isinstance(number, bool) or not isinstance(number, numbers.Integral):
            raise TypeError(f"expected a trial or its number, got {trial!r}")
        stored = self._ledger.trials.get(int(number))
        if stored is None or (isinstance(trial, Trial) and not np.array_equal(trial.x, stored.x)):
            raise ValueError(f"trial {number} is not from this study")
        if states and stored.state not in states:
            raise ValueError(f"trial {number} is already {stored.state}")
        return stored

    def tell(self, trial: Trial | int, value: Any) -> Trial:
        """Records a pending trial's result. NaN or an infinity makes it a failed trial."""
        with self._ledger.writing():
            return self._ledger.put_result(self._stored(trial, "pending"), outcome(value))

    def fail(self, trial: Trial | int, cause: BaseException | str = "failed") -> Trial:
        """Records that a pending trial gave no result. The search then avoids its surroundings."""
        text = (
            "".join(traceback.format_exception(cause))
            if isinstance(cause, BaseException)
            else str(cause)
        )
        with self._ledger.writing():
            return self._ledger.put_result(self._stored(trial, "pending"), np.nan, text)

    def cancel(self, trial: Trial | int) -> Trial:
        """Makes the search forget a pending trial, or one that failed through no fault of its point."""
        with self._ledger.writing():
            stored = self._stored(trial, "pending", "failed")
            return self._ledger.put(stored, state="cancelled", finished=time.time())

    def note(self, trial: Trial | int, /, **notes: Any) -> Trial:
        """Adds to a trial's `notes`: anything that JSON can hold, arrays and paths."""
        with self._ledger.writing():
            stored = self._stored(trial)
            return self._ledger.put(stored, notes=stored.notes | _notes(notes))

    def _add(self, results: list[tuple[np.ndarray, float, Any]]) -> list[Trial]:
        ledger = self._ledger
        with ledger.writing():
            first = len(ledger.trials)
            return [
                ledger.put_result(
                    Trial(first + i, x, ledger.values, notes=_notes(notes)), value, ahead=i
                )
                for i, (x, value, notes) in enumerate(results)
            ]

    def add(self, params: Any, value: Any, *, notes: dict[str, Any] | None = None) -> Trial:
        """Records a result from elsewhere."""
        return self._add([(self._ledger.values.point(params), outcome(value), notes)])[0]

    def add_many(self, records: Any, *, value: str = "value") -> list[Trial]:
        """Records all of many results, or none if one is wrong.

        `records` is a DataFrame or a list of dicts, with columns named as in `to_dataframe` and the
        result under `value`; or a list of (params, value) pairs.
        """
        return self._add(tables.read(records, self._ledger.values, value))

    def enqueue(
        self, params: Any, *, notes: dict[str, Any] | None = None, again: bool = False
    ) -> None:
        """Queues a point to try first. The method chooses any parameter left out.

        A point that was queued or tried before is skipped unless `again`, so a script can be rerun.
        """
        ledger = self._ledger
        with ledger.writing():
            x = ledger.values.partial(params)
            tried = (t.x for t in ledger.trials.values() if t.state != "cancelled")
            known = [*map(columns, ledger.enqueued.values()), *tried]
            if again or not any(np.array_equal(x, other, equal_nan=True) for other in known):
                ledger.put_queued(x, _notes(notes))

    def widen(self, space: Any) -> None:
        """Goes on in `space`, whose bounds contain the present ones and whose choices extend them."""
        with self._ledger.reading():
            self._ledger.open(Values(space), widen=True)
            self._engine = self._new_engine()

    def recommend(self) -> Any:
        """The parameters with the best posterior mean: the better answer if results are noisy."""
        with self._ledger.reading():
            _ = self.best
            return self._ledger.values.params(self._engine.recommend())

    def predict(self, points: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Posterior mean and standard deviation of the noise-free objective at a list of params."""
        with self._ledger.reading():
            xs = np.reshape([self._ledger.values.point(p) for p in points], (-1, len(self.best.x)))
            return self._engine.predict(xs)

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with one row per trial and one column per scalar parameter."""
        return tables.write(self.trials, self._ledger.values)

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

        Stops after `n_trials` more trials; once the study holds `total_trials` that are complete,
        failed or pending; when `timeout` seconds have passed; when `patience` results in a row
        bring no improvement; when a `callback(study, trial)` returns True; or when the space is
        exhausted. An exception in `f` is a failed trial, but is raised if `f` never works.
        """
        limits = loop.Limits(n_trials, total_trials, timeout, patience)
        loop.optimize(self, f, limits, callbacks, progress)
