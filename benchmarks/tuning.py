"""Who tunes best in 50 trials? jaxbo, Optuna and bayesian-optimization on five mixed-space tasks.

    python benchmarks/tuning.py --peer-python .venv-peers/bin/python

Methods are jaxbo (a Study's default), optuna-tpe, optuna-gp, bayes-opt-batched, random (Optuna's
RandomSampler), and jaxbo's other methods by name, such as TuRBO. The tasks are in tuning_tasks.py.
bayes-opt-batched is bayesian-optimization with one change, for speed: its acquisition's maximiser
scores a generation at a time. bayes-opt is the unchanged library, which takes minutes for a run.

Each finished run is appended to one JSON-lines file, as the trials that improved on the best loss.
A stored run is reused unless --fresh names its method. Prints the median best loss per task, and
the mean rank: methods are ranked within each task and seed, with ties averaged.

To enter methods of your own under names of your own, with the same options:

    import jaxbo, tuning
    tuning.main({"msr-20": jaxbo.MSR(n_init=20)})
"""

import json
import sys
from contextlib import contextmanager
from itertools import islice, product
from pathlib import Path

import common
import numpy as np
from contenders import JaxboTuner, local, play, portable
from quality import best_so_far, improvements, write
from remote import Remote
from scipy.stats import rankdata, sem
from tuning_tasks import TASKS

import jaxbo

TRIALS = 50
PEERS = {
    "optuna-tpe": ("OptunaTuner", {"sampler": "TPESampler"}),
    "optuna-gp": ("OptunaTuner", {"sampler": "GPSampler"}),
    "bayes-opt": ("BayesOptTuner", {}),
    "bayes-opt-batched": ("BayesOptTuner", {"batched": True}),
    "random": ("OptunaTuner", {"sampler": "RandomSampler"}),
}


@contextmanager
def tuner(name, ours, python):
    """The `call` that `play` needs. One worker serves all of a peer's runs: it is slow to start."""
    if name in PEERS:
        with Remote(python, *PEERS[name]) as remote:
            yield remote.call
    else:
        yield local(JaxboTuner(ours[name] if name in ours else getattr(jaxbo, name)()))


def tune(call, task, seed):
    """One run, with the seconds that the tuner took."""
    space, loss = TASKS[task]
    call("start", portable(space), seed)
    ys, seconds = zip(*islice(play(call, lambda params: loss(**params)), TRIALS), strict=True)
    return {"budget": TRIALS, "seconds": round(sum(seconds), 2), "best": improvements(ys)}


def read(path):
    """The stored runs, by method, task and seed."""
    runs = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {(run["method"], run["task"], run["seed"]): run for run in runs}


def report(runs, methods, tasks, seeds):
    best = [best_so_far(runs[key])[-1] for key in product(methods, tasks, seeds)]
    best = np.reshape(best, (len(methods), len(tasks), len(seeds)))
    rows = []
    for method, losses, ranks in zip(methods, best, rankdata(best, axis=0), strict=True):
        cells = zip(np.median(losses, axis=1), ranks.mean(axis=1), strict=True)
        error = f" ± {sem(ranks, axis=None):.2f}" if ranks.size > 1 else ""
        overall = f"{ranks.mean():.2f}{error}"
        rows.append([method, *(f"{loss:.4g} ({rank:.1f})" for loss, rank in cells), overall])
    print(f"\nMedian best loss (mean rank) after {TRIALS} trials, over {len(seeds)} seeds:")
    common.print_table(["Method", *tasks, "Mean rank ± standard error"], rows)


def seeds(text):
    return range(*map(int, text.split(":", 1)))


def main(methods=None, argv=None):
    """Runs the benchmark. `methods` maps further names to jaxbo methods."""
    ours = {"jaxbo": None} | (methods or {})
    parser, names = common.parser(__doc__), common.listed()
    add = parser.add_argument
    usual = [name for name in (*ours, *PEERS) if name != "bayes-opt"]
    add("--methods", type=names, default=",".join(usual), help="see above")
    add("--tasks", type=names, default=",".join(TASKS), help="which to run")
    add("--seeds", type=seeds, default="10", help="how many, or START:STOP")
    add(
        "--fresh",
        type=names,
        metavar="METHODS",
        help="discard their runs on the chosen tasks and seeds",
    )
    add("--out", type=Path, default=common.RESULTS / "tuning.jsonl", help="file of stored runs")
    args = parser.parse_args(argv)
    runs = read(args.out)
    stale = set(product(args.fresh or [], args.tasks, args.seeds))
    missing = {
        method: [
            (task, seed)
            for task, seed in product(args.tasks, args.seeds)
            if (method, task, seed) in stale or (method, task, seed) not in runs
        ]
        for method in args.methods
    }
    known = {*ours, *PEERS, *jaxbo.__all__}
    if unknown := [m for m in args.methods if missing[m] and m not in known]:
        parser.error(f"unknown methods {unknown}")
    if unknown := [task for task in args.tasks if task not in TASKS]:
        parser.error(f"unknown tasks {unknown}: choose from {list(TASKS)}")
    if not args.seeds:
        parser.error("--seeds selects no seed")

    args.out.parent.mkdir(parents=True, exist_ok=True)
    if stale:
        write(args.out, [run for key, run in runs.items() if key not in stale], "w")
    for method in filter(missing.get, args.methods):
        with tuner(method, ours, args.peer_python) as call:
            for task, seed in missing[method]:
                run = {"method": method, "task": task, "seed": seed} | tune(call, task, seed)
                write(args.out, [run], "a")
                print(f"{task} {method} {seed}: {best_so_far(run)[-1]:.5g}", file=sys.stderr)
    report(read(args.out), args.methods, args.tasks, args.seeds)


if __name__ == "__main__":
    main()
