"""Answers Optuna's requests, one parameter at a time, from a plan for the whole trial."""

import contextlib
import dataclasses
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.samplers._base import _process_constraints_after_trial
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from jaxbo import search
from jaxbo.errors import require_count
from jaxbo.optuna.mirror import PLAN, Mirror
from jaxbo.optuna.planner import Limits, Planner
from jaxbo.optuna.spaces import Axis
from jaxbo.protocols import Method
from jaxbo.space import Float

_TRIES = 3  # at a point that no other worker has just taken
_PER_ATTRIBUTE = 200  # values, since a database may limit an attribute's length


@dataclasses.dataclass
class _Plan:
    values: dict[str, float]
    answered: int  # how many parameters the trial has if it took nothing from elsewhere


class _Search:
    """What a sampler knows of one study. All of it can be rebuilt from the study's storage."""

    def __init__(self, study: Study, method: Method | None, seed: int, noisy: bool) -> None:
        self.storage, self.identity = study._storage, (study._study_id, study.study_name)
        self.mirror = Mirror(study.directions)
        self.planner = Planner(self.mirror, method, seed, noisy)
        self.plans: dict[int, _Plan] = {}

    def _read(self) -> None:
        self.mirror.read(self.storage.get_all_trials(self.identity[0], deepcopy=False))

    def plan(self, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> _Plan:
        """Plans what the trial has yet to ask for, and tells the other workers."""
        self._read()
        if name in self.mirror.recent:  # A new name is drawn at random, and modelled from then on.
            self.mirror.note(trial.number, name, distribution)
        limits: Limits = {name: Axis.of(distribution)[:2]}
        for other, value in (trial.system_attrs.get("fixed_params", {}) | trial.params).items():
            if recent := self.mirror.recent.get(other):
                with contextlib.suppress(ValueError):  # Optuna reports a bad value when it is used.
                    at = recent[max(recent)].to_internal_repr(value)
                    limits[other] = at, at
        for _ in range(_TRIES):
            values = self.planner.propose(trial.number, limits)
            self._read()
            if not values or not self.planner.overtaken(trial.number):
                break
        pairs = list(values.items())
        for i, start in enumerate(range(0, len(pairs), _PER_ATTRIBUTE)):
            part = dict(pairs[start : start + _PER_ATTRIBUTE])
            self.storage.set_trial_system_attr(trial._trial_id, f"{PLAN}{i}", part)
        self.plans[trial.number] = plan = _Plan(values, len(trial.params))
        return plan


def _departs(plan: _Plan, trial: FrozenTrial) -> bool:
    """Whether the trial has taken some value other than the one planned."""
    return len(trial.params) != plan.answered and any(
        trial.distributions[name].to_internal_repr(value) != plan.values[name]
        for name, value in trial.params.items()
        if name in plan.values
    )


class Sampler(BaseSampler):
    """Chooses all of a trial's parameters together, with `method` or the default.

    `seed=None` draws a seed. `noisy=True` lets a point be suggested again while there are new
    ones. Constraints are those of `trial.set_constraint`, or `constraints_func(trial)`.
    """

    def __init__(
        self,
        seed: int | None = 0,
        method: Method | None = None,
        *,
        noisy: bool = False,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
    ) -> None:
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
        require_count(0, seed=seed)
        search.resolve(method, 1)  # Refuses what is not a method.
        if constraints_func is not None and not callable(constraints_func):
            raise TypeError(f"constraints_func must be a function, got {constraints_func!r}")
        self._seed, self._method, self._noisy = seed, method, bool(noisy)
        self._constraints_func = constraints_func
        self._lock = threading.Lock()
        self._search: _Search | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_search": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _of(self, study: Study) -> _Search:
        held, identity = self._search, (study._study_id, study.study_name)
        if held is None or held.storage is not study._storage or held.identity != identity:
            self._search = held = _Search(study, self._method, self._seed, self._noisy)
        return held

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Nothing, so that each request comes here and a plan can follow the trial's course."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {n: self.sample_independent(study, trial, n, d) for n, d in search_space.items()}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """The planned value. The plan is made again if the trial has left it, or rules it out."""
        name, axis = param_name, Axis.of(param_distribution)
        with self._lock:
            held = self._of(study)
            plan = held.plans.get(trial.number)
            if (
                plan is None
                or not axis.low <= plan.values.get(name, axis.low) <= axis.high
                or _departs(plan, trial)
            ):
                plan = held.plan(trial, name, param_distribution)
            plan.answered = len(trial.params) + 1
            if name in plan.values:
                plan.values[name] = axis.nearest(plan.values[name])
                value = param_distribution.to_external_repr(plan.values[name])
                return float(value) if axis.kind is Float else value
        entropy = np.random.SeedSequence([self._seed, trial.number, zlib.crc32(name.encode())])
        uniform = RandomSampler(int(entropy.generate_state(1)[0]))
        return uniform.sample_independent(study, trial, name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with self._lock:
            self._of(study).plans.pop(trial.number, None)
        if self._constraints_func is not None:
            _process_constraints_after_trial(self._constraints_func, study, trial, state)
