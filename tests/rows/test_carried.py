"""Files, streams and ensembles keep the dependence within a row."""

import numpy as np
import pytest

import gpflow_hetero as gh
from tests.fitting import fit_briefly
from tests.rows.problems import PAIR, SMALL, pair
from tests.runs import reloaded
from tests.settings import eagerly


def build(X, Y):
    return gh.HeterogeneousSVGP.from_data(X, Y, {n: PAIR[n] for n in Y}, **SMALL)


def correlation(model):
    return model.residual_correlation().loc["a", "b"]


def test_a_saved_model_gives_the_same_conditionals(clinic_model, clinic_test, tmp_path):
    X, Y = (table.iloc[:5] for table in clinic_test)
    loaded = reloaded(clinic_model, tmp_path).predict_outputs(X, given=Y)
    for name, predictive in clinic_model.predict_outputs(X, given=Y).items():
        np.testing.assert_array_equal(loaded[name].log_prob(Y[name]), predictive.log_prob(Y[name]))


@eagerly()
def test_a_stream_learns_it_and_forgets_it_with_its_half_life():
    stream = gh.ContinualSVGP.from_data(*pair(50, 0.7), PAIR, num_inducing=12, half_life=300)
    for seed in range(2):
        stream.update(pair(300, 0.7, seed), filtering=True)
    assert correlation(stream) == pytest.approx(0.7, abs=0.07)
    for seed in range(3):
        stream.update(pair(600, -0.5, seed), filtering=True)
    assert correlation(stream) == pytest.approx(-0.5, abs=0.08)


def test_an_ensemble_pools_its_modules_whatever_the_order_of_their_outputs():
    X, Y = pair(900, 0.7)
    parts = [(X[:300], Y[:300]), (X[300:600], Y[300:600][["b", "a"]]), (X[600:], Y[600:][["a"]])]
    ensemble = gh.EnsembleSVGP(gh.fit_modules(parts, build, progress=False), num_inducing=12)
    pooled = correlation(ensemble)
    assert pooled == pytest.approx(0.7, abs=0.05)
    assert correlation(gh.ContinualSVGP.from_model(ensemble)) == pooled

    for _ in range(2):
        fit_briefly(ensemble, pair(600, 0.0, seed=1), steps=2)
        assert correlation(ensemble) == pytest.approx(pooled / 2, abs=0.05)
