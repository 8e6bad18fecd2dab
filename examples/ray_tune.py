"""Ray Tune runs the trials, and jaxbo chooses them, through Tune's Optuna search.

    pip install ".[optuna]" "ray[tune]"
    python examples/ray_tune.py

This starts Ray on loopback. To use a cluster, call `ray.init(address="auto")` in place of `start`.
"""

import math
import os
import site
import tempfile
from pathlib import Path
from unittest import mock

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this means loopback only.

import ray
from ray import tune
from ray.tune.search.optuna import OptunaSearch

import jaxbo

SPACE = {"lr": tune.loguniform(1e-5, 1e-1), "dropout": tune.uniform(0, 0.8)}


def train(config):  # Train your model here.
    return {"loss": (math.log10(config["lr"]) + 3) ** 2 + 4 * (config["dropout"] - 0.2) ** 2}


def start(folder):
    # Even with usage statistics off, Ray asks the clouds' metadata servers where it is running,
    # unless it finds this file in its home folder.
    Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with mock.patch.dict(os.environ, HOME=str(folder), PYTHONUSERBASE=site.getuserbase()):
        ray.init(address="local", num_cpus=2, include_dashboard=False)


def search(trainable, folder, trials=24):
    options = tune.TuneConfig(
        search_alg=OptunaSearch(sampler=jaxbo.optuna.Sampler()),
        metric="loss",
        mode="min",
        num_samples=trials,
        max_concurrent_trials=2,
        reuse_actors=True,
    )
    # A trial whose worker dies is run once more.
    retry = tune.FailureConfig(max_failures=1)
    running = tune.RunConfig(storage_path=str(folder), failure_config=retry, verbose=0)
    return tune.Tuner(trainable, param_space=SPACE, tune_config=options, run_config=running).fit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        start(folder)
        best = search(train, folder).get_best_result()
        ray.shutdown()
    print(f"best: {best.metrics['loss']:.2g} at {best.config}")
