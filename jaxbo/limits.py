"""Refuses work that could not fit in memory, before any of it is allocated."""

import math
import os
import pathlib
from typing import Any

import jax
import numpy as np
from jax import Array

MOST_DIMENSIONS = 1_000_000
_CANDIDATES = 1024  # points that a step holds at once, or about that
_CONTAINER = pathlib.Path("/sys/fs/cgroup/memory.max")


def host_memory() -> float:
    """The machine's bytes, or its container's; unlimited where the system does not say."""
    if not hasattr(os, "sysconf"):
        return math.inf
    share = _CONTAINER.read_text().strip() if _CONTAINER.exists() else "max"
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return physical if share == "max" else min(physical, int(share))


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


def table_bytes(rows: int, dim: int, dtype: Any) -> int:
    """A history, and the copy that a step makes."""
    return 2 * rows * (np.dtype(dtype).itemsize * (dim + 1) + 8)


def model_bytes(rows: int, dim: int, dtype: Any) -> int:
    """About what fitting one Gaussian process takes."""
    return np.dtype(dtype).itemsize * rows * (6 * rows + 3 * dim)


def require_step(method: Any, rows: int, layout: Any, dtype: Any) -> None:
    """Raises unless a step fits."""
    dim, width = layout.sizes
    needed = table_bytes(rows, dim, dtype)
    if (surrogate := getattr(method, "surrogate", None)) is not None:
        needed += np.dtype(dtype).itemsize * _CANDIDATES * width
        most = getattr(surrogate, "most_rows", None) or 0
        needed += model_bytes(min(rows, most), width, dtype) * method.models
    advice = 'hold fewer trials, as init(on_full="evict") does, or model fewer with GP(most_rows=)'
    require_memory(needed, device_memory(), f"{rows:,} trials in {width:,} dimensions", advice)


def require_batch(key: Array, each: int, studies: int = 1) -> Array:
    """`key`. Under `vmap`, it raises unless all the studies, of `each` bytes, fit at once."""
    same = jax.custom_batching.custom_vmap(lambda key: key)

    @same.def_vmap
    def rule(size: int, batched: list[bool], key: Array) -> tuple[Array, bool]:
        count, advice = studies * size, "lower their capacity, or run fewer at a time"
        require_memory(count * each, device_memory(True), f"{count:,} studies", advice)
        return require_batch(key, each, count), True

    return same(key)
