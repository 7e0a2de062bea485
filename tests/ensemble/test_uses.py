"""Each use of the modular GP in the papers."""

import gpflow
import numpy as np
import pandas as pd
import pytest
from gpflow import kernels as gk
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

pytestmark = pytest.mark.filterwarnings("error:Modules contradict")
GRID = np.linspace(0, 6, 80)[:, None]


def merged(modules, data=None, **options):
    ensemble = gh.EnsembleSVGP(modules, **{"num_inducing": 15, **options})
    assert gh.fit(ensemble, data, progress=False).converged
    return ensemble


def error(model, wave, X=GRID):
    return np.sqrt(np.mean((model.predict_f(X)[0][:, :1] - wave(X)) ** 2))


@pytest.fixture(scope="module")
def classifiers(wave):
    """Stock SVGPs on [2, 4] and [4, 6], with a logistic link."""
    rng, models = np.random.default_rng(0), []
    for low in (2, 4):
        X = rng.uniform(low, low + 2, (300, 1))
        Z = np.linspace(low, low + 2, 5)[:, None]
        models.append(gpflow.models.SVGP(gk.RBF(), lk.Bernoulli(), Z))
        gh.fit(models[-1], (X, rng.uniform(size=X.shape) < expit(wave(X))), progress=False)
    return models


def test_regression_from_every_kind_of_model(region, exact, wave):
    parts = [region(0, 1.5), region(1.5, 3), region(3, 4.5), region(4, 6)]
    gpr = gpflow.models.GPR(parts[1], gk.RBF(4.0, 0.8), gpflow.functions.Constant(1.0), 0.09)
    vgp = gpflow.models.VGP(parts[2], gk.Matern32(4.0, 1.5), gpflow.likelihoods.Gaussian(0.09))
    gpflow.optimizers.NaturalGradient(1.0).minimize(vgp.training_loss, [(vgp.q_mu, vgp.q_sqrt)])
    ours = gh.HeterogeneousSVGP.from_data(*parts[3], [lk.Gaussian()], num_inducing=6)
    gh.fit(ours, parts[3], progress=False)

    ensemble = merged([exact(parts[0]), gpr, vgp, ours])
    pooled = exact(tuple(map(np.vstack, zip(*parts, strict=True))), GRID[::4])
    assert error(ensemble, wave) < 1.2 * error(pooled, wave)
    assert 0.85 < gh.evaluate(ensemble, region(0, 6, 500, seed=1))["coverage90"].item() < 0.95


def test_classification(classifiers, wave):
    X = GRID[GRID[:, 0] > 2]
    probability = merged(classifiers).predict_outputs(X)["y0"].mean()
    assert np.abs(probability - expit(wave(X[:, 0]))).mean() < 0.06


def test_a_regressor_and_classifiers_of_one_function(classifiers, region, exact, wave):
    ensemble = merged([exact(region(0, 2)), *classifiers])
    assert ensemble.output_names == ["y0:Gaussian", "y0:Bernoulli"]
    assert ensemble.predict_f(GRID)[0].shape == (80, 1)
    assert error(ensemble, wave) < 0.3
    assert gh.EnsembleSVGP([ensemble, classifiers[0]]).output_names == ensemble.output_names


def test_single_outputs_merge_into_a_model_that_learns_their_correlation(region, exact, wave):
    X, y = region(0, 3.5, seed=1)
    named = {"up": exact(region(0, 6, 150), GRID[::6]), "down": exact((X, -y))}
    ensemble = merged([gh.GPModule.from_model(m, output_names=[n]) for n, m in named.items()])
    assert ensemble.output_correlation().loc["up", "down"] < -0.9
    unseen = GRID[GRID[:, 0] > 4]
    assert np.abs(ensemble.predict_outputs(unseen)["down"].mean() + wave(unseen[:, 0])).max() < 0.5


@pytest.mark.parametrize("batch_size", [None, 30])
def test_modules_plus_new_data(region, exact, wave, batch_size):
    new = region(3, 6, 90)
    ensemble = gh.EnsembleSVGP([exact(region(0, 3, 90))], inducing_points=GRID[::6])
    gh.fit(ensemble, new, batch_size=batch_size, progress=False)
    assert error(ensemble, wave) < 0.13
    fit = ensemble.likelihood.variational_expectations(new[0], *ensemble.predict_f(new[0]), new[1])
    np.testing.assert_allclose(ensemble.elbo(new), ensemble.elbo() + np.sum(fit))


def test_new_data_beyond_the_modules_draws_inducing_points(region, exact, wave):
    assert error(merged([exact(region(0, 1.5, 90))], region(1.5, 6, 200)), wave) < 0.13


def test_ensembles_of_ensembles(region, exact, wave):
    models = [exact(region(low, low + 1.5)) for low in (0, 1.5, 3, 4.5)]
    pyramid = merged([merged(models[:2], num_inducing=8), merged(models[2:], num_inducing=8)])
    assert error(pyramid, wave) < 1.2 * error(merged(models), wave)


def test_an_eight_is_two_zeros():
    pixels = np.stack(np.meshgrid(*[np.linspace(-1, 1, 20)] * 2), -1).reshape(-1, 2)
    pixels = pixels[np.abs(pixels[:, 1]) < 0.8]
    ink = np.abs(np.linalg.norm(pixels, axis=1) - 0.6) < 0.18
    corners = [(np.sign(pixels) == signs).all(1) for signs in ([1, 1], [1, -1], [-1, 1], [-1, -1])]
    zero = gh.fit_modules(
        [(pixels[rows], ink[rows]) for rows in corners],
        lambda X, y: gh.HeterogeneousSVGP.from_data(X, y, [lk.Bernoulli()], num_inducing=12),
        progress=False,
    )
    eight = merged(zero + [corner.shifted([0, 1.2]) for corner in zero], num_inducing=50)
    strokes = np.array([[0, -0.6], [0.6, 0], [0, 0.6], [-0.6, 1.2], [0, 1.8]])
    paper = np.array([[0, 0], [0, 1.2], [0.95, 0.6]])
    assert eight.predict_y(strokes)[0].numpy().min() > 0.8
    assert eight.predict_y(paper)[0].numpy().max() < 0.2


def test_a_module_whose_points_left_its_data_is_repaired(region, exact, wave):
    """Where a narrow region looks flat, these points and this kernel are as good as any."""
    Z, flat = np.array([[0.75], [3.0], [5.5]]), gk.RBF(4.0, 30.0)
    stray = exact(region(0.7, 0.85, 400), Z, flat)
    q_mu, q_cov = stray.compute_qu()
    svgp = gpflow.models.SVGP(
        flat, stray.likelihood, Z, q_mu=q_mu, q_sqrt=np.linalg.cholesky(q_cov)[None], whiten=False
    )
    others = [gh.GPModule.from_model(exact(region(low, low + 2))) for low in (0, 2, 4)]
    module = gh.GPModule.from_model(svgp)
    weights, points = module.sites[0].precision.ravel(), module.sites[0].points.ravel()
    assert weights.sum() == pytest.approx(400 / 0.09, rel=0.02)
    assert np.average(np.abs(points - 0.775), weights=weights) < 0.1
    assert error(merged([module, *others]), wave) < 0.12


def test_tables_merge_by_name_whatever_their_column_and_label_order(wave):
    def site(kinds, columns, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.uniform(0, 3, 200), "kind": rng.choice(kinds, 200)})
        level = X["kind"].map({"a": 0, "b": 3, "c": 6})
        return X[columns], pd.DataFrame({"y": wave(X["x"]) + level + 0.1 * rng.normal(size=200)})

    modules = gh.fit_modules(
        [site(["b", "c"], ["x", "kind"], 0), site(["a", "b"], ["kind", "x"], 1)],
        lambda X, Y: gh.HeterogeneousSVGP.from_data(X, Y, {"y": lk.Gaussian()}, num_inducing=14),
        progress=False,
    )
    X = pd.DataFrame({"kind": ["a", "b", "c"], "x": 1.0})
    mean = merged(modules, num_inducing=24).predict_outputs(X)["y"].mean()
    np.testing.assert_allclose(mean, wave(1.0) + np.array([0, 3, 6]), atol=0.15)


@pytest.mark.parametrize("with_data", [True, False])
def test_a_heterogeneous_model_survives_being_merged(shop_model, shop_train, shop_test, with_data):
    module = gh.GPModule.from_model(shop_model, shop_train if with_data else None)
    ensemble = merged([module], num_latent_gps=2, num_inducing=24)
    gap = np.mean(
        shop_model.predict_log_density(shop_test) - ensemble.predict_log_density(shop_test)
    )
    assert gap < 0.05
