"""Studies that are too long to model whole, or too large to hold at all."""

import dataclasses
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbo
from jaxbo import gp, limits
from jaxbo.buckets import in_chunks
from jaxbo.history import COMPLETE, EMPTY, FAILED, PENDING, History
from jaxbo.ranking import on_front, sorted_places
from jaxbo.surrogates import GP

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 100)
SHORT = jaxbo.ModelBased(GP(most_rows=64))
select = jax.jit(SHORT.modelled)


def box(dim):
    return jaxbo.Box(np.broadcast_to(0.0, dim), 1.0)


def table(seed, status, objectives=1):
    rng, n = np.random.default_rng(seed), len(status)
    x, y = rng.random((n, 2), np.float32), rng.random((n, objectives), np.float32)
    arrival = np.where(status >= COMPLETE, rng.permutation(n) + 1, 0)
    return History(x, y, status, arrival, None, objectives)


def points(history, mask):
    return {tuple(x) for x in np.asarray(history.x)[np.asarray(mask)].tolist()}


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=12, max_size=12))
def test_places_count_the_rows_before(pairs):
    places = jax.jit(sorted_places)(*np.transpose(pairs))
    assert places.tolist() == [sum(other < pair for other in pairs) for pair in pairs]


@given(st.integers(0, 999), st.floats(0, 0.95))
def test_the_subset_keeps_pending_best_nearest_newest_and_oldest(seed, empty):
    rng = np.random.default_rng(seed)
    status = np.where(rng.random(300) < empty, EMPTY, rng.choice([COMPLETE] * 4 + [FAILED], 300))
    status[rng.choice(300, 4, replace=False)] = [PENDING, PENDING, PENDING, COMPLETE]
    whole = table(seed, status)
    part, done = select(whole), np.flatnonzero(whole.finished)
    assert part.capacity == 64 and part.held.sum() == min(64, whole.held.sum())
    distance = np.linalg.norm(whole.x - whole.x[np.argmin(whole.values)], axis=1)
    wanted = points(whole, whole.pending)
    wanted |= points(whole, np.argsort(whole.values)[: min(15, whole.complete.sum())])
    for cost in (distance, whole.arrival, -whole.arrival):
        wanted |= points(whole, done[np.argsort(cost[done])[:15]])
    assert wanted <= points(part, part.held)


def test_the_subset_keeps_the_front_of_several_objectives():
    whole = table(0, np.full(1000, COMPLETE), objectives=2)
    part = select(whole)
    assert points(whole, on_front(whole.y, whole.complete)) <= points(part, part.held)


def test_pending_trials_leave_room_for_results():
    part = select(table(0, np.repeat([COMPLETE, PENDING], 150)))
    assert part.complete.sum() >= 30 and part.pending.sum() >= 32


def test_the_subset_is_of_the_trials_that_a_region_remembers():
    def place(posterior, best, key):
        return lambda x: -jnp.sum((x - posterior.centre - 0.001) ** 2, axis=1)

    method = dataclasses.replace(SHORT, acquisition=place, region=jaxbo.TuRBO().region)
    whole = table(0, np.full(1000, COMPLETE))
    whole = dataclasses.replace(whole, y=whole.y + (whole.arrival > 500)[:, None])
    cube = jaxbo.init(box(2), KEY, 2).codec.cube()
    memory = method.init(cube, KEY, None)
    region = dataclasses.replace(memory.region, restarted=jnp.int32(500))
    _, x = jax.jit(method.propose)(dataclasses.replace(memory, region=region), whole, cube, KEY)
    since = np.where(whole.arrival > 500, whole.y[:, 0], np.inf)
    np.testing.assert_allclose(x, whole.x[since.argmin()], atol=0.003)


def test_a_long_study_keeps_every_trial_and_goes_on_improving():
    def f(x):
        return np.sum((x - 0.3) ** 2, axis=-1)

    xs = np.random.default_rng(0).random((10_000, 4))
    # A design longer than the subset must end too.
    study = jaxbo.Study(box(4), method=dataclasses.replace(SHORT, n_init=100))
    study.add_many(list(zip(xs, f(xs), strict=True)))
    study.optimize(f, 15, progress=False)
    assert len(study.trials) == 10_015 and study.best.value < f(xs).min() / 20


@pytest.mark.parametrize("outcomes", [{}, {"objectives": 2, "constraints": 1}])
def test_no_array_grows_faster_than_the_table(outcomes):
    def everything(key):
        state = jaxbo.init(box(3), key, 10_000, method=SHORT, on_full="evict", **outcomes)
        state, x = jaxbo.step(state, key)
        return jaxbo.pareto_front(state), jaxbo.predict(state, jnp.tile(x, (100_000, 1)))

    shapes = set(re.findall(r":(?:f32|i32|bool)\[([\d,]+)\]", str(jax.make_jaxpr(everything)(KEY))))
    assert max(math.prod(map(int, shape.split(","))) for shape in shapes) <= 10_000 * 256 * 2


def test_chunks_give_the_same_values_and_slopes():
    def rowwise(x):
        return jnp.sin(x).sum(axis=1)

    x = np.random.default_rng(0).random((9000, 2), np.float32)
    np.testing.assert_allclose(in_chunks(rowwise, x), np.sin(x).sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(jax.grad(lambda x: in_chunks(rowwise, x).sum())(x), np.cos(x), 1e-5)


def test_sixty_thousand_dimensions():
    f, state = (lambda x: jnp.sum((x[:5] - 0.3) ** 2)), jaxbo.init(box(60_000), KEY, 8)
    state, (xs, ys) = jaxbo.run(state, f, KEY, 5)
    assert state.memory.active and np.isfinite(ys).all() and len(np.unique(xs, axis=0)) == 5


@pytest.mark.parametrize(
    "request_",
    [
        lambda: jaxbo.init(box(60_000), KEY, 10**6),
        lambda: jaxbo.init(box(10**9), KEY, 10),
        lambda: jaxbo.init(box(2), KEY, 10**5, method=jaxbo.ModelBased(GP(most_rows=10**5))),
        lambda: jaxbo.grow(jaxbo.init(box(2), KEY, 10), 10**10),
        lambda: jax.vmap(jax.vmap(lambda key: jaxbo.init(box(100), key, 10**4)))(
            jax.random.split(KEY, (100, 100))
        ),
        lambda: jax.vmap(lambda high: jaxbo.init(jaxbo.Box(0, high), KEY, 10**4))(
            np.ones((10**5, 100))
        ),
        lambda: jaxbo.grow(jax.vmap(lambda key: jaxbo.init(box(2), key, 2))(KEYS), 10**7),
        lambda: jaxbo.init(box(2), KEY, 10**7, method=jaxbo.Random(), constraints=1000),
        lambda: jaxbo.run(jaxbo.init(box(2), KEY, 2, on_full="evict"), jnp.sum, KEY, 10**10),
        lambda: jax.vmap(
            lambda t: jaxbo.run(jaxbo.init(box(100), KEY, 10**4), lambda x: t * x.sum(), KEY, 9)
        )(np.ones(10**4)),
        lambda: jax.vmap(lambda key: jaxbo.step(jaxbo.init(box(300), KEY, 10**5), key))(KEYS),
        lambda: jax.vmap(
            lambda key: jaxbo.run(
                jaxbo.init(box(100), key, 2, on_full="evict"), jnp.sum, key, 10**6
            )
        )(KEYS),
        lambda: jaxbo.minimize(np.sum, box(60_000), budget=10**6),
        lambda: jaxbo.Study(box(10**9)),
        lambda: gp.fit(np.zeros((10**5, 1)), np.zeros(10**5)),
    ],
)
def test_what_cannot_fit_is_refused_with_the_memory_it_needs(request_, monkeypatch):
    monkeypatch.setattr(limits, "device_memory", lambda **_: 16e9)
    monkeypatch.setattr(limits, "host_memory", lambda: 16e9)
    with pytest.raises(ValueError, match=r"would need about [\d,.]+ GB"):
        request_()


def test_a_study_that_outgrows_memory_keeps_its_trials(monkeypatch):
    study = jaxbo.Study(box(2), method=jaxbo.Random())
    study.add(np.zeros(2), 1.0)
    monkeypatch.setattr(limits, "host_memory", lambda: 2e5)
    with pytest.raises(ValueError, match="201 trials in 2 dimensions would need"):
        study.add_many([(np.ones(2), 2.0)] * 200)
    assert [trial.value for trial in study.trials] == [1.0] and study.ask().number == 1
