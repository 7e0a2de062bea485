import copy

import gpflow
import numpy as np
import pytest
import tensorflow as tf

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.batch import Batch
from gpflow_hetero.core.sources import view_of
from gpflow_hetero.optimise.objectives import objective_of

pytestmark = pytest.mark.usefixtures("unchecked_shapes")


def optimise_q(model, data):
    objective = objective_of(view_of(model))
    frame, start = objective.start(*data, shrinkage=0.0)
    q = objective.on_all(frame, start, Batch.of(*data).tensors()).q
    objective.commit(frame, start._replace(q=q))


@pytest.mark.parametrize("whiten", [True, False])
def test_a_step_equals_gpflows_natural_gradient(curve, whiten):
    X, y = curve
    data = X, np.floor(np.exp(y))
    ours = gpflow.models.SVGP(
        gpflow.kernels.Matern32(), gpflow.likelihoods.Poisson(), X[:7].copy(), whiten=whiten
    )
    stock = copy.deepcopy(ours)
    for _ in range(2):
        gh.natural_gradient_step(ours, data, 0.3)
        gpflow.optimizers.NaturalGradient(0.3).minimize(
            lambda: stock.training_loss(data), [(stock.q_mu, stock.q_sqrt)]
        )
    np.testing.assert_allclose(ours.predict_f(X), stock.predict_f(X), atol=1e-7)


def test_the_optimal_q_of_a_gaussian_model_gives_sgpr(curve):
    kernel, Z = gpflow.kernels.Matern52(), curve[0][:9].copy()
    model = gh.HeterogeneousSVGP(kernel, lk.Gaussian(0.1), Z)
    optimise_q(model, curve)
    sgpr = gpflow.models.SGPR(curve, kernel, Z, noise_variance=0.1)
    np.testing.assert_allclose(model.elbo(curve), sgpr.elbo(), rtol=1e-9)


def heavy_tailed(rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 5, (rows, 1))
    data = X, np.sin(2 * X) + 0.2 * rng.standard_t(2, X.shape)
    likelihood = gpflow.likelihoods.StudentT(scale=0.2, df=3.0)
    Z = np.linspace(0, 5, 12)[:, None]
    return gh.HeterogeneousSVGP(gpflow.kernels.Matern32(), likelihood, Z), data


def test_the_optimal_q_is_found_where_the_likelihood_is_not_log_concave():
    model, data = heavy_tailed(80)
    optimise_q(model, data)
    found = float(model.elbo(data))
    q = model.q_mu.trainable_variables + model.q_sqrt.trainable_variables
    gpflow.optimizers.Scipy().minimize(model.training_loss_closure(data), q)
    assert float(model.elbo(data)) - found < 2e-3


def test_dropping_negative_curvature_costs_little_on_data_large_enough_for_minibatches():
    model, data = heavy_tailed(2000)
    step = tf.function(lambda: gh.natural_gradient_step(model, data, 0.5), autograph=False)
    for _ in range(40):
        step()
    clipped = float(model.elbo(data))
    optimise_q(model, data)
    assert 0 <= (float(model.elbo(data)) - clipped) / 2000 < 1e-4
