"""On a stand-in with the columns of the UCI file and fewer rows."""

import importlib
import pickle
import sys

import numpy as np
import pytest
from sklearn.svm import SVR

from jaxbo import problems

pytestmark = pytest.mark.filterwarnings("error")

FILE = "slice_localization_data.csv"
HEADER = ",".join(["patientId", *(f"value{i}" for i in range(384)), "reference"])
ROW = ",".join(["0.5"] * 386)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    # Of low rank, or all rows would be too far apart for the kernel to matter.
    hidden = rng.random((600, 2))
    values = hidden @ rng.normal(size=(2, 384))
    values[:, 59] = -0.25
    return np.column_stack([np.arange(600) // 50, values, 90 * hidden[:, 0] ** 2]).round(4)


@pytest.fixture
def folder(table, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.import_module("jaxbo.problems.svm"), "_ROWS", len(table))
    np.savetxt(tmp_path / FILE, table, "%g", ",", header=HEADER, comments="")
    return tmp_path


def reference(table, x):
    width = np.ptp(table, axis=0)
    table = (table - table.min(axis=0)) / np.where(width, width, 1)
    train, test = np.split(table[np.random.RandomState(388).permutation(len(table))[:500]], 2)
    scales = np.exp(4 * x[:385] - 2)
    model = SVR(epsilon=0.01 * 100 ** x[385], gamma=0.1 * 30 ** x[386], C=0.01 * 500 ** x[387])
    model.fit(train[:, :385] / scales, train[:, 385])
    return np.sqrt(np.mean((model.predict(test[:, :385] / scales) - test[:, 385]) ** 2))


def test_matches_libsvm(table, folder):
    problem, rng = problems.svm(folder), np.random.default_rng(1)
    good = np.r_[rng.uniform(0.7, 1, 385), 0.1, 0.2, 0.9]
    # At the upper corner ε covers every target, which leaves no support vectors.
    xs = [good, *rng.random((4, 388)) * np.r_[np.ones(385), 0.3, 1, 1], np.zeros(388), np.ones(388)]
    errors = sorted(abs(problem(x) - reference(table, x)) for x in xs)
    # Now and then rounding alone sends the solver to another point within its tolerance.
    assert errors[-2] < 1e-9 and errors[-1] < 1e-3
    assert problem(good) < 0.02 < 0.2 < problem(np.ones(388))
    assert pickle.loads(pickle.dumps(problem))(good.tolist()) == problem(good)
    assert np.isnan(problem(np.full(388, np.nan)))


def test_layout_makes_no_difference(folder):
    x = np.random.default_rng(2).random(388)
    expected = problems.svm(folder)(x)
    text = (folder / FILE).read_text().removeprefix(HEADER).replace(",", ";")
    (folder / FILE).write_text(text + ";;\n", encoding="utf-8-sig", newline="\r\n")
    assert problems.svm(folder)(x) == expected


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([HEADER, ROW], "1 rows, not 53500"),
        ([HEADER, ROW, ROW[:39]], "line 3.*not 386 numbers.*found 10"),
        ([HEADER, ROW.replace("0.5", "", 1)], "line 2.*found 385"),
        (["," + HEADER, "0," + ROW], "line 2.*found 387"),
        ([HEADER, ROW.replace("0.5", "NA", 1)], "line 2.*'NA'"),
        ([HEADER, ROW[:-3] + "nan"], "line 2.*number 386 is nan"),
        ([",".join(HEADER.split(",")[::-1]), ROW], "reference in place of patientid"),
    ],
)
def test_damaged_file(tmp_path, lines, cause):
    (tmp_path / FILE).write_text("\n".join(lines))
    with pytest.raises(ValueError, match=f"{FILE}: .*{cause}.*https://"):
        problems.svm(tmp_path)


def test_missing_file_or_extra(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=f"no file {FILE} .*https://"):
        problems.svm(tmp_path)
    monkeypatch.setitem(sys.modules, "sklearn.preprocessing", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[problems\]"` in a clone'):
        problems.svm(tmp_path)
