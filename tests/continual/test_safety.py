"""Updates are all or nothing, count once, survive saving, and keep traced functions valid."""

import pickle

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow.keras import tf_keras

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.streaming import batch_ids
from gpflow_hetero.streaming.output_site import OutputSite
from tests.plain import PLAIN_STREAM
from tests.runs import reloaded, state


def batch(low, rows=30):
    rng = np.random.default_rng(low)
    X = rng.uniform(low, low + 1, (rows, 1))
    return X, np.hstack([np.sin(2 * X) + 0.1 * rng.normal(size=X.shape), rng.poisson(3, X.shape)])


@pytest.fixture(scope="module")
def shared():
    outputs, sizes = [lk.Gaussian(), lk.Poisson()], {"num_inducing": 10, "num_latent_gps": 1}
    stream = gh.ContinualSVGP.from_data(*batch(0), outputs, **sizes, **PLAIN_STREAM)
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
        stream.update((X, Y * [1e200, 1]), batch_id="second", filtering=True, force=True)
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


def test_an_output_that_a_batch_lacks_stays_in_place_while_the_other_is_learnt(stream):
    (X, Y), W = batch(0), stream.kernel.W.numpy()
    before = stream.predict_outputs(X)["y0"].mean()
    stream.update((X, np.column_stack([np.nan * Y[:, 0], np.round(3 + 9 * X)])))
    assert abs(stream.kernel.W[1, 0] - W[1, 0]) > 0.1
    np.testing.assert_allclose(stream.predict_outputs(X)["y0"].mean(), before, atol=0.1)


def test_fit_points_to_update(stream):
    with pytest.raises(TypeError, match="update"):
        gh.fit(stream, batch(1))


@pytest.mark.usefixtures("optimised_graphs")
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


@pytest.mark.parametrize("kind", ["file", "pickle"])
def test_going_on_from_a_copy_is_the_same_as_never_stopping(stream, kind, tmp_path):
    if kind == "file":
        twin = reloaded(stream, tmp_path)
    else:
        twin = pickle.loads(pickle.dumps(gpflow.utilities.deepcopy(stream)))
    assert twin.update(batch(1), batch_id="first").skipped
    for each in (twin, stream):
        each.update(batch(1), batch_id="second")
    for found, expected in zip(state(twin), state(stream), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
    assert "ledger" in gpflow.utilities.tabulate_module_summary(twin)
