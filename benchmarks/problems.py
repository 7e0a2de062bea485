"""Seeded, awkward problems across every likelihood, and the constant predictors to beat."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import tensorflow_probability as tfp
from scipy import optimize, special, stats

from gpflow_hetero import likelihoods as lk

TEST_ROWS, CLASSES, TRIALS = 1000, 4, 12


def _classes(logits, rng):
    return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def _zero_inflated(f, g, level, rng):
    return rng.poisson(np.exp(level + f)) * (rng.uniform(size=len(f)) > special.expit(g - 1))


def _beta(f, g, level, rng):
    draws = rng.beta(np.exp(1.5 + (f + level) / 2), np.exp(1.5 + g / 2))
    return np.clip(draws, 1e-9, 1 - 1e-9)


# Name: the likelihood, and a draw of y from two unit functions and a level between -2 and 4.
FAMILIES = {
    "Gaussian": (lk.Gaussian, lambda f, g, level, rng: rng.normal(f, 0.4)),
    "HetGaussian": (lk.HetGaussian, lambda f, g, level, rng: rng.normal(f, np.exp(g / 2 - 1))),
    "StudentT": (lk.StudentT, lambda f, g, level, rng: f + 0.3 * rng.standard_t(4, len(f))),
    "LogNormal": (lk.LogNormal, lambda f, g, level, rng: rng.lognormal(f, 0.4)),
    "Exponential": (lk.Exponential, lambda f, g, level, rng: rng.exponential(np.exp(f))),
    "Gamma": (lk.Gamma, lambda f, g, level, rng: rng.gamma(np.exp(1 + g / 2), np.exp(f / 2))),
    "Beta": (lk.Beta, _beta),
    "Poisson": (lk.Poisson, lambda f, g, level, rng: rng.poisson(np.exp(level + f))),
    "ChainedPoisson": (
        lk.ChainedPoisson,
        lambda f, g, level, rng: rng.poisson(np.exp(level + f) + np.exp(level + g)),
    ),
    "NegativeBinomial": (
        lk.NegativeBinomial,
        lambda f, g, level, rng: rng.poisson(rng.gamma(3, np.exp(level + f) / 3)),
    ),
    "ZeroInflatedPoisson": (lk.ZeroInflatedPoisson, _zero_inflated),
    "Binomial": (
        partial(lk.Binomial, TRIALS),
        lambda f, g, level, rng: rng.binomial(TRIALS, special.expit(f + level - 1)),
    ),
    "Bernoulli": (
        lk.Bernoulli,
        lambda f, g, level, rng: _classes(np.c_[0 * f, 2 * f - abs(level)], rng),
    ),
    "Categorical": (
        partial(lk.Categorical, CLASSES),
        lambda f, g, level, rng: _classes(np.c_[2 * f, 2 * g, 0 * f, -f - abs(level)], rng),
    ),
    "Ordinal": (
        partial(lk.Ordinal, CLASSES),
        lambda f, g, level, rng: np.digitize(rng.logistic(2 * f), [-1, 0.5, 2 + abs(level)]),
    ),
    "FromDistribution": (
        partial(lk.FromDistribution, tfp.distributions.Logistic, loc="identity", scale="exp"),
        lambda f, g, level, rng: rng.logistic(f, np.exp(g / 2 - 1.5)),
    ),
}
REAL = ("Gaussian", "HetGaussian", "StudentT", "FromDistribution")
POSITIVE = ("LogNormal", "Exponential", "Gamma")
COUNTS = ("Poisson", "ChainedPoisson", "NegativeBinomial", "ZeroInflatedPoisson")


@dataclass
class Problem:
    train: tuple
    test: tuple
    families: list
    outliers: bool

    def outputs(self):
        return [FAMILIES[family][0]() for family in self.families]


def smooth_function(X, rng, lengthscale=1.0):
    """A draw from a GP of unit variance over at most three of the inputs."""
    used = X[:, rng.permutation(X.shape[1])[:3]]
    frequencies = rng.normal(size=(used.shape[1], 100)) / (lengthscale * np.sqrt(used.shape[1]))
    return np.cos(used @ frequencies + rng.uniform(0, 7, 100)) @ rng.normal(size=100) / np.sqrt(50)


def generate(seed):
    """Outliers, gaps and duplicates spoil the training rows. The test rows are clean."""
    rng, names = np.random.default_rng(seed), list(FAMILIES)
    rows, width = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in ((5, 20_000), (1, 20)))
    families = [names[seed % len(names)], *map(str, rng.choice(names, rng.integers(3)))]
    X = rng.normal(size=(rows + TEST_ROWS, width))
    if rng.uniform() < 0.25:
        X = X[rng.integers(max(2, rows // 10), size=len(X))]
    shared = np.column_stack([smooth_function(X, rng, rng.uniform(0.4, 2)) for _ in range(2)])
    outliers = rng.uniform() < 0.3

    Y = np.empty((len(X), len(families)))
    for p, family in enumerate(families):
        relation = rng.choice(["related", "unrelated", "noise"], p=[0.6, 0.25, 0.15])
        if relation == "related":
            f, g = (shared @ rng.normal(0, 0.7, (2, 2))).T
        else:
            f, g = (smooth_function(X, rng) * (relation != "noise") for _ in range(2))
        y = FAMILIES[family][1](f, g, rng.uniform(-2, 4), rng).astype(float)
        wild = outliers & (np.arange(len(X)) < rows) & (rng.uniform(size=len(X)) < 0.01)
        unit = 10 ** rng.uniform(-6, 6)
        if family in REAL:
            y = (y + wild * rng.normal(0, 10, len(y)) + rng.choice([0, 1000])) * unit
        elif family in POSITIVE:
            y *= np.where(wild, 20, 1) * unit
        elif family in COUNTS:
            y = np.where(wild, 10 * y + 10, y)
        missing = rng.uniform(size=rows) < rng.choice([0, 0, 0.3, 0.6, 0.9])
        y[1:rows][missing[1:]] = np.nan
        Y[:, p] = y
    X = (X + rng.choice([0, 1e4], width)) * 10 ** rng.uniform(-6, 6, width)
    return Problem((X[:rows], Y[:rows]), (X[rows:], Y[rows:]), families, outliers)


def constant_nlpd(family, seen, held_out):
    """The score of the family's best fit that ignores the inputs, by SciPy alone."""
    if family in ("Bernoulli", "Categorical", "Ordinal"):
        counts = np.bincount(seen.astype(int), minlength=2 if family == "Bernoulli" else CLASSES)
        return -np.log((counts + 0.5) / (counts + 0.5).sum())[held_out.astype(int)].mean()
    if family in (*COUNTS, "Binomial"):
        return -_count_log_mass(family, seen)(held_out).mean()
    distribution, fixed = {
        "Gaussian": (stats.norm, {}),
        "HetGaussian": (stats.norm, {}),
        "StudentT": (stats.t, {"fdf": 4}),
        "FromDistribution": (stats.logistic, {}),
        "LogNormal": (stats.lognorm, {"floc": 0}),
        "Exponential": (stats.expon, {"floc": 0}),
        "Gamma": (stats.gamma, {"floc": 0}),
        "Beta": (stats.beta, {"floc": 0, "fscale": 1}),
    }[family]
    centre, unit = np.median(seen) * (family in REAL), 1.0 if family == "Beta" else seen.std()
    best = distribution.fit((seen - centre) / unit, **fixed)
    return np.log(unit) - distribution.logpdf((held_out - centre) / unit, *best).mean()


def _count_log_mass(family, seen):
    mean = max(seen.sum(), 0.5) / len(seen)
    if family == "Binomial":
        return stats.binom(TRIALS, (seen.sum() + 0.5) / (TRIALS * len(seen) + 1)).logpmf
    if family in ("Poisson", "ChainedPoisson"):
        return stats.poisson(mean).logpmf

    def log_mass(t, y):
        if family == "NegativeBinomial":
            return stats.nbinom.logpmf(y, np.exp(t), np.exp(t) / (np.exp(t) + mean))
        counted = stats.poisson.logpmf(y, mean * (1 + np.exp(t))) + special.log_expit(-t)
        return np.where(y > 0, counted, np.logaddexp(counted, special.log_expit(t)))

    best = optimize.minimize_scalar(lambda t: -log_mass(t, seen).sum(), bounds=(-7, 7)).x
    return partial(log_mass, best)
