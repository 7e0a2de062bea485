"""Updates are all or nothing, count once, survive saving, and keep traced functions valid."""

import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow.keras import tf_keras

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.streaming import batch_ids
from gpflow_hetero.streaming.output_site import OutputSite


def batch(low, rows=30):
    rng = np.random.default_rng(low)
    X = rng.uniform(low, low + 1, (rows, 1))
    return X, np.hstack([np.sin(2 * X) + 0.1 * rng.normal(size=X.shape), rng.poisson(3, X.shape)])


def state(stream):
    return [variable.numpy() for variable in stream.variables]


@pytest.fixture(scope="module")
def shared():
    outputs = [lk.Gaussian(), lk.Poisson()]
    stream = gh.ContinualSVGP.from_data(*batch(0), outputs, num_inducing=10, num_latent_gps=1)
    stream.update(batch(0), batch_id="first")
    return stream, state(stream)


@pytest.fixture
def stream(shared):
    """Put back to its state after one batch, which saves tracing it for every test."""
    stream, values = shared
    for variable, value in zip(stream.variables, values, strict=True):
        variable.assign(value)
    return stream


def test_bad_input_changes_nothing(stream):
    before, (X, Y) = state(stream), batch(1)
    with pytest.raises(ValueError, match="'y1'.*row 0"):
        stream.update((X, -1 - Y), batch_id="second")
    with pytest.raises(gh.TrainingError):
        stream.update((X, Y * [1e200, 1]), batch_id="second", filtering=True)
    with pytest.raises(TypeError, match="batch_id"):
        stream.update((X, Y), batch_id=object())
    np.testing.assert_equal(state(stream), before)


def test_ctrl_c_half_way_through_absorbing_changes_nothing(stream, monkeypatch):
    before, write = state(stream), OutputSite.write

    def write_then_stop(memory, site):
        write(memory, site)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OutputSite, "write", write_then_stop)
        stream.update(batch(1), batch_id="second")
    np.testing.assert_equal(state(stream), before)
    assert not stream.update(batch(1), batch_id="second").skipped


def test_empty_and_repeated_batches_change_nothing(stream):
    before, (X, Y) = state(stream), batch(1)
    assert stream.update((X[:0], Y[:0]), batch_id="second").log_density.shape == (0, 2)
    assert stream.update((X, Y * np.nan)).skipped
    assert stream.update((X, Y), batch_id="first").skipped
    with stream.updating((X, Y), batch_id="first") as report:
        stream.q_mu.assign(0 * stream.q_mu)
    assert report.skipped
    stream.training_loss((X, Y))
    np.testing.assert_equal(state(stream), before)


def test_the_stated_number_of_ids_is_remembered(monkeypatch):
    monkeypatch.setattr(batch_ids, "REMEMBERED", 3)
    ids = batch_ids.BatchIds()
    for number in range(4):
        ids.add(number)
    assert [ids.has(number) for number in range(4)] == [False, True, True, True]


def test_the_report_gives_the_surprise_before_absorbing(stream):
    X, Y = batch(1)
    Y[0], Y[1, 1] = np.nan, np.nan
    before = stream.predict_outputs(X)
    expected = np.column_stack(
        [before[name].log_prob(y) for name, y in zip(before, Y.T, strict=True)]
    )
    np.testing.assert_allclose(stream.update((X, Y)).log_density, expected)


def test_fit_points_to_update(stream):
    with pytest.raises(TypeError, match="update"):
        gh.fit(stream, batch(1))


def test_a_function_traced_once_stays_right_and_nothing_grows(stream, tmp_path):
    spec = [tf.TensorSpec([None, width], tf.float64) for width in (1, 2)]
    loss = tf.function(lambda X, Y: stream.training_loss((X, Y)), input_signature=spec)
    predict = tf.function(stream.predict_f, input_signature=spec[:1])
    adam, variables = tf_keras.optimizers.Adam(0.003), stream.variables

    @tf.function(input_signature=spec)
    def step(X, Y):
        adam.minimize(lambda: loss(X, Y), stream.trainable_variables)

    sizes = []
    for low in (1, 2, 3):
        X, Y = batch(low, rows=20 * low)
        with stream.updating((X, Y)):
            for _ in range(20):
                step(X, Y)
            np.testing.assert_allclose(loss(X, Y), stream.training_loss((X, Y)))
            halves = [loss(*half) for half in zip(np.split(X, 2), np.split(Y, 2), strict=True)]
            np.testing.assert_allclose(np.mean(halves), loss(X, Y))
        np.testing.assert_allclose(predict(X), stream.posterior().predict_f(X), atol=1e-9)
        gh.save(stream, tmp_path / "stream")
        sizes.append((tmp_path / "stream").stat().st_size)
    X = np.linspace(0.1, 3.9, 30)[:, None]
    np.testing.assert_allclose(predict(X)[0][:, :1], np.sin(2 * X), atol=0.15)
    assert all(a is b for a, b in zip(stream.variables, variables, strict=True))
    assert max(sizes) - min(sizes) < 50


def test_a_block_that_fails_is_undone(stream):
    before = state(stream)
    with pytest.raises(RuntimeError, match="already inside"), stream.updating(batch(1)):
        stream.update(batch(2))
    with pytest.raises(gh.TrainingError), stream.updating(batch(1)):
        stream.kernel.W.unconstrained_variable.assign([[np.nan], [1.0]])
    np.testing.assert_equal(state(stream), before)


def test_freezing_between_updates_is_respected(stream):
    twin = pickle.loads(pickle.dumps(gpflow.utilities.deepcopy(stream)))
    twin.update(batch(1), max_steps=2)
    gpflow.set_trainable(twin.kernel, False)
    W = twin.kernel.W.numpy()
    twin.update(batch(2, rows=100), max_steps=2)
    np.testing.assert_array_equal(twin.kernel.W, W)
    assert "ledger" in gpflow.utilities.tabulate_module_summary(twin)


GO_ON = """
import sys, numpy as np, gpflow_hetero as gh
stream, data = gh.load(sys.argv[1]), np.load(sys.argv[2])
assert stream.update((data["X"], data["Y"]), batch_id="first").skipped
stream.update((data["X"], data["Y"]), batch_id="second")
gh.save(stream, sys.argv[1])
"""


def test_going_on_in_a_new_process_is_the_same_as_never_stopping(stream, tmp_path):
    X, Y = batch(1)
    gh.save(stream, tmp_path / "stream")
    np.savez(tmp_path / "batch.npz", X=X, Y=Y)
    command = [sys.executable, "-c", GO_ON, tmp_path / "stream", tmp_path / "batch.npz"]
    subprocess.run(
        command, check=True, env={**os.environ, "PYTHONPATH": str(Path(gh.__file__).parents[1])}
    )
    stream.update((X, Y), batch_id="second")
    for actual, expected in zip(state(gh.load(tmp_path / "stream")), state(stream), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


def test_a_batch_in_other_units_is_questioned_before_it_is_absorbed():
    X, Y = batch(0, 80)
    stream = gh.ContinualSVGP.from_data(X, Y[:, 0], [lk.Gaussian()], num_inducing=6)
    stream.update((X, Y[:, 0]))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*far outside what the stream predicted")
        stream.update((X[:20], Y[:20, 0]))
        before = stream.predict_y(X)
        with pytest.raises(UserWarning, match="units have changed"):
            stream.update((X[:20], 100 * Y[:20, 0]))
    np.testing.assert_array_equal(stream.predict_y(X), before)


@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_a_stream_made_from_a_model_knows_the_units_of_its_past(unit):
    X, Y = batch(0, 80)
    y = unit * (Y[:, 0] + 30)
    model = gh.HeterogeneousSVGP.from_data(X, y, [lk.Gaussian()], num_inducing=6)
    gh.fit(model, (X, y), progress=False)
    stream = gh.ContinualSVGP.from_model(model)
    expected = [len(y), y.mean(), y.var()]
    np.testing.assert_allclose(stream.as_sparse_gp().moments()[:, 0], expected, rtol=0.25)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*far outside what the stream predicted")
        stream.update((X[:5], y[:5]), filtering=True)
        with pytest.raises(UserWarning, match="units have changed"):
            stream.update((X[:5], 2 * y[:5]), filtering=True)


def test_num_points_bounds_a_streams_module_and_a_warning_asks_for_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 120)
    y = np.sin(x) + 0.3 * rng.normal(size=120)
    stream = gh.ContinualSVGP.from_data(x, y, num_inducing=10, num_site_points=100)
    stream.update((x, y))
    with pytest.warns(UserWarning, match="observations can be worked out"):
        whole = gh.GPModule.from_model(stream)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This module")
        small = gh.GPModule.from_model(stream, num_points=20)
        gh.ContinualSVGP.from_model(stream, num_inducing=20)
    assert small.sites[0].points.shape[1] == 20 and len(small.outputs[0].sketch.mass) <= 20
    kernels, grid = stream.kernel.kernels, np.linspace(0.2, 5.8, 20)
    ensembles = [gh.EnsembleSVGP([m], kernels=kernels, num_inducing=15) for m in (small, whole)]
    for ensemble in ensembles:
        gh.fit(ensemble, progress=False)
    np.testing.assert_allclose(*(each.predict_y(grid) for each in ensembles), atol=0.02)
