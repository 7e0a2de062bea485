"""A stream ends near a batch fit, however its data arrives."""

import warnings

import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from tests.continual.problems import GAUSSIAN, SMALL, cut, gap, over_time, stock_model, wave
from tests.fitting import fitted
from tests.plain import PLAIN
from tests.runs import merged, nlpd, streamed, take
from tests.settings import eagerly

SURPRISE = ".*far outside what the stream predicted"


def test_a_sweep_that_starts_with_three_rows():
    assert gap(cut(wave(400), [3, 10, 40, 100, 200, 300]), GAUSSIAN, wave(500, 1)) < 0.02


def test_a_week_of_zeros_in_unknown_units():
    train, test = ((X, 1e5 * np.maximum(y, 0) * (X > 2)) for X, y in (wave(400), wave(500, 1)))
    assert gap(cut(train, [100, 200, 300]), GAUSSIAN, test) < 0.03


def test_forgetting_follows_a_drifting_function():
    X, y = wave(150)
    batches = [(X, y), (X, y + 1), (X, y + 2)]
    errors = [
        np.mean(y + 2 - streamed(batches, GAUSSIAN, half_life=life, **SMALL).predict_f(X)[0])
        for life in (None, 25)
    ]
    assert errors[0] == pytest.approx(1, abs=0.05) and abs(errors[1]) < 0.05


def test_filtering_follows_new_inputs_with_the_hyperparameters_still():
    first, *rows = cut(wave(240), range(120, 240, 3))
    stream = streamed([first], GAUSSIAN, **SMALL)
    held = [stream.kernel, stream.likelihood, stream.mean_function]
    before = [gpflow.utilities.read_values(part) for part in held]
    surprises = [stream.update(each, filtering=True).log_density for each in rows]
    np.testing.assert_equal([gpflow.utilities.read_values(part) for part in held], before)
    assert nlpd(stream, wave(500, 1)) < 0.3 and -np.mean(surprises) < 0.5


@pytest.mark.parametrize("options", [{"batch_size": 500, "max_steps": 150}, {"filtering": True}])
def test_a_large_batch(options):
    stream = streamed([wave(100, high=2)], GAUSSIAN, **SMALL)
    stream.update(wave(6000, 2, high=4), **options)
    X = wave(100, 1, high=4)[0]
    assert_allclose(stream.predict_f(X)[0], 2 * np.sin(2 * X), atol=0.08)


@eagerly()
def test_points_are_added_as_needed_and_the_cap_is_reported():
    batches = cut(wave(600, high=30), [25, 60])
    options = SMALL | {"kernels": [gpflow.kernels.RBF(lengthscales=0.8)], "num_inducing": 20}
    stream = gh.ContinualSVGP.from_data(*take(batches[0], slice(4)), GAUSSIAN, **options)
    first, second = (stream.update(batch, filtering=True).num_inducing for batch in batches[:2])
    assert 4 <= first < second < 20
    with pytest.warns(UserWarning, match="All 20 inducing points are in use"):
        assert stream.update(batches[2], filtering=True).approximation_cost > 0.03

    roomy = gh.ContinualSVGP.from_model(stream, num_inducing=60)
    assert_allclose(roomy.predict_y(batches[2][0]), stream.predict_y(batches[2][0]))
    assert roomy.update(wave(100, 2, high=30), filtering=True).approximation_cost < 0.01


@pytest.mark.filterwarnings("ignore:All 16 inducing")
def test_a_stream_over_time_recycles_its_points():
    batches = over_time(rows=440, batch=40)
    recent = batches[-1][0]
    found = streamed(batches, GAUSSIAN, half_life=80, **SMALL).predict_outputs(recent)["y0"]
    assert np.sqrt(np.mean((found.mean() - np.sin(recent / 8)) ** 2)) < 0.1
    assert found.stddev().max() < 0.2


@pytest.mark.filterwarnings("ignore:All 16 inducing")
def test_a_stream_that_has_lost_the_present_says_so():
    X, y = wave(1500, high=30)
    stream = streamed([(X[:300], y[:300])], GAUSSIAN, **SMALL)
    stream.update((X[300:], y[300:]), filtering=True)
    with pytest.warns(UserWarning, match="none lies near the latest rows"):
        stream.update(([40.0], [0.0]), filtering=True)


@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_a_stream_made_from_a_model_knows_the_units_of_its_past(unit):
    X, y = wave(80)
    y = unit * (y + 100)
    stream = gh.ContinualSVGP.from_model(fitted(X, y, GAUSSIAN, **PLAIN | SMALL), num_inducing=16)
    expected = [len(y), y.mean(), y.var()]
    assert_allclose(stream.as_sparse_gp().moments()[:, 0], expected, rtol=0.25)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", SURPRISE)
        stream.update((X[:5], y[:5]), filtering=True)
        with pytest.raises(UserWarning, match="a real change"):
            stream.update((X[:5], 2 * y[:5]), filtering=True)


@pytest.mark.parametrize(("kind", "points"), [("SGPR", 20), ("GPR", None), ("SVGP", 20)])
def test_a_stock_model_is_the_prior_and_shares_nothing_with_the_stream(kind, points):
    X, y = wave(80, high=2)
    model = stock_model(kind, (X, y))
    expected, stream = model.predict_y(X), gh.ContinualSVGP.from_model(model, num_inducing=points)
    assert_allclose(stream.predict_y(X), expected, atol=1e-4)
    for variable in stream.trainable_variables:
        variable.assign(variable + 1)
    assert_array_equal(model.predict_y(X), expected)


def test_a_table_of_mixed_types_is_the_prior_too(shop_model, shop_test):
    stream = gh.ContinualSVGP.from_model(shop_model, num_inducing=24)
    assert_allclose(*(each.predict_log_density(shop_test) for each in (stream, shop_model)))


def test_freezing_between_updates_is_respected():
    stream = streamed([wave(30)], GAUSSIAN, **SMALL)
    gpflow.set_trainable(stream.kernel, False)
    before = gpflow.utilities.read_values(stream.kernel)
    stream.update(wave(100, 1), max_steps=2)
    np.testing.assert_equal(gpflow.utilities.read_values(stream.kernel), before)


def test_num_points_bounds_a_streams_module():
    x = np.random.default_rng(0).uniform(0, 6, 100)
    y = np.sin(x) + 0.3 * np.random.default_rng(1).normal(size=100)
    stream = streamed([(x, y)], GAUSSIAN, **SMALL)
    whole = gh.GPModule.from_model(stream, min_rows=1)
    small = gh.GPModule.from_model(stream, min_rows=1, num_points=20)
    assert gh.GPModule.from_model(stream, num_points=9).sites[0].points.shape[1] == 9
    assert small.sites[0].points.shape[1] == 20 and len(small.outputs[0].sketch.mass) <= 20
    ensembles = [
        merged([m], kernels=stream.kernel.kernels, num_inducing=15) for m in (small, whole)
    ]
    assert_allclose(*(each.predict_y(np.linspace(0.2, 5.8, 20)) for each in ensembles), atol=0.02)


def test_none_means_the_usual_number_of_points(curve):
    assert gh.ContinualSVGP.from_data(*curve, num_inducing=None).q_mu.shape[0] == 128
