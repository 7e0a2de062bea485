"""Predicting a yes/no output across a gap in its data, with and without a related real output.

The sizes follow Sec. 2.3.2 of Moreno-Muñoz's thesis. The functions are random mixtures of three
latents, drawn afresh for each of 20 seeds, so some pairs are hardly related. A score is the NLPD of
the labels in the gap.
"""

import gpflow
import numpy as np
import pandas as pd
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

from .fitting import PLAIN, fitted

LENGTHSCALES = (0.05, 0.1, 0.2)


def draw(rng):
    """600 real values and 500 labels on [0, 1], of which 150 labels lie in the gap [0.7, 0.9]."""
    outside = rng.uniform(0, 0.8, 350)
    x = np.concatenate(
        [rng.uniform(0, 1, 600), outside + 0.2 * (outside > 0.7), rng.uniform(0.7, 0.9, 150)]
    )
    latents = [
        np.linalg.cholesky(np.exp(-0.5 * ((x[:, None] - x) / scale) ** 2) + 1e-8 * np.eye(len(x)))
        @ rng.normal(size=len(x))
        for scale in LENGTHSCALES
    ]
    real, logit = rng.normal(0, 1.5, (2, 3)) @ latents
    labels = rng.uniform(size=len(x)) < expit(logit)
    train = gh.stack_outputs(
        [(x[:600], real[:600] + rng.normal(size=600)), (x[600:950], labels[600:950])]
    )
    return train, (x[950:], np.column_stack([np.full(150, np.nan), labels[950:]]))


def gap_nlpd(train, test, independent, seed):
    kernels = [gpflow.kernels.RBF(lengthscales=0.1) for _ in range(2 if independent else 3)]
    options = PLAIN | {"kernels": kernels, "num_inducing": 25, "independent": independent}
    model = fitted(train, [lk.Gaussian(), lk.Bernoulli()], seed=seed, **options)
    return gh.evaluate(model, test)["nlpd"].iloc[1]


def gap(options):
    rows = []
    for seed in range(2 if options.quick else 20):
        data = draw(np.random.default_rng(seed))
        rows.append([gap_nlpd(*data, independent, seed) for independent in (False, True)])
    runs = pd.DataFrame(rows, columns=["Joint", "Independent"])
    gain = runs["Gain"] = runs["Independent"] - runs["Joint"]
    table = runs.agg(["mean", "sem", "median"]).set_axis(["Mean", "Standard error", "Median"])
    table.loc["Draws that the joint model wins", "Gain"] = (gain > 0).sum()
    table.loc["Least", "Gain"] = gain.min()
    return table
