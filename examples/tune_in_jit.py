"""Tune a network's learning rate and L2 penalty inside one compiled program.

    python examples/tune_in_jit.py

`jaxbo.run` scans over suggesting a point, training a network with it and recording the result, so
the whole search runs without returning to Python. Needs scikit-learn, for the data.
"""

import argparse

import digits
import jax

import jaxbo

SPACE = {name: digits.SPACE[name] for name in ("learning_rate", "l2")}


def error_rate(params, key):
    """The core minimises. `params` holds traced scalars, which go straight into Optax."""
    return 1 - digits.accuracy(key, **params)


@jax.jit(static_argnames="trials")
def tune(key, trials):
    init_key, run_key = jax.random.split(key)
    state = jaxbo.init(SPACE, init_key, capacity=trials)
    return jaxbo.run(state, error_rate, run_key, trials, with_key=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=30, help="networks to train (30)")
    parser.add_argument("--short", action="store_const", const=10, dest="trials", help="10 trials")
    trials = parser.parse_args().trials

    state, (tried, errors) = tune(jax.random.key(0), trials)
    # Compiled code cannot raise, so this first call outside it raises any fault that it recorded.
    best, lowest = jaxbo.best(state)

    print("trial  learning rate       L2   error")
    for i, (rate, l2, error) in enumerate(
        zip(tried["learning_rate"], tried["l2"], errors, strict=True)
    ):
        print(f"{i:5}  {rate:13.1e}  {l2:7.1e}  {error:6.1%}")
    print(f" best  {best['learning_rate']:13.1e}  {best['l2']:7.1e}  {lowest:6.1%}")


if __name__ == "__main__":
    main()
