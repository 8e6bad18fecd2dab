"""What a method and its parts must provide.

Each is a hashable object that holds configuration only, usually a frozen dataclass, so that equal
configurations share one compilation. What changes is its `memory`, a pytree of fixed shapes.
Points are in the unit cube, and lower outcomes are better.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from jax import Array

from jaxbo.cube import Cube
from jaxbo.history import History

Score = Callable[[Array], Array]  # (m, d) → (m,), higher is better


@runtime_checkable
class Method(Protocol):
    """Proposes points. It learns of results from the history, whose length varies between calls.

    One that has only so many points to give says how many are left by `remaining(cube, tried)`.
    """

    def init(self, cube: Cube, key: Array, budget: int | None) -> Any:
        """The first memory. `budget` is the number of trials planned, if known."""

    def propose(self, memory: Any, history: History, cube: Cube, key: Array) -> tuple[Any, Array]:
        """The next memory and a point (d,), which is infinite if the method has none left."""


class Posterior(Protocol):
    """Beliefs about the standardised objective.

    An ensemble also has `members`, posteriors stacked along a first axis.
    """

    @property
    def lengthscales(self) -> Array:
        """(d,) how far each axis can move before the objective changes."""

    @property
    def fitted(self) -> Array:
        """The mean at every row, and +inf for padding."""

    def predict(self, x: Array) -> tuple[Array, Array]:
        """Mean and standard deviation at x (m, d), each (m,)."""

    def unwarped(self, x: Array) -> tuple[Array, Array]:
        """The same for the targets as given, if the surrogate models a transform of them."""

    def sample(self, key: Array, features: int) -> Score:
        """One function drawn from the posterior."""


@runtime_checkable
class Surrogate(Protocol):
    """Models the objective. One with an attribute `most_rows` is shown no more trials."""

    def init(self, cube: Cube) -> Any: ...

    def fit(
        self, memory: Any, history: History, y: Array, cube: Cube, key: Array
    ) -> tuple[Any, Posterior]:
        """The next memory and the posterior, given targets y (rows,) for the finished rows."""


@runtime_checkable
class Region(Protocol):
    """Picks the rows to model, and then the box to search."""

    def init(self, cube: Cube, key: Array, budget: int | None) -> Any: ...

    def update(self, memory: Any, history: History, cube: Cube, active: Array) -> Any:
        """Takes in new results. `active` is False while they come from the initial design."""

    def view(self, memory: Any, history: History, cube: Cube) -> tuple[History, Cube]:
        """The trials and the space as the model and the maximiser should see them."""

    def box(self, memory: Any, best: Array, lengthscales: Array, cube: Cube) -> tuple[Array, Array]:
        """The corners of the box to search, in the view."""

    def lift(self, memory: Any, x: Array, cube: Cube) -> Array:
        """The point of the whole `cube` for one (d,) of the view, or of the initial design."""


class Finalists(NamedTuple):
    """A maximiser's few best points."""

    x: Array  # (s, d)
    scores: Array  # (s,)
    perturbed: Array  # (s,) whether each grew from a RAASP candidate
    moved: Array  # the mean distance that its climbs cover; NaN if it has none


@runtime_checkable
class Maximiser(Protocol):
    """Finds a high-scoring point."""

    def __call__(
        self,
        score: Score,
        history: History,
        cube: Cube,
        box: tuple[Array, Array],
        lengthscales: Array,
        key: Array,
    ) -> Finalists:
        """A few points inside `box`."""
