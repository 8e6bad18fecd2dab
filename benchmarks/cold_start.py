"""Wall time of a whole fresh process that makes 100 evaluations of Hartmann-6.

    python benchmarks/cold_start.py --peer-python .venv-peers/bin/python

Times `jaxbo.minimize` with no compilation cache, the same with JAX's persistent cache warm (only
JAX_COMPILATION_CACHE_DIR is set), and Optuna's GPSampler, from launch to exit. The three take turns
after one untimed round, which fills the cache; figures are medians. Each process gets the
objective's values through a pipe, so that Optuna's imports neither jax nor jaxbo.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import common
import numpy as np
from common import rounded
from contenders import timed
from remote import Remote, plain_environment

from jaxbo import problems

OBJECTIVE = """
import sys
budget = int(sys.argv[1])
def f(x):
    print(*map(float, x), flush=True)
    return float(input())
"""
JAXBO = """
import jaxbo, numpy as np
jaxbo.minimize(f, jaxbo.Box(np.zeros(6), np.ones(6)), budget=budget, seed=0, progress=False)
"""
OPTUNA = """
import optuna
optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
study.optimize(lambda t: f([t.suggest_float(f"x{i}", 0, 1) for i in range(6)]), n_trials=budget)
assert "jax" not in sys.modules
"""


def run(python, program, settings, budget):
    """Run a program to its end, answering each point that it prints; return the best value."""
    f, ys = problems.hartmann6(), []
    with subprocess.Popen(
        [python, "-c", OBJECTIVE + program, str(budget)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=plain_environment(**settings),
    ) as process:
        for line in process.stdout:
            ys.append(float(f(np.array(line.split(), float))))
            print(ys[-1], file=process.stdin, flush=True)
    if process.returncode or len(ys) != budget:
        sys.exit(f"{python} ended with status {process.returncode} after {len(ys)} evaluations")
    return min(ys)


def main():
    parser = common.parser(__doc__)
    add = parser.add_argument
    add("--budget", type=int, default=100, help="evaluations in each process")
    add("--repeats", type=int, default=5, help="timed rounds")
    add("--out", type=Path, default=common.RESULTS / "cold-start.json", help="JSON file")
    args = parser.parse_args()
    common.leave_the_gpu_free()
    versions = {}
    for kind, python in [("Jaxbo", sys.executable), ("Optuna", args.peer_python)]:
        with Remote(python, kind, {}) as remote:
            versions[kind], _ = remote.call("describe")

    with tempfile.TemporaryDirectory() as cache:
        entrants = {
            "Optuna GP": (args.peer_python, OPTUNA, {}),
            "jaxbo, no cache": (sys.executable, JAXBO, {}),
            "jaxbo, warm cache": (sys.executable, JAXBO, {"JAX_COMPILATION_CACHE_DIR": cache}),
        }
        times, best = {name: [] for name in entrants}, {}
        for repeat in range(1 + args.repeats):
            for name, entrant in entrants.items():
                best[name], seconds = timed(run, *entrant, args.budget)
                if repeat:
                    times[name].append(rounded(seconds))

    setting = {"hardware": common.hardware(), "versions": versions, "budget": args.budget}
    common.save(args.out, setting | {"seconds": times, "best": best})
    optuna = median(times["Optuna GP"])
    rows = [
        [name, f"{median(seconds):.2f}", f"{median(seconds) / optuna:.2f}", f"{best[name]:.3f}"]
        for name, seconds in times.items()
    ]
    common.print_table(["Process", "Seconds", "Share of Optuna's time", "Best value"], rows)


if __name__ == "__main__":
    main()
