"""The sampler in real worker processes, one of which is killed while it runs a trial."""

import json

import pytest
from scale_programs import python

pytest.importorskip("optuna")

WORKERS = """
import json, os, signal, sys, time
import optuna_workers as example

def objective(trial, inner=example.objective):
    value = inner(trial)
    if trial.number == 15:
        os.kill(os.getpid(), signal.SIGKILL)
    return value

example.objective, example.TRIALS = objective, 40
if __name__ == "__main__":
    workers = example.start(sys.argv[1])
    for worker in workers:
        worker.join()
    study = example.open_study(sys.argv[1])
    while study.trials[15].state.name == "RUNNING":  # The others may have ended too soon to notice.
        time.sleep(1)
        example.optuna.storages.fail_stale_trials(study)
    study.optimize(objective, n_trials=len(study.get_trials(states=[4])))
    trials = [(t.state.name, t.value, *t.params.values()) for t in study.trials]
    print(json.dumps([sorted(worker.exitcode for worker in workers), trials]))
"""

TUNE = """
import json, os, pathlib, signal, sys
import ray_tune as example

folder = pathlib.Path(sys.argv[1])

def train(config):
    calls = folder / "calls"
    with calls.open("a") as file:
        file.write(json.dumps(config) + "\\n")
    if len(calls.read_text().splitlines()) >= 13 and not (folder / "killed").exists():
        (folder / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return {"loss": (config["dropout"] - 0.2) ** 2 + (config["lr"] ** 0.25 - 0.2) ** 2}

example.start(folder)
results = example.search(train, folder / "results", trials=22)
best = results.get_best_result().metrics["loss"]
print("\\n" + json.dumps([len(results), results.num_errors, best]))
"""

# Python loads this into every process that Ray starts.
LOOPBACK_ONLY = """
import os, sys

def guard(event, arguments):
    if event == "socket.getaddrinfo" or event == "socket.connect" and type(arguments[1]) is tuple:
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in (None, "127.0.0.1", "::1", "localhost", os.uname().nodename):
            with open(os.path.join(os.path.dirname(__file__), "outside"), "a") as file:
                print(host, file=file)
            raise OSError(f"{host} is not loopback")

sys.addaudithook(guard)
"""


def test_workers_share_optunas_storage(tmp_path):
    (script := tmp_path / "workers.py").write_text(WORKERS)
    exits, trials = json.loads(python(script, f"sqlite:///{tmp_path}/study.db"))
    assert exits == [-9, 0, 0, 0]
    complete = [trial[1:] for trial in trials if trial[0] == "COMPLETE"]
    points = [tuple(trial[1:]) for trial in complete]
    assert trials[15][0] == "FAIL" and tuple(trials[15][2:]) in points
    assert len(set(points)) == len(points) >= 40
    assert min(complete)[0] < 0.005


def test_ray_tune(tmp_path):
    pytest.importorskip("ray.tune")
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    printed = python("-c", TUNE, tmp_path, path=[tmp_path], RAY_LOG_TO_DRIVER="0")
    count, errors, best = json.loads(next(s for s in printed.splitlines() if s.startswith("[22")))
    calls = (tmp_path / "calls").read_text().splitlines()
    assert (count, errors, len(set(calls))) == (22, 0, 22) and len(calls) > 22
    assert best < 0.002
    assert not (tmp_path / "outside").exists()
