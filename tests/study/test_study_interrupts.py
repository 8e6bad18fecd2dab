"""Ctrl-C at every function call and return in turn, which is where Python delivers signals."""

import contextlib
import itertools
import sys
from pathlib import Path

import pytest
from study_spaces import POINT, WIDER, loss, quick, states

import jaxbo.study

FOLDER = str(Path(jaxbo.study.__file__).parent)


def interrupted(action, moment):
    """Runs `action` with a Ctrl-C at that moment in the package. False if it finished first."""
    moments = itertools.count()

    def profile(frame, event, argument):
        file = frame.f_code.co_filename
        ours = file.startswith(FOLDER) and not file.endswith(("values.py", "settings.py"))
        finaliser = frame.f_code.co_name in ("__del__", "<genexpr>")  # Python ignores their errors.
        ours = (ours or file == contextlib.__file__) and not finaliser
        if ours and event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("stored", [False, True])
def test_optimize_keeps_every_result_and_leaves_nothing_pending(stored, tmp_path):
    def check(moment):
        study, returned = quick(path=tmp_path / f"{moment}.db" if stored else None), []

        def objective(params):
            returned.append(loss(params))
            return returned[-1]

        if not interrupted(lambda: study.optimize(objective, 1, progress=False), moment):
            return False
        assert "pending" not in states(study)
        study.optimize(objective, total_trials=2, progress=False)
        assert [t.value for t in study.trials if t.state != "abandoned"] == returned
        return True

    assert len(list(itertools.takewhile(check, itertools.count(0, 7 if stored else 1)))) > 30


def test_a_batch_is_kept_whole_or_not_at_all():
    expected = [trial.params for trial in quick().ask(4)]

    def check(moment):
        study = quick()
        cut = interrupted(lambda: study.ask(2), moment)
        assert len(study.trials) in (0, 2)
        study.ask(4 - len(study.trials))
        assert [trial.params for trial in study.trials] == expected
        return cut

    assert len(list(itertools.takewhile(check, itertools.count(0, 2)))) > 30


def test_widening_happens_whole_or_not_at_all():
    def check(moment):
        study = quick()
        kept = study.add(POINT, 1.0)
        cut = interrupted(lambda: study.widen(WIDER), moment)
        assert study.trials == [kept]
        twin = quick(study.space)
        twin.add(POINT, 1.0)
        assert study.ask().params == twin.ask().params
        return cut

    assert len(list(itertools.takewhile(check, itertools.count()))) > 30
