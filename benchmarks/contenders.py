"""The optimisers under test, behind one interface: `load(xs, ys)`, `ask()`, `tell(y)`.

All minimise over the unit cube. Each imports its library when it is built, so that this file loads
in jaxbo's environment and in the peers' alike.
"""

import time
from importlib.metadata import version

import numpy as np


class Contender:
    packages = ()

    def describe(self):
        return {name: version(name) for name in (*self.packages, "numpy", "scipy")}


class Jaxbo(Contender):
    """`MSR()` through the pure core, in float32."""

    packages = ("jax", "jaxlib")

    def __init__(self, device=None, capacity=2000, jit=False):
        import jax

        import jaxbo

        if device:
            jax.config.update("jax_default_device", jax.devices(device)[0])
        self.jax, self.jaxbo, self.capacity = jax, jaxbo, capacity
        self.step, self.observe = (jax.jit(f) if jit else f for f in (jaxbo.step, jaxbo.observe))

    def load(self, xs, ys):
        jax, jaxbo, d = self.jax, self.jaxbo, xs.shape[1]
        first, *rest = jax.random.split(jax.random.key(0), 64)
        self.keys = iter(rest)
        space = jaxbo.Box(np.zeros(d), np.ones(d))
        self.state = jaxbo.init(space, first, capacity=self.capacity, method=jaxbo.MSR())
        self.state = jax.block_until_ready(jaxbo.add(self.state, xs, ys))

    def ask(self):
        self.state, self.x = self.step(self.state, next(self.keys))
        return np.asarray(self.x)

    def tell(self, y):
        # Without the wait, work would go on during the objective and escape the clock.
        self.state = self.jax.block_until_ready(self.observe(self.state, self.x, y))

    def matmul_seconds(self, n, d):
        """Median time of one n×d×n product in true float32."""
        jax = self.jax
        a = jax.random.uniform(jax.random.key(0), (n, d))
        b = a.T
        matmul = jax.jit(lambda a, b: jax.numpy.matmul(a, b, precision="highest"))
        runs = [timed(lambda: matmul(a, b).block_until_ready())[1] for _ in range(12)]
        return float(np.median(runs[1:]))


class BoTorch(Contender):
    """`SingleTaskGP` in float64 with LogEI: the default model (DSP), or the MSR paper's."""

    packages = ("botorch", "gpytorch", "torch")

    def __init__(self, device="cpu", msr=False):
        import botorch  # noqa: F401  (slow to import, so not left to the first suggestion)
        import torch

        torch.manual_seed(0)
        self.torch, self.device, self.msr = torch, device, msr

    def tensor(self, values):
        return self.torch.as_tensor(values, dtype=self.torch.float64, device=self.device)

    def load(self, xs, ys):
        self.xs, self.gains = self.tensor(xs), -self.tensor(ys)[:, None]

    def model(self):
        from botorch.models import SingleTaskGP
        from botorch.models.utils.gpytorch_modules import get_gaussian_likelihood_with_gamma_prior
        from gpytorch.kernels import MaternKernel, ScaleKernel
        from gpytorch.priors import GammaPrior

        if not self.msr:
            return SingleTaskGP(self.xs, self.gains)
        d = self.xs.shape[1]
        matern = MaternKernel(nu=2.5, ard_num_dims=d)
        matern.lengthscale = d**0.5 / 10
        return SingleTaskGP(
            self.xs,
            self.gains,
            likelihood=get_gaussian_likelihood_with_gamma_prior(),
            covar_module=ScaleKernel(matern, outputscale_prior=GammaPrior(2.0, 0.15)),
        )

    def ask(self):
        from botorch.acquisition import LogExpectedImprovement
        from botorch.fit import fit_gpytorch_mll
        from botorch.optim import optimize_acqf
        from gpytorch.mlls import ExactMarginalLogLikelihood

        n, d = self.xs.shape
        model = self.model()
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        # GPyTorch copies the n×d inputs for each candidate, so score them in chunks that fit.
        doubles = 2**25 if self.device == "cpu" else 2**29
        self.x, _ = optimize_acqf(
            LogExpectedImprovement(model, best_f=self.gains.max()),
            bounds=self.tensor([[0.0] * d, [1.0] * d]),
            q=1,
            num_restarts=4,
            raw_samples=512,
            options={"sample_around_best": True, "init_batch_limit": max(1, doubles // (n * d))},
        )
        return self.x[0].detach().cpu().numpy()

    def tell(self, y):
        self.xs = self.torch.cat([self.xs, self.x.detach()])
        self.gains = self.torch.cat([self.gains, self.tensor([[-y]])])


class Optuna(Contender):
    """One of Optuna's samplers with its defaults and in-memory storage."""

    # Describing it fails without greenlet, where GPSampler would quietly take a slower path.
    packages = ("optuna", "torch", "greenlet")

    def __init__(self, sampler="GPSampler", seed=0):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.optuna, self.sampler = optuna, getattr(optuna.samplers, sampler)(seed=seed)

    def load(self, xs, ys):
        optuna = self.optuna
        unit = optuna.distributions.FloatDistribution(0.0, 1.0)
        self.space = {f"x{i}": unit for i in range(xs.shape[1])}
        self.study = optuna.create_study(sampler=self.sampler)
        self.study.add_trials(
            optuna.trial.create_trial(
                params=dict(zip(self.space, x.tolist(), strict=True)),
                distributions=self.space,
                value=float(y),
            )
            for x, y in zip(xs, ys, strict=True)
        )

    def ask(self):
        self.trial = self.study.ask()
        return np.array([self.trial.suggest_float(name, 0.0, 1.0) for name in self.space])

    def tell(self, y):
        self.study.tell(self.trial, y)


def timed(f, *args):
    """`f(*args)` and the seconds it took."""
    start = time.perf_counter()
    return f(*args), time.perf_counter() - start


def play(call, f):
    """Suggest, evaluate and report for ever, yielding each value and the seconds outside `f`.

    `call(name, *args)` runs a contender's method and returns its result and its time.
    """
    while True:
        x, asking = call("ask")
        y = float(f(x))
        _, telling = call("tell", y)
        yield y, asking + telling
