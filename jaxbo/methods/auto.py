"""The default method."""

import dataclasses
from typing import Any, cast

from jax import Array

from jaxbo.acquisitions import Acquisition, LogEI
from jaxbo.cube import Cube
from jaxbo.designs import Sobol
from jaxbo.history import History
from jaxbo.kernels import Kernel, Matern52
from jaxbo.maximisers import MultiStart
from jaxbo.methods.model_based import ModelBased
from jaxbo.methods.presets import Pooled
from jaxbo.priors import PooledLengthscales
from jaxbo.regions import Neighbourhood, TrustRegion, WholeSpace
from jaxbo.surrogates import GP


@dataclasses.dataclass(frozen=True)
class Auto:
    """MSR with pooled lengthscales, composed to suit the number of dimensions.

    docs/default.md has the evidence for each part.
    """

    _: dataclasses.KW_ONLY
    n_init: int | None = None
    acquisition: Acquisition = LogEI()
    kernel: Kernel = Matern52()
    refit_every: int = GP.refit_every

    def __post_init__(self) -> None:
        self.compose(1)  # Refuses parts that do not fit.

    def compose(self, dim: int, objectives: int = 1) -> ModelBased:
        """The method that it is for `dim` scalar parameters."""
        method = Pooled(**vars(self))
        # A warp would change the hypervolume, and a box would cut the front short.
        surrogate = dataclasses.replace(
            cast(GP, method.surrogate), warp=dim <= 32 and objectives == 1
        )
        if dim < 20:
            # Along a front an axis often matters little, and would be written off too soon.
            prior = PooledLengthscales(spread=1.0 if objectives == 1 else 0.4)
            surrogate = dataclasses.replace(surrogate, prior=prior, most_rows=1024)
            return dataclasses.replace(method, surrogate=surrogate, maximiser=MultiStart(axial=128))
        # With fewer results per axis, each lengthscale has less evidence of its own.
        prior = PooledLengthscales(dim**0.5 / 5, spread=max(2 / dim**0.5, 0.25), tails=3)
        method = dataclasses.replace(
            method,
            surrogate=dataclasses.replace(surrogate, prior=prior, temper=30.0),
            maximiser=MultiStart(sobol=64, raasp=64, starts=4, axial=128),
            design=Sobol(most=15, centre=True, width=0.6),
        )
        if dim <= 100:  # Where the model can learn the whole space, a box only traps the search.
            return method
        surrogate = dataclasses.replace(surrogate, prior=dataclasses.replace(prior, mean=0))
        box = Neighbourhood(TrustRegion(0.4, shortest=min(3 / dim, 0.05)))
        region = box if objectives == 1 else WholeSpace()
        return dataclasses.replace(method, surrogate=surrogate, region=region)

    def init(self, cube: Cube, key: Array, budget: int | None) -> Any:
        return self.compose(cube.dim).init(cube, key, budget)

    def propose(self, memory: Any, history: History, cube: Cube, key: Array) -> tuple[Any, Array]:
        return self.compose(cube.dim).propose(memory, history, cube, key)
