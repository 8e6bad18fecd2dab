"""Many studies at once, a trial through Optuna, and long and wide studies.

    python benchmarks/scale.py studies optuna large --peer-python .venv-peers/bin/python

studies  1,024 Hartmann-6 studies of 64 evaluations: in one jit(vmap(run)), the same sharded over
         one CPU device per core, one jitted study after another, and with Optuna's GPSampler.
         Times include compilation, but not imports. Then 20 repeats of a batch at capacity 256.
optuna   A whole trial of Optuna's ask and tell, with jaxbo's sampler and with GPSampler, from 200
         results. The mean of 20, after one that compiles.
large    A suggestion of `Study` from many results, or in many dimensions. The mean of 16, which
         is one cycle of fits, after one that compiles. Then the time that a refusal takes.

Each contender runs alone in a fresh process.
"""

import os
import sys
from itertools import islice
from pathlib import Path
from statistics import mean

import common
import numpy as np
from common import SUGGESTIONS, rounded
from contenders import play, timed
from remote import Remote

import jaxbo
from jaxbo import problems

EVALUATIONS, PEER_STUDIES = 64, 10


def with_error(values):
    return f"{np.mean(values):.3f} ± {np.std(values) / len(values) ** 0.5:.3f}"


def studies(args):
    found, f = {}, problems.hartmann6()
    with Remote(args.peer_python, "Optuna", {}, memory_gb=8) as remote:
        runs = []
        for seed in range(PEER_STUDIES):
            remote.call("reseed", seed)
            remote.call("load", np.zeros((0, f.dim)), [])
            runs.append(np.array(list(islice(play(remote.call, f), EVALUATIONS))))
    seconds = np.median([run[:, 1].sum() for run in runs])  # The first also imports PyTorch.
    found["Optuna's GPSampler"] = seconds, [run[:, 0].min() for run in runs]
    cores = len(os.sched_getaffinity(0))
    for name, how, devices in [
        ("One jitted study after another", "loop", 1),
        ("jit(vmap(run))", "vmap", 1),
        ("jit(vmap(run)), sharded", "vmap", cores),
    ]:
        with Remote(sys.executable, "ManyStudies", {"devices": devices}) as remote:
            best, seconds = remote.call("run", how, args.studies, EVALUATIONS, EVALUATIONS)
        found[name] = seconds / args.studies, best
    with Remote(sys.executable, "ManyStudies", {"devices": 1}) as remote:
        repeats = [remote.call("run", "vmap", 8, 256, 256, timeout=120)[1] for _ in range(20)]
    peer = found["Optuna's GPSampler"][0]
    rows = [
        [
            name,
            f"{seconds:.3g}",
            f"{peer / seconds:.0f}×",
            common.quartiles(best, 5),
            with_error(best),
        ]
        for name, (seconds, best) in found.items()
    ]
    rows.append([f"{len(repeats)} repeats at capacity 256", f"{np.median(repeats) / 8:.3g}"])
    return ["How", "Seconds per study", "Ratio", "Best value", "Its mean"], rows


def suggestions(python, kind, problem, count):
    """The mean seconds of `count`, the seconds of the first, and the peak memory in GB."""
    f, xs, ys = problem
    with Remote(python, kind, {}, memory_gb=20) as remote:
        remote.call("load", xs, ys)
        first, *rest = (seconds for _, seconds in islice(play(remote.call, f), 1 + count))
        return mean(rest), first, remote.update_peak()


def optuna(args):
    rows = []
    for d in (6, 60):
        theirs, ours = (
            suggestions(python, kind, common.history(d, 200), SUGGESTIONS)[0]
            for python, kind in [(args.peer_python, "Optuna"), (sys.executable, "JaxboSampler")]
        )
        rows.append([d, 200, rounded(theirs, 3), rounded(ours, 3), f"{theirs / ours:.1f}×"])
    return ["d", "n", "GPSampler, s", "jaxbo, s", "Ratio"], rows


def large(args):
    rows = []
    for d, n in [(6, 2100), (6, 10_000), (6, 100_000), (60, 2100), (60, 10_000), (60_000, 100)]:
        figures = suggestions(sys.executable, "JaxboBox", common.history(d, n), 16)
        rows.append([d, n, *(rounded(figure, 2) for figure in figures)])

    def refusal():
        try:
            jaxbo.Study(jaxbo.Box(np.zeros(60_000), 1.0), budget=10**6)
        except ValueError as error:
            return str(error)

    message, seconds = timed(refusal)
    print(f"Refused in {seconds:.2g} s: {message}")
    return ["d", "n", "Seconds per suggestion", "The first", "Peak GB"], rows


def main():
    parts, parser = {f.__name__: f for f in (studies, optuna, large)}, common.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--studies", type=int, default=1024, help="in the batch")
    parser.add_argument("--out", type=Path, default=common.RESULTS, help="a folder")
    args = parser.parse_args()
    common.leave_the_gpu_free()
    for part in args.parts:
        header, rows = parts[part](args)
        common.print_table(header, rows)
        table = [dict(zip(header, row, strict=False)) for row in rows]
        common.save(args.out / f"scale-{part}.json", {"hardware": common.hardware(), "rows": table})


if __name__ == "__main__":
    main()
