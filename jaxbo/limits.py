"""Refuses work that could not fit in memory, before any of it is allocated."""

import functools
import math
import os
import pathlib
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxbo.tracing import traced

MOST_DIMENSIONS = 1_000_000
_CANDIDATES = 1024  # points that a step holds at once, or about that
_CONTAINER = [  # Linux has two versions of control groups.
    pathlib.Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
]


@functools.cache
def host_memory() -> float:
    """The machine's bytes, or its container's; unlimited where the system does not say."""
    if not hasattr(os, "sysconf"):
        return math.inf
    shares = [path.read_text().strip() for path in _CONTAINER if path.exists()]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(share) for share in shares if share != "max")])


def device_memory(everywhere: bool = False) -> float:
    """The bytes of one device, or of all. A process's CPU devices share its machine's."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit * (jax.device_count() if everywhere else 1)
    return host_memory() * (jax.process_count() if everywhere else 1)


def require_memory(needed: float, available: float, what: str, advice: str) -> None:
    if needed > available:
        raise ValueError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and there are "
            f"{available / 1e9:,.1f} GB: {advice}"
        )


def require_dimensions(dim: int) -> None:
    if dim > MOST_DIMENSIONS:
        needed = model_bytes(128, dim, np.float32) + 4 * _CANDIDATES * dim
        raise ValueError(
            f"the space has {dim:,} scalar parameters, and the limit is {MOST_DIMENSIONS:,}: its "
            f"first trials would need about {needed / 1e9:,.1f} GB of memory"
        )


def table_bytes(rows: int, columns: int, dtype: Any) -> int:
    """A history, and the copy that a step makes."""
    return 2 * rows * (np.dtype(dtype).itemsize * columns + 8)


def model_bytes(rows: int, dim: int, dtype: Any) -> int:
    """About what fitting one Gaussian process takes."""
    return np.dtype(dtype).itemsize * rows * (6 * rows + 3 * dim)


def require_step(method: Any, rows: int, layout: Any, outcomes: int, dtype: Any) -> None:
    """Raises unless a step fits."""
    dim, width = layout.sizes
    needed, advice = table_bytes(rows, dim + outcomes, dtype), "hold fewer"
    if (surrogate := getattr(method, "surrogate", None)) is not None:
        needed += np.dtype(dtype).itemsize * _CANDIDATES * width
        if most := getattr(surrogate, "most_rows", None):
            models = model_bytes(min(rows, most), width, dtype) * method.models
            if models > needed:
                advice += ", or model fewer, as Auto(most_rows=...) does"
            needed += models
    require_memory(needed, device_memory(), f"{rows:,} trials in {width:,} dimensions", advice)


def require_studies(count: int, each: int) -> None:
    """Raises unless that many studies, of `each` bytes, fit on all the devices."""
    advice = "run fewer at a time, or lower their capacity or steps"
    require_memory(count * each, device_memory(everywhere=True), f"{count:,} studies", advice)


def require_batch(inputs: Any, each: int, studies: int = 1) -> None:
    """The same for the studies of any `vmap` over `inputs`."""
    probe = jax.custom_batching.custom_vmap(lambda inputs: ())

    @probe.def_vmap
    def rule(size: Any, batched: Any, inputs: Any) -> tuple[tuple, tuple]:
        if not jax.export.is_symbolic_dim(size):
            require_studies(studies * size, each)
            require_batch(inputs, each, studies * size)
        return (), ()

    if traced(inputs):
        probe(lax.stop_gradient(inputs))
