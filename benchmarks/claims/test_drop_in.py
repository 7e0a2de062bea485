"""The compiled checks of the contract with GPflow, on every kind of model."""

import copy

import pytest
import tensorflow as tf
from gpflow.keras import tf_keras

import gpflow_hetero as gh
from tests.fitting import fit
from tests.plugin import test_drop_in as contract
from tests.plugin.conftest import outputs, tables, trained  # noqa: F401

models, model, data = contract.models, contract.model, contract.data


@pytest.mark.parametrize(
    "check",
    [
        contract.test_adam_in_a_loop_over_a_dataset,
        contract.test_scipy,
        contract.test_xla_gives_the_same_loss_and_gradients,
        contract.test_xla_takes_the_same_natural_step,
    ],
)
def test_every_model_compiles(check, model, data):
    check(model, data)


def test_natural_steps_without_data_reach_an_ensembles_optimum(models):
    best = copy.deepcopy(models["ensemble"])
    fit(best)
    ensemble, adam = contract.disturbed(copy.deepcopy(best)), tf_keras.optimizers.Adam(0.01)
    step = tf.function(lambda: gh.natural_gradient_step(ensemble, gamma=0.5, optimizer=adam))
    for _ in range(60):
        step()
    assert float(ensemble.elbo()) == pytest.approx(float(best.elbo()), abs=1)
