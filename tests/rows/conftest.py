import numpy as np
import pytest

from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted
from tests.rows.problems import SMALL, draw_clinic


@pytest.fixture(scope="session")
def clinic_test():
    return draw_clinic(300, seed=2)


@pytest.fixture(scope="session")
def clinic_model():
    """Trained once and shared, so tests must not change it."""
    outputs = {
        "level": lk.Gaussian(),
        "dose": lk.Gamma(),
        "visits": lk.Poisson(),
        "cured": lk.Bernoulli(),
        "grade": lk.Ordinal(3),
        "ward": lk.Categorical(["a", "b", "c"]),
        "noise": lk.Gaussian(),
    }
    X, Y = draw_clinic(1000, seed=0)
    Y = Y.mask(np.random.default_rng(1).random(Y.shape) < 0.15)
    return fitted(X, Y, outputs, num_latent_gps=3, **SMALL)
