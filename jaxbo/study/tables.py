"""Trials as the rows of a table, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxbo.space import Choice
from jaxbo.study.trial import Trial
from jaxbo.study.values import Values, labels, outcome

_OWN = ("number", "state", "value", "started", "finished", "error")
_NOTES = "notes."


def _heading(name: str) -> str:
    return f"params.{name}" if name in _OWN or name.startswith(_NOTES) else name


def write(trials: list[Trial], values: Values) -> Any:
    """A DataFrame. An option that is not text, a number or None appears as its name."""
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError("to_dataframe needs pandas: pip install pandas") from error

    layout = values.layout
    xs = np.reshape([trial.x for trial in trials], (-1, len(layout.columns)))
    table: dict[str, Any] = {name: [getattr(t, name) for t in trials] for name in _OWN}
    table["value"] = np.array(table["value"], float)
    for name in ("started", "finished"):
        table[name] = pd.to_datetime(np.array(table[name], float), unit="s", utc=True)
    rest = {name: table.pop(name) for name in _OWN[3:]}
    for name, integer, column in zip(layout.columns, layout.flags["integer"], xs.T, strict=True):
        table[_heading(name)] = column.astype(int) if integer else column
    for name, options in values.options.items():
        plain = str | int | float | np.generic | None
        shown = [
            o if isinstance(o, plain) else s for o, s in zip(options, labels(options), strict=True)
        ]
        table[_heading(name)] = pd.Series([shown[i] for i in table[_heading(name)]], dtype=object)
    for key in dict.fromkeys(key for trial in trials for key in trial.notes):
        rest[_NOTES + key] = pd.Series([trial.notes.get(key) for trial in trials], dtype=object)
    return pd.DataFrame(table | rest)


def _result(row: Mapping[str, Any], values: Values, value: str) -> tuple[np.ndarray, float, dict]:
    layout, cells = values.layout, {str(key).strip(): cell for key, cell in row.items()}

    def take(heading: str) -> Any:
        if heading not in cells:
            raise ValueError(f"missing column {heading}; there is {', '.join(map(str, row))}")
        return cells.pop(heading)

    result, pieces = take(value), []
    for slot in layout.slots:
        if slot.kind is Choice or not slot.shape or _heading(slot.name) in cells:
            pieces.append(take(_heading(slot.name)))
        else:
            names = layout.columns[slot.start : slot.start + slot.size]
            pieces.append(np.reshape([take(_heading(name)) for name in names], slot.shape))
    # "Unnamed: 0" is the index of a DataFrame that went through a CSV file.
    if unknown := [k for k in cells if k not in _OWN and not k.startswith((_NOTES, "Unnamed: "))]:
        raise ValueError(
            f"unknown column {', '.join(unknown)}: drop it, or prefix it with {_NOTES!r}"
        )
    notes = {
        k.removeprefix(_NOTES): v
        for k, v in cells.items()
        if k.startswith(_NOTES) and not _blank(v)
    }
    return values.columns(pieces), outcome(np.nan if result is None else result), notes


def _blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and np.isnan(cell))


def read(records: Any, values: Values, value: str) -> list[tuple[np.ndarray, float, dict]]:
    """The point, result and notes of each record, less those that are blank or have no result."""
    results = []
    for i, row in enumerate(records.to_dict("records") if hasattr(records, "to_dict") else records):
        try:
            if isinstance(row, tuple | list) and len(row) == 2:
                results.append((values.point(row[0]), outcome(row[1]), {}))
            elif not isinstance(row, Mapping):
                raise TypeError(f"expected a dict or a (params, value) pair, got {row!r}")
            elif row.get("state") not in ("pending", "cancelled", "abandoned") and not all(
                map(_blank, row.values())
            ):
                results.append(_result(row, values, value))
        except (TypeError, ValueError) as error:
            raise type(error)(f"record {i}: {error}") from None
    return results
