"""Times every public feature through each interface, at a usual size and at ten times that.

    python benchmarks/sweep.py

The usual size is 7 dimensions and 90 results, of a Griewank function at uniform points. Each cell
has the seconds of the first call, which compiles whatever is new, and the mean of the next few.
It has no peer: it is for finding what costs more than its job needs.
"""

import itertools
import tempfile
from pathlib import Path

import common
import jax
import numpy as np
import optuna
from common import rounded
from contenders import timed
from matplotlib import pyplot

import jaxbo
from jaxbo import plot, problems

SIZES = {"usual": (7, 90), "tenfold": (70, 900)}
KEY = jax.random.key(7)


def core(f, xs, ys, folder):
    empty = jaxbo.init(f.space, KEY, len(xs) + 20)
    state = jaxbo.add(empty, xs, ys)
    yield "init", lambda: jaxbo.init(f.space, KEY, len(xs) + 20)
    yield "add", lambda: jaxbo.add(empty, xs, ys)
    yield "step, with a fresh fit", lambda: jaxbo.step(state, KEY)
    yield "observe and best", lambda: jaxbo.best(jaxbo.observe(state, xs[0] / 2, 1.0))
    yield "run, 10 steps", lambda: jaxbo.run(state, f, KEY, 10)
    yield "predict, at n points", lambda: jaxbo.predict(state, xs)
    yield "recommend", lambda: jaxbo.recommend(state, KEY)
    yield "grow", lambda: jaxbo.grow(state, 4 * len(xs))
    two = jaxbo.init(f.space, KEY, len(xs), objectives=2, on_full="evict")
    two = jaxbo.add(two, xs, np.stack([ys, xs[:, 0]], axis=1))
    yield "pareto_front", lambda: jaxbo.pareto_front(two)
    yield "observe, evicting from a front", lambda: jaxbo.observe(two, xs[0] / 2, [1.0, 1.0])


def filled(space, results, **options):
    study = jaxbo.Study(space, **options)
    study.add_many(list(results))
    return study


def trial_of(study, f):
    return lambda: study.optimize(f, 1, progress=False)


def study(f, xs, ys, folder):
    results, names = list(zip(xs, ys, strict=True)), itertools.count()
    yield "add_many, to a file", lambda: filled(f.space, results, path=folder / f"{next(names)}.db")
    yield "reopen", lambda: jaxbo.Study(f.space, path=folder / "0.db").trials
    one = filled(f.space, results, path=folder / "one.db")
    yield "a trial, with a file", trial_of(one, f)
    yield "ask(4)", lambda: [one.cancel(trial) for trial in one.ask(4)]
    yield "enqueue", lambda: one.enqueue(xs[0])
    yield "predict, at n points", lambda: one.predict(xs)
    yield "recommend", one.recommend
    yield "to_dataframe", one.to_dataframe
    table = one.to_dataframe().query("state == 'complete'")
    yield "add_many, from a DataFrame", lambda: jaxbo.Study(f.space).add_many(table)
    yield "diagnostics", one.diagnostics
    for name in ("convergence", "importance", "slices", "diagnostics"):
        yield f"plot.{name}", lambda name=name: drawn(getattr(plot, name)(one))
    tied = filled(f.space, ((x, 0.0) for x in xs), method=jaxbo.Random())
    yield (
        "a trial with patience, all tied",
        lambda: tied.optimize(lambda x: 0.0, 1, patience=10**6, progress=False),
    )
    options = {"budget": len(xs), "method": jaxbo.Random(), "progress": False}
    yield "minimize, n random trials", lambda: jaxbo.minimize(f, f.space, **options)


def drawn(axes):
    figure = np.ravel(axes)[0].figure
    figure.canvas.draw()
    pyplot.close(figure)


def methods(f, xs, ys, folder):
    names = ["MSR", "DSP", "TuRBO", "Bounce", "Neural", "TPE", "Grid", "Random"]
    for name in names:
        one = filled(f.space, zip(xs, ys, strict=True), method=getattr(jaxbo, name)())
        yield f"a trial of {name}", trial_of(one, f)


def goals(f, xs, ys, folder):
    def told(space, points, g, **options):
        one = jaxbo.Study(space, **options)
        for point in points:
            one.add(point, **g(point))
        return trial_of(one, g)

    def limited(x):
        return {"value": f(x), "constraints": x[:3] - 0.7}

    def two(x):
        return {"value": (f(x), x.sum())}

    def mixed(p):
        return {"value": f(p["x"]) + p["n"] + p.get("child", 0)}

    yield "a trial with 3 constraints", told(f.space, xs, limited, constraints=3)
    yield "a trial with 2 objectives", told(f.space, xs, two, direction=["minimize"] * 2)
    linear = [jaxbo.Linear({"x": 1.0}, high=f.dim / 4)]
    yield (
        "a trial with a linear constraint",
        told(f.space, xs / 4, lambda x: {"value": f(x)}, linear=linear),
    )
    space = {"x": f.space, "n": jaxbo.Int(0, 9), "c": jaxbo.Choice(["a", "b"])}
    space["child"] = jaxbo.Float(0, 1, when={"c": "b"})
    points = ({"x": x, "n": i % 10, "c": "b", "child": x[0]} for i, x in enumerate(xs))
    yield "a trial in a conditional space", told(space, points, mixed)


def sampler(f, xs, ys, folder):
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = {f"x{i}": optuna.distributions.FloatDistribution(0, 1) for i in range(f.dim)}
    one = optuna.create_study(sampler=jaxbo.optuna.Sampler())
    points = (dict(zip(space, x, strict=True)) for x in xs.tolist())
    one.add_trials(
        optuna.create_trial(params=p, distributions=space, value=float(y))
        for p, y in zip(points, ys, strict=True)
    )

    def objective(trial):
        return float(f(np.array([trial.suggest_float(name, 0, 1) for name in space])))

    yield "a trial", lambda: one.optimize(objective, 1)


def measure(call):
    def seconds():
        return timed(lambda: jax.block_until_ready(call()))[1]

    first, later = seconds(), []
    while len(later) < 8 and sum(later) < 1:
        later.append(seconds())
    return [rounded(first, 2), rounded(np.mean(later), 2)]


def main():
    parts = {part.__name__: part for part in (core, study, methods, goals, sampler)}
    parser = common.parser(__doc__, peers=False)
    parser.add_argument("--parts", type=common.listed(), default=",".join(parts), help="to run")
    parser.add_argument("--out", type=Path, default=common.RESULTS / "sweep.json", help="JSON file")
    args, found = parser.parse_args(), {}
    for (size, (d, n)), part in itertools.product(SIZES.items(), args.parts):
        f, xs = problems.griewank(d, seed=7), np.random.default_rng([7, d]).random((n, d))
        with tempfile.TemporaryDirectory() as folder:
            for name, call in parts[part](f, xs, np.array([f(x) for x in xs]), Path(folder)):
                found.setdefault(f"{part}: {name}", {})[size] = cell = measure(call)
                print(size, part, name, *cell, flush=True)
    common.save(args.out, {"hardware": common.hardware(), "seconds": found})
    rows = [[name, *itertools.chain(*cells.values())] for name, cells in found.items()]
    common.print_table(["Feature", "Usual, first", "then", "Tenfold, first", "then"], rows)


if __name__ == "__main__":
    main()
