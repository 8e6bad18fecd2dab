"""Minimises Hartmann-6 hidden in 200 dimensions, and compares with random search."""

import argparse

import jaxbo
from jaxbo import problems

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--short", action="store_true", help="a quick check")
budget = 60 if parser.parse_args().short else 250

problem = problems.hartmann6(dim=200)
result = jaxbo.minimize(problem, problem.space, budget)
random = jaxbo.minimize(problem, problem.space, budget, method=jaxbo.Random(), progress=False)

print(f"Best of {budget} evaluations in {problem.dim} dimensions:")
print(f"  jaxbo          {result.fun:.3f}")
print(f"  random search  {random.fun:.3f}")
print(f"  true minimum   {problem.optimum:.3f}")
