"""What the host must get right for a model to work."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from study_spaces import SQUARE, bowl, grid, outcomes

import jaxbo
from jaxbo import MSR, Box, Study, TuRBO


@pytest.mark.parametrize("method", [MSR(), TuRBO()], ids=["MSR", "TuRBO"])
def test_ten_then_reopen_then_ten_equals_twenty(method, tmp_path):
    whole = Study(SQUARE, method=method)
    whole.optimize(bowl, 20)
    for _ in range(2):
        resumed = Study(SQUARE, method=method, path=tmp_path / "s.db")
        resumed.optimize(bowl, 10)
    assert outcomes(resumed) == outcomes(whole)


def test_another_method_can_take_over_a_file(tmp_path):
    for method in (jaxbo.Random(), MSR(), TuRBO()):
        study = Study(SQUARE, method=method, path=tmp_path / "s.db")
        study.optimize(bowl, 8)
    assert len(study.trials) == 24 and study.best.value < 1e-2


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e8), (1e12, 0), (1e-12, 0), (-1, 0)])
def test_the_objectives_units_do_not_matter(scale, shift):
    search = jaxbo.minimize if scale > 0 else jaxbo.maximize
    result = search(lambda x: scale * bowl(x) + shift, SQUARE, 25)
    assert bowl(result.x) < 1e-3
    mean, std = result.study.predict([[0.5, 0.5]])
    assert (mean[0] - shift) / scale == pytest.approx(0.08, abs=0.02)
    assert 0 <= std[0] / abs(scale) < 0.05


@pytest.mark.parametrize("results", [[], [1.0], [np.nan] * 6, [2.0] * 6, [1e308, -1e308] * 3])
def test_degenerate_results_still_give_a_new_point(results):
    study = Study(SQUARE)
    for value in results:
        study.tell(study.ask(), value)
    x = study.ask().params
    assert np.all((x >= 0) & (x <= 1))
    assert len({tuple(trial.x) for trial in study.trials}) == len(results) + 1


def test_four_asks_differ_in_a_continuous_space():
    study = Study(SQUARE)
    study.optimize(lambda x: np.sin(9 * x).sum(), 8)
    assert pdist([trial.params for trial in study.ask(4)]).min() > 0.01


def test_the_model_repeats_no_point_of_a_grid():
    study = Study(grid(10, 10, 3))
    study.optimize(lambda p: (p["a"] - 3) ** 2 + (p["b"] - 7) ** 2 + p["c"], 40)
    study.ask(4)
    assert len({tuple(trial.x) for trial in study.trials}) == 44
    assert study.best.params == {"a": 3, "b": 7, "c": 1}


def test_recommend_is_not_misled_by_one_lucky_result():
    study, rng = Study(SQUARE, "maximize"), np.random.default_rng(0)
    with pytest.raises(ValueError, match="no result"):
        study.recommend()
    study.add_many([(x, -bowl(x)) for x in rng.random((40, 2))])
    study.add_many([([0.7, 0.7], value) for value in (0.05, -0.69, -0.32, -0.32)])
    assert study.best.value == 0.05 and bowl(study.recommend()) < 0.02


def test_the_model_follows_a_widened_space():
    study = Study(Box(np.full(2, 0.6), np.ones(2)))
    study.optimize(bowl, 8)
    study.widen(SQUARE)
    study.optimize(bowl, 15)
    assert study.best.value < 1e-2


def test_predictions_follow_each_new_result():
    study, point = jaxbo.Study(jaxbo.Float(0, 1), method=jaxbo.Random()), [0.9]
    study.add_many([(0.1, 1.0), (0.2, 2.0), (0.3, 3.0)])
    before = study.predict(point)
    study.ask()
    np.testing.assert_array_equal(study.predict(point), before)
    study.add(0.9, -5.0)
    assert study.predict(point)[0] < 0 < before[0]
