"""What every level of the API asks of a method, in the unit cube and on one bucket of rows."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbo.buckets import in_chunks
from jaxbo.candidates import sobol, sobol_seed
from jaxbo.cube import Cube
from jaxbo.diagnostics import Diagnostics, on_bound
from jaxbo.errors import Fault
from jaxbo.history import History
from jaxbo.maximisers import MultiStart
from jaxbo.methods import Auto, ModelBased
from jaxbo.methods.multi_output import MultiOutput
from jaxbo.outcomes import GAP, WIDE_GAP, Targets, standardise
from jaxbo.protocols import Method, Posterior
from jaxbo.ranking import scalarised
from jaxbo.tracing import compiled, varying

_RANDOM_TRIES = 8
_DRAWS = 128  # random points in which to find one that meets the linear constraints
_MOST_SKIPPED = 100_000  # points that break them, in counting through a finite space
_SURE = 4.0  # standard deviations by which a recommendation should meet each constraint, less 1


def resolve(method: Method | None, dim: int, objectives: int = 1, constraints: int = 0) -> Method:
    """`method`, checked, or the default; composed for these numbers of outcomes."""
    if method is None or isinstance(method, Auto):
        method = (method or Auto()).compose(dim, objectives)
    if isinstance(method, type) or not isinstance(method, Method):
        raise TypeError(f"method must be an instance such as jaxbo.MSR(), got {method!r}")
    if isinstance(method, ModelBased) and objectives + constraints > 1:
        return MultiOutput.of(method, objectives, constraints)
    return method


def _admitted(u: Array, cube: Cube, key: Array) -> Array:
    """u if it meets the linear constraints, else a random point that does, else u's projection.

    Projecting at once would put most of an initial design on the constraints' faces.
    """
    if cube.polytope is None:
        return u
    others = cube.snap(sobol(sobol_seed(key) + 2, jnp.arange(_DRAWS), cube.dim, cube.dtype))
    points = jnp.concatenate([u[None], others])
    return cube.project(points[jnp.argmax(cube.allows(points)), None], *cube.bounds)[0]


def _unseen(u: Array, history: History, cube: Cube, key: Array) -> tuple[Array, Array]:
    """u if it is new and allowed, else another point that is; and whether there is none."""
    random_tries, skips = (_RANDOM_TRIES, 0) if cube.polytope is None else (_DRAWS, _MOST_SKIPPED)

    def retry(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        tries, u = carry
        anywhere = cube.snap(sobol(sobol_seed(key) + 1, tries, cube.dim, cube.dtype))
        # Counting through a finite space is sure to pass the last few unseen points.
        counting = (tries >= random_tries) & jnp.isfinite(cube.size)
        if cube.polytope is not None:
            anywhere = lax.cond(
                counting, lambda: anywhere, lambda: cube.project(anywhere[None], *cube.bounds)[0]
            )
        return tries + 1, jnp.where(
            counting, cube.successor(u), anywhere
        ) if cube.discrete else anywhere

    most = jnp.sum(history.held) + random_tries + 1
    most += jnp.where(jnp.isfinite(cube.size), jnp.minimum(cube.size, skips), 0).astype(most.dtype)
    tries, u = lax.while_loop(
        lambda carry: (
            (carry[0] < most) & (history.contains(carry[1], cube) | ~cube.allows(carry[1]))
        ),
        retry,
        varying((jnp.int32(0), u), (history, cube, key)),
    )
    return u, tries >= most


@compiled("method")
def suggest(
    method: Method, memory: Any, history: History, cube: Cube, key: Array
) -> tuple[Any, Array, Array, Diagnostics]:
    """The next memory, a point (d,) that is new, a `Fault` or 0, and how it went."""
    if isinstance(method, ModelBased):
        memory, u, report = method.explain(memory, history, cube, key)
    else:
        memory, u = method.propose(memory, scalarised(history, key), cube, key)
        report = Diagnostics.blank(cube)
    new = _admitted(cube.snap(jnp.where(jnp.isfinite(u), u, 0.5)), cube, key)
    new, exhausted = _unseen(new, history, cube, key)
    exhausted |= jnp.isinf(u).any()
    none_left = Fault.EXHAUSTED if cube.polytope is None else Fault.NO_ROOM
    fault = jnp.where(jnp.isnan(u).any(), Fault.NAN, jnp.where(exhausted, none_left, 0))
    return memory, new, fault, dataclasses.replace(report, on_bound=on_bound(new, cube))


def _modelling(method: Method, history: History, cube: Cube) -> Any:
    """A method that has no model borrows the default's."""
    own = isinstance(method, ModelBased)
    return method if own else resolve(None, cube.dim, history.objectives, history.constraints)


def model(
    method: Method, history: History, cube: Cube, gap: float = WIDE_GAP, column: Any = 0
) -> tuple[Posterior, Targets]:
    """One objective's posterior, fitted afresh to the results, less those diverged by `gap`."""
    modelling = _modelling(method, history, cube)
    surrogate, history = modelling.surrogate, modelling.modelled(history.only(history.finished))
    y, stderr = jax.tree.map(lambda table: table[:, column, None], (history.y, history.stderr))
    history, targets = standardise(
        dataclasses.replace(history, y=y, stderr=stderr, objectives=1), gap
    )
    rows = history.only(history.finished)
    return surrogate.fit(surrogate.init(cube), rows, targets.y, cube, jax.random.key(0))[1], targets


@compiled("method")
def models(method: Method, history: History, cube: Cube) -> tuple[Posterior, Targets]:
    """`model` for each objective, stacked along a first axis if there are several."""
    one = functools.partial(model, method, history, cube, WIDE_GAP)
    return one(0) if history.objectives == 1 else jax.vmap(one)(jnp.arange(history.objectives))


@compiled()
def moments(posterior: Posterior, targets: Targets, u: Array) -> tuple[Array, Array]:
    """The means and standard deviations (m, objectives) of `models` at u (m, d), as results."""

    def one(posterior: Posterior, targets: Targets) -> tuple[Array, Array]:
        mean, std = in_chunks(posterior.unwarped, u)
        return targets.shift + targets.scale * mean, targets.scale * std

    if targets.y.ndim == 1:
        return jax.tree.map(lambda moment: moment[:, None], one(posterior, targets))
    return jax.vmap(one, out_axes=1)(posterior, targets)


def predict(method: Method, history: History, cube: Cube, u: Array) -> tuple[Array, Array]:
    return moments(*models(method, history, cube), u)


@compiled("method")
def recommend(method: Method, history: History, cube: Cube, key: Array) -> Array:
    """The point (d,) with the lowest posterior mean, of those that are very likely feasible."""
    modelling = _modelling(method, history, cube)
    rows = modelling.modelled(history.only(history.finished))
    if history.constraints:
        _, beliefs = modelling.beliefs(modelling.blank(cube), rows, cube, key)
        posterior = beliefs.member(0)
    else:
        posterior, _ = model(method, history, cube, GAP)

    def doubt(u: Array) -> Any:
        if not history.constraints:
            return jnp.zeros_like(u[:, 0])
        return jnp.sum(jnp.maximum(_SURE - modelling.slack(beliefs, u), 0) ** 2, axis=0)

    def score(u: Array) -> Array:
        return -1e3 * (posterior.unwarped(u)[0] + doubt(u))  # The ascent stops at gains of 0.001.

    found = MultiStart(steps=100)(score, history, cube, cube.bounds, posterior.lengthscales, key)
    scores = jnp.where(doubt(found.x) < 1, found.scores, -jnp.inf)
    best = history.x[jnp.argmin(history.values)]
    return jnp.where(jnp.isfinite(scores).any(), found.x[jnp.argmax(scores)], best)


@compiled("method")
def acquisition(
    method: Method, memory: Any, history: History, cube: Cube, key: Array, u: Array
) -> Array:
    """The acquisition's scores at u (m, d), as a step with this key would see them."""
    modelling = _modelling(method, history, cube)
    memory = memory.surrogate if modelling is method else modelling.blank(cube)
    history = modelling.modelled(history)
    rows, targets = standardise(scalarised(history, key))
    return in_chunks(modelling.model(memory, history, rows, targets.y, cube, key)[2], u)
