"""What GPflow's users do with a model that has exact cells."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow.utilities import deepcopy
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.optimise.exact import ExactOptimiser
from tests.exact.test_oracles import NEW, X, Y, finished, unsettled
from tests.fitting import fit, fit_briefly

pytestmark = pytest.mark.usefixtures("unchecked_shapes")


@pytest.fixture(scope="module")
def four_cells():
    return finished(unsettled(X, Y, [lk.Gaussian()]), (X, Y), _WORK=0, _SMALLEST=40)


@pytest.fixture
def model(four_cells):
    return deepcopy(four_cells)


@pytest.mark.parametrize("has_cells", [False, True])
def test_a_traced_gradient_of_the_loss_is_the_eager_one(has_cells, model):
    if not has_cells:
        model.cells.clear()

    def gradient():
        with tf.GradientTape() as tape:
            loss = model.training_loss((X, Y))
        return tape.gradient(loss, model.kernel.kernels[0].lengthscales.unconstrained_variable)

    assert_allclose(tf.function(gradient)(), gradient(), rtol=1e-6)


def test_a_traced_gradient_in_x_is_that_of_the_prediction(four_cells):
    @tf.function
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            mean = four_cells.predict_f(x)[0]
        return tape.gradient(mean, x)[:, :1]

    up, down = (four_cells.predict_f(NEW + np.array([step, 0]))[0] for step in (1e-7, -1e-7))
    assert four_cells.cells.num_cells == 4
    assert_allclose(gradient(tf.constant(NEW)), (up - down) / 2e-7, atol=1e-4)


@pytest.mark.parametrize("kind", ["tensor", "variable"])
def test_a_posterior_keeps_its_cells_until_it_is_updated(kind, model):
    posterior = model.posterior(gpflow.posteriors.PrecomputeCacheType(kind))
    before = model.predict_f(NEW)
    gh.finish(model, (X[:50], -Y[:50]))
    assert_allclose(posterior.predict_f(NEW), before, atol=1e-9)
    posterior.update_cache()
    assert_allclose(posterior.predict_f(NEW), model.predict_f(NEW), atol=1e-9)


def test_a_frozen_model_keeps_its_cells(model, four_cells):
    gpflow.set_trainable(model, False)
    gh.finish(model, (X, Y))
    gpflow.set_trainable(model.likelihood, True)
    fit_briefly(model, (X, Y), 2)
    assert_allclose(model.predict_f(NEW), four_cells.predict_f(NEW))


def test_an_interrupted_solve_leaves_the_model_as_it_was(model, four_cells, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ExactOptimiser, "_solve", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(model, (X, Y), max_steps=3, batch_size=30, monitor=lambda step: None)
    assert_allclose(model.predict_y(NEW), four_cells.predict_y(NEW))


def test_a_stream_keeps_the_priors_and_frozen_values(model):
    model.kernel.W.prior = tfp.distributions.Normal(np.float64(0), 3)
    gpflow.set_trainable(lengthscales := model.kernel.kernels[0].lengthscales, False)
    kernel = gh.ContinualSVGP.from_model(model).kernel
    assert kernel.W.prior.scale == 3 and not kernel.kernels[0].lengthscales.trainable
    assert_allclose(kernel.kernels[0].lengthscales, lengthscales)


def test_copies_are_not_counted_in_the_bound(model):
    gh.finish(model, (np.tile(X, (3, 1)), np.tile(Y, (3, 1))))
    assert model.num_data == len(X)
