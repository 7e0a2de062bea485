"""Interval coverage where the model is right, and what an unrelated output costs the others."""

import numpy as np
import pandas as pd

import gpflow_hetero as gh

from . import problems, tasks
from .fitting import fitted

CONTINUOUS = (*problems.REAL, *problems.POSITIVE, "Beta")
ROWS, TEST_ROWS = 600, 1000


def draw(families, rng):
    """Outputs that mix two smooth functions of two inputs."""
    X = rng.normal(size=(ROWS + TEST_ROWS, 2))
    shared = np.column_stack([problems.smooth_function(X, rng) for _ in range(2)])
    columns = [
        problems.FAMILIES[family][1](*(shared @ rng.normal(0, 0.7, (2, 2))).T, 1.0, rng)
        for family in families
    ]
    return X, np.column_stack(columns) * 1.0


def scores(families, data):
    train, test = tasks.take(data, slice(ROWS)), tasks.take(data, slice(ROWS, None))
    outputs = [problems.FAMILIES[family][0]() for family in families]
    return gh.evaluate(fitted(train, outputs), test)


def calibration(options):
    coverage = [
        scores([family], draw([family], np.random.default_rng([seed, k])))["coverage90"].iloc[0]
        for k, family in enumerate(CONTINUOUS)
        for seed in options.seeds(3)
    ]
    costs = []
    for seed in options.seeds(12):
        rng = np.random.default_rng(seed)
        *families, other = rng.choice(["Gaussian", "HetGaussian", "Bernoulli", "Poisson"], 3)
        X, Y = draw(families, rng)
        f, g = (problems.smooth_function(X, rng, 0.5) for _ in range(2))
        joined = X, np.column_stack([Y, problems.FAMILIES[other][1](f, g, 1.0, rng)])
        alone, beside = scores(families, (X, Y)), scores([*families, other], joined)
        costs.append(beside["nlpd"].iloc[:2].sum() - alone["nlpd"].sum())
    rows = {
        "Share inside the 90% interval": coverage,
        "NLPD that an unrelated output adds to two others together": costs,
    }
    summary = {
        name: pd.Series(each).agg(["count", "mean", "min", "max"]) for name, each in rows.items()
    }
    return pd.DataFrame(summary).T.set_axis(["Fits", "Mean", "Least", "Most"], axis=1)
