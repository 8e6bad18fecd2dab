"""Tune a neural network's learning rate, batch size, L2 penalty and depth with a `Study`.

    python examples/tune_digits.py --path digits.db

With --path every trial is stored as it ends. Interrupt or kill the script and run it again, and it
finishes the job; raise --trials and it goes on. Needs scikit-learn, for the data.
"""

import argparse

import digits
import jax

import jaxbo


def objective(params, trial):
    """Validation accuracy. `params` is a dict of plain Python numbers, shaped like the space."""
    return digits.accuracy(jax.random.key(trial.number), **params)


def show(params):
    return ", ".join(f"{name} {value:.3g}" for name, value in params.items())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--path", help="SQLite file that stores the study; resumed if it exists")
    parser.add_argument("--trials", type=int, default=50, help="in all, counting stored ones (50)")
    parser.add_argument("--short", action="store_const", const=12, dest="trials", help="12 trials")
    args = parser.parse_args()

    study = jaxbo.Study(digits.SPACE, direction="maximize", seed=0, path=args.path)
    # Start from the usual guess. A resumed study knows that it has tried this already.
    study.enqueue({"learning_rate": 1e-3, "batch_size": 32, "l2": 1e-4, "depth": 2})
    # total_trials counts the stored trials too, where n_trials would add that many more.
    study.optimize(objective, total_trials=args.trials)

    guess = next(trial for trial in study.trials if trial.state == "complete")
    print(f"First guess: {guess.value:.1%} with {show(guess.params)}")
    print(f"Best trial:  {study.best.value:.1%} with {show(study.best.params)}")
    # Each trial trains from its own random start, so the best one was partly lucky. The model's
    # recommendation weighs all of them.
    print(f"Recommended: {show(study.recommend())}")


if __name__ == "__main__":
    main()
