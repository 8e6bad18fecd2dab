"""Lasso-DNA (Šehić et al. 2022): one L1 penalty for each of 180 features."""

import functools
import hashlib
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxbo.problems.problem import Problem, read_data

_ROWS, _FEATURES = 2000, 180
# SHA-256 of the parsed table rather than the file, so that line endings and spacing are free.
_DIGEST = "66079490277a665437be597a3c56376e6f95755914c4fc49ec1226a1f3782b0c"
_ORIGIN = (
    "Download dna.scale, LIBSVM's StatLog DNA training set, from "
    "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass.html#dna"
)


class _Fold(NamedTuple):
    x: np.ndarray  # (n, d) training rows
    y: np.ndarray  # (n,)
    gram: np.ndarray  # (d, d) XᵀX
    xy: np.ndarray  # (d,) Xᵀy
    x_valid: np.ndarray  # (m, d)
    y_valid: np.ndarray  # (m,)


def lasso_dna(data: str | Path) -> Problem:
    """Five-fold validation error of a weighted Lasso; `data` is the folder with `dna.scale`.

    Coordinate j sets log αⱼ, from α_max/1e5 at 0 to α_max at 1. Cannot be traced by JAX.
    """
    try:
        from sklearn.model_selection import KFold, train_test_split
    except ImportError as error:
        raise ImportError(
            'Lasso-DNA needs scikit-learn: run `pip install ".[problems]"` in a clone of jaxbo.'
        ) from error

    table = read_data(Path(data) / "dna.scale", _parse, _ORIGIN)
    table, _ = train_test_split(table, test_size=0.15, random_state=42)
    x, y = table[:, 1:], table[:, 0]
    folds = [
        _Fold(np.asfortranarray(x[t]), y[t], x[t].T @ x[t], x[t].T @ y[t], x[v], y[v])
        for t, v in KFold(5, shuffle=True, random_state=42).split(x)
    ]
    alpha_max = np.abs(x.T @ y).max() / len(y)
    return Problem("lasso-dna", _FEATURES, functools.partial(_validation_error, folds, alpha_max))


def _validation_error(folds: list[_Fold], alpha_max: float, x: Any) -> float:
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    # With vⱼ = αⱼwⱼ the weighted Lasso is a plain one, of penalty 1, on the columns Xⱼ/αⱼ.
    scale = 1e5 ** (1 - np.asarray(x, dtype=float)) / alpha_max
    if not np.isfinite(scale).all():
        return float("nan")
    outer = np.outer(scale, scale)
    errors = []
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        for fold in folds:
            # Given the Gram matrix the solver reads only the shape of X, so X needs no scaling.
            _, v, _ = lasso_path(
                fold.x,
                fold.y,
                alphas=[1.0],
                precompute=fold.gram * outer,
                Xy=fold.xy * scale,
                tol=1e-4,
                copy_X=False,
                check_input=False,
            )
            errors.append(np.mean((fold.x_valid @ (v[:, 0] * scale) - fold.y_valid) ** 2))
    return float(np.mean(errors))


def _parse(text: str) -> np.ndarray:
    """LIBSVM text to a (2000, 181) table with the label first."""
    rows = [
        _parse_row(line, number)
        for number, line in enumerate(text.splitlines(), start=1)
        if line.partition("#")[0].strip()
    ]
    if len(rows) != _ROWS:
        raise ValueError(f"it has {len(rows)} rows, not {_ROWS}, so it is cut short or another set")
    table = np.array(rows)
    if hashlib.sha256(table.astype(np.uint8).tobytes()).hexdigest() != _DIGEST:
        raise ValueError("its checksum is wrong, so a row was changed, moved or cut short")
    return table


def _parse_row(line: str, number: int) -> np.ndarray:
    """Read by hand because scikit-learn's reader does not say which line is damaged."""
    label, *entries = line.partition("#")[0].split()
    row = np.zeros(1 + _FEATURES)
    try:
        row[0] = float(label)
        for entry in entries:
            index, value = entry.split(":")
            if not 1 <= int(index) <= _FEATURES or float(value) not in (0, 1):
                raise ValueError(entry)
            row[int(index)] = float(value)
        if row[0] not in (1, 2, 3):
            raise ValueError(label)
    except ValueError as error:
        raise ValueError(
            f"line {number} is damaged or cut short: expected a label from 1 to 3, then entries "
            f"from 1:1 to {_FEATURES}:1 ({error})"
        ) from error
    return row
