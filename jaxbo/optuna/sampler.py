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
from jaxbo.optuna.axes import Axis
from jaxbo.optuna.mirror import PLAN, Mirror
from jaxbo.optuna.planner import Planner
from jaxbo.optuna.spaces import Inferred, infer
from jaxbo.protocols import Method
from jaxbo.space import Float

_TRIES = 3  # at a point that no other worker has just taken
_PER_ATTRIBUTE = 200  # values, since a database may limit an attribute's length


@dataclasses.dataclass
class _Plan:
    axes: dict[str, Axis]
    places: dict[str, float]  # on those axes
    taken: set[str]  # the parameters that it was made around, and those that it has given since

    def suits(self, params: dict[str, Any], name: str, wanted: Axis) -> bool:
        """Whether it holds for a trial that has these `params`, and now asks for this one."""
        axis = self.axes.get(name, wanted)
        if not axis.relative and axis._replace(when=()) != wanted:
            return False
        # A parameter that the sampler did not give was a constant, or was fixed elsewhere.
        return self.axes.keys().isdisjoint(params.keys() - self.taken)

    def value(self, name: str, wanted: Axis) -> float:
        place = self.places[name]
        return wanted.at(place) if self.axes[name].relative else wanted.nearest(place)


class _Search:
    """What a sampler knows of one study. All of it can be rebuilt from the study's storage."""

    def __init__(self, study: Study, options: tuple[Method | None, int, bool]) -> None:
        self.storage, self.identity = study._storage, (study._study_id, study.study_name)
        self._directions, self._options = study.directions, options
        self._origin: Any = ()
        self.plans: dict[int, _Plan] = {}

    def _read(self) -> set[int]:
        """Brings the mirror up to date. Returns the trials that may have changed."""
        trials = self.storage.get_all_trials(self.identity[0], deepcopy=False)
        # A new study can get the identity of a deleted one.
        if trials[0].datetime_start != self._origin:
            self._origin, self._mirror = trials[0].datetime_start, Mirror(self._directions)
            self._planner = Planner(self._mirror, *self._options)
        return self._mirror.read(trials)

    def _fixed(self, space: Inferred, params: dict[str, Any], asking: Any) -> dict[str, float]:
        """The places of those `params` that have one. Optuna itself reports a bad value."""
        fixed, mirror = {}, self._mirror
        for name in params.keys() & space.axes.keys():
            axis = space.axes[name]
            own = asking.get(name) or mirror.drawn[name][mirror.newest[name]]
            with contextlib.suppress(ValueError):
                at = own.to_internal_repr(params[name])
                fixed[name] = Axis.of(own).share(at) if axis.relative else axis.nearest(at)
        return fixed

    def _publish(self, trial: FrozenTrial, plan: _Plan) -> None:
        pairs = [(n, [at] if plan.axes[n].relative else at) for n, at in plan.places.items()]
        for i, start in enumerate(range(0, len(pairs), _PER_ATTRIBUTE)):
            part = dict(pairs[start : start + _PER_ATTRIBUTE])
            self.storage.set_trial_system_attr(trial._trial_id, f"{PLAN}{i}", part)

    def plan(self, trial: FrozenTrial, asking: Any, params: dict[str, Any]) -> _Plan:
        """Plans around `params`, and tells the other workers."""
        self._read()
        number, space = trial.number, infer(self._mirror, asking)
        for _ in range(_TRIES):
            places = self._planner.propose(space, number, self._fixed(space, params, asking))
            self.plans[number] = plan = _Plan(space.axes, places, set(params))
            # Each worker looks after it has written, so of two that clash, one at least sees it.
            self._publish(trial, plan)
            if not places or self._read() <= {number}:
                break
            if not self._planner.overtaken(space := infer(self._mirror, asking), number):
                break
        return plan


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
        if isinstance(seed, Method):
            raise TypeError("the first argument is the seed: pass a method as Sampler(method=...)")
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
            self._search = held = _Search(study, (self._method, self._seed, self._noisy))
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
        name, wanted = param_name, Axis.of(param_distribution)
        with self._lock:
            held = self._of(study)
            plan = held.plans.get(trial.number)
            if plan is None or not plan.suits(trial.params, name, wanted):
                # `PartialFixedSampler` and `enqueue_trial` keep their values in these.
                fixed = getattr(study.sampler, "_fixed_params", {})
                fixed = fixed | trial.system_attrs.get("fixed_params", {}) | trial.params
                asking = trial.distributions | {name: param_distribution}
                plan = held.plan(trial, asking, fixed)
            plan.taken.add(name)
            if name in plan.places:
                value = param_distribution.to_external_repr(plan.value(name, wanted))
                return float(value) if wanted.kind is Float else value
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
