import gpflow
import numpy as np
import pytest


def _wave(x):
    return 2 * np.sin(2 * x)


@pytest.fixture(scope="session")
def wave():
    return _wave


@pytest.fixture(scope="session")
def region():
    """Noisy values of the wave between two inputs."""

    def draw(low, high, rows=60, seed=0, noise=0.3):
        rng = np.random.default_rng([seed, int(100 * high)])
        X = rng.uniform(low, high, (rows, 1))
        return X, _wave(X) + noise * rng.normal(size=X.shape)

    return draw


@pytest.fixture(scope="session")
def exact():
    """An SGPR with sensible hyperparameters, which is fitted as soon as it is built."""

    def build(data, Z=None, kernel=None, noise=0.09, **options):
        Z = np.linspace(data[0].min(0), data[0].max(0), 6) if Z is None else Z.copy()
        kernel = kernel or gpflow.kernels.Matern52(4.0, 1.2)
        return gpflow.models.SGPR(data, kernel, Z, noise_variance=noise, **options)

    return build
