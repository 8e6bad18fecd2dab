"""One study per target, all in one program, shared out over the devices.

python examples/many_studies.py
"""

import os

import jax
import jax.numpy as jnp

import jaxbo


def study(key, target):
    """The best point, of 30 tried, for a bowl whose lowest point is at `target`."""
    key_init, key_run = jax.random.split(key)
    state = jaxbo.init(jaxbo.Box(jnp.zeros(3), 1.0), key_init, capacity=30)
    state, _ = jaxbo.run(state, lambda x: jnp.sum((x - target) ** 2), key_run, steps=30)
    return state


def errors(per_device):
    """Runs that many studies on each device of every process. How far is each from its target?"""
    count = per_device * jax.device_count()

    @jax.jit
    def all_studies():
        keys, targets = jax.random.split(jax.random.key(0), count), jnp.linspace(0.1, 0.9, count)
        keys, targets = jax.sharding.reshard((keys, targets), jax.P("studies"))
        states = jax.vmap(study)(keys, targets)
        xs, _ = jax.vmap(jaxbo.best)(states)
        return states, jnp.abs(xs - targets[:, None]).max(axis=1)

    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("studies",))):
        states, distances = all_studies()
    jaxbo.check(states)
    return distances


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", os.cpu_count())  # Without a GPU, one per core.
    distances = errors(per_device=32)
    print(f"{distances.size} studies; worst error {distances.max():.3f}")
