"""A small network for scikit-learn's 8×8 digits, which the tuning examples and benchmark share.

Every hyperparameter may be a traced value, so one compilation serves all trials. No shape depends
on them: layers past `depth` pass their input through, and a batch's gradient is summed over chunks
of a fixed size.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import optax
from jax import lax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxbo

WIDTH, MAX_DEPTH, CHUNK, EPOCHS = 32, 4, 16, 5

SPACE = {
    "learning_rate": jaxbo.Float(1e-5, 1.0, log=True),
    "batch_size": jaxbo.Int(8, 256, log=True),
    "l2": jaxbo.Float(1e-7, 1.0, log=True),
    "depth": jaxbo.Int(1, MAX_DEPTH),
}

images, labels = load_digits(return_X_y=True)
TRAIN_X, VALID_X, TRAIN_Y, VALID_Y = train_test_split(
    images / 16, labels, train_size=1000, stratify=labels, random_state=0
)


def initial_layers(key):
    shapes = pairwise([64, *[WIDTH] * MAX_DEPTH, 10])
    keys, normal = jax.random.split(key, MAX_DEPTH + 1), jax.nn.initializers.he_normal()
    return [(normal(k, shape), jnp.zeros(shape[1])) for k, shape in zip(keys, shapes, strict=True)]


def logits(layers, x, depth):
    *hidden, (w_out, b_out) = layers
    for i, (w, b) in enumerate(hidden):
        h = jax.nn.relu(x @ w + b)
        x = h if i == 0 else jnp.where(i < depth, h, x)
    return x @ w_out + b_out


def train(key, learning_rate, l2, batch_size, depth):
    """The layers after `EPOCHS` shuffled passes of Adam, so a larger batch means fewer updates."""
    init_key, *epoch_keys = jax.random.split(key, 1 + EPOCHS)
    order = jnp.concatenate([jax.random.permutation(k, len(TRAIN_Y)) for k in epoch_keys])
    xs, ys = jnp.asarray(TRAIN_X), jnp.asarray(TRAIN_Y)
    optimiser = optax.chain(optax.add_decayed_weights(l2), optax.adam(learning_rate))

    def chunk_loss(layers, step, chunk):
        places = chunk * CHUNK + jnp.arange(CHUNK)
        rows = order[step * batch_size + places]
        scores = logits(layers, xs[rows], depth)
        losses = optax.softmax_cross_entropy_with_integer_labels(scores, ys[rows])
        return jnp.sum(losses, where=places < batch_size) / batch_size

    def update(step, carry):
        layers, moments = carry

        def add_chunk(chunk, total):
            return optax.tree.add(total, jax.grad(chunk_loss)(layers, step, chunk))

        chunks = (batch_size + CHUNK - 1) // CHUNK
        gradient = lax.fori_loop(0, chunks, add_chunk, optax.tree.zeros_like(layers))
        updates, moments = optimiser.update(gradient, moments, layers)
        return optax.apply_updates(layers, updates), moments

    layers = initial_layers(init_key)
    return lax.fori_loop(0, len(order) // batch_size, update, (layers, optimiser.init(layers)))[0]


@jax.jit
def accuracy(key, learning_rate, l2, batch_size=32, depth=2):
    """Trains a network from `key` and returns its accuracy on the validation images."""
    layers = train(key, learning_rate, l2, batch_size, depth)
    return jnp.mean(logits(layers, VALID_X, depth).argmax(axis=1) == VALID_Y)
