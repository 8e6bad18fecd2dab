import contextlib
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from study_spaces import POINT, SPACE, WIDER, loss, quick, states

from jaxbo import Box, Choice, Float, Int, Random, StorageError, Study

# Written by jaxbo 0.1.0 with the default method. Never regenerate it: users have such files.
FIXTURE = Path(__file__).parent / "fixtures" / "format-1.db"


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copyfile(FIXTURE, tmp_path / "s.db"))


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


def assert_refused(path, message, kind=StorageError, **options):
    before = path.read_bytes()
    with pytest.raises(kind, match=message):
        quick(path=path, **options)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_the_format_1_fixture_opens_whole_and_goes_on(path):
    study = quick(path=path)
    trials = study.trials
    assert path.read_bytes() == FIXTURE.read_bytes()
    assert states(study) == ["complete"] * 4 + ["failed", "cancelled", "pending", "abandoned"]
    assert [t.params["act"] for t in trials[:4]] == [None, "a", 1, True]
    assert [t.value for t in trials[:4]] == [0.4, 0.1, 0.3, 0.2]
    assert (study.best.params, study.best.notes) == (POINT, {"curve": [1, 0.5], "who": "Zoë"})
    assert trials[4].error == "out of memory" and trials[4].started <= trials[4].finished
    retry, queued = study.ask(2)
    assert (retry.params, queued.params["layers"]) == (trials[7].params, 6)
    assert study.tell(6, 0.0).arrival == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "maximize"}, "direction: stored minimize, given maximize"),
        ({"space": SPACE | {"layers": Int(1, 4)}}, r"layers: stored .*high=6.* given .*high=4"),
        ({"space": SPACE | {"layers": Int(1, 4)}, "widen": True}, "layers: stored"),
        ({"space": WIDER}, "widen=True"),
        ({"space": SPACE | {"new": Float(0, 1)}}, "new: stored nothing"),
        ({"space": SPACE | {"act": Choice([None, "a", True, 1])}}, "act: stored"),
    ],
)
def test_another_space_or_direction_shows_the_difference(path, options, message):
    assert_refused(path, message, ValueError, **options)


def test_a_widened_file_keeps_its_trials_and_refuses_the_old_space(path):
    before = quick(path=path).trials
    assert quick(WIDER, path=path, widen=True).trials == before == quick(WIDER, path=path).trials
    assert_refused(path, "layers: stored", ValueError)


def test_a_study_left_behind_by_a_widening_says_so_and_can_follow(path):
    study = quick(path=path)
    quick(WIDER, path=path, widen=True)
    with pytest.raises(ValueError, match="layers: stored"):
        study.tell(6, 0.0)
    study.widen(WIDER)
    assert study.tell(6, 0.0) == study.best


def test_a_newer_format_is_refused(path):
    sql(path, "PRAGMA user_version = 3")
    assert_refused(path, "format 3.*upgrade")


@pytest.mark.parametrize("content", [b"x", b"lr,value\n0.1,3\n" * 100, None])
def test_a_foreign_file_is_refused(tmp_path, content):
    path = tmp_path / "s.db"
    if content:
        path.write_bytes(content)
    else:
        sql(path, "CREATE TABLE trials (number)")
    assert_refused(path, "not a jaxbo study")


@pytest.mark.parametrize("end", [50, 100, 4096, 10_000, -4096, -100])
def test_a_truncated_file_is_refused(path, end):
    path.write_bytes(path.read_bytes()[:end])
    assert_refused(path, "damaged")


@pytest.mark.parametrize("rows", ["kind = 'study'", "kind = 'trial' AND key = 2"])
def test_missing_records_are_noticed(path, rows):
    sql(path, f"DELETE FROM records WHERE {rows}")
    assert_refused(path, "records are missing")


def test_a_flipped_bit_is_refused_or_harmless(path):
    original, rng = path.read_bytes(), np.random.default_rng(0)
    trials, refused = quick(path=path).trials, 0
    used = np.flatnonzero(np.frombuffer(original, np.uint8))
    for at in [*range(110), *rng.choice(used, 400)]:
        damaged = bytearray(original)
        damaged[at] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert quick(path=path).trials == trials
        except StorageError as error:
            assert str(path.name) in str(error)
            refused += 1
        assert path.read_bytes() == damaged
    assert refused > 200


def test_a_missing_folder_or_a_folder_as_path_is_refused(tmp_path):
    for path in (tmp_path / "missing" / "s.db", tmp_path):
        with pytest.raises(StorageError, match="cannot be opened"):
            Study(SPACE, path=path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["sqlite:///s.db", Path("postgresql+pg8000://s"), ":memory:"])
def test_a_url_is_not_taken_for_a_file(name, tmp_path):
    with contextlib.chdir(tmp_path), pytest.raises(ValueError, match="path must name a file"):
        quick(path=name)
    assert not list(tmp_path.iterdir())


def test_load_needs_no_space(path):
    study = Study.load(path, method=Random())
    assert study.trials == quick(path=path).trials and study.best.params == POINT
    assert study.space["act"].options == SPACE["act"].options
    assert path.read_bytes() == FIXTURE.read_bytes()


def test_load_flattens_the_space_and_names_objects(tmp_path):
    space = {"a": {"f": Choice([min, (1, 2)])}, "a-w": Box(np.zeros(2), 1)}
    quick(space, direction="maximize", path=tmp_path / "s.db").add_many(
        [({"a": {"f": f}, "a-w": [0, 1]}, value) for value, f in enumerate([(1, 2), min])]
    )
    study = Study.load(tmp_path / "s.db", method=Random())
    assert [t.params["a.f"] for t in study.trials] == [(1, 2), "min"]
    assert study.best.value == 1 and study.best.params["a-w"].tolist() == [0, 1]


def test_load_starts_no_study(tmp_path):
    with pytest.raises(FileNotFoundError):
        Study.load(path := tmp_path / "s.db")
    path.touch()
    with pytest.raises(StorageError, match="is empty"):
        Study.load(path)
    assert not path.read_bytes()


def test_a_read_only_file_can_be_read_even_with_a_dead_workers_trial(tmp_path, monkeypatch):
    live, copy, connect = tmp_path / "live.db", tmp_path / "copy.db", sqlite3.connect
    quick(path=live).optimize(lambda params: len(str(shutil.copyfile(live, copy))), 2)

    # File permissions would not stop root.
    def read_only(file, **options):
        if isinstance(file, Path):
            return connect(f"{file.as_uri()}?mode=ro", uri=True, **options)
        return connect(file, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    study = quick(path=copy)
    with pytest.raises(StorageError, match="read-only"):
        study.ask()
    assert states(study) == ["complete", "pending"]


def test_a_full_disk_loses_nothing_and_the_study_goes_on_once_there_is_room(path):
    study = quick(path=path)
    before, database = study.trials, study._ledger.store._db
    database.execute("PRAGMA max_page_count = 1")
    for write in (lambda: study.ask(50), lambda: study.add_many([(POINT, 0.0)] * 200)):
        with pytest.raises(StorageError, match="disk is full"):
            write()
        assert study.trials == before == quick(path=path).trials
    with pytest.raises(StorageError, match="disk is full"):
        study.optimize(loss, 50)
    database.execute("PRAGMA max_page_count = 10000")
    with pytest.warns(UserWarning, match="still pending"):
        study.optimize(loss, total_trials=60)
    assert states(study).count("complete") == 58 and study.trials == quick(path=path).trials


def test_a_result_that_cannot_be_stored_is_in_the_error(path):
    study = quick(path=path)

    def objective(params):
        study._ledger.store._db.execute("PRAGMA query_only = ON")
        return 0.123

    with pytest.raises(StorageError) as caught:
        study.optimize(objective, 1)
    assert "0.123" in caught.value.__notes__[0]


def test_storing_a_trial_takes_the_same_work_at_100_trials_and_at_10_000(tmp_path):
    study, work = quick(Float(0, 1), path=tmp_path / "s.db"), []
    for size in (100, 10_000):
        study.add_many([(0.5, 1.0)] * (size - len(study.trials)))
        assert len(study.trials) == size
        instructions = []
        study._ledger.store._db.set_progress_handler(lambda log=instructions: log.append(1), 1)
        study.note(study.add(0.5, 1.0), epoch=1)
        study._ledger.store._db.set_progress_handler(None, 1)
        work.append(len(instructions))
    assert 0 < work[1] <= 1.1 * work[0]


def test_the_format_2_fixture_opens_whole_and_goes_on(tmp_path):
    path = shutil.copyfile(FIXTURE.with_name("format-2.db"), tmp_path / "s.db")
    study = Study.load(path, method=Random())
    first, second, pending = study.trials
    assert study.direction == ["minimize", "maximize"] and study.pareto_front == [first]
    assert first.params == {"kind": "a", "u": 0.25, "v": 0.5} and second.params["child"] == 4
    assert (first.value, first.constraints, first.stderr) == ((1, 2), (-1,), (0.1, 0.2))
    assert np.isfinite(study.diagnostics().on_bound[pending.number])
    assert study.tell(pending, (0, 9), constraints=[0]).feasible
    with pytest.raises(ValueError, match="linear constraint"):
        study.add({"kind": "a", "u": 1, "v": 1}, (0, 0), constraints=[0])
