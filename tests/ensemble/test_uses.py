"""Each use of the modular GP in the papers."""

import gpflow
import numpy as np
import pandas as pd
import pytest
from gpflow import kernels as gk
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.ensemble.problems import GRID, SMALL, error, exact, region, wave
from tests.fitting import fitted
from tests.plain import PLAIN
from tests.runs import merged, nlpd

pytestmark = pytest.mark.filterwarnings("error:Modules contradict")


def test_regression_from_every_kind_of_model():
    parts = [region(0, 1.5), region(1.5, 3), region(3, 4.5), region(4, 6)]
    gpr = gpflow.models.GPR(parts[1], gk.RBF(4.0, 0.8), gpflow.functions.Constant(1.0), 0.09)
    vgp = gpflow.models.VGP(parts[2], gk.Matern32(4.0, 1.5), gpflow.likelihoods.Gaussian(0.09))
    gpflow.optimizers.NaturalGradient(1.0).minimize(vgp.training_loss, [(vgp.q_mu, vgp.q_sqrt)])
    ours = fitted(*parts[3], [lk.Gaussian()], **SMALL)

    ensemble = merged([exact(parts[0]), gpr, vgp, ours], num_inducing=15)
    pooled = exact(tuple(map(np.vstack, zip(*parts, strict=True))), GRID[::4])
    assert error(ensemble) < 1.2 * error(pooled)
    assert 0.85 < gh.evaluate(ensemble, region(0, 6, 500, seed=1))["coverage90"].item() < 0.95


def test_a_regressor_and_a_classifier_observe_one_function():
    X, y = region(2, 4, 200)
    classifier = gpflow.models.SVGP(gk.RBF(4.0, 0.6), lk.Bernoulli(), X[:8])
    for _ in range(3):
        gh.natural_gradient_step(classifier, (X, 1.0 * (y > 0)), gamma=0.8)
    ensemble = gh.EnsembleSVGP([exact(region(0, 2)), classifier], num_inducing=15, sites="plain")
    assert ensemble.output_names == ["y0:Gaussian", "y0:Bernoulli"]
    peaks = np.pi * np.array([[0.25], [0.75], [1.25]])
    assert_array_equal(np.sign(ensemble.predict_f(peaks)[0]), [[1], [-1], [1]])
    again = gh.EnsembleSVGP([ensemble, classifier], num_inducing=15, sites="plain")
    assert again.output_names == ensemble.output_names


def test_single_outputs_merge_into_a_model_that_learns_their_correlation():
    X, y = region(0, 3.5, seed=1)
    named = {"up": exact(region(0, 6, 150), GRID[::6]), "down": exact((X, -y))}
    modules = [gh.GPModule.from_model(m, output_names=[n]) for n, m in named.items()]
    ensemble = merged(modules, num_inducing=15)
    assert ensemble.output_correlation().loc["up", "down"] < -0.9
    unseen = GRID[GRID[:, 0] > 4]
    assert np.abs(ensemble.predict_outputs(unseen)["down"].mean() + wave(unseen[:, 0])).max() < 0.5


def test_new_data_adds_its_expected_log_likelihood_to_the_bound():
    X, y = region(3, 6)
    ensemble = gh.EnsembleSVGP([exact(region(0, 3))], inducing_points=GRID[::6])
    fit = ensemble.likelihood.variational_expectations(X, *ensemble.predict_f(X), y)
    assert_allclose(ensemble.elbo((X, y)), ensemble.elbo() + np.sum(fit))


def test_new_data_beyond_the_modules_draws_inducing_points():
    assert error(merged([exact(region(0, 1.5, 90))], region(1.5, 6, 200), num_inducing=15)) < 0.13


def test_tables_merge_by_name_whatever_their_column_and_label_order():
    def site(kinds, columns, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.uniform(0, 3, 200), "kind": rng.choice(kinds, 200)})
        y = wave(X["x"]) + X["kind"].map({"a": 0, "b": 3, "c": 6}) + 0.1 * rng.normal(size=200)
        data = X[columns], y.rename("y")
        model = gh.HeterogeneousSVGP.from_data(*data, [lk.Gaussian(0.01)], **PLAIN, num_inducing=24)
        gh.natural_gradient_step(model, data, gamma=1.0)
        return gh.GPModule.from_model(model, data)

    modules = [site(["b", "c"], ["x", "kind"], 0), site(["a", "b"], ["kind", "x"], 1)]
    X = pd.DataFrame({"kind": ["a", "b", "c"], "x": 1.0})
    mean = gh.EnsembleSVGP(modules, num_inducing=36).predict_outputs(X)["y"].mean()
    assert_allclose(mean, wave(1.0) + np.array([0, 3, 6]), atol=0.15)


def test_a_heterogeneous_model_survives_being_merged(shop_model, shop_train, shop_test):
    module = gh.GPModule.from_model(shop_model, shop_train)
    ensemble = merged([module], num_latent_gps=2, num_inducing=24)
    assert nlpd(ensemble, shop_test) < nlpd(shop_model, shop_test) + 0.05
