"""How functions of one study run on many: under `vmap`, and on a mesh with explicit axes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from jaxbo.tracing import mesh_of


def any_sharding(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, of positional pytrees, with the placing of its work left to the compiler.

    On explicit mesh axes, JAX would otherwise ask each gather and loop where its result lies.
    """

    def wrapped(*args: Any) -> Any:
        with mesh_of(args):
            if not (axes := jax.sharding.get_abstract_mesh().explicit_axes):
                return function(*args)
            return jax.sharding.auto_axes(function, axes=axes, out_sharding=PartitionSpec())(*args)

    return wrapped


def concatenate(arrays: list[Any], xp: Any, axis: int = -1) -> Any:
    """`xp.concatenate`, also where some arrays are a sharded batch and others are shared."""
    if xp is np:
        return np.concatenate(arrays, axis)
    return any_sharding(functools.partial(jnp.concatenate, axis=axis))(arrays)


def on_mesh(tree: Any, like: Any) -> Any:
    """`tree`, typed as lying on the explicit mesh of it or of `like`, if there is one.

    A constant's type names no mesh, so a loop that carries it could not be sharded.
    """
    return any_sharding(lambda tree, _: tree)(tree, like)


def _on_own_devices(function: Callable[..., Any], batch: Any, shared: Any) -> Any:
    """`function(batch, shared)`, on each device's own studies if their type says where they lie."""
    sharding = jax.typeof(jax.tree.leaves(batch)[0]).sharding
    if not (axes := sharding.spec and sharding.spec[0]):
        return function(batch, shared)
    spec, names = PartitionSpec(axes), set(jax.tree.leaves(axes))
    with mesh_of(batch):
        specs: dict[str, Any] = {"in_specs": (spec, PartitionSpec()), "out_specs": spec}
        return jax.shard_map(function, axis_names=names, **specs)(batch, shared)


def per_study(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, of positional pytrees, for heavy work that has no gradient.

    Under `vmap`, each device works on its own studies, and a CPU takes them in turn. Each then
    stays in the cache and leaves its loops when it is done, where a batch waits for its slowest.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def rule(size: int, batched: list[Any], *args: Any) -> tuple[Any, Any]:
        leaves, tree = jax.tree.flatten(args)
        flags = jax.tree.leaves(batched)

        def local(batch: list[Any], shared: list[Any]) -> Any:
            def one(own: list[Any]) -> Any:
                merged = [a if flag else b for flag, a, b in zip(flags, own, shared, strict=True)]
                return function(*jax.tree.unflatten(tree, merged))

            in_turn = functools.partial(lax.map, one)
            return lax.platform_dependent(batch, cpu=in_turn, default=jax.vmap(one))

        pairs = list(zip(flags, leaves, strict=True))
        batch, shared = ([v if flag == side else None for flag, v in pairs] for side in (1, 0))
        # A further vmap may be the one whose axis is sharded.
        out = per_study(functools.partial(_on_own_devices, local))(batch, shared)
        return out, jax.tree.map(lambda _: True, out)

    return lambda *args: wrapped(*lax.stop_gradient(args))
