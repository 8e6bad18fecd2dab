"""The tests that Optuna asks of every sampler."""

import pytest

import jaxbo

suites = pytest.importorskip("optuna.testing.pytest_samplers")


class TestSuites(
    suites.BasicSamplerTestCase,
    suites.RelativeSamplerTestCase,
    suites.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return jaxbo.optuna.Sampler
