"""Data that arrives in batches, and the plain stream whose form most of the tests share."""

import gpflow
import numpy as np

from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted
from tests.plain import PLAIN, PLAIN_STREAM
from tests.runs import nlpd, streamed

SMALL = {**PLAIN_STREAM, "num_inducing": 16}
GAUSSIAN = [lk.Gaussian()]


def wave(rows, seed=0, high=6.0):
    rng = np.random.default_rng(seed)
    X = np.sort(rng.uniform(0, high, (rows, 1)), axis=0)
    return X, 2 * np.sin(2 * X) + 0.3 * rng.normal(size=X.shape)


def grades(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 3, rows)
    return x, np.digitize(3 * x + rng.logistic(size=rows), [3, 6])


def over_time(rows, batch):
    """Batches of a wave that 16 inducing points can follow for about 150 rows."""
    t = np.arange(float(rows))
    y = np.sin(t / 8) + 0.1 * np.random.default_rng(0).normal(size=rows)
    return cut((t, y), rows // batch)


def cut(data, where):
    return list(zip(*(np.split(part, where) for part in data), strict=True))


def gap(batches, outputs, test, **options):
    """How much worse the stream is than one fit to all the rows."""
    data, options = tuple(map(np.concatenate, zip(*batches, strict=True))), SMALL | options
    stream, model = streamed(batches, outputs, **options), fitted(*data, outputs, **PLAIN | options)
    return nlpd(stream, test) - nlpd(model, test)


def stock_model(kind, data):
    """One of GPflow's own, with sensible hyperparameters and the best q."""
    kernel, Z = gpflow.kernels.Matern52(4.0, 1.2), np.linspace(0, 2, 7)[:, None]
    if kind == "GPR":
        return gpflow.models.GPR(data, kernel, noise_variance=0.09)
    sgpr = gpflow.models.SGPR(data, kernel, Z, noise_variance=0.09)
    if kind == "SGPR":
        return sgpr
    mean, cov = sgpr.compute_qu()
    root = np.linalg.cholesky(cov)[None]
    return gpflow.models.SVGP(kernel, sgpr.likelihood, Z, q_mu=mean, q_sqrt=root, whiten=False)
