"""Sites that are recovered from q, against the rows that made it."""

import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from tests.ensemble.problems import strayed
from tests.plain import PLAIN


def fitted(X, Y, Z, lengthscale):
    kernel = gpflow.kernels.RBF(lengthscales=lengthscale)
    model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(0.1), Z)
    gh.natural_gradient_step(model, (X, Y), gamma=1.0)
    return model


def posterior(sites, kernel, X):
    """The dense GP posterior's mean and variance, given pointwise sites."""
    points, precision = sites.points[:, 0], sites.precision.ravel()
    values = sites.centre.ravel() + sites.slope.ravel() / precision
    weights = np.linalg.solve(kernel(points) + np.diag(1 / precision), kernel(points, X))
    return values @ weights, kernel(X, full_cov=False) - np.sum(weights * kernel(points, X), 0)


def test_the_rows_are_found_although_the_inducing_points_lie_elsewhere():
    X = np.repeat([[1.0], [1.6]], [30, 10], axis=0)
    Y = np.where(X < 1.3, 0.5, -0.3)
    model = fitted(X, Y, np.linspace(-1, 4, 7)[:, None], 1.2)
    (sites,) = gh.GPModule.from_model(model, min_rows=1).sites
    points, precision = sites.points.ravel(), sites.precision.ravel()
    near = np.abs(points - np.array([[1.0], [1.6]])) < 0.1
    assert_allclose(near @ precision, np.array([30, 10]) / 0.1, rtol=0.05)

    other, grid = gpflow.kernels.Matern32(lengthscales=0.7), np.linspace(0, 3, 13)[:, None]
    exact = gpflow.models.GPR((X, Y), other, noise_variance=0.1).predict_f(grid)
    assert_allclose(posterior(sites, other, grid), np.array(exact)[..., 0], atol=0.05)


def test_recovered_sites_give_back_the_models_own_q():
    rng = np.random.default_rng(0)
    X, Z = rng.uniform(0, 2, (80, 1)), np.linspace(-1, 3, 6)[:, None]
    model = fitted(X, np.sin(2 * X) + 0.3 * rng.normal(size=X.shape), Z, 1.0)
    (sites,) = gh.GPModule.from_model(model, min_rows=1).sites
    chol = np.linalg.cholesky(model.kernel(Z) + 1e-6 * np.eye(6))
    A, root = np.linalg.solve(chol, model.kernel(Z, sites.points[:, 0])), model.q_sqrt.numpy()[0]
    precision = np.eye(6) + (A * sites.precision.ravel()) @ A.T
    assert_allclose(root.T @ precision @ root, np.eye(6), atol=0.01)
    assert_allclose(A @ sites.slope.ravel(), model.q_mu.numpy()[:, 0], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_no_site_lies_where_the_inducing_points_explain_little(seed):
    rng = np.random.default_rng(seed)
    X, Z = rng.uniform(0, 6, (200, 1)), np.array([[0.0], [0.6], [6.0]])
    model = fitted(X, rng.normal(size=X.shape), Z, 0.5)
    (sites,) = gh.GPModule.from_model(model, min_rows=1).sites
    Kuf = model.kernel(Z, sites.points.reshape(-1, 1)).numpy()
    assert np.sum(Kuf * np.linalg.solve(model.kernel(Z), Kuf), 0).min() > 0.1
    assert sites.precision.sum() < 1.5 * len(X) / 0.1


def test_the_rows_of_a_module_whose_points_left_its_data_are_found():
    (sites,) = gh.GPModule.from_model(strayed(), min_rows=1).sites
    weights, points = sites.precision.ravel(), sites.points.ravel()
    assert weights.sum() == pytest.approx(400 / 0.09, rel=0.02)
    assert np.average(np.abs(points - 0.775), weights=weights) < 0.1


def test_with_many_inputs_the_sites_lie_among_the_likely_ones():
    """A search from the inducing points would not find the rows."""
    X = np.random.default_rng(0).uniform(-2, 2, (600, 8))
    data = X, np.sin(1.5 * X[:, :1]) + 0.6 * X[:, 1:].sum(axis=1, keepdims=True)
    model = gh.HeterogeneousSVGP.from_data(*data, num_inducing=24, **PLAIN)
    model.kernel.kernels[0].lengthscales.assign(np.full(8, 15.0))
    gh.natural_gradient_step(model, data, gamma=1.0)
    (sites,) = gh.GPModule.from_model(model, min_rows=1).sites
    noise = model.likelihood.outputs["y0"].variance.numpy()
    assert sites.points.shape[1] == 1 and np.abs(sites.points).max() <= 2
    precision = sites.precision.ravel() @ np.square(sites.mixing.ravel())
    assert precision == pytest.approx(600 / noise, rel=0.2)
