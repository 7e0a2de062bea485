import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def _land(rows, seed):
    """A map with a slope, fine ripples, a dense town, repeated places and an empty lake."""
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.uniform(0, 10, (rows, 2)), rng.normal(2, 0.3, (rows // 4, 2))]).round(2)
    X = X[np.linalg.norm(X - 7, axis=1) > 1.5]
    X = np.vstack([X, X[: rows // 10]])
    f = 0.2 * X[:, 0] + np.sin(4 * X[:, 0]) * np.sin(4 * X[:, 1])
    Y = {"height": f + 0.2 * rng.normal(size=len(f)), "trees": rng.poisson(np.exp(f))}
    return pd.DataFrame(X, columns=["east", "north"]), pd.DataFrame(Y)


def _clinic(patients, seed, prefix="p"):
    """Patients with a level and a slope of their own, which a count shares."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), rng.integers(1, 9, patients))
    year, (level, slope) = rng.uniform(0, 4, len(who)), rng.normal(size=(2, patients))
    f = 0.3 * year + level[who] + 0.25 * slope[who] * (year - 2)
    X = pd.DataFrame({"patient": [f"{prefix}{n:03}" for n in who], "year": year})
    Y = pd.DataFrame({"marker": f + 0.3 * rng.normal(size=len(f)), "falls": rng.poisson(np.exp(f))})
    return X, Y


def _fitted(data, **options):
    outputs = dict(zip(data[1], (lk.Gaussian(), lk.Poisson()), strict=True))
    model = gh.HeterogeneousSVGP.from_data(*data, outputs, **options)
    gh.fit(model, data, progress=False)
    return model


@pytest.fixture(scope="session")
def land():
    return _land(2500, 0), _land(800, 1)


@pytest.fixture(scope="session")
def land_model(land):
    return _fitted(land[0])


@pytest.fixture(scope="session")
def clinics():
    """Three sets of different patients."""
    return [_clinic(120, seed, prefix) for seed, prefix in enumerate("pqr")]


@pytest.fixture(scope="session")
def clinic_models(clinics):
    return [_fitted(data, groups={"patient": ["year"]}, num_inducing=8) for data in clinics[:2]]


@pytest.fixture(scope="session")
def clinic_model(clinic_models):
    return clinic_models[0]
