"""What users write to describe a search space."""

import dataclasses
from typing import Any

import jax


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Box:
    """Continuous parameters between `low` and `high`, two arrays of one shape."""

    low: Any
    high: Any
