"""The step for users' own loops, which is also the one that `fit` takes."""

import copy

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow.keras import tf_keras
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from tests.fitting import small


def test_its_gradients_are_those_of_the_training_loss(shop_model, shop_train):
    model, batch = copy.deepcopy(shop_model), shop_model.encode(*(part[:50] for part in shop_train))
    gpflow.set_trainable([model.q_mu, model.q_sqrt], False)
    with tf.GradientTape() as tape:
        loss = model.training_loss(batch)
    expected = tape.gradient(loss, model.trainable_variables)

    class Recorder:
        def apply_gradients(self, pairs):
            self.gradients = [gradient for gradient, _ in pairs]

    recorder = Recorder()
    assert_allclose(gh.natural_gradient_step(model, batch, optimizer=recorder), loss)
    for found, wanted in zip(recorder.gradients, expected, strict=True):
        assert_allclose(found, tf.convert_to_tensor(wanted), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("whiten", [True, False])
def test_a_full_step_solves_a_stock_gaussian_model(curve, whiten):
    parts = {"kernel": gpflow.kernels.Matern32(), "likelihood": gpflow.likelihoods.Gaussian(0.1)}
    parts["inducing_variable"] = curve[0][:8].copy()
    model = gpflow.models.SVGP(**parts, whiten=whiten)
    gh.natural_gradient_step(model, curve, gamma=1.0)
    assert_allclose(model.elbo(curve), gpflow.models.SGPR(curve, **parts).elbo(), rtol=1e-8)


def test_a_step_that_is_not_finite_changes_nothing(curve):
    model = small(*curve)
    before, adam = gpflow.utilities.read_values(model), tf_keras.optimizers.Adam()
    step = tf.function(lambda X, Y: gh.natural_gradient_step(model, (X, Y), optimizer=adam))
    assert not np.isfinite(step(curve[0], np.inf * curve[1]))
    np.testing.assert_equal(gpflow.utilities.read_values(model), before)


def test_a_diagonal_q_is_refused(curve):
    parts = gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), curve[0][:5]
    with pytest.raises(ValueError, match="q_diag=False"):
        gh.natural_gradient_step(gpflow.models.SVGP(*parts, q_diag=True), curve)
