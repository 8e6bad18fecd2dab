"""Four processes share one Optuna study. Kill any of them, or all, and run it again to go on.

    python examples/optuna_workers.py [DATABASE_URL]

On a cluster, start `work` on each machine with the URL of a PostgreSQL or MySQL database.
"""

import math
import multiprocessing
import sys
import time

import optuna
from optuna.trial import TrialState

import jaxbo

WORKERS, TRIALS = 4, 60


def objective(trial):
    lr = trial.suggest_float("lr", 1e-5, 1e-1, log=True)
    dropout = trial.suggest_float("dropout", 0, 0.8)
    time.sleep(0.3)  # Train your model here.
    return (math.log10(lr) + 3) ** 2 + 4 * (dropout - 0.2) ** 2


def open_study(url):
    # A trial whose heartbeat stops is failed, and its point is tried once more.
    storage = optuna.storages.RDBStorage(
        url,
        heartbeat_interval=2,
        grace_period=10,
        heartbeat_stale_trial_callback=optuna.storages.RetryHeartbeatStaleTrialCallback(1),
    )
    return optuna.create_study(
        study_name="example", storage=storage, load_if_exists=True, sampler=jaxbo.optuna.Sampler()
    )


def work(url):
    enough = optuna.study.MaxTrialsCallback(TRIALS, states=[TrialState.COMPLETE])
    open_study(url).optimize(objective, callbacks=[enough])


def start(url):
    open_study(url)  # One process makes the tables.
    # JAX has threads, so a process must not be forked.
    context = multiprocessing.get_context("spawn")
    workers = [context.Process(target=work, args=(url,)) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    return workers


if __name__ == "__main__":
    url = sys.argv[1] if len(sys.argv) > 1 else "sqlite:///example.db"
    for worker in start(url):
        worker.join()
    study = open_study(url)
    print(f"best of {len(study.trials)} trials: {study.best_value:.2g} at {study.best_params}")
