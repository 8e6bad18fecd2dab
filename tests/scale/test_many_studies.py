"""Batches of studies: nested, donated, and sharded over devices and processes."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scale_programs import EXAMPLES, python

import jaxbo

KEYS = jax.random.split(jax.random.key(0), 6)
BOX = jaxbo.Box(np.zeros(2), 1.0)


def test_nested_vmaps_over_bounds_objectives_and_numbers_of_results():
    def study(key, high, share, steps):
        def round_(i, state):
            state, x = jaxbo.step(state, jax.random.fold_in(key, i))
            return jaxbo.observe(state, x, jnp.sum((x / high - share) ** 2))

        state = jaxbo.init(jaxbo.Box(jnp.zeros(2), high), key, 24, method=jaxbo.MSR())
        return jax.lax.fori_loop(0, steps, round_, state)

    highs, shares, steps = np.array([1.0, 50.0]), np.array([0.2, 0.5, 0.7]), np.array([24, 3, 20])
    nested = jax.vmap(jax.vmap(study, (0, None, 0, 0)), (0, 0, None, None))
    states = jaxbo.check(jax.jit(nested)(KEYS.reshape(2, 3), highs, shares, steps))
    np.testing.assert_array_equal(states.history.complete.sum(axis=-1), [steps, steps])
    xs, _ = jax.vmap(jax.vmap(jaxbo.best))(states)
    assert np.abs(xs / highs[:, None, None] - shares[:, None])[:, ::2].max() < 0.03


def test_a_donated_state_is_updated_in_place():
    def round_(state, key):
        state, x = jaxbo.step(state, key)
        return jaxbo.observe(state, x, x.sum())

    state, donating = (
        jaxbo.init(BOX, KEYS[0], 8, method=jaxbo.Random()),
        jax.jit(round_, donate_argnums=0),
    )
    for key in KEYS:
        table, place = state.history.x, state.history.x.unsafe_buffer_pointer()
        state = donating(state, key)
        assert table.is_deleted() and state.history.x.unsafe_buffer_pointer() == place
    assert state.history.complete.sum() == len(KEYS)


def test_a_step_inside_a_gradient_is_a_constant():
    def loss(weight):
        state = jaxbo.init(BOX, KEYS[0], 8, method=jaxbo.Random())
        state, x = jaxbo.step(jaxbo.observe(state, np.full(2, 0.5), 3 * weight), KEYS[1])
        return jaxbo.best(state)[1] + x.sum()

    assert jax.grad(loss)(1.0) == 3


def test_batched_studies_never_hang():
    program = """
import jax, jaxbo, numpy as np
def study(key):
    state = jaxbo.init(jaxbo.Box(np.zeros(4), 1), key, 256, method=jaxbo.MSR())
    xs = jax.random.uniform(key, (130, 4))
    state = jaxbo.add(state, xs, ((xs - 0.3) ** 2).sum(axis=1))
    state = jaxbo.run(state, lambda x: ((x - 0.3) ** 2).sum(), key, 3)[0]
    return jaxbo.predict(state, jaxbo.best(state)[0])[0]
studies = jax.jit(jax.vmap(study))
print(max(abs(studies(jax.random.split(jax.random.key(i), 4))).max() for i in range(20)))
"""
    assert float(python("-c", program)) < 0.01


def test_studies_shard_over_devices():
    program = """
import jax, jaxbo, numpy as np, re
from many_studies import study
keys, targets = jax.random.split(jax.random.key(0), 8), np.linspace(0.1, 0.9, 8, dtype="float32")
mesh = jax.make_mesh((4,), ("s",))
inputs = jax.device_put((keys, targets), jax.NamedSharding(mesh, jax.P("s")))
program = jax.jit(jax.vmap(study)).lower(*inputs).compile()
assert not re.search("all-gather|all-to-all|collective-permute", program.as_text())
states = jaxbo.check(program(*inputs))
assert [shard.data.shape for shard in states.history.x.addressable_shards] == [(2, 30, 3)] * 4
assert np.abs(np.asarray(jax.vmap(jaxbo.best)(states)[0]) - targets[:, None]).max() < 0.05

def rest(state, key):
    state = jaxbo.cancel(*jaxbo.step(jaxbo.add(state, np.zeros((1, 3)), np.ones(1)), key))
    return jaxbo.predict(state, jaxbo.recommend(state, key))[0]
with jax.set_mesh(mesh):
    means = jax.jit(jax.vmap(rest)).trace(jaxbo.grow(states, 40), inputs[0]).out_info

def own_loop(key, high):
    space = {"a": jaxbo.Float(0.0, 1 + high), "b": jaxbo.Float(0.0, 1.0)}
    linear = [jaxbo.Linear({"a": 1}, high=1 + high), jaxbo.Linear({"b": 1}, high=1)]
    state = jaxbo.init(space, key, 4, method=jaxbo.Random(), constraints=1, linear=linear)
    def round_(i, state):
        state, x = jaxbo.step(state, key)
        return jaxbo.observe(state, x, high, constraints=np.zeros(1))
    return jaxbo.pareto_front(jax.lax.fori_loop(0, 3, round_, state))[2]
with jax.set_mesh(mesh):
    batch = jax.vmap(own_loop)
    for program in (batch, jax.shard_map(batch, out_specs=jax.P("s"))):
        assert jax.jit(program).lower(*inputs).out_info.shape == (8, 4)
print(means.shape, tuple(means.sharding.spec))
"""
    assert python("-c", program, JAX_NUM_CPU_DEVICES="4") == "(8,) ('s',)\n"


def test_studies_shard_over_two_processes():
    printed = python(EXAMPLES / "many_machines.py", JAX_NUM_CPU_DEVICES="1")
    found = re.findall(r"process (\d) ran 4 of 8 studies; worst error ([\d.]{5})", printed)
    assert sorted(number for number, _ in found) == ["0", "1"]
    assert float(found[0][1]) == float(found[1][1]) == pytest.approx(0, abs=0.05)
