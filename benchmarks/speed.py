"""Seconds per suggestion of MSR (jaxbo), the default (auto), BoTorch and Optuna's GPSampler.

    python benchmarks/speed.py --peer-python .venv-peers/bin/python

Each contender runs alone, in a fresh process with no thread settings. It is given n results in d
dimensions and makes one suggestion to warm up. The figure is the mean of the next 20, each with
its fit and the report of its result, without the objective.

jaxbo plays the whole sequence twice; what the first pass takes longer is its compile time. A slow
peer stops after three suggestions, and slow BoTorch, which keeps nothing between them, needs no
warm-up. A suggestion that times out counts as the timeout and ends the cell, marked ≥.

Results are merged into --out as they arrive, so cells and contenders can be run one at a time.
"""

import json
import sys
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mean

import common
from common import SUGGESTIONS, rounded
from contenders import play
from remote import Failed, Remote, TimedOut

import jaxbo

OURS = {"jaxbo": jaxbo.MSR(), "auto": jaxbo.Auto()}
CELLS = "6x50,6x200,60x200,124x500,388x500,888x1000,6392x1000"
PEERS = {"botorch": "BoTorch, default", "botorch-msr": "BoTorch, MSR set-up", "optuna": "Optuna GP"}
FEWEST, PATIENCE = 3, 15.0  # A peer stops once it has made this many and spent this many seconds.
MATMUL_DIM = 6392


def summary(times):
    return {"seconds": rounded(mean(times)), "suggestions": len(times)}


def time_jaxbo(remote, f, xs, ys, timeout):
    def one_pass(limit):
        remote.call("load", xs, ys)
        steps = play(partial(remote.call, timeout=limit), f)
        return [seconds for _, seconds in islice(steps, 1 + SUGGESTIONS)]

    first, second = one_pass(timeout + 300), one_pass(timeout)
    result = summary(second[1:]) | {"compile_seconds": rounded(sum(first) - sum(second))}
    result["peak_gb"] = rounded(remote.update_peak())  # Before the matmul can add to it.
    if xs.shape[1] == MATMUL_DIM:
        result["matmul_seconds"] = rounded(remote.call("matmul_seconds", *xs.shape)[0])
    return result


def time_peer(remote, f, xs, ys, timeout, warm_starts):
    remote.call("load", xs, ys)
    steps, times = play(partial(remote.call, timeout=timeout), f), []
    try:
        _, first = next(steps)
        if first > PATIENCE / FEWEST and not warm_starts:
            times.append(first)
        while len(times) < FEWEST or (len(times) < SUGGESTIONS and sum(times) < PATIENCE):
            times.append(next(steps)[1])
        result = summary(times)
    except TimedOut:
        result = summary([*times, timeout]) | {"lower_bound": True}
    return result | {"peak_gb": rounded(remote.update_peak())}


def measure(name, python, problem, args):
    """One contender in one cell: its column's label and its result."""
    n, d = problem[1].shape
    label = PEERS.get(name, name)
    if name in OURS:
        kind, options, run = "Jaxbo", {"device": args.device, "method": OURS[name]}, time_jaxbo
    elif name == "optuna":
        kind, options, run = "Optuna", {}, partial(time_peer, warm_starts=True)
        # It holds the squared differences among the results, and from them to 2,048 candidates.
        needed = 8 * d * n * (n + 2048) / 1e9
        if needed > args.memory:
            return label, {"failed": f"needs {needed:.0f} GB"}
    else:
        kind, options = "BoTorch", {"device": args.device, "msr": name == "botorch-msr"}
        run = partial(time_peer, warm_starts=False)
    with Remote(python, kind, options, args.memory) as remote:
        try:
            versions, _ = remote.call("describe")
            if name in OURS:
                label = f"{name}, jax {versions['jax']}"
            return label, run(remote, *problem, args.timeout) | {"versions": versions}
        except Failed as error:
            return label, {"failed": str(error)}


def show(result):
    if "seconds" not in result:
        return result.get("failed", "not run")
    text = f"{'≥ ' if result.get('lower_bound') else ''}{result['seconds']:.3g}"
    if "matmul_seconds" in result:
        text += f" = {result['seconds'] / result['matmul_seconds']:.1f} matmuls"
    return f"{text} ({result['peak_gb']:.1f} GB)" if result["peak_gb"] else text


def show_ratio(result, peers):
    timed = [peer for peer in peers if "seconds" in peer]
    if "seconds" not in result or not timed:
        return "–"
    fastest = min(timed, key=lambda peer: peer["seconds"])
    ratio = fastest["seconds"] / result["seconds"]
    return f"{'≥ ' if fastest.get('lower_bound') else ''}{ratio:.1f}×"


def report(cells):
    labels = dict.fromkeys(label for results in cells.values() for label in results)
    peers = [label for label in PEERS.values() if label in labels]
    ours = [label for label in labels if label not in peers]
    header, rows = ["d", "n", *peers], []
    for label in ours:
        header += [label, "Speed-up over the fastest peer", "Compile, s"]
    for name in sorted(cells, key=cell):
        theirs = [cells[name].get(label, {}) for label in peers]
        row = [*cell(name), *map(show, theirs)]
        for result in (cells[name].get(label, {}) for label in ours):
            row += [show(result), show_ratio(result, theirs), result.get("compile_seconds", "–")]
        rows.append(row)
    common.print_table(header, rows)


def cell(text):
    d, n = map(int, text.split("x"))
    return d, n


def arguments():
    parser, names = common.parser(__doc__), [*OURS, *PEERS]
    add = parser.add_argument
    add("--jaxbo-python", metavar="PY", nargs="+", action="extend", help="one column for each")
    add("--cells", type=common.listed(cell), default=CELLS, help="each as DxN")
    add("--contenders", type=common.listed(), default=",".join(names), help="which to run")
    add("--device", choices=["cpu", "cuda", "tpu"], default="cpu", help="Optuna needs cpu")
    add("--timeout", type=float, default=60, help="seconds allowed for one suggestion")
    add("--memory", type=float, default=16, help="GB of resident memory allowed for a contender")
    add("--out", type=Path, help="JSON file, in place of benchmarks/results/speed-DEVICE.json")
    args = parser.parse_args()
    if unknown := set(args.contenders) - set(names):
        parser.error(f"unknown contenders {sorted(unknown)}: choose from {names}")
    args.out = args.out or common.RESULTS / f"speed-{args.device}.json"
    return args


def main():
    args = arguments()
    common.leave_the_gpu_free()
    saved = {"hardware": common.hardware(args.device), "cells": {}}
    if args.out.exists():
        earlier = json.loads(args.out.read_text())
        if earlier["hardware"] != saved["hardware"]:
            sys.exit(f"{args.out} was measured on other hardware: name another file with --out")
        saved = earlier
    ours = args.jaxbo_python or [sys.executable]
    entrants = [
        (name, python)
        for name in args.contenders
        for python in (ours if name in OURS else [args.peer_python])
        if name != "optuna" or args.device == "cpu"
    ]
    for d, n in args.cells:
        problem = common.history(d, n)
        for name, python in entrants:
            label, result = measure(name, python, problem, args)
            saved["cells"].setdefault(f"{d}x{n}", {})[label] = result
            common.save(args.out, saved)
            print(f"d={d} n={n} {label}: {show(result)}", file=sys.stderr)
    report(saved["cells"])


if __name__ == "__main__":
    main()
