"""Lasso-DNA (Šehić et al. 2022): one L1 penalty for each of 180 features."""

import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from jaxbo.problems.problem import Problem, needs_extra, one_blas_thread, read_data

_ROWS, _FEATURES = 2000, 180
_MAX_SOLVES = 30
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
    with needs_extra("Lasso-DNA", "scikit-learn", "problems"):
        from sklearn.model_selection import KFold, train_test_split

    table = read_data(Path(data) / "dna.scale", _parse, _ORIGIN)
    table, _ = train_test_split(table, test_size=0.15, random_state=42)
    x, y = table[:, 1:], table[:, 0]
    folds = [
        _Fold(x[t], y[t], x[t].T @ x[t], x[t].T @ y[t], x[v], y[v])
        for t, v in KFold(5, shuffle=True, random_state=42).split(x)
    ]
    alpha_max = np.abs(x.T @ y).max() / len(y)
    return Problem("lasso-dna", _FEATURES, functools.partial(_validation_error, folds, alpha_max))


def _validation_error(folds: list[_Fold], alpha_max: float, x: Any) -> float:
    alpha = alpha_max * 1e5 ** (np.asarray(x, dtype=float) - 1)
    if not np.isfinite(alpha).all():
        return float("nan")
    errors = []
    # The folds have nearly the same solution, so each starts from the signs of the one before.
    signs = np.sign(folds[0].xy) * (np.abs(folds[0].xy) > len(folds[0].y) * alpha)
    with one_blas_thread():
        for fold in folds:
            w = _active_set(fold, alpha, signs)
            if w is None:
                w = _coordinate_descent(fold, alpha)
            signs = np.sign(w)
            errors.append(np.mean((fold.x_valid @ w - fold.y_valid) ** 2))
    return float(np.mean(errors))


def _active_set(fold: _Fold, alpha: np.ndarray, signs: np.ndarray) -> np.ndarray | None:
    """The exact weights, from a guess at their signs; None if the guesses do not settle.

    Given the signs, the weights solve a linear system. Signs that need no correction satisfy
    the optimality conditions. This takes about four solves, where coordinate descent needs
    a thousand sweeps because the features are not centred.
    """
    penalty = len(fold.y) * alpha
    for _ in range(_MAX_SOLVES):
        w = np.zeros_like(alpha)
        active = np.flatnonzero(signs)
        if active.size:
            block = fold.gram.take(active, 0).take(active, 1)
            target = (fold.xy - penalty * signs)[active]
            # The block is symmetric, and its transpose has the layout LAPACK takes uncopied.
            _, w[active], _ = dposv(block.T, target, lower=True, overwrite_a=True)
        pull = fold.xy - fold.gram @ w
        entering = np.sign(pull) * (np.abs(pull) > penalty)
        corrected = np.where(signs == 0, entering, signs * (signs * w > 0))
        if np.array_equal(corrected, signs):
            return w
        signs = corrected
    return None


def _coordinate_descent(fold: _Fold, alpha: np.ndarray) -> np.ndarray:
    """Slow, but sure to converge, whereas the active set can in principle cycle."""
    from sklearn.linear_model import Lasso

    # With vⱼ = αⱼwⱼ the weighted Lasso is a plain one, of penalty 1, on the columns Xⱼ/αⱼ.
    model = Lasso(1.0, fit_intercept=False, precompute=True, tol=1e-8, max_iter=100_000)
    return model.fit(fold.x / alpha, fold.y).coef_ / alpha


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
