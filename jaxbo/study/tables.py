"""Trials as the rows of a table, and back."""

import math
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from jaxbo.space import Choice
from jaxbo.study.trial import Trial, TrialState
from jaxbo.study.values import Values, labels, outcome

_OWN = ("number", "state", "value", "started", "finished", "error")
_NOTES = "notes."
Row = tuple[np.ndarray, float, Any, str | None]  # a point, its result, notes, and why it failed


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
    notes = [trial.notes for trial in trials]
    for key in dict.fromkeys(key for row in notes for key in row):
        rest[_NOTES + key] = pd.Series([row.get(key) for row in notes], dtype=object)
    return pd.DataFrame(table | rest)


def _blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _number(heading: str, cell: Any) -> Any:
    """One stray word makes a whole column of a CSV file text; only that cell is at fault."""
    if _blank(cell):
        return np.nan
    try:
        return float(cell) if isinstance(cell, str) else cell
    except ValueError:
        raise ValueError(f"{heading}: {cell!r} is not a number") from None


def _row(record: Mapping[str, Any], values: Values, value: str) -> Row | None:
    """None for a record that is blank or has no result."""
    layout, cells = values.layout, {str(key).strip(): cell for key, cell in record.items()}
    state = "" if _blank(cells.get("state")) else str(cells["state"]).strip().lower()
    if state and state not in get_args(TrialState):
        raise ValueError(f"state: {state!r} is not one of {', '.join(get_args(TrialState))}")
    if state not in ("", "complete", "failed") or all(map(_blank, cells.values())):
        return None

    def take(heading: str) -> Any:
        if heading not in cells:
            raise ValueError(f"missing column {heading}; there is {', '.join(map(str, record))}")
        return cells.pop(heading)

    result, pieces = outcome(_number(value, take(value))), []
    if state == "complete" and np.isnan(result):
        raise ValueError(f"{value}: the trial is complete, but has no result")
    for slot in layout.slots:
        if slot.kind is Choice:
            pieces.append(take(_heading(slot.name)))
        elif _heading(slot.name) in cells:
            pieces.append(_number(slot.name, take(_heading(slot.name))))
        else:
            names = layout.columns[slot.start : slot.start + slot.size]
            pieces.append(np.reshape([_number(n, take(_heading(n))) for n in names], slot.shape))
    # "Unnamed: 0" is the index of a DataFrame that went through a CSV file.
    if unknown := [k for k in cells if k not in _OWN and not k.startswith((_NOTES, "Unnamed: "))]:
        raise ValueError(
            f"unknown column {', '.join(unknown)}: drop it, or prefix it with {_NOTES!r}"
        )
    cells = {key: cell for key, cell in cells.items() if not _blank(cell)}
    notes = {k.removeprefix(_NOTES): v for k, v in cells.items() if k.startswith(_NOTES)}
    if state == "failed":
        return values.columns(pieces), np.nan, notes, str(cells.get("error", "failed"))
    return values.columns(pieces), result, notes, None


def read(records: Any, values: Values, value: str) -> list[Row]:
    """Each record that has a result, checked."""
    rows: list[Row] = []
    table = hasattr(records, "to_dict")
    for i, record in enumerate(records.to_dict("records") if table else records):
        try:
            if isinstance(record, Trial):
                if record.state in ("complete", "failed"):
                    result = np.nan if record.value is None else record.value
                    rows.append((values.point(record.params), result, record.notes, record.error))
            elif isinstance(record, tuple | list) and len(record) == 2:
                rows.append((values.point(record[0]), outcome(record[1]), None, None))
            elif not isinstance(record, Mapping):
                raise TypeError(f"expected a dict, a trial or a (params, value) pair: {record!r}")
            elif row := _row(record, values, value):
                rows.append(row)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"record {i}: {error}") from None
    # pandas shifts every column by one if the rows of a CSV file end in a comma.
    if table and rows and all(np.isnan(result) and not error for _, result, _, error in rows):
        raise ValueError(
            f"column {value} is empty. If the columns are shifted, pass index_col=False to "
            'read_csv; if every trial failed, add a column state that says "failed"'
        )
    return rows
