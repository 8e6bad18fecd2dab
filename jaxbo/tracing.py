"""What it takes to run under any of JAX's transformations and settings."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax import lax

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def traced(tree: Any) -> bool:
    """Whether any leaf is a tracer, so that Python can neither read it nor raise on it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def mesh_of(tree: Any) -> contextlib.AbstractContextManager:
    """Enters the explicit mesh on which `tree` lies, as if the user had called `jax.set_mesh`."""
    if jax.sharding.get_abstract_mesh().empty:
        for leaf in jax.tree.leaves(tree):
            if (
                isinstance(leaf, jax.Array)
                and (mesh := jax.typeof(leaf).sharding.mesh).explicit_axes
            ):
                return jax.sharding.use_abstract_mesh(mesh)
    return contextlib.nullcontext()


def compiled(*static: str) -> Callable[[F], F]:
    """`jax.jit` with these static arguments, traced under JAX's default promotion rules."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def lenient(*args: Any, **kwargs: Any) -> Any:
            with (
                jax.numpy_dtype_promotion("standard"),
                jax.numpy_rank_promotion("allow"),
                mesh_of((args, kwargs)),
            ):
                return function(*args, **kwargs)

        return cast(F, jax.jit(lenient, static_argnames=static))

    return decorate


def varying(tree: T, like: Any = None) -> T:
    """Under `shard_map`, `tree` typed as differing between devices wherever it or `like` does.

    A loop's first carry, and all branches of a choice, must be typed as what may come out.
    """
    axes = frozenset().union(*(jax.typeof(v).mat.varying for v in jax.tree.leaves((tree, like))))

    def widen(leaf: Any) -> Any:
        missing = axes - jax.typeof(leaf).mat.varying
        return lax.pcast(leaf, tuple(missing), to="varying") if missing else leaf

    return jax.tree.map(widen, tree) if axes else tree


@dataclasses.dataclass(frozen=True)
class _Program:
    """Equal for one function traced to the same operations."""

    function: int
    text: str
    outputs: Any  # their tree structure
    jaxpr: Any = dataclasses.field(compare=False)
    source: Any = dataclasses.field(compare=False)  # keeps the identity from being reused


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A function as it behaves now, to pass to a jitted function.

    A function passed as static would be traced once, and a later change to its data go unseen.
    """

    constants: list[Any]
    program: _Program = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, source: Any, call: Callable[..., Any], *example: Any) -> "Snapshot":
        """Traces `call`, a new wrapper of the user's function `source`."""
        closed, shapes = jax.make_jaxpr(call, return_shape=True)(*example)
        owner = getattr(source, "__self__", source)  # A bound method is a new object each time.
        program = _Program(
            id(owner), str(closed.jaxpr), jax.tree.structure(shapes), closed.jaxpr, owner
        )
        return cls(list(closed.consts), program)

    def __call__(self, *args: Any) -> Any:
        leaves = jax.core.eval_jaxpr(self.program.jaxpr, self.constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(self.program.outputs, leaves)
