"""Tunes the 180 penalties of Lasso-DNA with MSR, and saves the convergence plot.

Needs the `problems` and `plot` extras, and a folder with dna.scale (see docs/problems.md).
"""

import argparse
import sys

import jaxbo
from jaxbo import plot, problems

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="the folder that holds dna.scale")
parser.add_argument("--budget", type=int, default=500, help="evaluations")
parser.add_argument("--out", default="lasso-dna.png", help="where to save the plot")
args = parser.parse_args()

try:
    problem = problems.lasso_dna(args.data)
except (OSError, ValueError, ImportError) as error:
    sys.exit(str(error))

runs = {
    name: jaxbo.minimize(problem, problem.space, args.budget, method=method)
    for name, method in {"MSR": jaxbo.MSR(), "Random search": jaxbo.Random()}.items()
}
for name, result in runs.items():
    print(f"{name}: validation error {result.fun:.4f}")

axes = plot.convergence(runs)
axes.set(title="Lasso-DNA, 180 dimensions", ylabel="Best validation error")
axes.figure.savefig(args.out, dpi=120)
print(f"Saved {args.out}")
