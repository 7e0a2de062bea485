import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def _clinic(rows, seed):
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


@pytest.fixture(scope="session")
def clinic_outputs():
    return {
        "level": lk.Gaussian(),
        "dose": lk.Gamma(),
        "visits": lk.Poisson(),
        "cured": lk.Bernoulli(),
        "grade": lk.Ordinal(3),
        "ward": lk.Categorical(["a", "b", "c"]),
        "noise": lk.Gaussian(),
    }


@pytest.fixture(scope="session")
def clinic_train():
    X, Y = _clinic(1000, seed=0)
    return X, Y.mask(np.random.default_rng(1).random(Y.shape) < 0.15)


@pytest.fixture(scope="session")
def clinic_test():
    return _clinic(300, seed=2)


@pytest.fixture(scope="session")
def clinic_model(clinic_train, clinic_outputs):
    """Fitted once and shared, so tests must not change it."""
    model = gh.HeterogeneousSVGP.from_data(
        *clinic_train, clinic_outputs, num_latent_gps=3, num_inducing=12
    )
    gh.fit(model, clinic_train, progress=False)
    return model


@pytest.fixture(scope="session")
def pair():
    """Makes two Gaussian outputs whose noise has this correlation."""

    def make(rows, correlation, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 6, rows)
        noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], rows)
        Y = np.column_stack([np.sin(x), 10 * np.cos(x)]) + noise * [0.5, 5.0]
        return pd.DataFrame({"x": x}), pd.DataFrame(Y, columns=["a", "b"])

    return make
