import copy

import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit_briefly, fitted
from tests.plain import PLAIN, PLAIN_STREAM
from tests.settings import eagerly


def _table(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, rows)
    Y = {"$ a/b $": np.sin(x) + 0.2 * rng.normal(size=rows), "_n": rng.poisson(np.exp(np.sin(x)))}
    return pd.DataFrame({"x": x}), pd.DataFrame(Y)


@pytest.fixture(scope="session")
def tables():
    """Three samples of one problem, whose output names are awkward."""
    return [_table(80, seed) for seed in range(3)]


@pytest.fixture(scope="session")
def outputs():
    return {"$ a/b $": lk.Gaussian(), "_n": lk.Poisson()}


@pytest.fixture(scope="session")
def trained(tables, outputs):
    """One of each model, after a few steps. Tests must not change them."""
    options = {"num_inducing": 8, "num_latent_gps": 2}
    single = fitted(*tables[0], outputs, steps=3, **options, **PLAIN)
    stream = gh.ContinualSVGP.from_data(*tables[0], outputs, **options, **PLAIN_STREAM)
    with eagerly():
        stream.update(tables[0], max_steps=3)
    ensemble = gh.EnsembleSVGP([single, stream], **options)
    fit_briefly(ensemble, steps=3)
    return {"single": single, "stream": stream, "ensemble": ensemble}


@pytest.fixture(params=["single", "stream", "ensemble"])
def model(request, trained):
    return copy.deepcopy(trained[request.param])
