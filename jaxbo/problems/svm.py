"""SVM (Eriksson and Jankowiak 2021): 385 feature scales and three settings of a regressor."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from jaxbo.problems.problem import Problem, needs_extra, one_blas_thread, read_data
from jaxbo.problems.table import parse_rows

_ROWS, _TRAIN, _TEST = 53_500, 250, 250
# The published benchmark counts the patient's number among the features.
_COLUMNS = ["patientid", *(f"value{i}" for i in range(384)), "reference"]
_ORIGIN = (
    "Download and unzip slice_localization_data.csv from "
    "https://archive.ics.uci.edu/dataset/206/relative+location+of+ct+slices+on+axial+axis"
)


def svm(data: str | Path) -> Problem:
    """Test RMSE of an RBF SVR; `data` is the folder with `slice_localization_data.csv`.

    The 388 coordinates set the features' lengthscales, then ε, γ and C, all on log scales.
    Cannot be traced by JAX.
    """
    with needs_extra("SVM", "scikit-learn", "problems"):
        from sklearn.preprocessing import MinMaxScaler

    table = read_data(Path(data) / "slice_localization_data.csv", _parse, _ORIGIN)
    chosen = np.random.RandomState(388).choice(len(table), _TRAIN + _TEST, replace=False)
    sample = MinMaxScaler().fit(table).transform(table[chosen])
    return Problem("svm", 388, functools.partial(_test_error, sample[:, :-1], sample[:, -1]))


def _test_error(features: np.ndarray, y: np.ndarray, x: Any) -> float:
    from sklearn.svm import SVR

    x = np.asarray(x, dtype=float)
    if not np.isfinite(x).all():
        return float("nan")
    epsilon, gamma, c = [0.01, 0.1, 0.01] * np.power([100, 30, 500], x[-3:])
    # One matrix product is several times faster than LIBSVM's kernel, which goes pair by pair.
    with one_blas_thread():
        kernel = _rbf(features / np.exp(4 * x[:-3] - 2), gamma)
    model = SVR(kernel="precomputed", epsilon=epsilon, C=c).fit(kernel[:_TRAIN], y[:_TRAIN])
    return float(np.sqrt(np.mean((model.predict(kernel[_TRAIN:]) - y[_TRAIN:]) ** 2)))


def _rbf(points: np.ndarray, gamma: float) -> np.ndarray:
    """exp(−γ‖a − b‖²) between all the rows and the training rows: (n, _TRAIN)."""
    squares = np.einsum("ij,ij->i", points, points)
    distances = squares[:, None] + squares[:_TRAIN] - 2 * (points @ points[:_TRAIN].T)
    # Rounding error here would break the solver's ties differently, and move the fifth decimal.
    np.fill_diagonal(distances, 0)
    return np.exp(-gamma * distances)


def _parse(text: str) -> np.ndarray:
    """The (53500, 386) table. With any other number of rows the sample would be another."""
    rows = parse_rows(text, _COLUMNS, f"{len(_COLUMNS)} numbers written like 0,-0.25,0.75")
    if len(rows) != _ROWS:
        raise ValueError(f"it has {len(rows)} rows, not {_ROWS}, so it is cut short or another set")
    return np.array(list(rows.values()))
