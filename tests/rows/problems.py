"""Tables whose cells depend on the rest of their row, or are missing."""

import numpy as np
import pandas as pd
from scipy import special, stats

from gpflow_hetero import likelihoods as lk
from tests.plain import PLAIN

PAIR = {"a": lk.Gaussian(), "b": lk.Gaussian()}
SMALL = {**PLAIN, "num_inducing": 12}


def draw_clinic(rows, seed):
    """Five types of output, whose noise is joined by one factor. `noise` is not part of it."""
    rng = np.random.default_rng(seed)
    x, factor = rng.uniform(0, 6, rows), rng.normal(size=rows)
    z = 0.85 * factor + np.sqrt(1 - 0.85**2) * rng.normal(size=(5, rows))
    z[2] *= -1
    Y = {
        "level": np.sin(x) + 0.5 * z[0],
        "dose": stats.gamma(3, scale=np.exp(0.1 * x)).ppf(special.ndtr(z[1])),
        "visits": stats.poisson(np.exp(1 + 0.5 * np.cos(x))).ppf(special.ndtr(z[2])),
        "cured": z[3] > 0.5 * np.sin(x),
        "grade": np.digitize(z[4], [-0.5, 0.7]),
        "ward": np.array(["a", "b", "c"])[
            np.argmax(np.outer(factor, [1.5, 0, -1.5]) + rng.normal(size=(rows, 3)), axis=1)
        ],
        "noise": np.sin(x) + 0.5 * rng.normal(size=rows),
    }
    return pd.DataFrame({"x": x}), pd.DataFrame(Y)


def pair(rows, correlation, seed=0):
    """Two Gaussian outputs whose noise has this correlation."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, rows)
    noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], rows)
    Y = np.column_stack([np.sin(x), 10 * np.cos(x)]) + noise * [0.5, 5.0]
    return pd.DataFrame({"x": x}), pd.DataFrame(Y, columns=["a", "b"])


def gappy(rows, seed, share=0.0):
    """`a` and `b` correlate at 0.8, and this share of X is missing."""
    rng = np.random.default_rng(seed)
    a, b = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], rows).T
    days, kind = rng.uniform(-1, 1, rows), rng.integers(3, size=rows)
    X = pd.DataFrame({"a": a, "b": b, "kind": np.array(["p", "q", "r"])[kind]})
    X["when"] = pd.Timestamp("2020") + pd.to_timedelta(days, "D")
    Y = pd.DataFrame({"y": 2 * a + kind + days + 0.2 * rng.normal(size=rows)})
    return X.mask(rng.random(X.shape) < share), Y
