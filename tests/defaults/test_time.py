"""Trends and seasons: which are found, and what they forecast."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted
from tests.plain import PLAIN


def terms(X, Y, output=None, **options):
    """Whether there is a trend, and the periods."""
    outputs = [output or lk.Gaussian()]
    axes = gh.plan(X, Y, outputs, detail=False, **options).axes
    return any(axis.trend for axis in axes), [period for axis in axes for period in axis.periods]


def dates(count, step, **options):
    return pd.DataFrame({"when": pd.date_range("2021-02-01", periods=count, freq=step, **options)})


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_a_forecast_keeps_the_trend_and_the_season_and_grows_less_sure(months, monthly_model):
    mean = monthly_model.predict_outputs(months[120:])["sales"].mean()
    assert rms(mean - (months["trend"] + months["season"])[120:]) < 0.4
    januaries = pd.DataFrame({"month": pd.date_range("2011", periods=10, freq="YS")})
    deviations = monthly_model.predict_outputs(januaries)["sales"].stddev()
    assert (np.diff(deviations) > 0).all()
    assert deviations[-1] > 1.5 * deviations[0]


@pytest.mark.parametrize(
    ("step", "count", "period"),
    [("h", 300, 1.0), ("D", 100, 7.0), ("W", 160, 365.25), ("MS", 48, 365.25), ("QS", 32, 365.25)],
)
def test_a_season_is_found_at_any_spacing_and_with_gaps(step, count, period, rng):
    X = dates(count, step).sample(frac=0.8, random_state=0)
    days = (X["when"] - X["when"].min()).to_numpy() / np.timedelta64(1, "D")
    y = np.cos(2 * np.pi * days / period) + 0.3 * rng.normal(size=len(X))
    periods = [1.0, 7.0] if step == "h" else [period]
    assert terms(X, y) == (False, periods)
    assert terms(X, y + 3 * days / days.max()) == (True, periods)


@pytest.mark.parametrize(
    ("step", "cycle", "period"), [("MS", 12, 365.25), ("QS", 4, 365.25), ("D", 7, 7.0)]
)
def test_three_cycles_show_a_sharp_season_and_a_gentle_trend(step, cycle, period, rng):
    k = np.arange(3 * cycle)
    y = 3.0 * (k % cycle == cycle - 1) + k / len(k) + 0.1 * rng.normal(size=len(k))
    assert terms(dates(len(k), step), y) == (True, [period])


def test_exposures_trials_and_groups_do_not_hide_the_terms(rng):
    k = np.arange(60)
    X, f = (
        dates(60, "MS").assign(n=rng.integers(100, 1000, 60)),
        0.2 * np.sin(k * np.pi / 6) + k / 200,
    )
    assert terms(X, rng.poisson(X["n"] * np.exp(f)), lk.Poisson(exposure="n")) == (True, [365.25])
    assert terms(X, rng.binomial(X["n"], expit(f)), lk.Binomial(trials="n")) == (True, [365.25])
    k, shop = np.divmod(np.arange(600), 10)
    X = dates(60, "MS").iloc[k].assign(shop=shop)
    y = rng.normal(0, 30, 10)[shop] + k / 20 + 0.3 * rng.normal(size=600)
    assert terms(X, y, groups="shop")[0]


def test_a_season_may_be_in_the_noise_alone(rng):
    X = dates(280, "D")
    y = np.where(X["when"].dt.dayofweek > 4, 5, 1) * rng.normal(size=280)
    assert terms(X, y, lk.HetGaussian())[1] == [7.0]


def test_a_running_number_is_no_phase_and_a_phase_gets_no_trend(rng):
    day = np.arange(300)
    y = day / 30 + np.sin(2 * np.pi * day / 7) + 0.2 * rng.normal(size=300)
    assert terms(pd.DataFrame({"day": day}), y, seasons=[7, 365.25]) == (True, [7, 365.25])
    X = pd.DataFrame({"year": day // 12, "month": day % 12 + 1})
    model = gh.HeterogeneousSVGP.from_data(X, y, trend=True, seasons={"month": [12]})
    year, month = model.as_sparse_gp().time_axes().values()
    assert (year.trend, month.trend, month.cyclic) == (True, False, True)


def test_doubtful_periods_and_clocks_draw_a_warning(months, rng):
    with pytest.warns(UserWarning, match="period of 0 days 00:12:00"):
        assert terms(months[["month"]], months["sales"], seasons=["12m"])[0]
    times = dates(1500, "h", tz="Europe/Madrid")["when"]
    X = pd.DataFrame({"when": [datetime.fromisoformat(time.isoformat()) for time in times]})
    with pytest.warns(UserWarning, match="several offsets from UTC"):
        terms(X, rng.normal(size=1500), seasons=["1D"])


def test_noise_and_a_random_walk_get_no_season(rng):
    noise = rng.normal(size=800)
    assert terms(dates(800, "D"), noise) == (False, [])
    assert terms(dates(800, "D"), noise.cumsum())[1] == []


def test_the_caller_overrules_what_is_found(months):
    X, Y = months[["month"]], months["sales"]
    assert terms(X, Y, trend=False) == (False, [365.25])
    assert terms(X, Y, seasons=False) == terms(X, Y, seasons=np.False_) == (True, [])
    assert terms(X, Y, seasons=np.True_) == terms(X, Y, seasons=np.array(["365.25D"]))
    assert terms(X, Y, seasons=["30D", pd.Timedelta(weeks=26)]) == (True, [30, 182])
    assert terms(X, Y, num_inducing=10) == terms(X, Y) == (True, [365.25])
    (thesis,) = gh.HeterogeneousSVGP.from_data(X, Y, **PLAIN).kernel.kernels
    assert type(thesis).__name__ == "Matern32"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seasons": [12]}, "must be a length of time"),
        ({"seasons": ["365"]}, "must be a length of time"),
        ({"seasons": {"number": True}}, "must be a number in its units"),
        ({"seasons": {"number": ["7D"]}}, "must be a number in its units"),
        ({"seasons": ["1 month"]}, "not a fixed length of time"),
        ({"seasons": {"number": [-12]}}, "must be positive"),
        ({"seasons": {"shop": [2]}}, "holds labels"),
        ({"trend": "mnth"}, "'mnth', which is not a column"),
        ({"trend": True, "kernels": [gh.kernels.CategoryMatern32([], [1, 1, 1])]}, "cannot go"),
    ],
)
def test_a_setting_that_cannot_be_met_is_refused(months, options, message):
    X = months[["month"]].assign(number=np.arange(144), shop=["a", "b"] * 72)
    with pytest.raises(ValueError, match=message):
        terms(X, months["sales"], **options)


def test_a_number_can_have_a_period(months):
    X = pd.DataFrame({"number": np.arange(144)})
    assert terms(X, months["sales"], seasons={"number": [12]})[1] == [12]
    cyclic = gh.HeterogeneousSVGP.from_data(X % 12, months[["sales"]], seasons={"number": [12]})
    K = cyclic.kernel.kernels[0](np.array([[0.0], [1.0], [11.0]])).numpy()
    assert_allclose(K[0, 1], K[0, 2])


def test_gaps_in_a_number_hide_neither_its_trend_nor_its_season(months):
    X = pd.DataFrame({"number": np.arange(144.0)}).mask(lambda x: x % 10 == 3)
    assert terms(X, months["sales"], seasons={"number": [12]}) == (True, [12])


def test_gaps_in_one_date_hide_nothing_in_another(rng):
    X, days = dates(200, "D"), np.arange(200)
    X["closed"] = X["when"].where(days < 6)
    y = np.sin(2 * np.pi * days / 7) + days / 50 + 0.2 * rng.normal(size=200)
    assert terms(X, y) == (True, [7])


def test_a_day_follows_the_local_clock_and_may_differ_at_weekends(rng):
    """The clocks go forward on 28 March, between the training rows and the forecast."""
    X = dates(9 * 168, "h", tz="Europe/Madrid")[5 * 168 :]
    hour, working = X["when"].dt.hour, X["when"].dt.dayofweek < 5
    f = (5 * np.exp(-np.square(hour - np.where(working, 8, 15)) / 4)).to_numpy()
    y, past = f + 0.3 * rng.normal(size=len(f)), (X["when"] < "2021-03-28").to_numpy()
    model = fitted(X[past], y[past])
    mean = model.predict_outputs(X[~past])["y0"].mean()
    assert rms(mean - f[~past]) < 0.25  # An hour's shift would give 0.8.
    in_tokyo = X[~past]["when"].dt.tz_convert("Asia/Tokyo").to_frame()
    assert_allclose(model.predict_outputs(in_tokyo)["y0"].mean(), mean)
    with pytest.raises(ValueError, match="has no time zone, but had one"):
        model.predict_outputs(X["when"].dt.tz_localize(None).to_frame())


def test_a_season_grows_with_the_level(rng):
    years = np.arange(56) / 4
    f = (10 + 5 * years) * (1 + 0.3 * np.cos(2 * np.pi * years))
    X, y = dates(56, "QS"), f * rng.normal(1, 0.02, 56)
    mean = fitted(X[:48], y[:48]).predict_outputs(X[48:])["y0"].mean()
    assert np.ptp(mean[-4:]) == pytest.approx(np.ptp(f[-4:]), rel=0.1)


def shops_over_time(rng):
    """Ten weeks of eight shops, and the function that both outputs follow."""
    day, shop = np.divmod(np.arange(70 * 8), 8)
    X = dates(70, "D").iloc[day].reset_index(drop=True)
    X = X.assign(shop=shop.astype(str), price=rng.normal(size=len(day)))
    f = np.sin(2 * np.pi * day / 7) + 0.015 * day - 0.4 * X["price"].to_numpy()
    f += rng.normal(0, 0.5, 8)[shop]
    Y = pd.DataFrame({"sold": rng.poisson(np.exp(1 + f)), "full": rng.random(len(f)) < expit(f)})
    return X, Y, f


def test_counts_and_answers_beside_another_input_and_groups(rng):
    X, Y, _ = shops_over_time(rng)
    model = gh.HeterogeneousSVGP.from_data(X, Y, [lk.Poisson(), lk.Bernoulli()], groups="shop")
    (axis,) = model.as_sparse_gp().time_axes().values()
    assert axis.trend and list(axis.periods) == [7]
