"""Spaces that the tests share, because each new structure costs a compilation."""

import numpy as np

from jaxbo import Box, Choice, Float, Int, Random, Study

SPACE = {
    "lr": Float(1e-5, 1e-1, log=True),
    "layers": Int(1, 6),
    "drop": Float(0.0, 0.5, step=0.1),
    "act": Choice([None, "a", 1, True]),
}
POINT = {"lr": 1e-3, "layers": 2, "drop": 0.3, "act": "a"}
WIDER = SPACE | {"lr": Float(1e-7, 1.0, log=True), "layers": Int(0, 12)}
SQUARE = Box(np.zeros(2), np.ones(2))


def grid(a, b, c):
    return {"a": Int(1, a), "b": Int(1, b), "c": Int(1, c)}


def loss(params):
    return (np.log10(params["lr"]) + 3) ** 2 + params["layers"] + params["drop"]


def bowl(x):
    return float(np.sum((x - 0.3) ** 2))


def quick(space=SPACE, **options):
    return Study(space, method=Random(), **options)


def states(study):
    return [trial.state for trial in study.trials]


def outcomes(study):
    return [(trial.x.tolist(), trial.state, trial.value) for trial in study.trials]
