"""The optimisers under test, behind one interface: `ask()` and `tell(y)`. All minimise.

Tuners search a dict of parameters after `start(space, seed)`, the others the unit cube after
`load(xs, ys)`. Each imports its library when it is built, so that this file loads in jaxbo's
environment and in the peers' alike.
"""

import time
import warnings
from importlib.metadata import version

import numpy as np


class Contender:
    packages = ()

    def describe(self):
        return {name: version(name) for name in (*self.packages, "numpy", "scipy")}

    def reseed(self, seed):
        """Set the seed for the next `load`."""
        self.seed = seed

    def watch_compiler(self):
        """Start recording when JAX traces, lowers or compiles."""
        import jax

        def record(event, start, end, **_):
            if event.startswith("/jax/core/compile/"):
                self.spans.append((start, end))

        self.spans = []
        jax.monitoring.register_event_time_span_listener(record)

    def compile_seconds(self):
        """The time so recorded since the last call. Traces nest, so overlaps count once."""
        total = reached = 0.0
        for start, end in sorted(self.spans):
            total += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        self.spans.clear()
        return total


class Jaxbo(Contender):
    """A method, by default `MSR()`, through the pure core in float32."""

    packages = ("jax", "jaxlib")

    def __init__(self, device=None, capacity=2000, jit=False, method=None, steps=63):
        import jax

        import jaxbo

        if device:
            jax.config.update("jax_default_device", jax.devices(device)[0])
        self.jax, self.jaxbo, self.capacity = jax, jaxbo, capacity
        self.method, self.seed, self.steps = method or jaxbo.MSR(), 0, steps
        self.step, self.observe = (jax.jit(f) if jit else f for f in (jaxbo.step, jaxbo.observe))

    def load(self, xs, ys):
        jax, jaxbo, d = self.jax, self.jaxbo, xs.shape[1]
        first, *rest = jax.random.split(jax.random.key(self.seed), 1 + self.steps)
        self.keys = iter(rest)
        space = jaxbo.Box(np.zeros(d), np.ones(d))
        self.state = jaxbo.init(space, first, capacity=self.capacity, method=self.method)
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

    def reseed(self, seed):
        self.torch.manual_seed(seed)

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


class BoTorchSAAS(BoTorch):
    """The fully Bayesian SAAS model, with LogEI maximised from as many points as jaxbo uses.

    NumPyro samples it in float32, with a dense mass matrix and trees of depth 6 at most.
    """

    packages = (*BoTorch.packages, "jax", "numpyro")

    def __init__(self, warmup, samples, thinning):
        super().__init__()
        self.sampler = {"warmup_steps": warmup, "num_samples": samples, "thinning": thinning}

    def fit(self, model, seed):
        from botorch.fit import fit_fully_bayesian_model_nuts

        fit_fully_bayesian_model_nuts(model, disable_progbar=True, seed=seed, **self.sampler)

    def ask(self):
        from botorch.acquisition import LogExpectedImprovement
        from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP
        from botorch.models.transforms import Standardize
        from botorch.optim import optimize_acqf

        d, seed = self.xs.shape[1], int(self.torch.randint(2**31, ()))
        model = SaasFullyBayesianSingleTaskGP(self.xs, self.gains, outcome_transform=Standardize(1))
        self.fit(model, seed)
        self.x, _ = optimize_acqf(
            LogExpectedImprovement(model, best_f=self.gains.max()),
            bounds=self.tensor([[0.0] * d, [1.0] * d]),
            q=1,
            num_restarts=5,
            raw_samples=256,
            options={"sample_around_best": True},  # 256 more
        )
        return self.x[0].detach().numpy()


class BoTorchSAASJitted(BoTorchSAAS):
    """The same model and sampler under one `jit`, which seeds share. BoTorch compiles every fit."""

    def __init__(self, warmup, samples, thinning, cache=None):
        import jax
        from botorch.models.fully_bayesian import SaasPyroModel
        from numpyro.infer import MCMC, NUTS

        def draw(x, y, seed):
            prior = SaasPyroModel()
            prior.train_X_jax, prior.train_Y_jax, prior.train_Yvar_jax = x, y, None
            prior.ard_num_dims = x.shape[1]
            nuts = NUTS(prior.sample, dense_mass=True, max_tree_depth=6)
            chain = MCMC(nuts, num_warmup=warmup, num_samples=samples, progress_bar=False)
            chain.run(jax.random.PRNGKey(seed))
            return {name: draws[::thinning] for name, draws in chain.get_samples().items()}

        super().__init__(warmup, samples, thinning)
        jax.config.update("jax_compilation_cache_dir", cache)
        self.draw = jax.jit(draw)

    def fit(self, model, seed):
        prior = model.train().pyro_model
        draws = self.draw(prior.train_X_jax, prior.train_Y_jax, seed)
        model.load_mcmc_samples(prior.postprocess_mcmc_samples(draws))
        model.eval()


class BoTorchTuRBO(BoTorch):
    """TuRBO-1 with the model and exact Thompson sampling of BoTorch's tutorial, a point at a time.

    It is only timed, over too few suggestions to resize the region, so the side stays at 0.8.
    """

    def model(self):
        from botorch.models import SingleTaskGP
        from gpytorch.constraints import Interval
        from gpytorch.kernels import MaternKernel, ScaleKernel
        from gpytorch.likelihoods import GaussianLikelihood

        d = self.xs.shape[1]
        matern = MaternKernel(2.5, ard_num_dims=d, lengthscale_constraint=Interval(0.005, 4.0))
        likelihood = GaussianLikelihood(noise_constraint=Interval(1e-8, 1e-3))
        return SingleTaskGP(
            self.xs, self.gains, likelihood=likelihood, covar_module=ScaleKernel(matern)
        )

    def candidates(self, lengthscales):
        torch, best, d = self.torch, self.xs[self.gains.argmax()], self.xs.shape[1]
        half = 0.4 * lengthscales / lengthscales.log().mean().exp()
        low, high = (best - half).clamp(0, 1), (best + half).clamp(0, 1)
        count = min(5000, max(2000, 200 * d))
        spread = torch.quasirandom.SobolEngine(d, scramble=True).draw(count, dtype=best.dtype)
        uniform = torch.rand(count, d)
        moved = uniform <= uniform.amin(1, keepdim=True).clamp(min=20 / d)
        return torch.where(moved, low + (high - low) * spread, best)

    def ask(self):
        from botorch.fit import fit_gpytorch_mll
        from botorch.generation import MaxPosteriorSampling
        from gpytorch import settings
        from gpytorch.mlls import ExactMarginalLogLikelihood

        model = self.model()
        with settings.max_cholesky_size(float("inf")):
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            with self.torch.no_grad():
                points = self.candidates(model.covar_module.base_kernel.lengthscale[0])
                self.x = MaxPosteriorSampling(model, replacement=False)(points)
        return self.x[0].numpy()


def portable(space):
    """A dict of jaxbo's parameters as {name: (kind, fields)}, which needs no jaxbo to read."""
    return {name: (type(p).__name__, vars(p)) for name, p in space.items()}


def native(space, jaxbo):
    """Undo `portable`."""
    return {name: getattr(jaxbo, kind)(**fields) for name, (kind, fields) in space.items()}


class CoreTuner(Jaxbo):
    """Eager `step` and `observe`. Choices go in and come out as indices."""

    def __init__(self, method=None):
        super().__init__(capacity=128)
        self.method = method

    def start(self, space, seed, results):
        jax, jaxbo = self.jax, self.jaxbo
        first, *rest = jax.random.split(jax.random.key(seed), 64)
        self.keys = iter(rest)
        state = jaxbo.init(native(space, jaxbo), first, self.capacity, method=self.method)
        xs = {name: np.array([params[name] for params, _ in results]) for name in space}
        self.state = jax.block_until_ready(jaxbo.add(state, xs, np.array([y for _, y in results])))

    def ask(self):
        self.state, self.x = self.step(self.state, next(self.keys))
        return self.jax.block_until_ready(self.x)


class JaxboTuner(Contender):
    """A `Study`, with the default method unless given another."""

    packages = Jaxbo.packages

    def __init__(self, method=None, path=None):
        import jaxbo

        self.jaxbo, self.options = jaxbo, {"method": method, "path": path}

    def start(self, space, seed, results=()):
        self.study = self.jaxbo.Study(native(space, self.jaxbo), seed=seed, **self.options)
        self.study.add_many(list(results))

    def ask(self):
        self.trial = self.study.ask()
        return self.trial.params

    def tell(self, y):
        self.study.tell(self.trial, y)


class OptunaTuner(Contender):
    """One of Optuna's samplers with its defaults and in-memory storage."""

    # Describing it fails without greenlet, where GPSampler would quietly take a slower path.
    packages = ("optuna", "torch", "greenlet")

    def __init__(self, sampler="GPSampler"):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.optuna, self.sampler = optuna, getattr(optuna.samplers, sampler)

    def distribution(self, kind, fields):
        if kind == "Choice":
            return self.optuna.distributions.CategoricalDistribution(fields["options"])
        return getattr(self.optuna.distributions, f"{kind}Distribution")(**fields)

    def start(self, space, seed, results=()):
        self.space = {name: self.distribution(*p) for name, p in space.items()}
        self.study = self.optuna.create_study(sampler=self.sampler(seed=seed))
        self.study.add_trials(
            self.optuna.trial.create_trial(params=params, distributions=self.space, value=float(y))
            for params, y in results
        )

    def ask(self):
        self.trial = self.study.ask(self.space)
        return self.trial.params

    def tell(self, y):
        self.study.tell(self.trial, y)


class OverCube:
    """Makes a tuner search the unit cube."""

    def __init__(self, *args, seed=0, **options):
        super().__init__(*args, **options)
        self.seed = seed

    def load(self, xs, ys):
        space = {f"x{i}": ("Float", {"low": 0.0, "high": 1.0}) for i in range(xs.shape[1])}
        self.names = list(space)
        points = (dict(zip(space, x.tolist(), strict=True)) for x in xs)
        self.start(space, self.seed, zip(points, ys, strict=True))

    def ask(self):
        params = super().ask()
        return np.array([params[name] for name in self.names])


class Optuna(OverCube, OptunaTuner):
    pass


class JaxboStudy(OverCube, JaxboTuner):
    pass


class JaxboSampler(Optuna):
    """Optuna, with jaxbo's sampler."""

    packages = (*Jaxbo.packages, "optuna")

    def __init__(self):
        import jaxbo

        super().__init__()
        self.sampler = jaxbo.optuna.Sampler


class JaxboBox(JaxboTuner):
    """A `Study` of one `Box`."""

    def load(self, xs, ys):
        self.study = self.jaxbo.Study(self.jaxbo.Box(np.zeros(xs.shape[1]), 1.0), **self.options)
        self.study.add_many(list(zip(xs, ys, strict=True)))


class ManyStudies(Contender):
    """Whole searches of Hartmann-6 with the default method, each a `run`."""

    packages = Jaxbo.packages

    def __init__(self, devices):
        import jax

        jax.config.update("jax_num_cpu_devices", devices)
        import jaxbo

        f = jaxbo.problems.hartmann6()

        def study(key, capacity, steps):
            first, second = jax.random.split(key)
            return jaxbo.run(jaxbo.init(f.space, first, capacity), f, second, steps)[0].best_y

        self.jax, self.devices, self.seed = jax, devices, 0
        self.one = jax.jit(study, static_argnums=(1, 2))
        self.batch = jax.jit(jax.vmap(study, (0, None, None)), static_argnums=(1, 2))

    def run(self, how, count, *sizes):
        """The best value of each of `count` new studies."""
        jax, self.seed = self.jax, self.seed + 1
        keys = jax.random.split(jax.random.key(self.seed), count)
        if how == "loop":
            return np.array([self.one(key, *sizes) for key in keys])
        if self.devices > 1:
            mesh = jax.make_mesh((self.devices,), ("studies",))
            keys = jax.device_put(keys, jax.NamedSharding(mesh, jax.P("studies")))
        return np.asarray(self.batch(keys, *sizes))


class BayesOptTuner(Contender):
    """bayesian-optimization with its defaults, and its own types for integers and choices.

    It has no log scale, so it is given the base-10 logarithm of such a parameter. In a mixed
    space it maximises its acquisition by SciPy's differential evolution, one point to a call.
    `batched` has that score a generation to a call, and so update its population once a generation.
    """

    packages = ("bayesian-optimization", "scikit-learn")
    RANDOM_POINTS = 5  # As in its `maximize`.

    def __init__(self, batched=False):
        from bayes_opt import BayesianOptimization, acquisition

        solver = acquisition.DifferentialEvolutionSolver

        def by_generation(func, **options):
            return solver(lambda xs: func(xs.T), vectorized=True, updating="deferred", **options)

        if batched:
            acquisition.DifferentialEvolutionSolver = by_generation
        warnings.filterwarnings("ignore", "Non-float parameters are experimental")
        self.build = BayesianOptimization

    @staticmethod
    def bounds(kind, fields):
        if kind == "Choice":  # By name, since it would take two numbers for a range.
            return [str(i) for i in range(len(fields["options"]))]
        ends = fields["low"], fields["high"]
        return tuple(np.log10(ends)) if fields["log"] else (*ends, int if kind == "Int" else float)

    @staticmethod
    def value(x, kind, fields):
        if kind == "Choice":
            return fields["options"][int(x)]
        x = float(np.clip(10**x if fields["log"] else x, fields["low"], fields["high"]))
        return round(x) if kind == "Int" else x

    def start(self, space, seed):
        self.space, bounds = space, {name: self.bounds(*p) for name, p in space.items()}
        self.optimiser = self.build(None, bounds, random_state=seed, verbose=0)
        self.first = self.optimiser.random_sample(self.RANDOM_POINTS)

    def ask(self):
        self.x = self.first.pop(0) if self.first else self.optimiser.suggest()
        return {name: self.value(self.x[name], *p) for name, p in self.space.items()}

    def tell(self, y):
        # It refuses a point that it holds. As in its `maximize`, the repeat still costs a trial.
        if self.optimiser.space.params_to_array(self.x) not in self.optimiser.space:
            self.optimiser.register(self.x, -y)


class JaxboGoals(Contender):
    """A `Study` over the unit cube whose results are objectives and constraints."""

    packages = Jaxbo.packages

    def start(self, dim, objectives, constraints, seed, results):
        import jaxbo

        space, directions = jaxbo.Box(np.zeros(dim), 1.0), ["minimize"] * objectives
        self.study = jaxbo.Study(space, directions, seed=seed, constraints=constraints)
        for x, y, g in results:
            self.study.add(x, y, constraints=g)

    def ask(self):
        self.trial = self.study.ask()
        return self.trial.params

    def tell(self, y, g):
        self.study.tell(self.trial, y, constraints=g)


class OptunaGoals(OptunaTuner):
    """The same with Optuna's GPSampler."""

    def start(self, dim, objectives, constraints, seed, results):
        axis = self.optuna.distributions.FloatDistribution(0, 1)
        self.space = {f"x{i}": axis for i in range(dim)}
        sampler = self.sampler(seed=seed)
        self.study = self.optuna.create_study(directions=["minimize"] * objectives, sampler=sampler)
        for x, y, g in results:
            self.study.enqueue_trial(dict(zip(self.space, x.tolist(), strict=True)))
            self.ask()
            self.tell(y, g)

    def ask(self):
        return np.array(list(super().ask().values()))

    def tell(self, y, g):
        for i, value in enumerate(g):
            self.trial.set_constraint(f"g{i}", float(value))
        self.study.tell(self.trial, [float(value) for value in y])


class BayesOpt(BayesOptTuner):
    """The same over the unit cube."""

    def __init__(self, seed=0):
        super().__init__()
        self.seed = seed

    def load(self, xs, ys):
        axis = ("Float", {"low": 0.0, "high": 1.0, "log": False})
        self.start({f"x{i}": axis for i in range(xs.shape[1])}, self.seed)
        for x, y in zip(xs, ys, strict=True):
            self.optimiser.register(x, -y)

    def ask(self):
        return np.array(list(super().ask().values()))


class CMA(Contender):
    """CMA-ES from the centre. Past 1,000 dimensions its covariance is diagonal."""

    packages = ("cmaes",)

    def __init__(self, sigma, seed=0):
        self.sigma, self.seed, self.told = sigma, seed, []

    def load(self, xs, ys):
        import cmaes

        d = xs.shape[1]
        kind = cmaes.CMA if d <= 1000 else cmaes.SepCMA
        self.search = kind(np.full(d, 0.5), self.sigma, seed=self.seed)

    def ask(self):
        self.x = self.search.ask()
        return np.clip(self.x, 0, 1)

    def tell(self, y):
        self.told.append((self.x, y))
        if len(self.told) == self.search.population_size:
            self.search.tell(self.told)
            self.told = []


def timed(f, *args):
    """`f(*args)` and the seconds it took."""
    start = time.perf_counter()
    return f(*args), time.perf_counter() - start


def local(contender):
    """The `call` that `play` needs, for a contender in this process."""
    return lambda name, *args: timed(getattr(contender, name), *args)


def play(call, f):
    """Suggest, evaluate and report for ever, yielding each value and the seconds outside `f`.

    `call(name, *args)` runs a contender's method and returns its result and its time.
    """
    while True:
        x, asking = call("ask")
        y = float(f(x))
        _, telling = call("tell", y)
        yield y, asking + telling
