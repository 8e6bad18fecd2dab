"""Surrogates: models of the objective, each with the schedule on which it is refitted."""

from jaxbo.surrogates.network import Network
from jaxbo.surrogates.point_estimate import GP
from jaxbo.surrogates.saas import SAAS

__all__ = ["GP", "SAAS", "Network"]
