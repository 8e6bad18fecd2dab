"""Tunes one learning rate, and draws what the search believed before each step.

    python examples/learning_rate_1d.py --out steps.png

The model is a small network, trained by 15 steps of Adam on scikit-learn's digits. Three initial
points come first, then eight chosen by expected improvement. Needs matplotlib and scikit-learn.
"""

import argparse

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import optax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxbo

INITIAL = 3
images, digits = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(images / 4, digits, random_state=0)


def loss(weights, x, y):
    logits = jnp.tanh(x @ weights[0]) @ weights[1]
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


@jax.jit
def validation_loss(learning_rate):
    first, second = jax.random.split(jax.random.key(0))
    weights = jax.random.normal(first, (64, 32)) / 8, jax.random.normal(second, (32, 10)) / 6
    optimiser = optax.adam(learning_rate)

    def update(carry, _):
        weights, state = carry
        updates, state = optimiser.update(jax.grad(loss)(weights, x_train, y_train), state)
        return (optax.apply_updates(weights, updates), state), None

    (weights, _), _ = jax.lax.scan(update, (weights, optimiser.init(weights)), length=15)
    return loss(weights, x_valid, y_valid)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", default="learning_rate_1d.png", metavar="FILE", help="the picture")
    parser.add_argument("--short", action="store_true", help="choose two points, not eight")
    args = parser.parse_args()
    rows, columns = (1, 2) if args.short else (2, 4)

    study = jaxbo.Study(
        {"learning rate": jaxbo.Float(0.01, 0.09)}, method=jaxbo.MSR(n_init=INITIAL)
    )

    def evaluate(count):
        study.optimize(lambda p: validation_loss(p["learning rate"]), count, progress=False)

    evaluate(INITIAL)
    figure = plt.figure(figsize=(3.4 * columns, 3.4 * rows + 0.3), layout="constrained")
    for step, panel in enumerate(figure.add_gridspec(rows, columns), 1):
        upper, lower = panel.subgridspec(2, 1, height_ratios=(3, 1)).subplots()
        jaxbo.plot.posterior(study, axes=(upper, lower))
        upper.set(title=f"Step {step}", ylabel="Validation loss")
        upper.get_legend().remove()
        evaluate(1)
    figure.legend(*upper.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(args.out, dpi=80)
    rate = study.best.params["learning rate"]
    print(f"Best learning rate {rate:.4f}, validation loss {study.best.value:.4f}. See {args.out}")


if __name__ == "__main__":
    main()
