import csv
import io

import numpy as np
import pytest
from study_spaces import POINT, SPACE, outcomes, quick

from jaxbo import Box, Choice, Float

pd = pytest.importorskip("pandas")

HEADER = "lr,layers,drop,act,value"


def table(*lines):
    return pd.read_csv(io.StringIO("\n".join(lines)))


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv()))


ROUTES = {
    "frame": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "records": lambda frame: frame.to_dict("records"),
    "read_csv": through_csv,
    "DictReader": lambda frame: csv.DictReader(io.StringIO(frame.to_csv(index=False))),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_study_goes_through_a_table_and_back(route):
    study = quick()
    for i, option in enumerate(SPACE["act"].options):
        study.add(POINT | {"act": option, "lr": 2.0 ** -(i + 4)}, i / 8, notes={"host": f"h{i}"})
    study.fail(study.ask(fixed={"lr": 0.0625}), "out of memory")
    study.cancel(study.ask(2)[0])
    again = quick()
    again.add_many(ROUTES[route](study.to_dataframe()))
    assert outcomes(again) == outcomes(study)[:5]
    assert [(t.notes, t.error) for t in again.trials] == [
        (t.notes, t.error) for t in study.trials[:5]
    ]


@pytest.mark.parametrize(
    "options", [[None, 1, 2], ["1", "2"], [True, False], [1 / 3, 1e-3 / 7], [min, max], [(1,), ()]]
)
def test_options_survive_what_csv_does_to_them(options):
    study, again = (quick({"c": Choice(options)}) for _ in range(2))
    study.add_many([({"c": option}, 0.0) for option in options])
    again.add_many(table(study.to_dataframe().to_csv()))
    assert outcomes(again) == outcomes(study)


def test_columns_have_dotted_and_indexed_names_that_never_clash():
    space = {"opt": {"w": Box(np.zeros(2), 1)}, "value": Float(0, 1), "state": Choice(["pending"])}
    study, again = quick(space), quick(space)
    assert len(study.to_dataframe()) == 0
    study.add({"opt": {"w": [0.1, 0.2]}, "value": 0.3, "state": "pending"}, 4.0)
    row = study.to_dataframe().iloc[0]
    assert row[["opt.w[1]", "params.value", "value", "state"]].tolist() == [0.2, 0.3, 4, "complete"]
    again.add_many(through_csv(study.to_dataframe()))
    assert outcomes(again) == outcomes(study)


def test_trials_go_into_another_space_by_their_params():
    study = quick()
    study.add(POINT, 0.0, notes={"host": "a"})
    study.fail(study.ask(), "out of memory")
    study.cancel(study.ask(2)[0])
    other = quick(SPACE | {"act": Choice([True, 1, "a", None])})
    assert [(t.params, t.value, t.notes, t.error) for t in other.add_many(study.trials)] == [
        (t.params, t.value, t.notes, t.error) for t in study.trials[:2]
    ]
    with pytest.raises(ValueError, match="record 0: lr"):
        quick(SPACE | {"lr": Float(0.01, 0.1, log=True)}).add_many(study.trials)


def test_the_result_may_have_another_name():
    assert quick().add_many([POINT | {"accuracy": 0.9}], value="accuracy")[0].value == 0.9


def test_spaces_and_blank_rows_are_skipped_and_a_blank_result_is_a_failure():
    frame = table("lr, layers, drop, act, value", "0.001, 2, 0.3, a, 5", ",,,,", "0.01, 1, 0, , ")
    told, failed = quick().add_many(frame)
    assert (told.params, told.value) == (POINT, 5)
    assert (failed.params["act"], failed.state) == (None, "failed")


def test_the_state_column_overrules_the_value():
    rows = [f"0.001,2,0.3,a,0,{state}" for state in ("Failed", " pending", "COMPLETE")]
    trials = quick().add_many(table(HEADER + ", state", *rows))
    assert [trial.state for trial in trials] == ["failed", "complete"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, "0.001,2,0.3,a,1", "0.001,9,0.3,a,1"], "record 1: layers"),
        ([HEADER, "0.001,2,0.3,a,1", "0.001,2,0.3,a,crashed"], "record 1: value: 'crashed'"),
        ([HEADER, '0.001,2,0.3,a,"1,234"'], "'1,234' is not a number"),
        ([HEADER, ",2,0.3,a,1"], "record 0: lr"),
        (["lr,layers,drop,value", "0.001,2,0.3,1"], "missing column act"),
        ([HEADER + ",lr", "0.001,2,0.3,a,1,0.01"], "unknown column lr.1"),
        ([HEADER + ",state", "0.001,2,0.3,a,1,PRUNED"], "state: 'pruned'"),
        ([HEADER + ",state", "0.001,2,0.3,a,,complete"], "has no result"),
    ],
)
def test_one_bad_record_is_named_and_none_is_added(lines, message):
    study = quick()
    with pytest.raises(ValueError, match=message):
        study.add_many(table(*lines))
    assert study.trials == []


def test_columns_shifted_by_trailing_commas_are_refused():
    with pytest.raises(ValueError, match="index_col=False"):
        quick(Float(0, 1)).add_many(table("x,value", "0.1,0.5,", "0.2,0.7,"))


def test_a_bad_note_in_the_last_record_adds_none():
    study = quick()
    with pytest.raises(TypeError, match="a note must be"):
        study.add_many([POINT | {"value": 1}, POINT | {"value": 2, "notes.model": object()}])
    assert study.trials == []
