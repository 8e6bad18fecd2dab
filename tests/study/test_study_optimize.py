import pickle
import sys
import time
import traceback
import weakref

import jax.numpy as jnp
import numpy as np
import pytest
from study_spaces import POINT, SPACE, SQUARE, bowl, grid, loss, outcomes, quick, states

import jaxbo
from jaxbo import Float, Random

QUIET = {"method": Random(), "progress": False}


def scripted(*results):
    """An objective that returns or raises each of `results` in turn."""
    remaining = iter(results)

    def objective(params):
        if isinstance(result := next(remaining), BaseException):
            raise result
        return result

    return objective


def test_n_trials_adds_and_total_trials_counts_stored_ones():
    study = quick()
    study.add(POINT, 1.0)
    study.cancel(study.ask())
    study.optimize(loss, 2)
    assert len(study.trials) == 4
    for _ in range(2):
        study.optimize(loss, total_trials=5)
        assert states(study).count("complete") == 5


def test_the_time_limit_lets_a_running_trial_finish(monkeypatch):
    study, started = quick(), []
    monkeypatch.setattr(time, "monotonic", lambda: 40.0 * len(started))
    study.optimize(lambda params: started.append(1) or 0.0, timeout=100, progress=False)
    assert states(study) == ["complete"] * 3


@pytest.mark.parametrize("results", [(3, 4, 2, 2, np.nan), (np.nan, np.nan)])
def test_patience_stops_when_results_bring_no_improvement(results):
    study = quick()
    study.optimize(scripted(*results, 0, 0, 0), patience=2)
    assert len(study.trials) == len(results)


def test_patience_ignores_cancelled_trials():
    study = quick()
    study.optimize(scripted(0, np.nan, np.nan, 1), 4)
    study.cancel(1)
    study.cancel(2)
    study.optimize(lambda params: 1, patience=3)
    assert states(study).count("complete") == 4


@pytest.mark.parametrize("truth", [bool, np.bool_, jnp.asarray])
def test_every_callback_sees_each_trial_and_one_may_stop(truth):
    study, seen = quick(), []
    callbacks = [lambda s, t: truth(t.number == 2), lambda s, t: seen.append(t) or s.best]
    study.optimize(loss, 9, callbacks=callbacks)
    assert seen == study.trials and len(seen) == 3


def test_a_callback_that_raises_loses_no_result():
    study = quick()
    with pytest.raises(ZeroDivisionError):
        study.optimize(loss, 3, callbacks=[lambda study, trial: 1 / 0])
    assert states(study) == ["complete"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_trials": -1},
        {"total_trials": 2.5},
        {"timeout": np.nan},
        {"patience": 0},
        {"callbacks": print},
        {"callbacks": [None]},
    ],
)
def test_bad_limits_are_named_before_any_trial(options):
    study = quick()
    with pytest.raises((TypeError, ValueError), match=next(iter(options), "needs n_trials")):
        study.optimize(loss, **options)
    assert study.trials == []


def test_the_bar_shows_the_count_and_the_best(capsys):
    quick().optimize(scripted(3, 1.25), 2)
    shown = capsys.readouterr().err
    assert "2/2" in shown and "best 1.25" in shown
    quick().optimize(loss, 2, progress=False)
    assert capsys.readouterr() == ("", "")


def test_the_objective_can_ask_for_its_trial():
    study = quick()
    study.optimize(lambda params, trial: study.note(trial, file=f"{trial.number}.pt").number, 2)
    assert [(t.value, t.notes["file"]) for t in study.trials] == [(0, "0.pt"), (1, "1.pt")]


def test_a_trial_cancelled_while_it_runs_shows_its_result_and_the_run_goes_on(caplog):
    study = quick()
    study.optimize(lambda params, trial: trial.number or study.cancel(trial).number + 0.125, 2)
    assert states(study) == ["cancelled", "complete"]
    assert "already cancelled, so its result is not stored: 0.125" in caplog.text


def test_failures_are_kept_and_shown_and_the_run_goes_on(caplog):
    study = quick()
    study.optimize(scripted(RuntimeError("diverged"), 1.0, np.inf, 2.0), 4)
    assert states(study) == ["failed", "complete"] * 2
    assert "in objective" in study.trials[0].error and "diverged" in study.trials[0].error
    assert "diverged" in caplog.text and "inf" in caplog.text


@pytest.mark.parametrize(("budget", "tried"), [(3, 3), (100, 10)])
def test_an_objective_that_never_works_stops_with_its_own_traceback(budget, tried):
    def misspelt(params):
        return params["rate"]

    study = quick()
    with pytest.raises(KeyError, match="rate") as caught:
        study.optimize(misspelt, budget)
    assert traceback.extract_tb(caught.tb)[-1].name == "misspelt"
    assert states(study) == ["cancelled"] * tried
    assert all("misspelt" in trial.error for trial in study.trials)


@pytest.mark.parametrize("broken_runs", [1, 2])
def test_rerunning_a_fixed_script_finishes_the_job(broken_runs, tmp_path):
    starts = [POINT, POINT | {"layers": 5}]

    def script(f):
        return jaxbo.minimize(f, SPACE, 10, x0=starts, path=tmp_path / "s.db", **QUIET)

    for _ in range(broken_runs):
        with pytest.raises(KeyError, match="run again"):
            script(lambda params: params["rate"])
    result = script(loss)
    assert result.xs[:2] == starts and np.isfinite(result.ys).sum() == len(result.ys) == 10
    assert [t.arrival for t in result.study.trials if t.arrival] == list(range(1, 11))


def test_a_queued_part_is_tried_once_after_a_fix():
    study = quick()
    study.enqueue({"lr": 0.0123}, notes={"from": "queue"})
    with pytest.raises(KeyError):
        study.optimize(lambda params: params["rate"], 2)
    for _ in range(2):
        study.enqueue({"lr": 0.0123})
        study.optimize(loss, 2)
    again = [(t.number, t.notes) for t in study.trials[2:] if t.params["lr"] == 0.0123]
    assert again == [(2, {"from": "queue"})]


def test_reruns_get_past_a_queued_point_that_really_raises():
    study = quick()

    def script():
        study.enqueue(POINT)
        study.optimize(lambda params: 1 / (params != POINT), 1)

    for advice in ("run again", "run again", r"trials \[2\] count as failed"):
        with pytest.raises(ZeroDivisionError, match=advice):
            script()
    script()
    assert states(study) == ["cancelled", "cancelled", "failed", "complete"]


def test_a_model_with_results_learns_from_exceptions_that_keep_happening():
    study = quick()
    study.add(POINT, 1.0)
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            study.optimize(lambda params: 1 / 0, 20)
    assert states(study) == ["complete"] + ["cancelled"] * 20 + ["failed"] * 10


@pytest.mark.filterwarnings("error")
def test_pending_asks_that_fill_the_total_are_named():
    study = quick()
    study.ask(2)
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"2 short of 3 trials.*\[0, 1\]") as caught:
            study.optimize(loss, total_trials=3, progress=False)
        assert caught[0].filename == __file__
    study.optimize(loss, total_trials=1, progress=False)
    assert states(study) == ["pending", "pending", "complete"]


def test_a_failed_trials_memory_is_freed_before_the_next():
    models = []

    def objective(params):
        if models:
            return models[0]() is None
        model = np.zeros(3)
        models.append(weakref.ref(model))
        raise MemoryError

    study = quick()
    study.optimize(objective, 2)
    assert study.best.value == 1


def test_an_objective_that_returns_no_number_stops_at_once_and_blames_no_point():
    study = quick()
    with pytest.raises(TypeError, match="got None"):
        study.optimize(lambda params: None, 5)
    assert states(study) == ["abandoned"]


def test_an_exhausted_space_ends_cleanly_unless_noisy():
    study, noisy = quick(grid(2, 1, 1)), quick(grid(2, 1, 1), noisy=True)
    with pytest.warns(UserWarning, match="exhausted"):
        study.optimize(lambda params: params["a"], 5)
    noisy.optimize(lambda params: params["a"], 5)
    assert (states(study), states(noisy)) == (["complete"] * 2, ["complete"] * 5)


def test_ctrl_c_never_counts_against_a_point():
    study = quick()
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            study.optimize(scripted(KeyboardInterrupt()), 1)
    study.optimize(loss, 1)
    assert states(study) == ["abandoned"] * 5 + ["complete"]
    assert study.best.params == study.trials[0].params


def test_a_point_that_exits_the_process_is_given_up():
    study = quick()
    for _ in range(3):
        with pytest.raises(SystemExit):
            study.optimize(lambda params: sys.exit(1), 1)
    assert states(study) == ["abandoned", "abandoned", "failed"]


@pytest.mark.parametrize(("search", "pick"), [(jaxbo.minimize, min), (jaxbo.maximize, max)])
def test_the_result_holds_every_evaluation(search, pick):
    result = search(lambda x: np.nan if x[0] > 0.7 else bowl(x), SQUARE, 20, **QUIET)
    failed = result.xs[:, 0] > 0.7
    assert result.xs.shape == (20, 2) and failed.any()
    np.testing.assert_array_equal(result.ys, np.where(failed, np.nan, [*map(bowl, result.xs)]))
    assert result.fun == bowl(result.x) == pick(result.ys[~failed])


def test_a_result_of_a_mixed_space_lists_its_points_and_pickles():
    result = pickle.loads(pickle.dumps(jaxbo.minimize(loss, SPACE, 3, **QUIET)))
    assert [loss(params) for params in result.xs] == result.ys.tolist()
    assert result.x in result.xs and result.study is None


@pytest.mark.parametrize(
    ("space", "x0", "first"),
    [
        (SQUARE, [0.1, 0.2], [[0.1, 0.2]]),
        (SQUARE, jnp.array([[0.5, 0.25], [1, 0]]), [[0.5, 0.25], [1, 0]]),
        (Float(0, 1), 0.1, [0.1]),
        (Float(0, 1), [0.1, 0.2], [0.1, 0.2]),
        ([Float(0, 1)] * 2, [[0.1, 0.2], [0.3, 0.4]], [[0.1, 0.2], [0.3, 0.4]]),
        (SPACE, POINT, [POINT]),
        (SPACE, [POINT, POINT | {"act": None}], [POINT, POINT | {"act": None}]),
    ],
)
def test_x0_is_evaluated_first_and_within_the_budget(space, x0, first):
    result = jaxbo.minimize(lambda x: 0.0, space, 3, x0=x0, **QUIET)
    assert len(result.xs) == 3
    np.testing.assert_equal(result.xs[: len(first)], first)


@pytest.mark.parametrize(
    ("space", "x0", "message"),
    [
        (SQUARE, [0.1, 2.0], r"x\[1\] = 2"),
        (SQUARE, [0.1, 0.2, 0.3], "expected shape"),
        (SQUARE, np.zeros((4, 2)), "more than the budget"),
        ([Float(0, 1)] * 2, [0.5, 7], "1 = 7"),
        (SPACE, POINT | {"layers": 9}, "layers = 9"),
        (SPACE, [POINT, {"lr": 0.01}], "missing act"),
    ],
)
def test_a_bad_x0_is_named_and_leaves_no_file(space, x0, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        jaxbo.minimize(bowl, space, 3, x0=x0, path=tmp_path / "s.db")
    assert not list(tmp_path.iterdir())


def test_minimize_without_a_result_gives_the_cause():
    with pytest.raises(ValueError, match=r"no result.*was nan"):
        jaxbo.minimize(lambda x: np.nan, SQUARE, 3, **QUIET)
    with pytest.raises(ZeroDivisionError) as caught:
        jaxbo.minimize(lambda x: 1 / 0, SQUARE, 3, **QUIET)
    assert "never worked" in pickle.loads(pickle.dumps(caught.value)).__notes__[0]


def test_the_same_call_finishes_an_interrupted_search_and_then_does_nothing(tmp_path):
    def call(f):
        return jaxbo.minimize(f, SQUARE, 4, x0=[0.5, 0.5], path=tmp_path / "s.db", **QUIET)

    with pytest.raises(KeyboardInterrupt) as caught:
        call(scripted(4, 3, KeyboardInterrupt()))
    interrupted = caught.value.study.trials[2]
    result = call(scripted(2, 1))
    assert result.ys.tolist() == [4, 3, 2, 1]
    assert result.xs[2].tolist() == interrupted.params.tolist()
    before = outcomes(result.study)
    assert outcomes(call(scripted()).study) == before
