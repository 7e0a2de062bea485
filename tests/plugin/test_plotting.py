import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import cpd, plotting
from gpflow_hetero import likelihoods as lk


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def texts(ax):
    """Every text that would be drawn as typed. Drawing fails on bad mathematics."""
    ax.figure.savefig(io.BytesIO())
    return {text.get_text() for text in ax.figure.findobj(Text) if not text.get_parse_math()}


def test_a_curve_is_the_mean_with_its_interval(model, tables):
    given = plt.subplots()[1]
    assert plotting.plot_output(model, "$ a/b $", tables[0], ax=given) is given
    dots, line = given.lines
    predictive = model.predict_outputs(line.get_xdata())["$ a/b $"]
    assert_allclose(dots.get_ydata(), tables[0][1]["$ a/b $"])
    assert_allclose(line.get_ydata(), predictive.mean())
    heights = given.collections[0].get_paths()[0].vertices[:, 1]
    assert heights.max() == pytest.approx(predictive.quantile(0.95).max())
    assert "$ a/b $" in texts(given)


def test_a_slice_holds_the_other_inputs_where_asked(shop_model, shop_train):
    axes = plotting.plot_outputs(shop_model, shop_train, at={"region": "south"})
    line = axes[1].lines[-1]
    rows = pd.DataFrame({"x": line.get_xdata(), "region": "south"})
    assert_allclose(line.get_ydata(), shop_model.predict_outputs(rows)["sold"].mean())
    assert {"P(sold)", "red", "green", "blue", "at region = south"} <= texts(axes[3])


def test_two_inputs_and_categories(shop_model, shop_train):
    axes = plotting.plot_outputs(shop_model, shop_train, along=["x", "region"])
    x = np.linspace(*shop_train[0]["x"].agg(["min", "max"]), 50)
    south = shop_model.predict_outputs(pd.DataFrame({"x": x, "region": "south"}))
    assert_allclose(axes[0].collections[0].get_array().reshape(2, -1)[1], south["price"].mean())
    assert_allclose(axes[3].collections[0].get_array().reshape(2, -1)[1], south["colour"].mode())
    bars = plotting.plot_outputs(shop_model, along="region")[3]
    assert sum(bar.get_height() for bar in bars.patches) == pytest.approx(2)
    assert {"north", "south"} <= texts(bars)


def test_names_that_are_bad_mathematics_stay_text():
    X = pd.DataFrame({r"$\when$": pd.date_range("2024-01-01", periods=30)})
    Y = pd.DataFrame({"$_$": np.arange(30.0), "_kind": [r"$\a$", "_b", "c/d"] * 10})
    model = gh.HeterogeneousSVGP.from_data(X, Y, [lk.Gaussian(), lk.Categorical(3)])
    axes = plotting.plot_outputs(model, (X, Y))
    assert axes[0].lines[-1].get_xdata()[0] == np.datetime64("2024-01-01")
    assert {r"$\when$", "$_$", r"$\a$", "_b"} <= texts(axes[0])
    assert {"$_$", r"_kind=$\a$"} <= texts(plotting.plot_correlation(model))
    assert {"$_$", "_kind"} <= texts(plotting.plot_calibration(model, (X, Y)))


def test_wrong_names_are_refused(shop_model):
    for options in ({"output": "cost"}, {"along": "y"}, {"at": {"town": 1}}):
        with pytest.raises(ValueError, match="is not an .*put. The .*puts are"):
            plotting.plot_output(shop_model, **options)


def test_a_model_is_calibrated_on_its_own_draws(shop_model, shop_test):
    X = pd.concat([shop_test[0]] * 3, ignore_index=True)
    draws = [
        each.sample(1, seed=k)[0] for k, each in enumerate(shop_model.predict_outputs(X).values())
    ]
    for line in plotting.plot_calibration(shop_model, (X, np.transpose(draws))).lines:
        assert np.mean(np.abs(np.subtract(*line.get_data()))) < 0.04


def test_calibration_says_so_when_it_can_draw_no_output():
    X, Y = np.arange(20.0), pd.DataFrame({"age": np.linspace(2, 9, 20), "joined": 1.0})
    model = gh.HeterogeneousSVGP.from_data(X, Y, {"age": lk.Censored(lk.Weibull(), entry="joined")})
    with pytest.raises(ValueError, match="no output to draw"):
        plotting.plot_calibration(model, (X, Y))


def test_correlation_and_history(shop_model):
    image = plotting.plot_correlation(shop_model).images[0]
    assert_allclose(image.get_array(), shop_model.output_correlation())
    history = gh.History(np.append(-1e9, -1 / np.arange(1, 40)), np.arange(40), 0, True)
    ax = plotting.plot_history(history)
    assert_allclose(ax.lines[0].get_ydata(), history.elbo)
    assert ax.get_ylim()[0] > -1


def test_modules_lie_near_their_ensemble(trained):
    modules = {"$lab_$": trained["single"], "stream": trained["stream"]}
    ax = plotting.plot_modules(trained["ensemble"], modules)
    for bars in ax.containers:
        x, y = (np.asarray(part, float) for part in bars.lines[0].get_data())
        assert_allclose(np.interp(x, *ax.lines[0].get_data()), y, atol=0.2)
    assert {"$lab_$", "stream"} <= texts(ax)


def test_run_lengths_and_day_profiles():
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=60 * 24, freq="h")
    peak = np.where(times < "2024-02-01", 8, 18)
    steps = rng.poisson(1 + 50 * (np.abs(times.hour - peak) < 2))
    result = cpd.detect_routine_changes(pd.DataFrame({"$_$": steps}, times), counts=["$_$"])
    likeliest, alarms = plotting.plot_run_lengths(result).lines
    assert_allclose(likeliest.get_ydata(), result.run_length)
    assert list(alarms.get_xdata()) == [alarm.raised_at for alarm in result.alarms] != []
    ax = plotting.plot_day_profiles(result.profiles)
    assert sorted(np.argmax(stairs.get_data().values) // 12 for stairs in ax.patches) == [0, 1]
    assert "$_$" in texts(ax)


def test_times_with_a_zone_say_that_they_are_in_utc():
    X = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=3, freq="h", tz="Asia/Tokyo")})
    model = gh.HeterogeneousSVGP.from_data(X.assign(x=[1, 3, 2]), [1, 2, 3], [lk.Gaussian()])
    assert "t (UTC)" in texts(plotting.plot_output(model, along=np.int64(0)))
    assert "at t = 2023-12-31T16:00 UTC" in texts(plotting.plot_output(model, along="x"))
