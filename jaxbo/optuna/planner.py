"""Proposes whole points for a mirrored study, in whatever its space has become."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxbo import search
from jaxbo.cube import Cube
from jaxbo.errors import SpaceExhausted
from jaxbo.history import EMPTY, NEAR, History
from jaxbo.methods import ModelBased
from jaxbo.optuna.axes import Axis
from jaxbo.optuna.mirror import Mirror
from jaxbo.optuna.spaces import Inferred
from jaxbo.protocols import Method
from jaxbo.study.driver import Driver
from jaxbo.study.values import Values
from jaxbo.subspaces import NestedSubspaces
from jaxbo.tracing import compiled

_DRAWS = 32  # from the design, in search of a new point
_NUDGES = np.geomspace(NEAR, 2, 256)[:, None]  # ever longer steps from a point that would repeat


@compiled("method")
def _replay(method: ModelBased, memory: Any, history: History, cube: Cube) -> Any:
    return method.replay(memory, history, cube)


class Planner:
    def __init__(self, mirror: Mirror, method: Method | None, seed: int, noisy: bool) -> None:
        self._mirror, self._method, self._seed, self._noisy = mirror, method, seed, noisy
        self._shape: Any = None  # the axes and the number of outcomes that the driver is for
        self._structure: Any = None  # the same, less bounds and conditions
        self._memory: Any = None

    def _follow(self, axes: dict[str, Axis], outcomes: int) -> None:
        if self._shape == (axes, outcomes):
            return
        m = len(self._mirror.signs)
        method = search.resolve(self._method, len(axes), m, outcomes - m)
        ties = isinstance(getattr(method, "region", None), NestedSubspaces)  # It takes no `when`.
        modelled = {name: axis._replace(when=()) if ties else axis for name, axis in axes.items()}
        values = Values({repr(name): axis.parameter() for name, axis in modelled.items()})
        self._driver = Driver(values, method, self._seed, self._noisy, None)
        self._shape, self._names = (axes, outcomes), sorted(axes, key=repr)
        cube = self._driver.cube
        if self._structure != (structure := (self._names, cube.discrete, cube.choices, outcomes)):
            self._structure, self._memory = structure, None

    def _points(self, space: Inferred, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Every row in the unit cube, and whether it is another trial's point of the space."""
        codec = self._driver.values.codec
        x = np.stack([space.columns[name] for name in self._names], axis=1)
        known = ~np.isnan(x).all(axis=1) & (np.arange(len(x)) != number)
        x = codec.canonical(np.where(np.isnan(x), codec.decode(np.full(x.shape[1], 0.5)), x))
        inside = np.clip(x, codec.low, codec.high)
        return codec.encode_each(inside), known & (x == inside).all(axis=1)

    def _near(self, rows: np.ndarray, x: np.ndarray, reach: Any) -> bool:
        return bool((abs(rows - self._driver.values.codec.encode(x)) <= reach).all(axis=1).any())

    def _from_design(self, table: History, cube: Cube, number: int) -> np.ndarray | None:
        """A new point of the initial design, if that is due.

        It needs no model compiled, which matters while trials still reveal more of the space.
        """
        method, first = self._driver.method, self._driver.first
        if not isinstance(method, ModelBased):
            return None
        if table.held.sum() >= first.n_init and table.complete.sum() > 1:
            return None
        tried = table.x[table.held]
        # Going by the trial's number keeps workers apart. Point 0 may be the centre.
        for index in [0] * method.design.centre + [number + 1 + 1024 * i for i in range(_DRAWS)]:
            u = np.asarray(method.design.point(first.seed, np.int32(index), cube))
            x = self._driver.values.decode(np.clip(u, *cube.bounds))
            if not self._near(tried, x, abs(cube.resolution)):
                return x
        return x if cube.remaining(tried) <= 0 else None

    def _from_method(self, table: History, cube: Cube, number: int) -> np.ndarray | None:
        driver = self._driver
        if self._memory is None:
            self._memory = driver.first
            if isinstance(driver.method, ModelBased) and jax.tree.leaves(driver.first.region):
                history = driver.scaled(table)[0]
                self._memory = _replay(driver.method, driver.first, history, driver.cube)
        # Optuna wants a point even when none is new.
        for allowed in (cube, dataclasses.replace(cube, resolution=-abs(cube.resolution))):
            try:
                x, self._memory, _ = driver.suggest(self._memory, table, allowed, number)
            except SpaceExhausted:
                continue
            return x
        return None

    def _new(
        self, space: Inferred, x: np.ndarray, cube: Cube, fixed: np.ndarray, number: int
    ) -> np.ndarray:
        """x; or if that would run as another trial did, a point nearby that would not.

        The method keeps clear of known points, but here several points can be one trial.
        """

        def is_new(point: np.ndarray) -> bool:
            alike = space.alike(dict(zip(self._names, point.tolist(), strict=True)))
            return set(np.flatnonzero(alike)) <= {number}

        if self._noisy or not space.spans or is_new(np.where(np.isnan(fixed), x, fixed)):
            return x
        values, rng = self._driver.values, np.random.default_rng([self._seed, number])
        nearby = values.codec.encode(x) + _NUDGES * rng.uniform(-1, 1, (len(_NUDGES), len(x)))
        others = np.concatenate([nearby, rng.random(nearby.shape)]).clip(*cube.bounds)
        return next(filter(is_new, (values.decode(u, fixed) for u in others)), x)

    def propose(self, space: Inferred, number: int, fixed: dict[str, float]) -> dict[str, float]:
        """Where trial `number` should lie on its active axes, given where it does on some."""
        if not space.axes:
            return {}
        y, status = self._mirror.outcomes()
        self._follow(space.axes, y.shape[1])
        u, usable = self._points(space, number)
        status, m = np.where(usable, status, EMPTY), len(self._mirror.signs)
        table = History(u, y, status, self._mirror.arrival * usable, None, m)
        held = np.array([fixed.get(name, np.nan) for name in self._names], float)
        cube = self._driver.fixing(held)
        x = self._from_design(table, cube, number)
        if x is None and (x := self._from_method(table, cube, number)) is None:
            return {}
        x = self._new(space, x, cube, held, number)
        self._last, self._seen = x, table.held
        triples = zip(self._names, x.tolist(), self._driver.values.active(x), strict=True)
        return {name: value for name, value, active in triples if active}

    def overtaken(self, space: Inferred, number: int) -> bool:
        """Whether a trial that the last proposal did not know of has taken much the same point."""
        if space.axes != self._shape[0]:
            return True
        u, usable = self._points(space, number)
        new = usable & ~np.pad(self._seen, (0, len(u) - len(self._seen)))
        cube = self._driver.cube
        return self._near(u[new], self._last, np.where(cube.levels > 0, cube.resolution, NEAR))
