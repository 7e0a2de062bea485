"""Each likelihood beside its SciPy equivalent, and brute-force integration to compare with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import gpflow
import numpy as np
import tensorflow_probability as tfp
from numpy import exp
from scipy import stats
from scipy.special import expit, logsumexp, ndtr, ndtri, softmax

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.likelihoods.stock import as_output

stock = gpflow.likelihoods
X = np.array([[0.3, 2.0], [-1.0, 5.0], [0.8, 9.0], [2.0, 4.0]])
SIZE = X[:, 1]


class Finite:
    """The distribution with probabilities `p [..., K]` on `values`."""

    def __init__(self, p, values=None):
        self.p, self.values = p, np.arange(p.shape[-1]) if values is None else np.array(values)

    def logpmf(self, y):
        return np.log(np.maximum(np.sum(self.p * (y[:, None] == self.values), -1), 1e-300))

    def cdf(self, y):
        return np.sum(self.p * (self.values <= y[:, None]), -1)

    def sf(self, y):
        return np.sum(self.p * (self.values > y[:, None]), -1)

    def stats(self):
        mean = self.p @ self.values
        return mean, self.p @ self.values**2 - mean**2


class Unordered(Finite):
    def stats(self):
        return self.p, self.p * (1 - self.p)


class Inflated:
    def __init__(self, rest, share):
        self.rest, self.share = rest, share

    def logpmf(self, y):
        counted = np.log1p(-self.share) + self.rest.logpmf(y)
        return np.where(y == 0, np.logaddexp(np.log(self.share), counted), counted)

    def cdf(self, y):
        return self.share * (y >= 0) + (1 - self.share) * self.rest.cdf(y)

    def sf(self, y):
        return self.share * (y < 0) + (1 - self.share) * self.rest.sf(y)

    def stats(self):
        first, variance = self.rest.stats()
        mean = (1 - self.share) * first
        return mean, (1 - self.share) * (variance + first**2) - mean**2


class Hurdled(Inflated):
    def logpmf(self, y):
        return np.where(y == 0, np.log(self.share), np.log1p(-self.share) + self.rest.logpdf(y))


def categorical(*f):
    return Unordered(softmax(np.stack([*f, 0 * f[0]], -1), -1))


def ordinal(f):
    below = expit(np.array([-np.inf, -1, 0, 1, np.inf]) - f[..., None])
    return Finite(np.diff(below), [1, 2, 4, 8])


def stock_beta(f):
    share = 0.001 + 0.998 * ndtr(f)
    return stats.beta(5 * share, 5 * (1 - share))


@dataclass
class Case:
    build: Callable
    reference: Callable
    y: tuple
    tolerance: float = 2e-5  # Of expectations, absolute and relative alike.

    def make(self):
        return as_output(self.build())

    def given(self, F):
        return self.reference(*np.moveaxis(F, -1, 0))

    def log_prob(self, F, y):
        given = self.given(F)
        discrete = hasattr(getattr(given, "dist", given), "logpmf")
        return given.logpmf(y) if discrete else given.logpdf(y)

    def log_tails(self, F, y):
        """log P(Y ≤ y) and log P(Y ≥ y)."""
        given = self.given(F)
        steps = hasattr(getattr(given, "dist", given), "logpmf") and not isinstance(given, Hurdled)
        if isinstance(getattr(given, "dist", None), type(stats.norm)):
            return given.logcdf(y), given.logsf(y)
        tails = given.cdf(y), given.sf(y - (1.0 if steps else 1e-300))
        return [np.log(np.maximum(tail, 1e-300)) for tail in tails]


REAL, POSITIVE = (0.4, -1.5, 2.5, 0.0), (0.4, 1.5, 4.0, 0.05)
COUNT, SHARE, BINARY = (0, 3, 7, 0), (0.4, 0.9, 0.02, 0.6), (0, 1, 1, 0)
AMOUNT = (0.0, 1.5, 4.0, 0.0)
COLUMN = lk.Column(1)

OURS = {
    "Gaussian": Case(lambda: lk.Gaussian(0.25), lambda f: stats.norm(f, 0.5), REAL),
    "known variance": Case(
        lambda: lk.Gaussian(0.25, known_variance=COLUMN),
        lambda f: stats.norm(f, np.sqrt(0.25 + SIZE)),
        REAL,
    ),
    "HetGaussian": Case(lk.HetGaussian, lambda f, g: stats.norm(f, exp(g)), REAL),
    "StudentT": Case(lambda: lk.StudentT(0.5, 5), lambda f: stats.t(5, f, 0.5), REAL),
    "Exponential": Case(lk.Exponential, lambda f: stats.expon(0, exp(f)), (0.4, 1.5, 4.0, 0.0)),
    "LogNormal": Case(
        lambda: lk.LogNormal(0.25), lambda f: stats.lognorm(0.5, 0, exp(f)), POSITIVE
    ),
    "Weibull": Case(lambda: lk.Weibull(1.5), lambda f: stats.weibull_min(1.5, 0, exp(f)), POSITIVE),
    "Hurdle LogNormal": Case(
        lambda: lk.Hurdle(lk.LogNormal(0.25)),
        lambda f, g: Hurdled(stats.lognorm(0.5, 0, exp(f)), expit(g)),
        AMOUNT,
    ),
    "Hurdle Gamma": Case(
        lambda: lk.Hurdle(lk.Gamma()),
        lambda f, g, h: Hurdled(stats.gamma(exp(f), 0, exp(-g)), expit(h)),
        AMOUNT,
        1e-3,
    ),
    "Gamma": Case(lk.Gamma, lambda f, g: stats.gamma(exp(f), 0, exp(-g)), POSITIVE),
    "Beta": Case(lk.Beta, lambda f, g: stats.beta(exp(f), exp(g)), SHARE),
    "Poisson": Case(lambda: lk.Poisson(COLUMN), lambda f: stats.poisson(SIZE * exp(f)), COUNT),
    "ChainedPoisson": Case(
        lambda: lk.ChainedPoisson(2), lambda f, g: stats.poisson(2 * (exp(f) + exp(g))), COUNT
    ),
    "NegativeBinomial": Case(
        lambda: lk.NegativeBinomial(COLUMN, dispersion=0.5),
        lambda f: stats.nbinom(2, 2 / (2 + SIZE * exp(f))),
        COUNT,
    ),
    "ZeroInflatedPoisson": Case(
        lambda: lk.ZeroInflatedPoisson(COLUMN),
        lambda f, g: Inflated(stats.poisson(SIZE * exp(f)), expit(g)),
        COUNT,
        1e-3,
    ),
    "ZeroInflated": Case(
        lambda: lk.ZeroInflated(lk.NegativeBinomial(COLUMN, dispersion=0.5)),
        lambda f, g: Inflated(stats.nbinom(2, 2 / (2 + SIZE * exp(f))), expit(g)),
        COUNT,
        1e-4,
    ),
    "Binomial": Case(lambda: lk.Binomial(COLUMN), lambda f: stats.binom(SIZE, expit(f)), COUNT),
    "BetaBinomial": Case(
        lambda: lk.BetaBinomial(COLUMN, 0.25),
        lambda f: stats.betabinom(SIZE, 4 * expit(f), 4 * expit(-f)),
        COUNT,
    ),
    "Bernoulli": Case(lk.Bernoulli, lambda f: stats.bernoulli(expit(f)), BINARY),
    "Categorical2": Case(lambda: lk.Categorical(2), categorical, BINARY),
    "Categorical3": Case(lambda: lk.Categorical(["a", "b", "c"]), categorical, (0, 2, 1, 2)),
    "Categorical4": Case(lambda: lk.Categorical(4), categorical, (0, 3, 1, 2), 2e-3),
    "Categorical20": Case(lambda: lk.Categorical(20), categorical, (0, 19, 7, 12), 1e-2),
    "Ordinal": Case(lambda: lk.Ordinal([1, 2, 4, 8]), ordinal, (1, 8, 2, 4)),
    "Logistic": Case(
        lambda: lk.FromDistribution(tfp.distributions.Logistic, loc="identity", scale="exp"),
        lambda f, g: stats.logistic(f, exp(g)),
        REAL,
        1e-3,
    ),
}

STOCK = {
    "stock Gaussian": Case(lambda: stock.Gaussian(0.25), OURS["Gaussian"].reference, REAL),
    "stock StudentT": Case(lambda: stock.StudentT(1.0, 5.0), lambda f: stats.t(5, f), REAL),
    "stock Poisson": Case(stock.Poisson, lambda f: stats.poisson(exp(f)), COUNT),
    "stock Exponential": Case(stock.Exponential, OURS["Exponential"].reference, POSITIVE),
    "stock Gamma": Case(
        lambda: stock.Gamma(shape=2), lambda f: stats.gamma(2, 0, exp(f)), POSITIVE
    ),
    "stock Beta": Case(lambda: stock.Beta(scale=5), stock_beta, SHARE),
    "stock Bernoulli": Case(
        stock.Bernoulli, lambda f: stats.bernoulli(0.001 + 0.998 * ndtr(f)), BINARY
    ),
    "stock Heteroskedastic": Case(
        stock.HeteroskedasticTFPConditional, OURS["HetGaussian"].reference, REAL
    ),
    "stock Softmax": Case(
        lambda: stock.Softmax(3),
        lambda *f: Unordered(softmax(np.stack(f, -1), -1)),
        (0, 2, 1, 2),
        1e-4,
    ),
}

CASES = OURS | STOCK


def functions(dim):
    """The mean and a root of the covariance of four rows: two correlated, rank one, and zero."""
    rng = np.random.default_rng(dim)
    root = rng.normal(size=(4, dim, dim))
    root[2, :, 1:] = 0
    root *= rng.uniform(0.4, 0.7, (4, dim, 1)) / np.linalg.norm(root, axis=2, keepdims=True)
    root[3] = 0
    return rng.normal(0.2, 0.5, (4, dim)), root


def square(root):
    return root @ root.transpose(0, 2, 1)


@cache
def dense_rule(dim, count=None):
    """Nodes and log weights for a standard normal, in far greater number than the library's."""
    if dim > 3:
        nodes = ndtri(stats.qmc.Sobol(dim, seed=1).random(2**15))
        return nodes, np.full(len(nodes), -np.log(len(nodes)))
    line = np.linspace(-9, 9, count or {1: 1001, 2: 101, 3: 31}[dim])
    nodes = np.stack(np.meshgrid(*[line] * dim), -1).reshape(-1, dim)
    log_weights = -0.5 * np.sum(nodes**2, 1)
    return nodes, log_weights - logsumexp(log_weights)


def brute_mean(g, mean, root, count=None):
    nodes, log_weights = dense_rule(mean.shape[1], count)
    return np.tensordot(exp(log_weights), g(mean + np.einsum("njk,sk->snj", root, nodes)), 1)


def brute_log_mean(log_g, mean, root, count=None):
    nodes, log_weights = dense_rule(mean.shape[1], count)
    values = log_g(mean + np.einsum("njk,sk->snj", root, nodes))
    return logsumexp(values + log_weights[:, None], 0)
