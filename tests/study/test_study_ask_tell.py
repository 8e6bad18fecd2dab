import copy
import functools
import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from study_spaces import POINT, SPACE, SQUARE, WIDER, grid, loss, outcomes, quick, states

from jaxbo import Box, Choice, Float, Int, SpaceExhausted, Study


class Tensor:
    """Behaves as a torch tensor that is on a GPU or requires a gradient."""

    def __array__(self, *args, **kwargs):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    def tolist(self):
        return 0.5


def test_params_are_plain_values_on_their_grids():
    for trial in quick().ask(40):
        params = trial.params
        assert type(params["lr"]) is float and 1e-5 <= params["lr"] <= 1e-1
        assert type(params["layers"]) is int and 1 <= params["layers"] <= 6
        assert params["drop"] in (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)


def test_the_seed_decides_the_points():
    first, same, other = (quick(seed=seed).ask().params for seed in (1, 1, 2))
    assert first == same != other


@pytest.mark.parametrize(("direction", "best"), [("minimize", -1), ("maximize", 5)])
def test_results_may_come_out_of_order_or_never(direction, best):
    study = quick(direction=direction)
    trials = study.ask(4)
    for number, value in [(3, 5), (0, 2), (2, -1)]:
        study.tell(number, value)
    assert states(study) == ["complete", "pending", "complete", "complete"]
    assert [trial.arrival for trial in study.trials] == [2, 0, 3, 1]
    assert study.best.value == best
    assert study.best.params == trials[study.best.number].params


@pytest.mark.parametrize(
    "parameter",
    [
        Float(1, 0),
        Float(0, np.inf),
        Float(np.nan, 1),
        Float(0, 1, log=True),
        Float(0, 1, step=0),
        Int(0.5, 3),
        Choice([]),
        Choice("abc"),
        Box(np.zeros(2), np.ones(3)),
        (0, 1),
    ],
)
def test_a_bad_space_names_the_parameter_and_leaves_no_file(parameter, tmp_path):
    with pytest.raises((ValueError, TypeError), match="culprit"):
        Study({"fine": Float(0, 1), "culprit": parameter}, path=tmp_path / "s.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {}}, "empty"),
        ({"direction": "max"}, "direction"),
        ({"seed": -1}, "seed"),
        ({"method": "msr"}, "method"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Study(**{"space": SPACE} | options)


@pytest.mark.parametrize("name", ["direction", "method", "space"])
def test_settings_are_read_only(name):
    study = quick()
    with pytest.raises(AttributeError, match=name):
        setattr(study, name, getattr(study, name))


def test_the_repr_sums_up_the_study(tmp_path):
    assert repr(quick()) == "Study(minimize, no trials)"
    study = quick(direction="maximize", path=tmp_path / "s.db")
    study.add(POINT, 0.5)
    study.ask(2)
    assert repr(study).startswith("Study(maximize, 1 complete, 2 pending, best=0.5, path=")


def test_predict_says_that_it_takes_a_list():
    with pytest.raises(TypeError, match=r"pass \[params\]"):
        quick().predict(POINT)


def test_equal_bounds_are_a_constant():
    study = quick(SPACE | {"lr": Float(0.3, 0.3, log=True), "layers": Int(4, 4)})
    assert {(t.params["lr"], t.params["layers"]) for t in study.ask(5)} == {(0.3, 4)}


@pytest.mark.parametrize(
    ("point", "name"),
    [
        ({k: v for k, v in POINT.items() if k != "drop"}, "drop"),
        (POINT | {"depth": 1}, "depth"),
        (POINT | {"lr": 0.2}, "lr"),
        (POINT | {"lr": 0}, "lr"),
        (POINT | {"lr": np.nan}, "lr"),
        (POINT | {"lr": "0.01"}, "lr"),
        (POINT | {"lr": [0.01, 0.02]}, "lr"),
        (POINT | {"layers": 2.5}, "layers"),
        (POINT | {"drop": 0.25}, "drop"),
        (POINT | {"act": "b"}, "act"),
    ],
)
def test_a_bad_point_names_the_parameter_and_changes_nothing(point, name):
    study = quick()
    with pytest.raises((ValueError, TypeError), match=name):
        study.add(point, 1.0)
    assert study.trials == []


def test_float32_params_land_on_the_grid_and_within_the_bounds():
    space = SPACE | {"act": Choice([0.1, 0.2, 0.3, 0.4])}
    told = {"lr": np.float32(0.1), "layers": jnp.array(2), "drop": jnp.float32(0.3)}
    trial = quick(space).add(told | {"act": jnp.float32(0.2)}, 1.0)
    assert trial.params == {"lr": 0.1, "layers": 2, "drop": 0.3, "act": 0.2}


@pytest.mark.parametrize("value", ["0.5", [1.0, 2.0], np.ones(2), None, {"loss": 1}, 1j, []])
def test_a_bad_result_changes_nothing(value):
    study = quick()
    trial = study.ask()
    with pytest.raises((ValueError, TypeError), match="result"):
        study.tell(trial, value)
    assert study.trials == [trial]


def test_a_result_may_be_any_librarys_scalar():
    study = quick()
    halves = [np.float32(0.5), np.array([0.5]), jnp.array(0.5), jnp.bfloat16(0.5), Tensor()]
    for half in [*halves, Decimal("0.5"), Fraction(1, 2)]:
        value = study.tell(study.ask(), half).value
        assert type(value) is float and value == 0.5


def test_only_a_pending_trial_of_this_study_can_be_told():
    study = quick()
    told, cancelled, _ = study.ask(3)
    study.tell(told, 1.0)
    study.cancel(cancelled)
    before = study.trials
    stranger = quick(seed=1).ask(3)[2]
    for trial, message in [
        (told, "already complete"),
        (cancelled, "already cancelled"),
        (stranger, "not from this study"),
        (-1, "not from this study"),
        (POINT, "a trial or its number"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            study.tell(trial, 0.0)
    assert study.trials == before


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_a_result_that_is_not_finite_fails_and_is_never_best(direction):
    study = quick(direction=direction)
    for value in (np.nan, np.inf, -np.inf):
        with pytest.raises(ValueError, match="no result"):
            _ = study.best
        trial = study.tell(study.ask(), value)
        assert (trial.state, trial.value) == ("failed", None) and str(value) in trial.error
    assert study.add(POINT, 7.0) == study.best


def test_a_failure_keeps_its_cause_and_can_be_forgotten():
    study = quick()
    assert "out of memory" in study.fail(study.ask(), MemoryError("out of memory")).error
    study.cancel(0)
    assert states(study) == ["cancelled"]


@pytest.mark.parametrize(
    "options",
    [
        [None, "a", 1, True],
        [optax.adam, optax.sgd, (64, 64), {"depth": [1, 2]}],
        [jax.nn.relu, jax.nn.tanh, jax.nn.silu, jax.nn.gelu],
        [Tensor, np.float32, functools.partial(optax.adam, b1=0.5), "<lambda>"],
    ],
)
def test_the_users_own_options_come_back_after_reopening(options, tmp_path):
    space = SPACE | {"act": Choice(options)}
    study = quick(space, path=tmp_path / "s.db")
    for option in options:
        study.add(POINT | {"act": option}, 1.0)
    trials = quick(space, path=tmp_path / "s.db").trials
    assert all(t.params["act"] is option for t, option in zip(trials, options, strict=True))


@pytest.mark.parametrize(
    "option",
    [
        None,
        lambda: 1,
        optax.constant_schedule(1),
        optax.cosine_decay_schedule(1, 9),
        optax.adam(1),
        Tensor(),
        [Tensor()],
    ],
)
def test_options_that_a_file_cannot_identify_are_refused(option, tmp_path):
    space = SPACE | {"act": Choice([None, "a", 1, option])}
    with pytest.raises(ValueError, match=r"act: a stored study cannot tell.*options strings"):
        quick(space, path=tmp_path / "s.db")
    assert not list(tmp_path.iterdir())
    assert quick(space).add(POINT | {"act": option}, 1.0).params["act"] is option


def test_a_grid_has_no_repeat_until_it_is_exhausted():
    study = quick(grid(10, 10, 3))
    points = {tuple(study.tell(study.ask(), 0.0).x) for _ in range(300)}
    assert points == set(itertools.product(range(1, 11), range(1, 11), range(1, 4)))
    with pytest.raises(SpaceExhausted):
        study.ask()


def test_a_batch_returns_the_points_that_are_left():
    study = quick(grid(2, 1, 1))
    with pytest.warns(UserWarning, match="only 2 of 5"):
        first, _ = study.ask(5)
    study.cancel(first)
    assert study.ask().params == first.params


def test_a_batch_that_fails_midway_leaves_nothing(monkeypatch):
    study, twin = quick(), quick()
    for each in (study, twin):
        each.enqueue(POINT)
    suggest, calls = study._engine.suggest, itertools.count()
    with monkeypatch.context() as patch:
        patch.setattr(study._engine, "suggest", lambda x: suggest(x) if next(calls) < 2 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            study.ask(4)
    assert study.trials == []
    assert [t.params for t in study.ask(4)] == [twin.ask().params for _ in range(4)]


def test_queued_points_come_first_and_only_once():
    study = quick()
    tried = study.add(POINT | {"layers": 3}, 1.0)
    for point in (POINT, {"layers": 5}, POINT, {"layers": 5}, tried.params):
        study.enqueue(point, notes={"from": "queue"})
    whole, partial, chosen = study.ask(3)
    assert (whole.params, partial.params["layers"]) == (POINT, 5)
    assert [t.notes for t in (whole, partial, chosen)] == [{"from": "queue"}] * 2 + [{}]
    study.enqueue(POINT, again=True)
    assert study.ask().params == POINT


@pytest.mark.parametrize("point", [POINT, {"lr": 0.0123}])
def test_a_point_whose_trial_was_cancelled_can_be_queued_again(point):
    study = quick()
    study.enqueue(point)
    study.cancel(study.ask())
    for _ in range(2):
        study.enqueue(point)
        study.ask()
    assert [t.params["lr"] == point["lr"] for t in study.trials] == [True, True, False]


def test_a_queued_part_with_no_new_point_does_not_block_the_rest():
    study = quick(grid(2, 1, 1))
    study.add({"a": 1, "b": 1, "c": 1}, 0.0)
    study.enqueue({"a": 1})
    assert study.ask().params["a"] == 2


def test_fixed_parameters_hold_for_one_ask():
    study = quick()
    study.enqueue(POINT)
    trials = study.ask(3, fixed={"lr": 0.0123, "act": None})
    assert {(t.params["lr"], t.params["act"]) for t in trials} == {(0.0123, None)}
    assert len({tuple(t.x) for t in trials}) == 3
    assert study.ask().params == POINT


@pytest.mark.parametrize("fixed", [{"typo": 1}, {"typo": None}, {"lr": 5.0}, {"lr": None}])
def test_bad_fixed_parameters_are_named(fixed):
    study = quick()
    with pytest.raises((ValueError, TypeError), match=next(iter(fixed))):
        study.ask(fixed=fixed)
    assert study.trials == []


def test_notes_are_stored_as_json(tmp_path):
    study = quick(path=tmp_path / "s.db")
    trial = study.ask()
    study.note(trial, curve=jnp.arange(2), file=Path("a.ckpt"))
    study.tell(trial, 1.0)
    study.note(trial, trial=np.float32(2))
    with pytest.raises(TypeError, match="a note must be"):
        study.note(trial, model=object())
    notes = quick(path=tmp_path / "s.db").best.notes
    assert json.loads(json.dumps(notes)) == {"curve": [0, 1], "file": "a.ckpt", "trial": 2.0}


def test_changing_a_snapshot_cannot_change_the_study():
    study, curve = quick(SQUARE), [1]
    study.add([0.5, 0.5], 1.0, notes={"curve": curve})
    curve.append(2)
    study.best.notes["curve"].append(3)
    study.best.params[0] = 0.0
    with pytest.raises(TypeError, match=r"study\.note"):
        study.best.notes["epoch"] = 1
    with pytest.raises(ValueError, match="read-only"):
        study.best.x[0] = 0.0
    assert study.best.notes == {"curve": [1]} and study.best.params.tolist() == [0.5, 0.5]


def test_a_trial_travels_to_a_worker_and_back_but_a_study_does_not():
    study = quick()
    trial = study.note(study.ask(), host="a")
    sent = pickle.loads(pickle.dumps(trial))
    assert sent == trial and sent.params == trial.params
    assert copy.deepcopy(sent.notes) == {"host": "a"}
    assert study.tell(sent, 1.0) == study.best
    with pytest.raises(TypeError, match="send its trials"):
        pickle.dumps(study)


@pytest.mark.parametrize("stored", [False, True])
def test_ten_threads_lose_and_double_nothing(stored, tmp_path):
    study = quick(path=tmp_path / "s.db" if stored else None)

    def work(_):
        return [study.tell(t := study.ask(), loss(t.params)).number for _ in range(8)]

    with ThreadPoolExecutor(10) as pool:
        assert sorted(itertools.chain(*pool.map(work, range(10)))) == list(range(80))
    assert sorted(t.arrival for t in study.trials) == list(range(1, 81))
    assert all(t.value == loss(t.params) for t in study.trials)


def test_widening_keeps_the_trials_and_searches_the_new_part():
    study = quick()
    study.add(POINT, 1.0)
    pending, before = study.ask(), outcomes(study)
    study.widen(WIDER)
    assert outcomes(study) == before
    assert study.tell(pending, 0.0).params == pending.params
    assert max(t.params["layers"] for t in study.ask(20)) > 6


def test_widening_may_append_options():
    study = quick()
    study.add(POINT, 1.0)
    study.widen(SPACE | {"act": Choice([None, "a", 1, True, "b"])})
    study.add(POINT | {"act": "b"}, 2.0)
    assert [t.params["act"] for t in study.trials] == ["a", "b"]


@pytest.mark.parametrize(
    "change",
    [
        {"layers": Int(2, 9)},
        {"lr": Float(1e-6, 1.0)},
        {"drop": Float(-0.05, 0.6, step=0.1)},
        {"act": Choice(["b", None, "a", 1, True])},
        {"new": Float(0, 1)},
    ],
)
def test_a_refused_widening_changes_nothing(change):
    study = quick()
    with pytest.raises(ValueError, match=next(iter(change))):
        study.widen(SPACE | change)
    assert study.space is SPACE and study.ask().params == quick().ask().params
