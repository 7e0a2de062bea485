import gc
import os

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from check_shapes import disable_check_shapes
from scipy.special import expit

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core import compiled
from gpflow_hetero.storage import load, save
from tests.fitting import fitted
from tests.plain import PLAIN
from tests.settings import eagerly, optimise_graphs


def pytest_configure():
    optimise_graphs(False)
    tf.debugging.disable_traceback_filtering()  # It wraps every operation.
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # Compiled code runs briefly.
    compiled.MOST_FORMS = 24  # Tests in different files share graphs, of about 100 MB a form.
    gc.set_threshold(20_000)  # Tracing makes many objects and little garbage.


def pytest_collection_finish():
    # TensorFlow's million objects are never freed, and scanning them slows every collection.
    gc.freeze()


@pytest.fixture
def optimised_graphs():
    """TensorFlow as users have it, for tests of the contract with GPflow and for whole runs."""
    optimise_graphs(True)
    yield
    optimise_graphs(False)


@pytest.fixture
def eager():
    """For a test that takes only a few steps with a model of its own form."""
    with eagerly():
        yield


@pytest.fixture
def unchecked_shapes():
    """For a test whose oracle is a stock model, which GPflow's shape checks slow severalfold."""
    with disable_check_shapes():
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.fixture
def round_trip(path):
    def run(obj):
        save(obj, path)
        return load(path)

    return run


def _shop(rows, seed):
    """A price, a yes/no, a count and a label, which all follow one hidden curve."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows)
    region = rng.choice(["north", "south"], rows)
    curve = np.sin(x) + 0.5 * (region == "north")
    X = pd.DataFrame({"x": x, "region": region})
    Y = pd.DataFrame(
        {
            "price": 50 + 10 * curve + np.exp(0.1 * x) * rng.normal(size=rows),
            "sold": rng.uniform(size=rows) < expit(-3 * curve),
            "visits": rng.poisson(np.exp(1.5 + curve)),
            "colour": np.array(["red", "green", "blue"])[
                np.argmax(np.outer(curve, [2, 0, -2]) + rng.gumbel(size=(rows, 3)), axis=1)
            ],
        }
    )
    return X, Y


@pytest.fixture(scope="session")
def shop_outputs():
    return {
        "price": lk.HetGaussian(),
        "sold": lk.Bernoulli(),
        "visits": lk.Poisson(),
        "colour": lk.Categorical(["red", "green", "blue"]),
    }


@pytest.fixture(scope="session")
def shop_train():
    return _shop(300, seed=0)


@pytest.fixture(scope="session")
def shop_test():
    return _shop(400, seed=1)


@pytest.fixture(scope="session")
def shop_model(shop_train, shop_outputs):
    """Fitted once and shared, so tests must not change it."""
    return fitted(*shop_train, shop_outputs, num_latent_gps=2, num_inducing=24, **PLAIN)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def curve():
    """A small regression problem, as arrays."""
    rng = np.random.default_rng(2)
    X = rng.uniform(0, 5, (60, 1))
    return X, np.sin(2 * X) + 0.2 * rng.normal(size=X.shape)
