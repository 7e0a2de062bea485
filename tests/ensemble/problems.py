"""Parts of one problem, and the small models that are fitted to them."""

import gpflow
import numpy as np
import pandas as pd
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.plain import PLAIN

SMALL = {**PLAIN, "num_inducing": 8}
GRID = np.linspace(0, 6, 80)[:, None]


def wave(x):
    return 2 * np.sin(2 * x)


def region(low, high, rows=60, seed=0, noise=0.3):
    """Noisy values of the wave between two inputs."""
    rng = np.random.default_rng([seed, int(100 * high)])
    X = rng.uniform(low, high, (rows, 1))
    return X, wave(X) + noise * rng.normal(size=X.shape)


def error(model):
    return np.sqrt(np.mean((model.predict_f(GRID)[0][:, :1] - wave(GRID)) ** 2))


def exact(data, Z=None, kernel=None, noise=0.09):
    """An SGPR with sensible hyperparameters, which is fitted as soon as it is built."""
    Z = np.linspace(data[0].min(0), data[0].max(0), 6) if Z is None else Z.copy()
    kernel = kernel or gpflow.kernels.Matern52(4.0, 1.2)
    return gpflow.models.SGPR(data, kernel, Z, noise_variance=noise)


def modules_of(parts, outputs, **options):
    def build(X, Y):
        return gh.HeterogeneousSVGP.from_data(X, Y, outputs, **SMALL | options)

    return gh.fit_modules(parts, build, progress=False)


def classifiers():
    """Stock SVGPs on [2, 4] and [4, 6], with a logistic link."""
    rng, models = np.random.default_rng(0), []
    for low in (2, 4):
        X = rng.uniform(low, low + 2, (300, 1))
        Z = np.linspace(low, low + 2, 5)[:, None]
        models.append(gpflow.models.SVGP(gpflow.kernels.RBF(), lk.Bernoulli(), Z))
        gh.fit(models[-1], (X, rng.uniform(size=X.shape) < expit(wave(X))), progress=False)
    return models


def strayed():
    """Where a narrow region looks flat, these points and this kernel are as good as any."""
    Z, flat = np.array([[0.75], [3.0], [5.5]]), gpflow.kernels.RBF(4.0, 30.0)
    sgpr = exact(region(0.7, 0.85, 400), Z, flat)
    mean, cov = sgpr.compute_qu()
    root = np.linalg.cholesky(cov)[None]
    return gpflow.models.SVGP(flat, sgpr.likelihood, Z, q_mu=mean, q_sqrt=root, whiten=False)


def thirds():
    x = np.random.default_rng(0).uniform(0, 3, 240)
    return x, pd.Series(np.array(list("abc"))[x.astype(int)], name="y")


def divided_by_output(x, y):
    """The lowest 60 values, the next 100 and the rest."""
    order = np.argsort(y.ravel(), kind="stable")
    return [(x[rows], y[rows]) for rows in np.split(order, [60, 160])]
