"""How often the 90% intervals of `effect` hold the true curve, on generated tables."""

import numpy as np
import pandas as pd
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

from . import running
from .fitting import fitted

SEEDS, QUICK_SEEDS, ROWS = 20, 2, (100, 400)
VALUES = {"curved": [-1.5, -0.75, 0.75, 1.5], "weak": [-1.5, 1.5], "arm": ["b", "c"]}
REFERENCES = {"curved": 0.0, "weak": 0.0, "arm": "a"}
# Each has a likelihood, its mean given f, and a way to draw y about that mean.
FAMILIES = {
    "Values": (lk.Gaussian, lambda f: f, lambda rng, mean: rng.normal(mean, 0.7)),
    "Counts": (lk.Poisson, lambda f: np.exp(1 + f / 2), lambda rng, mean: rng.poisson(mean)),
    "Yes or no": (lk.Bernoulli, lambda f: expit(1.5 * f), lambda rng, p: rng.binomial(1, p)),
    "Values in groups": (lk.Gaussian, lambda f: f, lambda rng, mean: rng.normal(mean, 0.7)),
    "Faint values": (lk.Gaussian, lambda f: f / 5, lambda rng, mean: rng.normal(mean, 0.7)),
}


def function(X):
    shift = X["arm"].map({"a": 0.0, "b": 0.8, "c": -0.3})
    return np.sin(1.5 * X["curved"]) * (1 + 0.3 * X["other"]) + 0.15 * X["weak"] + shift


def trial(family, seed):
    """For each input, the share of its values at which the interval holds the truth."""
    rng, rows, (likelihood, mean, draw) = (
        np.random.default_rng(seed),
        ROWS[seed % 2],
        FAMILIES[family],
    )
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["curved", "weak", "other", "idle"])
    X["arm"], offsets, groups = rng.choice(list("abc"), rows), 0.0, None
    if family == "Values in groups":
        X["patient"], groups = np.arange(rows) // 5, "patient"
        X["arm"], offsets = (
            np.array(list("abc"))[X["patient"] % 3],
            rng.normal(size=rows)[X["patient"]],
        )
    data = X, draw(rng, mean(function(X) + offsets))
    model = fitted(data, [likelihood()], groups=groups)

    found = {}
    for name, values in VALUES.items():
        table = gh.effect(model, X, name, values=values, reference=REFERENCES[name])["y0"].loc[
            values
        ]
        base, *means = (
            mean(function(X.assign(**{name: v}))).mean() for v in [REFERENCES[name], *values]
        )
        true = np.array(means) - base
        found[name] = np.mean((table["lower"] <= true) & (true <= table["upper"]))
    return found


def effect_curves(options):
    seeds = range(QUICK_SEEDS if options.quick else SEEDS)
    cases = {f"{family} {seed}": (family, seed) for family in FAMILIES for seed in seeds}
    found = pd.DataFrame(running.in_parallel(options, trial, cases).values())
    table = found.groupby(np.repeat(list(FAMILIES), len(seeds)), sort=False).mean()
    table.columns = ["A curve", "A weak slope", "Labels"]
    table["All"] = table.mean(axis=1)
    table.loc["All"] = table.mean()
    return table.map("{:.2f}".format)
