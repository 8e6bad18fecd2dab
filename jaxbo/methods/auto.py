"""The default method."""

import dataclasses
import functools
from typing import Any

from jax import Array

from jaxbo.acquisitions import Acquisition, LogEI
from jaxbo.cube import Cube
from jaxbo.designs import Sobol
from jaxbo.history import History
from jaxbo.kernels import Kernel, Matern52
from jaxbo.maximisers import MultiStart
from jaxbo.methods.model_based import ModelBased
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
    most_rows: int | None = None  # trials modelled; by default 1,024, or 2,048 from 20 dimensions

    def __post_init__(self) -> None:
        self.compose(1)  # Refuses parts that do not fit.

    def compose(self, dim: int, objectives: int = 1) -> ModelBased:
        """The method that it is for `dim` scalar parameters."""
        rows = (1024 if dim < 20 else GP.most_rows) if self.most_rows is None else self.most_rows
        # A warp would change the hypervolume, and a box would cut the front short.
        single, vast = objectives == 1, dim > 100
        gp = functools.partial(
            GP, self.kernel, refit_every=self.refit_every, warp=single, most_rows=rows
        )
        method = functools.partial(ModelBased, acquisition=self.acquisition, n_init=self.n_init)
        if dim < 20:
            # Along a front an axis often matters little, and would be written off too soon.
            prior = PooledLengthscales(spread=1.0 if single else 0.4)
            return method(gp(prior), maximiser=MultiStart(axial=128), design=Sobol(10))
        # With fewer results per axis, each lengthscale has less evidence of its own. With
        # hundreds of axes it has almost none, so the prior holds from the first step.
        spread = max(2 / dim**0.5, 0.25)
        prior = PooledLengthscales(dim**0.5 / 5, spread, tails=3)
        # Where the model can learn the whole space, a box only traps the search.
        trust = TrustRegion(0.4, shortest=min(3 / dim, 0.05))
        return method(
            gp(prior, temper=1.0 if vast else 30.0, skew=5.0),
            maximiser=MultiStart(sobol=64, raasp=64, starts=4),
            region=Neighbourhood(trust) if vast and single else WholeSpace(),
            design=Sobol(most=15, centre=True, width=0.6),
        )

    def init(self, cube: Cube, key: Array, budget: int | None) -> Any:
        return self.compose(cube.dim).init(cube, key, budget)

    def propose(self, memory: Any, history: History, cube: Cube, key: Array) -> tuple[Any, Array]:
        return self.compose(cube.dim).propose(memory, history, cube, key)
