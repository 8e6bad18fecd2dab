import runpy
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbo
from jaxbo import plot

plt.switch_backend("agg")

LINE = jaxbo.Float(1e-4, 1, log=True)
METHOD = jaxbo.MSR(n_init=3)
OPTIONS = ["$a$", r"\b$\$", "_c"]
MIXED = {
    "act": jaxbo.Choice(OPTIONS),
    "drop": jaxbo.Float(0, 0.5, step=0.1),
    "fixed": jaxbo.Float(2, 2),
    "lr": jaxbo.Float(1e-4, 1, log=True),
    "units": jaxbo.Int(1, 300),
    "w": jaxbo.Box(np.zeros(2), 1),
}


def bowl(x):
    return (np.log10(x) + 2.5) ** 2


def line_study(points=(2e-4, 1e-3, 3e-2, 0.5), direction="minimize", method=METHOD):
    study = jaxbo.Study(LINE, direction, method=method)
    for x in points:
        study.add(x, bowl(x) if direction == "minimize" else -bowl(x))
    return study


def additive(p):
    """Its terms have variances 16/12, 4/12 and 2/9."""
    return np.log10(p["lr"]) + 2 * p["w"][1] + (p["act"] == "_c")


@pytest.fixture(scope="module")
def mixed():
    return jaxbo.maximize(additive, MIXED, 60, method=jaxbo.Random(), progress=False)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(ax):
    return {line.get_label(): np.array(line.get_data(), float) for line in ax.lines}


def band_at(ax, x):
    vertices = ax.collections[0].get_paths()[0].vertices
    heights = vertices[vertices[:, 0] == x, 1]
    return heights.min(), heights.max()


def shown(texts):
    """What matplotlib prints for these, provided that it takes none for mathematics."""
    pairs = [text._preprocess_math(text.get_text()) for text in texts]
    assert not any(is_math for _, is_math in pairs)
    return [text.removeprefix("\u200b") for text, _ in pairs]


@pytest.mark.parametrize(
    ("direction", "best"), [(None, [np.nan, 3, 3, 3, 1]), ("maximize", [np.nan, 3, 3, 4, 4])]
)
def test_convergence_counts_failures_and_follows_the_direction(direction, best):
    ax = plot.convergence([None, 3, -np.inf, 4, 1], direction=direction)
    assert_array_equal(ax.lines[0].get_data(), [[1, 2, 3, 4, 5], best])
    assert not ax.collections


def test_convergence_of_a_study_is_in_the_order_told():
    study = line_study((), "maximize")
    first, second, _ = study.ask(3)
    study.tell(second, 1.0)
    study.tell(first, 2.0)
    ax = plot.convergence({"study": study, "values": [5, 4, 6]})
    assert [list(line.get_ydata()) for line in ax.lines] == [[1, 2], [5, 5, 6]]


def test_convergence_leaves_out_cancelled_trials():
    study = line_study((), method=jaxbo.Random())
    study.add_many([(0.1, value) for value in (3, np.nan, np.nan, 1)])
    study.cancel(1)
    assert_array_equal(plot.convergence(study).lines[0].get_ydata(), [3, 3, 1])


def test_convergence_of_many_runs_is_their_quartiles():
    ys = np.random.default_rng(0).normal(size=(6, 9))
    ax = plot.convergence(jnp.asarray(ys))
    low, median, high = np.percentile(np.minimum.accumulate(ys, 1), [25, 50, 75], axis=0)
    assert_allclose(ax.lines[0].get_ydata(), median, rtol=1e-5)
    assert_allclose(band_at(ax, 1), (low[0], high[0]), rtol=1e-5)


def test_short_runs_keep_their_best_and_runs_without_a_result_rank_last():
    ax = plot.convergence([[1], [5, 4, 0], [np.nan, np.nan, 3]])
    assert_array_equal(ax.lines[0].get_ydata(), [5, 4, 1])


def test_labels_stay_text():
    _, ax = plt.subplots()
    assert plot.convergence({label: [1] for label in OPTIONS}, ax=ax) is ax
    assert shown(ax.get_legend().get_texts()) == OPTIONS
    ax.figure.canvas.draw()


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_posterior_shows_the_model_and_the_point_that_ask_gives(direction):
    study = line_study(direction=direction)
    before = study.trials
    upper, lower = plot.posterior(study).axes
    assert study.trials == before
    marks = drawn(upper)
    x, mean = marks["Mean"]
    expected, std = study.predict(x)
    assert_allclose(mean, expected, atol=1e-4)
    assert_allclose(band_at(upper, x[9]), mean[9] + 2 * std[9] * np.array([-1, 1]), atol=1e-3)
    assert_array_equal(marks["Observed"].T, [(t.params, t.value) for t in before])
    assert upper.get_xscale() == lower.get_xscale() == "log"
    assert upper.get_xlim() == lower.get_xlim()
    following = study.ask().params
    assert marks["Next"][0, 0] == following
    x, score = lower.lines[0].get_data()
    assert score.max() == 1 and score.min() >= 0 and score[x == following] > 0.99


def test_posterior_marks_trials_that_have_no_value_to_show():
    study = line_study()
    study.add(0.9, np.nan)
    study.add(0.7, 1e20)
    study.cancel(study.ask())
    pending = study.ask()
    upper, _ = plot.posterior(study).axes
    marks = drawn(upper)
    places = [list(marks[kind][0]) for kind in ("Failed", "Off the scale", "Pending")]
    assert places == [[0.9], [0.7], [pending.params]]
    assert marks["Observed"].shape == (2, 4) and upper.get_ylim()[1] < 20


@pytest.mark.parametrize("results", [0, 1, 2])
def test_posterior_during_the_initial_design(results):
    study = line_study((1e-3, 0.1)[:results])
    upper, lower = plot.posterior(study).axes
    assert ("Mean" in drawn(upper)) == (results == 2)
    assert shown(lower.texts) == ["Initial design"] and list(drawn(lower)) == ["Next"]
    assert drawn(upper)["Next"][0, 0] == study.ask().params


def test_posterior_says_why_else_there_is_no_acquisition():
    queued, exhausted = line_study(), jaxbo.Study(jaxbo.Int(1, 2), method=jaxbo.Random())
    queued.enqueue(0.25)
    exhausted.add_many([(1, 0.0), (2, 0.0)])
    for study, reason, places in [
        (queued, "The next point is queued", [0.25]),
        (exhausted, "Every point has been tried", []),
    ]:
        _, lower = plot.posterior(study).axes
        assert shown(lower.texts) == [reason]
        assert [line.get_xdata()[0] for line in lower.lines] == places
    _, lower = plot.posterior(line_study(method=jaxbo.Random())).axes
    assert shown(lower.texts) == ["Random has no acquisition"]


def test_a_state_is_drawn_with_its_own_posterior():
    state, ys = jaxbo.init(LINE, jax.random.key(0), 16, method=METHOD), []
    for i in range(7):
        state, x = jaxbo.step(state, jax.random.key(i))
        ys.append(np.nan if i == 1 else bowl(x))
        state = jaxbo.observe(state, x, ys[-1])
    state, pending = jaxbo.step(state, jax.random.key(7))
    marks = drawn(plot.posterior(state).axes[0])
    assert_allclose(marks["Mean"][1], jaxbo.predict(state, marks["Mean"][0])[0], atol=0.01)
    assert_allclose(marks["Pending"][0], pending, rtol=1e-5)
    assert marks["Failed"].shape == (2, 1)
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), state)
    assert_allclose(plot.convergence(batch).lines[0].get_ydata(), np.fmin.accumulate(ys), rtol=1e-6)
    with pytest.raises(ValueError, match="batch of shape"):
        plot.slices(batch)


def test_a_state_keeps_every_level_of_its_space(mixed):
    state = jaxbo.init(MIXED, jax.random.key(0), 8, method=jaxbo.Random())
    for i in range(3):
        state = jaxbo.observe(state, mixed.xs[i] | {"act": i, "drop": 0.5}, i)
    act, drop, *_ = plot.slices(state).axes
    assert shown(act.get_xticklabels()) == ["0", "1", "2"]
    assert_allclose(drawn(drop)["Mean"][0], np.arange(6) / 10)
    assert_array_equal(drawn(drop)["Observed"][0], 0.5)


def test_slices_pass_through_the_best_point(mixed):
    figure = plot.slices(mixed)
    figure.canvas.draw()
    axes = {ax.get_xlabel(): ax for ax in figure.axes}
    assert list(axes) == ["act", "drop", "lr", "units", "w[0]", "w[1]"]
    assert [ax.get_xscale() == "log" for ax in figure.axes] == [name == "lr" for name in axes]
    assert shown(axes["act"].get_xticklabels()) == OPTIONS
    assert shown(axes["drop"].get_xticklabels()) == ["0", "0.1", "0.2", "0.3", "0.4", "0.5"]
    assert not np.any(drawn(axes["units"])["Mean"][0] % 1)
    x, mean = drawn(axes["lr"])["Mean"]
    assert_allclose(mean, [additive(mixed.x | {"lr": lr}) for lr in x], atol=0.2)
    assert_array_equal(drawn(axes["w[1]"])["Best"][:, 0], [mixed.x["w"][1], mixed.fun])


def test_a_wide_band_does_not_flatten_the_slices(mixed, monkeypatch):
    monkeypatch.setattr(plot.source, "predict", lambda _, xs: np.tile([[5], [100]], len(xs)))
    for ax in plot.slices(mixed, ["lr", "act"], axes=plt.subplots(2)[1]).axes:
        low, high = ax.get_ylim()
        assert mixed.ys.min() - 2 < low < mixed.ys.min() and 5 < high < 7


def test_contour_has_a_cell_for_each_option(mixed):
    ax = plot.contour(mixed, y="act")
    assert (ax.get_xlabel(), ax.get_xscale()) == ("lr", "log")
    assert shown(ax.get_yticklabels()) == OPTIONS
    lrs = np.geomspace(1e-4, 1, 50)
    truth = [[additive(mixed.x | {"lr": lr, "act": act}) for lr in lrs] for act in OPTIONS]
    assert_allclose(ax.collections[0].get_array(), truth, atol=0.25)


def test_contour_takes_the_two_most_important_parameters(mixed):
    ax = plot.contour(mixed)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lr", "w[1]")
    assert (ax.get_xlim(), ax.get_ylim()) == ((1e-4, 1), (0, 1))
    assert_array_equal(drawn(ax)["Best"][:, 0], [mixed.x["lr"], mixed.x["w"][1]])


def test_importance_is_each_share_of_the_variance(mixed):
    effects = plot.total_effects(mixed)
    shares = {"lr": 12 / 17, "w[1]": 3 / 17, "act": 2 / 17, "drop": 0, "units": 0, "w[0]": 0}
    assert effects == pytest.approx(shares, abs=0.04)
    ax = plot.importance(mixed, top=3)
    assert shown(ax.get_yticklabels()) == ["lr", "w[1]", "act"]
    assert [bar.get_width() for bar in ax.patches] == list(effects.values())[:3]
    assert ax.get_title() == "Top 3 of 6 parameters"


def test_screening_finds_the_parameters_that_matter():
    study = jaxbo.Study(jaxbo.Box(np.zeros(40), 1), method=jaxbo.Random())
    study.add_many([(x, 2 * x[37] + x[5]) for x in np.random.default_rng(0).random((120, 40))])
    effects = plot.total_effects(study)
    assert len(effects) == 40 and list(effects)[:2] == ["x[37]", "x[5]"]
    assert (effects["x[37]"], effects["x[5]"]) == pytest.approx((0.8, 0.2), abs=0.06)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r: plot.convergence({}), ValueError, "no runs"),
        (lambda r: plot.convergence({"a": [np.nan]}), ValueError, "a: there is no result"),
        (lambda r: plot.convergence("tune.db"), TypeError, "a run must be.*got str"),
        (lambda r: plot.convergence(np.ones((2, 2, 2))), ValueError, r"got \(2, 2, 2\)"),
        (lambda r: plot.convergence([1], direction="up"), ValueError, "direction must be"),
        (lambda r: plot.convergence([r, line_study()]), ValueError, "directions disagree"),
        (lambda r: plot.convergence(r, ax=3), TypeError, "one matplotlib Axes"),
        (lambda r: plot.posterior(r), ValueError, "this has 6: use slices"),
        (lambda r: plot.posterior(line_study(), axes=plt.gca()), ValueError, "needs 2 axes, got 1"),
        (lambda r: plot.slices([1]), TypeError, "expected a Study"),
        (lambda r: plot.slices(r, "w"), ValueError, r"unknown parameter 'w'.*w\[0\]"),
        (lambda r: plot.slices(r, 3), TypeError, "a parameter's name"),
        (lambda r: plot.slices(r, []), ValueError, "params is empty"),
        (lambda r: plot.slices(r, ["fixed"]), ValueError, "fixed is a constant"),
        (lambda r: plot.slices(line_study([0.1])), ValueError, "no model yet"),
        (lambda r: plot.contour(r, "lr", "lr"), ValueError, "must differ"),
        (lambda r: plot.contour(line_study()), ValueError, "needs two parameters"),
        (lambda r: plot.importance(r, top=0), ValueError, "top must be at least 1"),
    ],
)
def test_bad_arguments_name_their_cause(mixed, call, error, message):
    with pytest.raises(error, match=message):
        call(mixed)


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        runpy.run_path(plot.__file__)


def test_the_example_draws_one_panel_per_step(monkeypatch, tmp_path):
    example = Path(__file__).parents[1] / "examples" / "learning_rate_1d.py"
    monkeypatch.setattr(sys, "argv", ["example", "--short", "--out", str(tmp_path / "steps.png")])
    runpy.run_path(str(example), run_name="__main__")
    first, second = (drawn(ax) for ax in plt.gcf().axes[::2])
    assert_array_equal(second["Observed"][0], [*first["Observed"][0], first["Next"][0, 0]])
    assert first["Observed"].shape == (2, 3) and (tmp_path / "steps.png").stat().st_size
