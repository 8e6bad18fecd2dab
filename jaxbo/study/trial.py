"""One evaluation of the objective."""

import dataclasses
from typing import Any, Literal

import numpy as np

from jaxbo.study.values import Values

TrialState = Literal["pending", "complete", "failed", "cancelled", "abandoned"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """A snapshot: `study.trials[trial.number]` is the latest."""

    number: int
    x: np.ndarray  # the parameters as read-only float64 columns, a choice as its index
    _values: Values
    state: TrialState = "pending"
    value: float | None = None  # None unless complete
    error: str | None = None  # why it failed or was abandoned
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    started: float | None = None  # Unix time
    finished: float | None = None
    arrival: int = 0  # 1 for the first result told, 2 for the second, …; 0 without one
    deaths: int = 0  # processes that died on this point before
    owner: str | None = None  # the `optimize` call that runs it

    @property
    def params(self) -> Any:
        """The point, in the structure of the space. A fresh copy each time."""
        return self._values.params(self.x)

    def body(self) -> dict[str, Any]:
        """The fields that are stored as JSON."""
        return {name: v for name, v in vars(self).items() if name not in ("number", "x", "_values")}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Trial):
            return NotImplemented
        same = self.number == other.number and np.array_equal(self.x, other.x)
        return same and self.body() == other.body()

    def __hash__(self) -> int:
        return hash((self.number, self.started))

    def __repr__(self) -> str:
        return f"Trial({self.number}, {self.state}, value={self.value}, params={self.params})"
