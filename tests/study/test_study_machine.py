"""Any sequence of calls, through two handles on one file, against a plain list."""

import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from study_spaces import POINT, quick

HANDLES = st.integers(0, 1)
VALUES = st.floats() | st.sampled_from([math.nan, math.inf, 0.0])


def result(value):
    return ("complete", value) if math.isfinite(value) else ("failed", None)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "s.db"
        self.studies = [quick(path=self.path) for _ in range(2)]
        self.expected = []  # (params, state, value) of each trial

    def teardown(self):
        self.studies.clear()
        self.folder.cleanup()

    @rule(handle=HANDLES, n=st.integers(0, 3))
    def ask(self, handle, n):
        trials = self.studies[handle].ask(n)
        assert [t.number - len(self.expected) for t in trials] == list(range(n))
        self.expected += [(t.params, "pending", None) for t in trials]

    @rule(handle=HANDLES, value=VALUES, layers=st.integers(1, 6))
    def add(self, handle, value, layers):
        self.studies[handle].add(params := POINT | {"layers": layers}, value)
        self.expected.append((params, *result(value)))

    def change(self, back, call, allowed, outcome):
        number = (-1 - back) % len(self.expected)
        params, state, _ = self.expected[number]
        if state in allowed:
            call(number)
            self.expected[number] = (params, *outcome)
        else:
            with pytest.raises(ValueError, match=f"already {state}"):
                call(number)

    @precondition(lambda self: self.expected)
    @rule(handle=HANDLES, back=st.integers(0, 5), value=VALUES)
    def tell(self, handle, back, value):
        self.change(back, lambda n: self.studies[handle].tell(n, value), ["pending"], result(value))

    @precondition(lambda self: self.expected)
    @rule(handle=HANDLES, back=st.integers(0, 5))
    def cancel(self, handle, back):
        self.change(back, self.studies[handle].cancel, ["pending", "failed"], ("cancelled", None))

    @rule(handle=HANDLES)
    def reopen(self, handle):
        self.studies[handle] = quick(path=self.path)

    @invariant()
    def the_first_handle_agrees(self):
        # The second is not read here, so that it falls behind between its own calls.
        study = self.studies[0]
        assert [(t.params, t.state, t.value) for t in study.trials] == self.expected
        if values := [value for _, state, value in self.expected if state == "complete"]:
            assert study.best.value == min(values)


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=25,
    stateful_step_count=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
