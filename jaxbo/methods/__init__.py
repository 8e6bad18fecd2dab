"""Search methods."""

from jaxbo.methods.model_based import ModelBased
from jaxbo.methods.presets import DSP, MSR, Pooled, TuRBO, default
from jaxbo.methods.random import Random

__all__ = ["DSP", "MSR", "ModelBased", "Pooled", "Random", "TuRBO", "default"]
