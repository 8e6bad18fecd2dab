"""Checks what users tell of a trial: its values, constraints and standard errors."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbo.batching import concatenate
from jaxbo.errors import require_count
from jaxbo.layout import numeric
from jaxbo.space import Linear

_FIELDS = ("value", "constraints", "stderr")


def require_counts(objectives: Any, constraints: Any) -> None:
    if isinstance(constraints, list | tuple | Linear):
        raise TypeError("constraints is how many each result has: pass Linear ones as linear=")
    require_count(1, objectives=objectives)
    require_count(0, constraints=constraints)


def fields(returned: Any, constraints: int) -> dict[str, Any]:
    """What an objective returned, by name: a value, a (value, constraints) pair, or a dict."""
    if isinstance(returned, Mapping):
        if "value" not in returned or not set(returned) <= set(_FIELDS):
            raise TypeError(
                "a result that is a dict needs the key value, and may have constraints and "
                f"stderr; got {list(returned)}"
            )
        return {name: returned.get(name) for name in _FIELDS}
    if not constraints or not isinstance(returned, tuple | list):
        return {"value": returned, "constraints": None, "stderr": None}
    if len(returned) != 2:
        raise ValueError(
            f"with constraints, the result must be a pair (value, constraints), got {returned!r}"
        )
    return {"value": returned[0], "constraints": returned[1], "stderr": None}


def _columns(name: str, given: Any, count: int, batch: tuple[int, ...]) -> Any:
    array = numeric(name, given)
    if array.shape != (*batch, count) and not (count == 1 and array.shape == batch):
        wanted = "one value" if count == 1 else f"{count} values"
        wanted += f" per point, shape {(*batch, count) if count > 1 else batch}" if batch else ""
        raise ValueError(f"{name} must be {wanted}, but has shape {array.shape}")
    return array.reshape(*batch, count)


def checked(
    counts: tuple[int, int], value: Any, constraints: Any, stderr: Any, batch: tuple[int, ...] = ()
) -> tuple[Any, Any]:
    """Objectives and constraints side by side, (*batch, k); and standard errors, or None.

    `counts` says how many objectives and constraints there are. A failure needs only one NaN.
    """
    m, c = counts
    if (
        isinstance(value, tuple | list)
        and len({isinstance(p, list | tuple) or bool(np.ndim(p)) for p in value}) > 1
    ):
        raise ValueError(
            f"the result {value!r} mixes numbers and lists. If it is (value, constraints), declare "
            "how many with constraints="
        )
    value = numeric("the result", value)
    failed = not isinstance(value, jax.core.Tracer) and m + c > 1 and not np.isfinite(value).any()
    if failed and value.shape == batch:
        value = np.repeat(np.asarray(value)[..., None], m, axis=-1)
    y = _columns(
        "the result" + (", before its constraints," if m > 1 and c else ""), value, m, batch
    )
    if failed and not batch:
        constraints = None
    if constraints is None and c and not failed:
        raise ValueError(
            f"the result lacks its {c} constraints: pass constraints=[...], or have the objective "
            "return (value, constraints)"
        )
    if constraints is not None and not c and np.size(constraints):
        raise ValueError("this search has no constraints: declare how many with constraints=")
    if c:
        g = np.full((*batch, c), np.nan) if constraints is None else constraints
        # True could mean that one holds, yet as a number it says the opposite.
        if any(
            isinstance(v, bool) or getattr(v, "dtype", None) == np.bool_ for v in jax.tree.leaves(g)
        ):
            raise TypeError("constraints must be numbers, at most 0 where they hold, not booleans")
        g = _columns("constraints", g, c, batch)
        xp: Any = np if isinstance(y, np.ndarray) and isinstance(g, np.ndarray) else jnp
        y = concatenate([y.astype(float), g.astype(float)], xp)
    if stderr is not None:
        stderr = numeric("stderr", stderr)
        stderr = _columns(
            "stderr",
            stderr + np.zeros((*batch, m), stderr.dtype) if not stderr.shape else stderr,
            m,
            batch,
        )
    return y, stderr
