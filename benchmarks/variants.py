"""Methods with one part changed, by name. Each is a function of the number of dimensions."""

import dataclasses
import math

import numpy as np

import jaxbo
from jaxbo.designs import Sobol
from jaxbo.priors import MaximumLikelihood
from jaxbo.regions import WholeSpace
from jaxbo.surrogates import GP


def changed(whole, path, value):
    """A copy of nested dataclasses with the field at a dotted `path` set to `value`."""
    name, _, rest = path.partition(".")
    value = changed(getattr(whole, name), rest, value) if rest else value
    return dataclasses.replace(whole, **{name: value})


def auto_with(path, value):
    return lambda dim: changed(jaxbo.Auto().compose(dim), path, value)


class Unresumed(Sobol):
    def resumes(self, history, y, cube):
        return np.False_, 0


ABLATIONS = {  # from 20 to 100 dimensions
    "Auto-no-pooling": auto_with("surrogate.prior.spread", 1e3),
    "Auto-no-tails": auto_with("surrogate.prior.tails", None),
    "Auto-no-tempering": auto_with("surrogate.temper", 1.0),
    "Auto-free-mean": auto_with("surrogate.prior.mean", 10.0),
    "Auto-wide-design": auto_with("design.width", 1.0),
    "Auto-no-centre": auto_with("design.centre", False),
    "Auto-no-resuming": auto_with("design", Unresumed(most=15, centre=True, width=0.6)),
    "Auto-no-warp": auto_with("surrogate.warp", False),
    "Auto-always-warp": auto_with("surrogate.skew", 0.0),
    "Auto-with-axial": auto_with("maximiser.axial", 128),
}
BOX_ABLATIONS = {  # past 100
    "Auto-no-box": auto_with("region", WholeSpace()),
    "Auto-no-penalty": auto_with("region.penalty", 0),
    "Auto-no-roaming": auto_with("region.roaming", 0.0),
}
VARIANTS = {
    **ABLATIONS,
    **BOX_ABLATIONS,
    "TuRBO-short-fit": lambda dim: changed(jaxbo.TuRBO(refit_every=16), "surrogate.fit_steps", 15),
    "MSR-ln2": lambda dim: jaxbo.ModelBased(GP(prior=MaximumLikelihood(math.log(2)))),
}
