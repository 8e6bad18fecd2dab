"""Figures, axes and text."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def literal(text: Any) -> str:
    """`text` as matplotlib must be given it in order to show it unchanged."""
    escaped = str(text).replace("$", r"\$")
    # Legends drop a label that starts with an underscore; a zero-width space hides it from them.
    return "\u200b" + escaped if escaped.startswith("_") else escaped


def one(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    """`ax`, checked, or the axes of a new figure."""
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    return ax


def several(axes: Any, count: int) -> list[Axes]:
    """`axes`, checked, as a flat list."""
    flat = list(np.ravel(axes))
    if wrong := [ax for ax in flat if not isinstance(ax, Axes)]:
        raise TypeError(f"axes must hold matplotlib Axes, got {type(wrong[0]).__name__}")
    if len(flat) != count:
        raise ValueError(f"this plot needs {count} axes, got {len(flat)}")
    return flat


def figure_of(ax: Axes) -> Figure:
    """The whole figure, even if `ax` lies in a subfigure."""
    return ax.figure.figure  # type: ignore[union-attr]


def legend(ax: Axes, sources: list[Axes], own_figure: bool) -> None:
    """One entry per label in `sources`: beneath a figure of our own, where it hides nothing."""
    entries = {
        label: handle
        for source in sources
        for handle, label in zip(*source.get_legend_handles_labels(), strict=True)
    }
    if own_figure:
        figure = figure_of(ax)
        options: dict[str, Any] = {"ncols": int(figure.get_figwidth() / 1.2), "frameon": False}
        figure.legend(entries.values(), entries, loc="outside lower center", fontsize=9, **options)
    elif entries:
        ax.legend(entries.values(), entries, fontsize="small")
