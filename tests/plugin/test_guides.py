"""The set-ups of GPflow's guides give the same numbers with our class swapped in."""

import copy

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import inducing_variables as giv
from gpflow import kernels as gk
from gpflow import likelihoods as gl
from gpflow.keras import tf_keras
from numpy.testing import assert_allclose

import gpflow_hetero as gh

X = np.linspace(-2, 2, 30)[:, None]
Z, F = X[::4], np.hstack([np.sin(2 * X), np.cos(X), X / 2])


def shared():
    return giv.SharedIndependentInducingVariables(giv.InducingPoints(Z))


def separate():
    return giv.SeparateIndependentInducingVariables([giv.InducingPoints(Z + k / 9) for k in (0, 1)])


def two_kernels():
    return [gk.SquaredExponential() + gk.Linear() for _ in range(2)]


GUIDES = {
    "big data": lambda: ((gk.RBF(), gl.Gaussian(), Z), {"num_data": 1000}, F[:, :1]),
    "classification": lambda: ((gk.Matern52(), gl.Bernoulli(), Z), {}, 1.0 * (F[:, :1] > 0)),
    "many classes": lambda: (
        (gk.Matern32() + gk.White(0.01), gl.MultiClass(3), Z),
        {"num_latent_gps": 3, "q_diag": True},
        1.0 * F.argmax(1)[:, None],
    ),
    "one kernel for all columns": lambda: ((gk.RBF(), gl.Gaussian(), Z), {"num_latent_gps": 3}, F),
    "shared kernel": lambda: (
        (gk.SharedIndependent(gk.RBF() + gk.Linear(), 3), gl.Gaussian(), shared()),
        {"num_latent_gps": 3},
        F,
    ),
    "mixed latents": lambda: (
        (gk.LinearCoregionalization(two_kernels(), F[:3, :2]), gl.Gaussian(), separate()),
        {"q_mu": np.zeros((8, 2)), "q_sqrt": np.stack([np.eye(8)] * 2)},
        F,
    ),
    "heteroskedastic": lambda: (
        (
            gk.SeparateIndependent([gk.RBF(), gk.RBF()]),
            gl.HeteroskedasticTFPConditional(tfp.distributions.Normal, tfp.bijectors.Exp()),
            separate(),
        ),
        {"num_latent_gps": 2},
        F[:, :1],
    ),
    "varying noise": lambda: (
        (gk.RBF(), gl.Gaussian(scale=gpflow.functions.Linear(np.full((1, 1), 0.1), np.ones(1))), Z),
        {"whiten": False, "mean_function": gpflow.functions.Linear()},
        F[:, :1],
    ),
}


def trained(cls, guide):
    """The loss and predictions after a step of each optimiser, untraced to save time."""
    arguments, options, Y = copy.deepcopy(GUIDES[guide]())
    model = cls(*arguments, **options)
    loss = model.training_loss_closure((X, Y), compile=False)
    if model.q_sqrt.shape.rank == 3:
        gpflow.optimizers.NaturalGradient(0.03).minimize(loss, [(model.q_mu, model.q_sqrt)])
    tf_keras.optimizers.legacy.SGD(3e-4).minimize(loss, model.trainable_variables)
    if cls is gh.HeterogeneousSVGP:
        loss = tf.function(loss, autograph=False)
    return [loss(), *model.predict_f(X), *model.predict_y(X), model.predict_log_density((X, Y))]


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_trains_and_predicts_the_same(guide, unchecked_shapes):
    expected = trained(gpflow.models.SVGP, guide)
    for ours, theirs in zip(trained(gh.HeterogeneousSVGP, guide), expected, strict=True):
        assert_allclose(ours, theirs, rtol=5e-3, atol=1e-3)
