"""The sampler through Optuna's own interface. Most tests share one compiled model of two floats."""

import itertools
import pickle

import numpy as np
import pytest

import jaxbo

optuna = pytest.importorskip("optuna")

from optuna.distributions import FloatDistribution  # noqa: E402
from optuna.trial import TrialState  # noqa: E402

from jaxbo.optuna import Sampler  # noqa: E402


def bowl(trial, low=-1.0, high=1.0):
    x, y = trial.suggest_float("x", low, high), trial.suggest_float("y", 1e-4, 1, log=True)
    return (x - 0.3) ** 2 + (np.log10(y) + 1) ** 2 / 4


def searched(objective, trials, sampler=None, catch=(), n_jobs=1, **options):
    study = optuna.create_study(sampler=sampler or Sampler(), **options)
    study.optimize(objective, trials, catch=catch, n_jobs=n_jobs)
    return study


def points(study):
    return [tuple(trial.params.values()) for trial in study.trials]


def test_both_directions_give_the_same_search_and_a_seed_repeats_it():
    down, up = searched(bowl, 25), searched(lambda t: -bowl(t), 25, direction="maximize")
    assert down.best_value < 1e-3 and points(down) == points(up)
    assert not set(points(down)) & set(points(searched(bowl, 10, Sampler(seed=1))))
    assert points(searched(bowl, 1, Sampler(None))) != points(searched(bowl, 1, Sampler(None)))


def test_every_distribution_and_a_branch():
    def objective(trial):
        loss = abs(trial.suggest_int("layers", 1, 9, step=2) - 7) / 4
        loss += abs(np.log2(trial.suggest_int("width", 2, 512, log=True)) - 6) / 4
        loss += abs(trial.suggest_float("drop", 0, 1, step=0.1) - 0.3) + trial.suggest_int(
            "one", 0, 0
        )
        trial.suggest_int("seed", 0, 2**62)
        if trial.suggest_categorical("optimiser", [None, "sgd", 1.5]) == "sgd":
            return loss + 4 * (trial.suggest_float("momentum", 0, 1) - 0.8) ** 2
        return loss + 0.7

    study = searched(objective, 50)
    assert study.best_value < 0.2 and len(set(points(study))) == 50
    assert type(study.best_params["width"]) is int and type(study.best_params["drop"]) is float


def test_running_trials_are_avoided_also_by_another_sampler():
    study = searched(bowl, 12)
    other = optuna.load_study(
        study_name=study.study_name, storage=study._storage, sampler=Sampler()
    )
    trials = [(study, other)[i % 2].ask() for i in range(4)]
    for trial in trials:  # Each has yet to ask for y when the next is planned.
        trial.suggest_float("x", -1, 1)
    units = [
        (t.params["x"] / 2, np.log10(t.suggest_float("y", 1e-4, 1, log=True)) / 4) for t in trials
    ]
    assert min(np.abs(np.subtract(a, b)).max() for a, b in itertools.combinations(units, 2)) > 0.02


def test_threads():
    study = searched(bowl, 30, n_jobs=4)
    assert len(set(points(study))) == 30 and study.best_value < 0.01


@pytest.mark.parametrize("trouble", [ValueError, optuna.TrialPruned, np.nan, np.inf, -np.inf])
def test_learns_to_stay_out_of_where_trials_give_no_result(trouble):
    def objective(trial):
        if trial.suggest_float("x", -1, 1) < -0.2:
            if isinstance(trouble, type):
                raise trouble
            return trouble
        return bowl(trial)

    study = searched(objective, 30, catch=[ValueError])
    assert sum(trial.params["x"] < -0.2 for trial in study.trials[15:]) <= 3
    assert min(t.value for t in study.trials if t.params["x"] >= -0.2) < 0.01


@pytest.mark.parametrize("pruner", ["MedianPruner", "HyperbandPruner"])
def test_pruned_trials_guide_the_search(pruner):
    def objective(trial):
        loss = bowl(trial)
        for step in range(9):
            trial.report(loss + 10 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    study = searched(objective, 30, pruner=getattr(optuna.pruners, pruner)(), study_name="pruned")
    assert study.get_trials(states=[TrialState.PRUNED]) and study.best_value < 2e-3


def test_follows_a_range_that_moves_or_depends_on_another_parameter():
    study = searched(bowl, 20)
    study.optimize(lambda trial: bowl(trial, 0.5, 3.0), 25)
    assert all(trial.params["x"] >= 0.5 for trial in study.trials[20:])
    assert min(trial.value for trial in study.trials[20:]) < 0.2**2 + 2e-3

    def nested(trial):
        x = trial.suggest_float("x", 0, 1)
        return (x - 0.2) ** 2 + (trial.suggest_float("y", 0, x) - 0.1) ** 2

    study = searched(nested, 35)
    assert study.best_value < 1e-3 and len(set(points(study))) >= 33


def test_follows_an_integer_range_to_an_optimum_on_its_edge():
    def objective(trial):
        a = trial.suggest_int("a", 2, 30)
        return (a - 8) ** 2 + (trial.suggest_int("b", 1, a) - 20) ** 2

    study = searched(objective, 40)
    assert study.best_value == 72 and max(map(points(study).count, points(study))) <= 5


def log_integers(trial):
    a = trial.suggest_int("a", 4, 64, log=True)
    return np.log(a / 20) ** 2 + np.log(trial.suggest_int("b", 1, a, log=True) / 3) ** 2


def collapsing(trial):
    a = trial.suggest_float("x", 0, 1)
    return -3 * a - trial.suggest_float("y", 0, 1 - a)


def ranges_by_choice(trial):
    if trial.suggest_categorical("size", ["small", "big"]) == "small":
        return abs(trial.suggest_int("n", 1, 4) - 3) / 4
    return 1 + trial.suggest_int("n", 10, 200) / 100


def declining(trial):
    if (a := trial.suggest_int("a", 1, 8)) > 6:
        raise optuna.TrialPruned
    return (a - 6) ** 2 + (trial.suggest_int("b", 1, 8) - 3) ** 2


def triangle(trial):
    return -(a := trial.suggest_int("a", 1, 9)) - trial.suggest_int("b", a, 9)


def bare_branch(trial):
    return (trial.suggest_float("x", 0, 1) - 0.3) ** 2 if trial.suggest_int("on", 0, 1) else 1


@pytest.mark.parametrize(
    ("objective", "best"),
    [
        (log_integers, 0.01),
        (collapsing, -3),
        (ranges_by_choice, 0),
        (declining, 0),
        (triangle, -18),
        (bare_branch, 1e-4),
    ],
)
def test_plans_that_would_run_alike_are_not_repeated(objective, best):
    study = searched(objective, 40)
    # The first trials go by before the objective's shape is known.
    assert len(set(points(study))) >= 39 and study.best_value <= best


def test_a_study_that_takes_a_deleted_ones_place(tmp_path):
    storage, sampler = optuna.storages.get_storage(f"sqlite:///{tmp_path}/study.db"), Sampler()
    for objective in (lambda trial: -bowl(trial), bowl):
        best = searched(objective, 22, sampler, storage=storage, study_name="s").best_value
        optuna.delete_study(study_name="s", storage=storage)
    assert best < 2e-3


def test_ranges_too_fine_for_floats_are_drawn_at_random():
    def objective(trial):
        trial.suggest_float("narrow", 1, 1 + 4e-16)
        trial.suggest_float("tiny", 5e-324, 1e-300, log=True)
        return bowl(trial) + 0 * trial.suggest_int("vast", 2**60, 2**60 + 5)

    assert searched(objective, 22).best_value < 2e-3


def test_plans_around_values_that_are_fixed_elsewhere():
    def ridge(trial):
        return (trial.suggest_float("x", 0, 1) - trial.suggest_float("y", 0, 1)) ** 2

    study = searched(ridge, 30)
    study.enqueue_trial({"y": 0.37})
    study.optimize(ridge, 1)
    with pytest.warns(optuna.exceptions.ExperimentalWarning):
        study.sampler = optuna.samplers.PartialFixedSampler({"y": 0.71}, study.sampler)
    study.optimize(ridge, 1)
    np.testing.assert_allclose(points(study)[-2:], [[0.37, 0.37], [0.71, 0.71]], atol=0.05)


def test_resumes_from_storage_or_a_pickle(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    first = searched(bowl, 14, storage=url, study_name="s")
    copy = pickle.loads(pickle.dumps(searched(bowl, 14)))
    again = optuna.load_study(study_name="s", storage=url, sampler=Sampler())
    for study in (copy, again):
        study.optimize(bowl, 8)
        assert len(set(points(study))) == 22 and study.best_value < 2e-3
    assert points(copy) == points(again) and len(first.trials) == 22


def test_one_sampler_serves_studies_in_turn_and_takes_added_trials():
    sampler, xs = Sampler(), np.random.default_rng(0).random((30, 2))
    searched(bowl, 3, sampler)
    study = optuna.create_study(sampler=sampler)
    space = dict.fromkeys("ab", FloatDistribution(0, 1))
    for a, b in xs.tolist():
        value = (a - 0.2) ** 2 + (b - 0.9) ** 2
        study.add_trial(
            optuna.create_trial(params={"a": a, "b": b}, distributions=space, value=value)
        )
    assert study.ask(space).params == pytest.approx({"a": 0.2, "b": 0.9}, abs=0.05)


def test_a_small_space_is_covered_before_any_point_repeats():
    def objective(trial):
        return trial.suggest_int("n", 0, 3) + trial.suggest_categorical("c", [0, 1, 2, 3])

    assert len(set(points(searched(objective, 19))[:16])) == 16


def test_several_objectives_under_a_constraint():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("limit", x - 0.6)
        return x**2 + y, x - y

    def through_a_function(trial):
        return objective(optuna.trial.FixedTrial({n: trial.suggest_float(n, 0, 1) for n in "xy"}))

    options = {"directions": ["minimize", "maximize"]}
    study = searched(objective, 25, **options)
    front = np.array([tuple(trial.params.values()) for trial in study.best_trials])
    assert len(front) >= 10 and 0.55 < front[:, 0].max() <= 0.6 and np.median(front[:, 1]) < 0.01
    sampler = Sampler(constraints_func=lambda trial: [trial.params["x"] - 0.6])
    assert points(searched(through_a_function, 25, sampler, **options)) == points(study)


def test_the_design_of_a_wide_space_has_its_centre():
    study = searched(lambda t: sum(t.suggest_float(f"x{i}", 0, 2) for i in range(30)), 4)
    assert points(study).count((1.0,) * 30) == 1


@pytest.mark.parametrize(
    "options", [{"seed": -1}, {"seed": 0.5}, {"method": jaxbo.MSR}, {"constraints_func": [0.0]}]
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Sampler(**options)


def test_a_method_in_the_seeds_place_is_named():
    with pytest.raises(TypeError, match=r"Sampler\(method="):
        Sampler(jaxbo.MSR())


def test_new_samplers_do_not_repeat_a_resumed_design():
    study, rng = optuna.create_study(), np.random.default_rng(0)
    for _ in range(5):
        study.sampler = Sampler(noisy=True)
        study.optimize(
            lambda t: rng.normal() + 0 * sum(t.suggest_float(f"x{i}", 0, 1) for i in range(20)), 10
        )
    assert len(set(points(study))) == 50
