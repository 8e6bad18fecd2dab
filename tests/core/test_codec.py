"""Properties of the map between users' units and the unit cube."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxbo import Float, Int
from jaxbo.codec import Codec

UNIT = st.floats(0, 1)


@st.composite
def spaces(draw):
    scale, low = 10.0 ** draw(st.integers(-12, 12)), draw(st.integers(-50, 50))
    count, step = draw(st.integers(0, 300)), draw(st.integers(1, 7))
    return (
        Float(low * scale, (low + 1 + count) * scale),
        Float(scale, scale * (2 + count**3), log=True),
        Float(low / 10, (low + count * step) / 10, step=step / 10),
        Int(low, low + count * step + draw(st.integers(0, step - 1)), step=step),
        Int(abs(low) + 1, abs(low) + 1 + count, log=True),
    ), count + 1


@jax.jit
def on_device(codec, u):
    x = codec.decode(u)
    return x, codec.encode(x), codec.cube().snap(u), codec.point_fault(x), codec.cube().levels


@given(spaces(), st.tuples(*[UNIT] * 5))
def test_decoded_points_are_valid_and_encode_to_the_snapped_point(drawn, u):
    space, levels = drawn
    host = Codec.of(space, np.float32)
    x, back, snapped, fault, counted = on_device(jax.tree.map(jnp.asarray, host), jnp.array(u))
    assert fault == 0 and host.point_fault(np.asarray(x, float)) == 0
    assert counted.tolist() == host.cube().levels.tolist() == [0, 0, levels, levels, levels]
    np.testing.assert_allclose(back, snapped, atol=3e-5)
    np.testing.assert_allclose(host.encode(np.asarray(x, float)), back, atol=3e-5)


@given(spaces())
def test_every_level_is_reachable_and_the_bounds_are_exact(drawn):
    space, levels = drawn
    codec = Codec.of(space, np.float64)
    xs = codec.decode(np.linspace(0, 1, 5000)[:, None].repeat(5, axis=1))
    assert [len(np.unique(column)) for column in xs.T[2:]] == [levels] * 3
    assert (xs[0] == codec.low).all() and (xs[-1, :2] == codec.high[:2]).all()


def test_log_scales_are_uniform_in_the_logarithm():
    codec = Codec.of((Float(1e-6, 1e-2, log=True), Int(1, 99, log=True)), np.float64)
    np.testing.assert_allclose(codec.decode(np.array([0.25, 0.51])), [1e-5, 10])
