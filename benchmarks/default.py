"""The default method against its targets and its ablations: the tables of docs/default.md.

    python benchmarks/default.py --data FOLDER --peer-python .venv-peers/bin/python

Runs are those of quality.py. Stored ones are reused, and missing ones are made unless --stored.
Methods are compared on the same seeds, which on the suite means the same instances.
"""

import argparse
from pathlib import Path

import common
import numpy as np
import quality
import suite
from matplotlib.colors import TABLEAU_COLORS
from scipy import stats
from variants import ABLATIONS, BOX_ABLATIONS

from jaxbo import plot

SHORT = 128  # evaluations on the suite from 20 dimensions up
GPS = ["MSR+centre", "DSP+centre"]
ROBOT = dict.fromkeys([*GPS, "TuRBO+centre", "cma-es+centre", "cma-es-narrow+centre"], 400)
# problem: its number of seeds, and each method's budget
REAL = {
    "lasso-dna": (5, dict.fromkeys(["Auto", "Auto-no-centre", "MSR+centre"], 500)),
    "rover": (20, dict.fromkeys(["Auto", "Auto-no-centre", "MSR+centre"], 500)),
    "ant": (3, {"Auto": 200} | ROBOT),
    "humanoid": (3, {"Auto": 200} | ROBOT),
}


def dim(name):
    return suite.build(name, 0)[0].dim


def runs(name, method, seeds, budget, args):
    """Each seed's best value so far, (seeds, budget); None if --stored and some are missing."""
    path = quality.file_of(name, args.results)
    missing = [s for s in range(seeds) if (method, s, budget) not in quality.read(path)]
    if missing and args.stored:
        return None
    options = argparse.Namespace(**vars(args), budget=budget)
    quality.work([(name, path, method, seed) for seed in missing], options)
    stored = quality.read(path)
    return np.array([quality.best_so_far(stored[method, s, budget]) for s in range(seeds)])


def each(name, budgets, seeds, args):
    found = {m: runs(name, m, seeds, budget, args) for m, budget in budgets.items()}
    return {method: best for method, best in found.items() if best is not None}


def interval(values):
    """The mean and the ends of its 95% interval."""
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return np.mean(values) + np.array([0, -half, half])


def versus(ours, theirs):
    """The paired difference; negative where ours is better."""
    return "{:+.2g} ({:+.2g}, {:+.2g})".format(*interval(ours - theirs))


def real(args):
    found, rows = {name: each(name, REAL[name][1], REAL[name][0], args) for name in REAL}, []
    for name, methods in found.items():
        for method, best in methods.items():
            marks = (250, 500) if best.shape[1] == 500 else (200, 400)
            cells = [f"{np.median(best[:, n - 1]):.4g} at {n}" for n in marks if n <= best.shape[1]]
            ours = methods.get("Auto", best)
            n = min(ours.shape[1], best.shape[1]) - 1
            rows.append([name, method, ", ".join(cells), versus(ours[:, n], best[:, n])])
    common.print_table(["Problem", "Method", "Median", "Auto less it"], rows)
    return found


def wide(names, baselines, seeds, args):
    rows, found = [], {}
    for name in names:
        peers = [m for m in baselines if m in GPS or dim(name) <= 100]
        found[name] = methods = each(name, dict.fromkeys(["Auto", *peers], SHORT), seeds, args)
        if methods.keys() >= {"Auto", "MSR+centre"}:
            ours, last = methods["Auto"], {m: np.median(b[:, -1]) for m, b in methods.items()}
            target = min(value for method, value in last.items() if method != "Auto")
            reached = np.flatnonzero(np.median(ours, axis=0) <= target)
            cells = [f"{last[m]:.3g}" if m in last else "" for m in ("Auto", *baselines)]
            gap = versus(ours[:, -1], methods["MSR+centre"][:, -1])
            rows.append([name, *cells, reached[0] + 1 if len(reached) else "never", gap])
    common.print_table(["Problem", "Auto", *baselines, "Auto matches at", "Auto less MSR"], rows)
    return found


def narrow(names, args):
    methods, ranks, rows = ["Auto", "optuna-gp", "bayes-opt"], [], []
    for name in names:
        found = each(name, dict.fromkeys([*methods, "MSR"], 50), 6, args)
        if len(found) > len(methods):
            ranks.extend(stats.rankdata([found[m][:, -1] for m in methods], axis=0).T)
            cells = [f"{np.median(best[:, -1]):.3g}" for best in found.values()]
            rows.append([name, *cells, versus(found["Auto"][:, -1], found["MSR"][:, -1])])
    means = [f"{np.mean(r):.2f} ± {stats.sem(r):.2f}" for r in np.transpose(ranks)]
    common.print_table(["Problem", *methods, "MSR", "Auto less MSR"], [*rows, ["Rank", *means]])


def ablations(variants, names, seeds, real, args):
    """How many times further from the optimum than the default each is, over problems and seeds.

    And on each problem of `real`, its value less the default's after 250 evaluations, or 200.
    """
    rows = []
    for variant in variants:
        logs, cells = {}, []
        for name in names:
            pair = each(name, dict.fromkeys(["Auto", variant], SHORT), seeds, args)
            if len(pair) == 2:
                ours, theirs = (
                    suite.regret(name, b[:, [SHORT // 2 - 1, -1]]) for b in pair.values()
                )
                logs[name] = np.log(theirs / ours)
        if not logs:
            continue
        for column in np.concatenate([*logs.values()]).T:
            cells.append("{:.2f} ({:.2f}, {:.2f})".format(*np.exp(interval(column))))
        worst = max(logs, key=lambda name: logs[name][:, 1].mean())
        cells.append(f"{worst}, {np.exp(logs[worst][:, 1].mean()):.2g}")
        for name in real:
            count, budgets = REAL[name]
            n = min(budgets["Auto"], 250)
            pair = each(
                name, {variant: budgets.get(variant, n), "Auto": budgets["Auto"]}, count, args
            )
            cells.append(versus(*(b[:, n - 1] for b in pair.values())) if len(pair) == 2 else "")
        rows.append([variant, *cells])
    common.print_table(["Variant", f"At {SHORT // 2}", f"At {SHORT}", "Most on", *real], rows)


def draw(found, path):
    from paper import panels, save

    shown = {name: methods for name, methods in found.items() if methods}
    figure, axes = panels(len(shown) // 3 + 1, 3)
    names = dict.fromkeys(method for methods in shown.values() for method in methods)
    colours = dict(zip(names, TABLEAU_COLORS, strict=False))
    handles = {}
    for ax, (name, methods) in zip(axes, shown.items(), strict=False):
        ax.set_prop_cycle(color=[colours[method] for method in methods])
        plot.convergence(methods, ax=ax).set(title=name, ylabel="Best value")
        ax.get_legend().remove()
        handles |= dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
        low = min(np.percentile(best[:, -1], 25) for best in methods.values())
        high = max(
            np.median(methods["MSR+centre"][:, 19]),
            *(np.median(b[:, -1]) for b in methods.values()),
        )
        ax.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
    axes[-1].legend(handles.values(), handles, loc="center", frameon=False)
    for ax in axes[len(shown) :]:
        ax.set_axis_off()
    save(figure, path)


def main():
    parser = common.parser(__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=".", help="folder with the problems' data")
    add("--results", type=Path, default=common.RESULTS, help="folder of stored runs")
    add("--stored", action="store_true", help="run nothing, and leave out what is missing")
    add("--plot", type=Path, metavar="FILE", help="draw the curves to this PNG")
    args = parser.parse_args()
    used, aside = (
        [n for n in part if dim(n) >= 20] for part in (suite.DEVELOPMENT, suite.SET_ASIDE)
    )
    found = real(args) | wide(aside, [*GPS, "optuna-gp+centre"], 5, args)
    narrow([name for name in suite.SET_ASIDE if name not in aside], args)
    wide(used, ["MSR+centre"], 5, args)
    ablations(ABLATIONS, [name for name in used if dim(name) <= 100], 16, ["rover"], args)
    ablations(
        BOX_ABLATIONS, [name for name in used if dim(name) > 100], 12, ["lasso-dna", "ant"], args
    )
    if args.plot:
        draw(found, args.plot)


if __name__ == "__main__":
    main()
