"""What does a `Study` cost: over the core, in its file, and beside Optuna's GPSampler?

    python benchmarks/study_speed.py --peer-python .venv-peers/bin/python

overhead    `ask` and `tell` in memory against eager `step` and `observe`, from 50 results. The two
            take turns; medians over passes of 20. `Random()` shows the difference without the
            noise of the model's time.
storage     `tell`, and `ask` with `tell`, of `Random()` at 100 and at 10,000 trials, with a file
            and without. The four studies take turns; medians of 20.
suggestion  The default method and GPSampler from the same 50 or 200 results, in 5 and in 12 mixed
            parameters; the mean of 20 rounds of `ask` and `tell`.

Compilation and the objective are left out. Each part replaces its own entry in --out.
"""

import json
import tempfile
from itertools import islice, product
from pathlib import Path

import common
import numpy as np
from common import SUGGESTIONS, rounded
from contenders import CoreTuner, JaxboTuner, local, play, portable, timed
from remote import Remote
from tuning_tasks import digits

import jaxbo
from jaxbo import Choice, Float, Int
from jaxbo.study.values import Values

# Each option equals its index, so the core and a Study can share a history.
SMALL = digits.SPACE | {"activation": Choice([0, 1, 2])}
LARGE = SMALL | {
    "dropout": Float(0.0, 0.5),
    "momentum": Float(0.5, 0.99),
    "epsilon": Float(1e-9, 1e-3, log=True),
    "width": Int(16, 512, log=True),
    "warm_up": Int(0, 10),
    "optimiser": Choice([0, 1, 2, 3]),
    "normalise": Choice([0, 1]),
}
STORED = (100, 10_000)


def problem(space, n):
    """`common.history` carried over to a mixed space: an objective, and n (params, value) pairs."""
    values = Values(space)
    on_cube, us, _ = common.history(len(space), n)

    def f(params):
        point = values.point({name: np.asarray(value).item() for name, value in params.items()})
        return float(on_cube(values.codec.encode(point)))

    return f, [(params, f(params)) for params in (values.params(values.decode(u)) for u in us)]


def mean_ms(call, space, f, results):
    """The mean time of a round, after one that warms up."""
    call("start", portable(space), 0, results)
    return 1e3 * np.mean([seconds for _, seconds in islice(play(call, f), 1, 1 + SUGGESTIONS)])


def overhead(args):
    task = SMALL, *problem(SMALL, 50)
    for label, method in (("Random()", jaxbo.Random()), ("default", None)):
        pair = local(CoreTuner(method)), local(JaxboTuner(method))
        passes = [[mean_ms(call, *task) for call in pair] for _ in range(1 + args.repeats)]
        core, study = np.transpose(passes[1:])
        yield {
            "Method": label,
            "step + observe, ms": np.median(core),
            "ask + tell, ms": np.median(study),
            "Added, ms": np.median(study - core),
        }


def storage(args):
    def one_round(tuner):
        asking, telling = timed(tuner.ask)[1], timed(tuner.tell, 1.0)[1]
        return telling, asking + telling

    results, tuners = problem(SMALL, max(STORED))[1], {}
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        for where, n in product(("file", "memory"), STORED):
            path = Path(folder, f"{n}.db") if where == "file" else None
            tuners[where, n] = JaxboTuner(jaxbo.Random(), path)
            tuners[where, n].start(portable(SMALL), 0, results[:n])
        rounds = [[one_round(tuner) for tuner in tuners.values()] for _ in range(1 + SUGGESTIONS)]
    for (where, n), (tell, both) in zip(tuners, 1e3 * np.median(rounds[1:], axis=0), strict=True):
        yield {"Kept in": where, "Trials": n, "tell, ms": tell, "ask + tell, ms": both}


def suggestion(args):
    ours = local(JaxboTuner())
    for space, n in product((SMALL, LARGE), (50, 200)):
        task = space, *problem(space, n)
        mean_ms(ours, *task)  # Compiles all that the timed pass will reach.
        fast = mean_ms(ours, *task)
        with Remote(args.peer_python, "OptunaTuner", {}) as remote:
            versions, slow = remote.call("describe")[0], mean_ms(remote.call, *task)
        yield {
            "Parameters": len(space),
            "n": n,
            "jaxbo, s": fast / 1e3,
            "Optuna GP, s": slow / 1e3,
            "Speed-up": slow / fast,
            "Optuna": versions["optuna"],
        }


def main():
    parts = {part.__name__: part for part in (overhead, storage, suggestion)}
    parser = common.parser(__doc__)
    add = parser.add_argument
    add("--parts", type=common.listed(), default=",".join(parts), help="which to run")
    add("--repeats", type=int, default=9, help="timed passes for the overhead")
    add("--folder", type=Path, default=".", help="on the disk to measure; gets temporary files")
    add("--out", type=Path, default=common.RESULTS / "study-speed.json", help="JSON file")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"unknown parts {sorted(unknown)}: choose from {list(parts)}")
    saved = json.loads(args.out.read_text()) if args.out.exists() else {}
    setting = {"hardware": common.hardware(), "versions": JaxboTuner().describe()}
    for name in args.parts:
        rows = [
            {key: rounded(v, 3) if isinstance(v, float) else v for key, v in row.items()}
            for row in parts[name](args)
        ]
        saved[name] = setting | {"rows": rows}
        common.save(args.out, saved)
        common.print_table(rows[0], [row.values() for row in rows])


if __name__ == "__main__":
    main()
