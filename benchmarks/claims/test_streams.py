"""A stream ends near a batch fit, however its data arrives."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.continual.problems import GAUSSIAN, SMALL, cut, gap, grades, over_time, stock_model, wave
from tests.runs import merged, nlpd, state, streamed, take


def test_one_class_at_first_is_not_forgotten():
    def labels(seed):
        X = wave(600, seed)[0]
        chance = np.where(X < 1.5, 1.0, expit(3 * np.sin(2 * X)))
        return X, 1.0 * (np.random.default_rng(seed).uniform(size=X.shape) < chance)

    assert gap(cut(labels(0), [120, 300, 450]), [lk.Bernoulli()], labels(1)) < 0.02


def test_unordered_classes_that_come_one_at_a_time():
    x, y = grades(300, 0)
    batches = [take((x, y), y == k) for k in range(3)]
    assert gap(batches, [lk.Categorical(3)], grades(1000, 1), num_inducing=6) < 0.03


def test_outputs_that_take_turns():
    def table(seed):
        X, y = wave(200, seed)
        counts = np.random.default_rng(seed).poisson(np.exp(2 - np.sin(2 * X)))
        return X, np.hstack([y, 1e3 * (y + 5) + 300 * np.cos(97 * X), counts])

    X, Y = table(0)
    turns = [(X, np.where(np.arange(3) == p, Y, np.nan)) for p in range(3)]
    outputs = [lk.Gaussian(), lk.Gaussian(), lk.Poisson()]
    assert gap(turns, outputs, table(1), num_latent_gps=2) < 0.05


def test_likelihood_parameters_follow_all_the_data():
    rng = np.random.default_rng(0)

    def batch(rows, noise, size):
        X = rng.uniform(0, 6, (rows, 1))
        counts = rng.negative_binomial(size, size / (size + 20), X.shape)
        return X, np.hstack([np.sin(X) + noise * rng.normal(size=X.shape), counts])

    batches, options = [batch(450, 0.5, 4), batch(50, 0.05, 1000)], SMALL | {"num_inducing": 8}
    outputs = streamed(
        batches, [lk.Gaussian(), lk.NegativeBinomial()], **options
    ).likelihood.outputs
    assert outputs["y0"].variance.numpy() == pytest.approx(0.9 * 0.25, rel=0.15)
    assert outputs["y1"].dispersion.numpy() == pytest.approx(0.9 * 0.25, rel=0.2)


@pytest.mark.parametrize(("kind", "points"), [("SGPR", 20), ("GPR", None), ("SVGP", 20)])
def test_a_stream_goes_on_from_a_stock_model_and_can_be_merged(kind, points):
    left, middle, right = cut(wave(240), [80, 160])
    stream = gh.ContinualSVGP.from_model(stock_model(kind, left), num_inducing=points)
    stream.update(middle, max_steps=15)
    ensemble = merged([stream, stock_model("GPR", right)], num_inducing=20)
    assert nlpd(stream, wave(300, 1, high=4)) < 0.33 and nlpd(ensemble, wave(300, 1)) < 0.33


def test_a_table_of_mixed_types_goes_on_learning_from_a_fitted_model(shop_model, shop_test):
    batch, rest = take(shop_test, slice(150)), take(shop_test, slice(150, None))
    stream = gh.ContinualSVGP.from_model(shop_model, num_inducing=24)
    report = stream.update(batch, max_steps=10)
    np.testing.assert_allclose(report.log_density.sum(1), shop_model.predict_log_density(batch))
    assert nlpd(stream, rest) < nlpd(shop_model, rest) + 0.01


def test_a_season_that_the_first_weeks_could_not_show():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=160, freq="7D")
    f = 0.02 * np.arange(160) + np.sin(2 * np.pi * np.arange(160) * 7 / 365.25)
    X, y = pd.DataFrame({"day": days}), f + 0.1 * rng.normal(size=160)
    batches = [take((X, y), slice(*ends)) for ends in [(0, 10), (10, 60), (60, 130)]]
    stream = streamed(batches, GAUSSIAN, num_site_points=140)
    assert np.abs(stream.predict_outputs(X[130:])["y0"].mean() - f[130:]).max() < 0.3


@pytest.mark.filterwarnings("ignore:All 16 inducing")
def test_a_long_stream_over_time_keeps_up_by_recycling_its_points():
    batches = over_time(rows=800, batch=20)
    recent = batches[-1][0]
    found = streamed(batches, GAUSSIAN, half_life=80, **SMALL).predict_outputs(recent)["y0"]
    assert np.sqrt(np.mean((found.mean() - np.sin(recent / 8)) ** 2)) < 0.1
    assert found.stddev().max() < 0.2


def test_a_long_stream_that_forgets_nothing_says_that_it_has_lost_the_present():
    with pytest.warns(UserWarning) as caught:
        streamed(over_time(rows=1200, batch=20), GAUSSIAN, **SMALL)
    assert "none lies near the latest rows" in str(caught[-1].message)


GO_ON = """
import sys, numpy as np, gpflow_hetero as gh
stream, data = gh.load(sys.argv[1]), np.load(sys.argv[2])
assert stream.update((data["X"], data["Y"]), batch_id="first").skipped
stream.update((data["X"], data["Y"]), batch_id="second")
gh.save(stream, sys.argv[1])
"""


def test_going_on_in_a_new_process_is_the_same_as_never_stopping(tmp_path):
    x, y = wave(60, high=2)
    first, (X, Y) = cut((x, np.hstack([y, np.random.default_rng(0).poisson(3, x.shape)])), 2)
    outputs = [lk.Gaussian(), lk.Poisson()]
    stream = gh.ContinualSVGP.from_data(*first, outputs, num_latent_gps=1, **SMALL)
    stream.update(first, batch_id="first")
    gh.save(stream, tmp_path / "stream")
    np.savez(tmp_path / "batch.npz", X=X, Y=Y)
    command = [sys.executable, "-c", GO_ON, tmp_path / "stream", tmp_path / "batch.npz"]
    subprocess.run(
        command, check=True, env={**os.environ, "PYTHONPATH": str(Path(gh.__file__).parents[1])}
    )
    stream.update((X, Y), batch_id="second")
    for found, expected in zip(state(gh.load(tmp_path / "stream")), state(stream), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
