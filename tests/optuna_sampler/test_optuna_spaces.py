"""What is inferred from a study's trials, with no model."""

import jax
import numpy as np
import pytest

import jaxbo
from jaxbo.history import COMPLETE, FAILED, PENDING

optuna = pytest.importorskip("optuna")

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

    axes = infer(mirrored((objective, 80)))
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
    between, after = (infer(mirrored((old, 12), (new, count))) for count in (9, 10))
    assert {name: axis[:2] for name, axis in between.items()} == {
        "a": (0, 3),
        "b": (0, 1),
        "c": (0, 5),
    }
    assert {name: axis[:2] for name, axis in after.items()} == {"a": (2, 3), "c": (0, 5)}


def test_grids_that_disagree_are_refined():
    def stepping(low, step):
        return lambda trial: trial.suggest_int("n", low, low + 4 * step, step=step)

    steps = [
        infer(mirrored((stepping(0, 2), 1), (stepping(*s), 1)))["n"].step
        for s in [(4, 2), (1, 2), (0, 3)]
    ]
    assert steps == [2, 1, 1]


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
    assert status[:5].tolist() == [COMPLETE, PENDING, COMPLETE, FAILED, FAILED]
    assert y[[0, 2]].tolist() == [[-4, -1], [-2.5, -1]]


def test_replay_rebuilds_a_trust_region():
    method = jaxbo.TuRBO(n_init=4)
    first = state = jaxbo.init(jaxbo.Box(np.zeros(2), 1), jax.random.key(0), 32, method=method)
    xs, ys = np.random.default_rng(0).random((14, 2)), [4, 3, 2, 1] + [5] * 10
    state, cube = jaxbo.add(state, xs, ys), state.codec.cube()
    region = jax.jit(method.replay)(first.memory, state.history, cube).region
    # Ten failures in a row halve the side twice, at four each.
    assert (region.length, region.failures, region.counted) == (np.float32(0.2), 2, 14)
