import multiprocessing
import random
import shutil
import signal
import sys
import time

import pytest
import study_workers as workers
from study_spaces import POINT, loss, quick, states
from study_workers import drain, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.db"


def test_100_kills_lose_no_acknowledged_trial(path):
    rng, acknowledged = random.Random(0), []
    for kill in range(100):
        process, pipe = start(workers.work_until_killed, path)
        assert pipe.recv() == "started"
        if kill % 4:  # The others may die while they create, open or recover the file.
            acknowledged.append(pipe.recv())
        time.sleep(rng.uniform(0, 0.015))
        process.kill()
        acknowledged += drain(process, pipe)
        assert process.exitcode == -signal.SIGKILL
    trials = quick(path=path).trials
    assert [(n, trials[n].params, trials[n].value) for n, _, _ in acknowledged] == acknowledged
    assert len({number for number, _, _ in acknowledged}) == len(acknowledged)
    assert not any(trial.owner for trial in trials if trial.state == "pending")


def test_four_processes_on_one_file_lose_and_double_nothing(path):
    barrier = multiprocessing.get_context("forkserver").Barrier(4)
    children = [start(workers.share, path, 100, barrier) for _ in range(4)]
    shares = [drain(*child)[0] for child in children]
    assert all(shares) and sorted(n for share in shares for n in share) == list(range(100))
    trials = quick(path=path).trials
    assert [trial.value for trial in trials] == [loss(trial.params) for trial in trials]
    assert len({tuple(trial.x) for trial in trials}) == len(trials) == 100
    assert list(path.parent.iterdir()) == [path]


def test_a_dead_workers_trial_is_retried_before_the_queue(path):
    drain(*start(workers.die_in_objective, path))
    study = quick(path=path)
    study.enqueue(POINT)
    assert states(study) == ["abandoned"] and not study._ledger.history.held.any()
    study.optimize(loss, total_trials=2)
    dead, retry, queued = study.trials
    assert (retry.params, retry.deaths, queued.params) == (dead.params, 1, POINT)
    assert list(path.parent.iterdir()) == [path]


def test_a_point_that_kills_three_processes_fails(path):
    for _ in range(4):
        drain(*start(workers.die_in_objective, path))
    study = quick(path=path)
    assert states(study) == ["abandoned", "abandoned", "failed", "abandoned"]
    first, second, third, fourth = (trial.params for trial in study.trials)
    assert first == second == third != fourth
    assert "died, 3 times" in study.trials[2].error


def test_a_live_workers_trial_is_left_alone_until_it_dies(path):
    process, pipe = start(workers.hang_in_objective, path)
    try:
        assert pipe.recv() == "running"
        study = quick(path=path)
        study.optimize(loss, 1)
        assert states(study) == ["pending", "complete"]
    finally:
        process.kill()
        drain(process, pipe)
    assert study.ask().params == study.trials[0].params


def test_a_second_study_in_the_same_process_leaves_a_running_trial_alone(path):
    study = quick(path=path)
    study.optimize(lambda params: states(quick(path=path)).count("pending"), 2)
    assert [trial.value for trial in study.trials] == [1, 1]


def lose_lock(path):
    (lock,) = path.parent.glob("*-worker-*")
    lock.unlink()


@pytest.mark.parametrize("cause", ["deleted", "copied"])
def test_a_trial_that_was_presumed_dead_keeps_its_result_and_is_not_retried(path, cause):
    def objective(params, trial):
        if trial.number == 0 and cause == "deleted":
            lose_lock(path)
        elif trial.number == 0:  # Closing any handle on a file frees the process's locks on it.
            shutil.copytree(path.parent, path.parent / "backup")
        seen.extend(drain(*start(workers.look, path)))
        return 0.125

    study, seen = quick(path=path), []
    study.optimize(objective, 2)
    assert seen == [["abandoned"], ["complete", "pending"]]
    first, second = study.trials
    assert (first.value, first.error) == (0.125, None) and first.params != second.params


def test_late_results_count_even_if_the_point_was_retried_and_given_up(path):
    def objective(params, trial):
        lose_lock(path)
        other = quick(path=path)
        if trial.number < 2:
            other.optimize(objective, 1)
        else:
            seen.extend(states(other))
        return trial.number

    study, seen = quick(path=path), []
    study.optimize(objective, 1)
    assert seen == ["abandoned", "abandoned", "failed"]
    assert [trial.value for trial in study.trials] == [0, 1, 2]


def test_a_bare_ask_stays_pending(path):
    drain(*start(workers.die_after_ask, path))
    study = quick(path=path)
    study.optimize(loss, 1)
    assert states(study) == ["pending", "complete"]
    assert study.tell(0, 0.0) == study.best


def test_a_file_size_limit_gives_a_clear_error_and_loses_nothing(path):
    *numbers, message = drain(*start(workers.fill_disk, path))
    assert "disk is full" in message and numbers
    assert [trial.number for trial in quick(path=path).trials] == numbers
