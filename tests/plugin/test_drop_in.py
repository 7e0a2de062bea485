"""What GPflow users do with an SVGP works with each of our models.

A check that compiles takes seconds, so here it gets the models that differ most in what it traces.
benchmarks/claims/test_drop_in.py runs those checks on all of them.
"""

import copy
import pickle
import subprocess
import sys

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import utilities
from gpflow.keras import tf_keras
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from tests.fitting import fitted

pytestmark = pytest.mark.usefixtures("optimised_graphs")

GRID = np.linspace(0, 6, 5)[:, None]


@pytest.fixture(scope="module")
def models(trained, tables, outputs):
    """The three plain models, and a default one with a trend, a season, detail and groups."""
    X, Y = tables[1]
    data = with_groups(X.to_numpy()), Y.assign(**{"$ a/b $": Y["$ a/b $"] + np.arange(80) % 3})
    parts = {"trend": [0], "seasons": {0: [2.5]}, "detail": [0], "groups": {1: [0]}}
    return trained | {"full": fitted(*data, outputs, num_inducing=8, steps=2, **parts)}


@pytest.fixture(params=["single", "stream", "ensemble", "full"])
def model(request, models):
    return copy.deepcopy(models[request.param])


def only(*kinds):
    return pytest.mark.parametrize("model", kinds, indirect=True)


@pytest.fixture
def data(model, tables):
    X, Y = tables[1]
    X, Y = model.encode(with_groups(X.to_numpy()) if model.levels else X, Y)
    Y[::5, 0] = np.nan
    return X, Y


def with_groups(X, count=3):
    return np.column_stack([X, np.arange(len(X)) % count])


def grid_of(model):
    """The fourth group is new to the model."""
    return with_groups(GRID, 4) if model.levels else GRID


def disturbed(model):
    model.q_mu.assign(0.5 * model.q_mu)
    model.kernel.W.assign(1.2 * model.kernel.W)
    return model


def same_predictions(first, second):
    assert_array_equal(first.predict_y(grid_of(first)), second.predict_y(grid_of(first)))


def test_every_trainable_variable_has_a_gradient(model, data):
    with tf.GradientTape() as tape:
        loss = model.training_loss_closure(data, compile=False)()
    for gradient in tape.gradient(loss, model.trainable_variables):
        assert np.isfinite(tf.convert_to_tensor(gradient)).all()


@only("stream")
def test_adam_in_a_loop_over_a_dataset(model, data):
    before = disturbed(model).training_loss(data)
    batches = tf.data.Dataset.from_tensor_slices(data).repeat().shuffle(80, seed=0).batch(40)
    loss, adam = model.training_loss_closure(iter(batches)), tf_keras.optimizers.Adam(0.02)
    step = tf.function(lambda: adam.minimize(loss, model.trainable_variables))
    for _ in range(40):
        step()
    assert model.training_loss(data) < before - 5


@only("ensemble", "full")
def test_xla_gives_the_same_loss_and_gradients(model, data):
    def step(X, Y):
        with tf.GradientTape() as tape:
            loss = model.training_loss((X, Y))
        return loss, *tape.gradient(loss, model.trainable_variables)

    for found, wanted in zip(tf.function(step, jit_compile=True)(*data), step(*data), strict=True):
        assert_allclose(found, tf.convert_to_tensor(wanted), rtol=1e-5, atol=1e-6)


@only("single")
def test_scipy(model, data):
    before = disturbed(model).training_loss(data)
    loss = model.training_loss_closure(data)
    result = gpflow.optimizers.Scipy().minimize(
        loss, model.trainable_variables, options={"maxiter": 20}
    )
    assert result.fun == pytest.approx(float(model.training_loss(data)))
    assert result.fun < before - 5


def test_gpflows_natural_gradient_equals_ours(model, data):
    twin = copy.deepcopy(disturbed(model))
    loss = model.training_loss_closure(data, compile=False)
    gpflow.optimizers.NaturalGradient(0.3).minimize(loss, [(model.q_mu, model.q_sqrt)])
    gh.natural_gradient_step(twin, data, 0.3)
    if not model.levels:
        assert_allclose(twin.predict_f(GRID), model.predict_f(GRID), rtol=1e-6)
        return
    # Ours moves the levels too, and all the means jointly, which gains more.
    assert_allclose(np.abs(twin.q_sqrt), np.abs(model.q_sqrt), rtol=1e-6, atol=1e-9)
    assert twin.elbo(data) > model.elbo(data)


@only("single")
def test_xla_takes_the_same_natural_step(model, data):
    twin = copy.deepcopy(disturbed(model))
    gh.natural_gradient_step(model, data, 0.3)
    tf.function(lambda: gh.natural_gradient_step(twin, data, 0.3), jit_compile=True)()
    assert_allclose(twin.predict_f(grid_of(model)), model.predict_f(grid_of(model)), rtol=1e-6)


@only("full")
def test_full_natural_steps_find_the_best_q_of_all_the_levels(model, tables):
    data = disturbed(model).encode(with_groups(tables[1][0].to_numpy()), tables[1][1])
    step = tf.function(lambda: gh.natural_gradient_step(model, data, 1.0))
    for _ in range(20):
        step()
    with tf.GradientTape() as tape:
        loss = model.training_loss(data)
    qs = [p.unconstrained_variable for o in (model, *model.levels) for p in (o.q_mu, o.q_sqrt)]
    assert max(np.abs(gradient).max() for gradient in tape.gradient(loss, qs)) < 1e-2


@only("ensemble")
def test_an_ensemble_takes_natural_steps_without_data(model):
    before, adam = model.elbo(), tf_keras.optimizers.Adam(0.01)
    disturbed(model)
    step = tf.function(lambda: gh.natural_gradient_step(model, gamma=0.5, optimizer=adam))
    for _ in range(60):
        step()
    assert model.elbo() > before


def test_the_four_covariance_forms_agree_with_each_other_and_the_posterior(model):
    mean, joint = (part.numpy() for part in model.predict_f(grid_of(model), True, True))
    forms = {(0, 0): "njnj->nj", (0, 1): "njnk->njk", (1, 0): "njmj->jnm", (1, 1): "njmk->njmk"}
    posterior = model.posterior()
    for flags, form in forms.items():
        for predict in (model.predict_f, posterior.predict_f, posterior.fused_predict_f):
            found = predict(grid_of(model), *map(bool, flags))
            assert_allclose(found[0], mean)
            assert_allclose(found[1], np.einsum(form, joint), atol=1e-12)


def test_samples_couple_the_outputs(model):
    tf.random.set_seed(0)
    draws = model.predict_f_samples(grid_of(model), 20_000).numpy().reshape(20_000, -1)
    joint = model.predict_f(grid_of(model), True, True)[1].numpy().reshape(10, 10)
    scale = np.sqrt(np.outer(np.diag(joint), np.diag(joint)))
    assert_allclose(np.cov(draws.T) / scale, joint / scale, atol=0.04)


def test_summaries_trainable_flags_and_priors(model, data, capsys):
    utilities.print_summary(model)
    assert "kernel.W" in capsys.readouterr().out
    utilities.set_trainable(model, False)
    assert not model.trainable_variables
    utilities.set_trainable(model, True)
    assert len(model.trainable_variables) == len(model.parameters)
    model.kernel.W.prior = prior = tfp.distributions.Normal(np.float64(0), 2.0)
    log_prior = np.sum(prior.log_prob(model.kernel.W))
    model.default_priors = None
    assert_allclose(model.training_loss(data), -model.elbo(data) - log_prior)


def test_values_move_between_models(model, data, tmp_path):
    def blank():
        twin = copy.deepcopy(model)
        for variable in twin.variables:
            variable.assign(tf.ones_like(variable))
        return twin

    assigned, restored = blank(), blank()
    utilities.multiple_assign(assigned, utilities.parameter_dict(model))
    path = tf.train.Checkpoint(model=model).save(tmp_path / "checkpoint")
    tf.train.Checkpoint(model=restored).restore(path).assert_consumed()
    for twin in (assigned, restored):
        same_predictions(twin, model)
        assert twin.elbo(data) == model.elbo(data)


def test_copies_of_a_trained_model(model, data):
    frozen = utilities.freeze(model)
    assert not frozen.trainable_variables
    for twin in (utilities.deepcopy(model), pickle.loads(pickle.dumps(model)), frozen):
        assert_allclose(twin.predict_y(grid_of(model)), model.predict_y(grid_of(model)))
        assert_allclose(twin.elbo(data), model.elbo(data))


def test_a_saved_model_predicts_without_our_package(models, tmp_path):
    models = {kind: models[kind] for kind in ("stream", "ensemble", "full")}
    for kind, model in models.items():
        signature = [tf.TensorSpec([None, len(model.input_names)], tf.float64)]
        np.save(tmp_path / f"{kind}.npy", grid_of(model))
        exported = tf.Module()
        exported.model = model
        exported.compiled = tf.function(model.predict_y, input_signature=signature)
        tf.saved_model.save(exported, tmp_path / kind)
    script = """
import sys, numpy as np, tensorflow as tf
models = {kind: tf.saved_model.load(kind) for kind in sys.argv[1:]}
np.save("found", [model.compiled(np.load(f"{kind}.npy")) for kind, model in models.items()])
assert "gpflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, *models], cwd=tmp_path, check=True)
    expected = [model.predict_y(grid_of(model)) for model in models.values()]
    assert_allclose(np.load(tmp_path / "found.npy"), expected)


def test_importing_changes_no_setting_and_loads_no_extra():
    script = """
import logging, os, sys, warnings, gpflow, numpy as np, pandas, scipy.stats, tensorflow as tf
from check_shapes import get_enable_check_shapes

def settings():
    return repr((gpflow.config.config(), get_enable_check_shapes(), np.geterr(), dict(os.environ),
        np.random.get_state()[1][0], logging.root.level, logging.root.handlers,
        tf.get_logger().level, tf.config.functions_run_eagerly(), warnings.filters))

# Keras imports Matplotlib if it is there.
sys.modules.pop("matplotlib", None)
before = settings()
import gpflow_hetero as gh
assert settings() == before
assert not {"matplotlib", "dask", "distributed"} & set(sys.modules)

sys.modules["matplotlib"] = sys.modules["dask"] = None
for extra, use in {
    "plot": lambda: gh.plotting,
    "tensorboard": lambda: gh.monitor.ProgressToTensorBoard("logs"),
    "dask": lambda: gh.fit_modules([], None, client=object()),
}.items():
    try:
        use()
    except ImportError as error:
        assert f'pip install ".[{extra}]"' in str(error)
    else:
        raise AssertionError(extra)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_users_part_is_still_rewritten_by_autograph():
    def mean(X):
        if tf.reduce_sum(X) > 0:
            return X
        return -X

    model = gh.HeterogeneousSVGP(
        gpflow.kernels.RBF(), gh.likelihoods.Gaussian(), GRID, mean_function=mean
    )
    assert_allclose(tf.function(model.predict_f)(tf.constant(-GRID))[0], GRID)
