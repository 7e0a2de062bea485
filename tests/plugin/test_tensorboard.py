import copy
from collections import defaultdict
from pathlib import Path

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from tests.fitting import fit, fit_briefly
from tests.plain import PLAIN


def read(log_dir):
    """Each tag's values, by step."""
    logged = defaultdict(dict)
    for path in log_dir.glob("events.*"):
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            event = tf.compat.v1.Event.FromString(record)
            for value in event.summary.value:
                logged[value.tag][event.step] = tf.make_ndarray(value.tensor)
    return dict(logged)


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_fit_logs_what_it_did_and_is_not_changed_by_that(tables, outputs, tmp_path):
    model = gh.HeterogeneousSVGP.from_data(*tables[0], outputs, num_inducing=8, **PLAIN)
    twin = copy.deepcopy(model)
    history = fit(
        model, tables[0], max_steps=50, batch_size=40, log_dir=tmp_path, validation=tables[1]
    )
    fit(twin, tables[0], max_steps=50, batch_size=40)
    assert_array_equal(twin.q_mu, model.q_mu)

    logged, end = read(tmp_path), history.steps
    assert_allclose(list(logged["bound/elbo"].values()), history.elbo, rtol=1e-6)
    assert max(logged["step_size/adam"].values()) == pytest.approx(0.04)
    assert logged["kernel/W[1, 0]"][end] == pytest.approx(model.kernel.W.numpy()[1, 0], rel=1e-6)
    for part, table in {"training": tables[0], "held_out": tables[1]}.items():
        for name, score in gh.evaluate(model, table)["nlpd"].items():
            assert logged[f"{part}/nlpd/{name}"][end] == pytest.approx(score, rel=1e-6)
    for tag in ("outputs/$ a/b $", "outputs/_n", "correlation"):
        assert np.std(tf.io.decode_png(logged[tag][end][2])) > 10


def test_the_last_scores_are_those_of_the_finished_model(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    data = x, np.exp(x) * noise
    model = gh.HeterogeneousSVGP.from_data(*data, [gh.likelihoods.Gaussian()], varying_noise=True)
    model.likelihood.outputs["y0"].profile.rises.assign(np.ones(6))
    fit_briefly(model, data, 6, log_dir=tmp_path, validation=data)
    assert "noise of" in repr(model.summary())
    *_, last = read(tmp_path)["held_out/nlpd/y0"].values()
    assert last == pytest.approx(gh.evaluate(model, data)["nlpd"].item(), rel=1e-6)


def test_each_inputs_relevance_and_warp_and_the_noise_are_logged(rng, tmp_path):
    X = pd.DataFrame({"$ dose": rng.uniform(0, 10, 150), "idle": rng.normal(size=150)})
    y = rng.normal(np.sin(X["$ dose"]), 0.2)
    fit(gh.HeterogeneousSVGP.from_data(X, y), (X, y), log_dir=tmp_path)
    last = {tag: values[max(values)] for tag, values in read(tmp_path).items()}
    assert last["relevance/$ dose"] > 5 * last["relevance/idle"]
    assert last["noise/y0"] == pytest.approx(0.2, rel=0.25)
    assert np.std(tf.io.decode_png(last["warps/$ dose"][2])) > 10


@pytest.mark.usefixtures("eager")
def test_each_update_is_one_step(trained, tables, tmp_path):
    stream = copy.deepcopy(trained["stream"])
    options = {"log_dir": tmp_path, "validation": tables[0], "filtering": True, "max_steps": 1}
    reports = [stream.update(tables[k], batch_id=k, **options) for k in (1, 2, 2)]
    logged = read(tmp_path)
    assert list(logged["bound/elbo"]) == list(logged["outputs/_n"]) == [1, 2]
    assert logged["surprise/_n"][2] == pytest.approx(-reports[1].log_density[:, 1].mean())
    score = gh.evaluate(stream, tables[0]).loc["_n", "nlpd"]
    assert logged["held_out/nlpd/_n"][2] == pytest.approx(score)


def test_the_tasks_run_inside_a_users_compiled_loop(curve, tmp_path):
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), curve[0][:6])
    monitor = gh.monitor.tensorboard_monitor(tmp_path, model, curve, scores_every=2)

    @tf.function
    def step(count):
        monitor(count, elbo=-gh.natural_gradient_step(model, curve, 0.5))

    for count in tf.range(3):
        step(count)
    logged = read(tmp_path)
    assert list(logged["bound/elbo"]) == [0, 1, 2]
    assert list(logged["outputs/y0"]) == [0]
    score = -np.mean(model.predict_log_density(curve))
    assert logged["training/nlpd/y0"][2] == pytest.approx(score)


def test_validation_without_a_log_is_refused(trained, tables):
    with pytest.raises(ValueError, match="log_dir"):
        gh.fit(trained["single"], tables[0], validation=tables[1])


def test_a_log_dir_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gh.monitor.ProgressToTensorBoard(Path("my logs"))(0, elbo=3.0)
    assert [path.name for path in tmp_path.iterdir()] == ["my logs"]
    assert read(tmp_path / "my logs")["bound/elbo"] == {0: 3.0}
    with pytest.raises(NotADirectoryError, match="log_dir must be a folder"):
        gh.monitor.ProgressToTensorBoard(next((tmp_path / "my logs").iterdir()))
