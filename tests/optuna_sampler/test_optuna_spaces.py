"""What is inferred from a study's trials, with no model."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbo
from jaxbo.history import COMPLETE, FAILED

optuna = pytest.importorskip("optuna")

from jaxbo.optuna.axes import Axis  # noqa: E402
from jaxbo.optuna.mirror import Mirror, at_the_end  # noqa: E402
from jaxbo.optuna.spaces import infer  # noqa: E402


def mirrored(*stages, **options):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), **options)
    mirror = Mirror(study.directions)
    for objective, trials in stages:
        study.optimize(objective, trials)
        mirror.read(study.trials)
    return mirror


def asking(**ranges):
    return lambda trial: sum(trial.suggest_float(name, *r) for name, r in ranges.items())


def test_branches_become_conditions():
    def objective(trial):
        optimiser = trial.suggest_categorical("optimiser", ["adam", "sgd", "lion"])
        layers = trial.suggest_int("layers", 1, 3)
        for i in range(layers):
            trial.suggest_int(f"units{i}", 4, 999)
        if optimiser == "sgd" and trial.suggest_categorical("nesterov", [False, True]):
            trial.suggest_float("momentum", 0, 1)
        if optimiser != "adam" and layers == 1:
            trial.suggest_float("both", 0, 1)
        if trial.suggest_float("x", 0, 1) > 0.5:
            trial.suggest_float("unexplained", 0, 1)
        return 0

    axes = infer(mirrored((objective, 80)), {}).axes
    assert {name: dict(axis.when) for name, axis in axes.items() if axis.when} == {
        "units1": {"layers": (2, 3)},
        "units2": {"layers": (3,)},
        "nesterov": {"optimiser": (1,)},
        "momentum": {"nesterov": (1,)},
        "both": {"optimiser": (1, 2), "layers": (1,)},
    }
    assert "unexplained" in axes


def test_the_space_is_that_of_the_newest_trials():
    old, new = asking(a=(0, 1), b=(0, 1)), asking(a=(2, 3), c=(0, 5))
    between, after = (infer(mirrored((old, 12), (new, count)), {}).axes for count in (9, 10))
    assert list(between) == ["a", "b", "c"]
    assert {name: axis[:2] for name, axis in after.items()} == {"a": (2, 3), "c": (0, 5)}


def ranged(*stages):
    """A parameter's axis after these (low, high, trials)."""
    mirror = mirrored(*((asking(a=(low, high)), count) for low, high, count in stages))
    return infer(mirror, {}).axes["a"]


def test_a_range_that_has_settled_is_absolute_again():
    changing = [(0, 100, 20), (0, 5, 1), (0, 10, 1), (0, 1, 9)]
    assert ranged(*changing).relative
    assert ranged(*changing, (0, 1, 30)) == Axis(0, 1, None)
    assert ranged(*changing, (0, 1, 30), (0, 2, 1)) == Axis(0, 2, None)


def test_a_range_that_is_narrowed_or_moved_one_way_is_absolute():
    assert not ranged((-8, 4, 12), (-4, 4, 3), (-4, 2, 3), (-1, 3, 3)).relative
    assert not ranged(*((i / 10, 1 + i / 10, 1) for i in range(12))).relative


def test_a_range_that_a_choice_sets_never_settles():
    def objective(trial):
        big = trial.suggest_categorical("big", [False, True])
        return trial.suggest_float("a", 10 * big, 1 + 99 * big)

    study = optuna.create_study()
    for big in [False, True, False] + [True] * 40:
        study.enqueue_trial({"big": big})
    study.optimize(objective, 43)
    mirror = Mirror(study.directions)
    mirror.read(study.trials)
    assert infer(mirror, {}).axes["a"].relative


def test_a_dependent_log_range_keeps_all_its_values():
    mirror = mirrored(
        (lambda trial: trial.suggest_int("n", 1, 64 << trial.number % 2, log=True), 9)
    )
    assert infer(mirror, {}).axes["n"] == Axis(0, 1, None, relative=True)


def test_bounce_is_not_given_inferred_conditions():
    def objective(trial):
        return trial.suggest_float("x", 0, 1) if trial.suggest_categorical("on", [0, 1]) else 2

    study = optuna.create_study(sampler=jaxbo.optuna.Sampler(method=jaxbo.Bounce(n_init=20)))
    study.optimize(objective, 15)
    assert len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE])) == 15


def test_chance_makes_no_conditions():
    def objective(trial):
        sizes = [
            trial.suggest_int(name, 1, most) for name, most in [("a", 60), ("b", 9), ("c", 12)]
        ]
        if trial.number < 4:
            trial.suggest_float("dropped", 0, 1)
        return trial.suggest_float("y", 0, 1) if sizes[0] > 30 else 0

    spaces = [infer(mirrored((objective, count)), {}).axes for count in range(10, 40, 3)]
    assert not any(axis.when for axes in spaces for axis in axes.values())
    assert "dropped" not in spaces[-1]


def test_added_trials_keep_their_values_under_other_distributions():
    study, kinds = optuna.create_study(), optuna.distributions
    for option, options, log in [("a", "ab", True), ("q", "qb", True), ("b", "zba", False)]:
        space = {"c": kinds.CategoricalDistribution(list(options))}
        space["lr"] = kinds.FloatDistribution(1e-4, 1, log=log)
        params = {"c": option, "lr": 0.01}
        study.add_trial(optuna.create_trial(params=params, distributions=space, value=0))
    mirror = Mirror(study.directions)
    mirror.read(study.trials)
    columns = infer(mirror, {}).columns
    assert columns["c"][:3].tolist() == [2, np.inf, 1] and (columns["lr"][:3] == 0.01).all()


@given(st.integers(1, 99), st.integers(0, 999), st.booleans(), st.floats(0, 1))
def test_a_share_of_a_range_is_one_of_its_values_and_comes_back(low, more, log, share):
    axis = Axis.of(optuna.distributions.IntDistribution(low, low + more, log))
    assert axis.at(share) in range(low, low + more + 1)
    assert axis.at(axis.share(axis.at(share))) == axis.at(share)
    least, most = axis.span(axis.at(share))
    assert least - 1e-9 <= share <= most + 1e-9


def test_a_pruned_trial_ends_where_its_rank_says_and_never_beats_the_best():
    ends = at_the_end(np.array([0, 25, 50]), np.array([30, 10, 20]), np.array([1, 3, 2]))
    np.testing.assert_allclose(ends, [1, 2.5, 5])


def test_how_each_kind_of_trial_counts():
    def objective(trial):
        trial.suggest_float("x", 0, 1)
        if trial.number != 1:
            trial.set_constraint("g", -1.0)
        if trial.number < 3:
            trial.report([8, 6, 5][trial.number], 0)
        if trial.number in (2, 3):
            raise optuna.TrialPruned
        return [4, 3, None, None, np.inf][trial.number]

    y, status = mirrored((objective, 5), direction="maximize").outcomes()
    assert status[:5].tolist() == [COMPLETE, COMPLETE, COMPLETE, FAILED, FAILED]
    assert y[:3].tolist() == [[-4, -1], [-3, -1], [-2.5, -1]]


def test_replay_rebuilds_a_trust_region():
    method = jaxbo.TuRBO(n_init=4)
    first = state = jaxbo.init(jaxbo.Box(np.zeros(2), 1), jax.random.key(0), 32, method=method)
    xs, ys = np.random.default_rng(0).random((14, 2)), [4, 3, 2, 1] + [5] * 10
    state, cube = jaxbo.add(state, xs, ys), state.codec.cube()
    region = jax.jit(method.replay)(first.memory, state.history, cube).region
    # Ten failures in a row halve the side twice, at four each.
    assert (region.length, region.failures, region.counted) == (np.float32(0.2), 2, 14)
