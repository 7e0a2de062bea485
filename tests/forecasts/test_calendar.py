"""Special days, holidays, and the ends of months."""

import holidays
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.kernels import SpecialDays
from gpflow_hetero.kernels.calendar import effects_on
from gpflow_hetero.kernels.dates import FIRST_HOLIDAY, Calendar, weekday_of
from gpflow_hetero.planning.holidays import calendar_of
from tests.fitting import fitted
from tests.forecasts.problems import error, record, week

DATES = pd.date_range("2021-01-04", periods=1500)


def days(dates):
    return tf.constant((dates - pd.Timestamp(0)).days, tf.float64)


def special(table):
    """The largest effect on each of `DATES` in the plan for a table, in the output's spreads."""
    terms = gh.plan(table[["date"]], table[["y"]]).terms
    found = [term.almanac for term in terms if isinstance(term, SpecialDays)]
    return sum(effects_on(days(DATES), a.calendar, a.table).numpy().max(axis=1) for a in found)


def test_the_fields_are_those_of_pandas():
    dates = pd.date_range("1895", "2105", freq="13D")
    day, left, of_year = Calendar().fields(days(dates)).numpy().T
    assert_array_equal(day, dates.day)
    assert_array_equal(left, dates.days_in_month - dates.day + 1)
    assert_array_equal(weekday_of(days(dates)), dates.dayofweek)
    assert len(set(zip(of_year, dates.month, dates.day, strict=True))) == 366


def test_a_moving_feast_is_counted_from_its_own_date():
    calendar, dates = calendar_of("de-by"), pd.to_datetime(["2024-03-28", "2025-04-20"])
    since = calendar.fields(days(dates))[:, FIRST_HOLIDAY + calendar.names.index("Good Friday")]
    assert_array_equal(since, [-1, 2])


@pytest.mark.parametrize(
    "chosen",
    [
        DATES.day == 15,
        DATES.is_month_end,
        DATES.isin(pd.date_range("2021", "2026", freq=pd.offsets.BMonthEnd())),
        (DATES.month == 12) & (DATES.day == 25),
        (DATES.month == 11) & (DATES.dayofweek == 3) & (abs(DATES.day - 25) <= 3),
    ],
)
def test_a_day_is_found_from_the_dates_and_comes_again(chosen):
    assert_array_equal(special(record(week(1500) + 15 * chosen)[:1100]) > 1, chosen)


def test_a_plain_record_and_one_wild_day_have_none():
    assert not np.any(special(record(week(1100) + 30 * (np.arange(1100) == 500))))


def test_a_holiday_that_falls_on_a_weekend_or_on_another_is_not_counted_twice():
    """The record has never had 25 December on a weekend. In 2021, 24 December stood in for it."""
    dates = pd.date_range("2018", "2021-12-31")
    is_shut = dates.isin(pd.to_datetime(list(holidays.US(years=range(2018, 2023)))))
    is_shut |= (dates.dayofweek > 4) | ((dates.month == 12) & (dates.day == 24))
    table = record(np.where(is_shut, 5.0, 25.0), 0.5, start="2018")
    model = fitted(table[["date"]][:-30], table[["y"]][:-30], [lk.Gaussian()], holidays="US")
    assert model.predict_outputs(table[-8:-5])["y"].mean() == pytest.approx([5, 5, 5], abs=2)


def test_a_dip_that_is_as_deep_at_weekends_stays_so():
    dates = pd.date_range("2020", "2023-12-31")
    f = 100 + 20 * (dates.dayofweek < 5) - 80 * dates.strftime("%m-%d").isin(["05-01", "12-25"])
    table = record(f, 3.0, start="2020")
    assert error(fitted(table[["date"]][:-30], table[["y"]][:-30]), table[-7:-6]) < 8


def test_holidays_and_the_day_before_a_feast_are_forecast(tmp_path):
    listed = holidays.Germany(years=range(2021, 2026), language="en_US")
    eves = pd.to_datetime(listed.get_named("Good Friday")) - pd.Timedelta("1D")
    table = record(week(1250) - 20 * DATES.isin(pd.to_datetime(list(listed)))[:1250])
    table[["f", "y"]] += 15 * table["date"].isin(eves).to_numpy()[:, None]
    model = fitted(table[["date"]][:1160], table[["y"]][:1160], holidays="DE")
    gh.save(model, tmp_path / "model")
    future = table[1160:]
    unusual = future[abs(future["f"] - 50) > 5]
    assert len(unusual) == 6
    assert error(gh.load(tmp_path / "model"), unusual) < 1.5


@pytest.mark.parametrize(
    ("place", "kind", "message"),
    [
        ("Germny", ValueError, "Did you mean 'DE'"),
        ("US-XX", ValueError, "has no part 'XX'. The nearest are"),
        (True, TypeError, "a country's code"),
    ],
)
def test_an_unknown_place_is_refused(place, kind, message):
    table = record(week(50))
    with pytest.raises(kind, match=message):
        gh.plan(table[["date"]], table[["y"]], holidays=place)


def test_holidays_need_dates():
    with pytest.raises(ValueError, match="holidays= needs an input of dates"):
        gh.plan(np.arange(50.0)[:, None], week(50), holidays="US")


@pytest.mark.parametrize("order", [1, -1])
def test_months_that_are_dated_at_the_other_end_are_refused(order):
    learnt, step = [pd.offsets.MonthBegin(), pd.offsets.MonthEnd()][::order]
    table = record(week(48), step=learnt)
    model = gh.HeterogeneousSVGP.from_data(table[["date"]], table[["y"]])
    later = record(week(48), step=step, start="2026")
    for asked in (later, pd.concat([table, later])):
        with pytest.raises(ValueError, match="taken for the month next to its own"):
            model.predict_outputs(asked)


def test_modules_must_date_their_months_alike():
    steps = pd.offsets.MonthBegin(), pd.offsets.MonthEnd()
    tables = (record(week(48), step=step) for step in steps)
    models = [fitted(table[["date"]], table[["y"]], steps=1) for table in tables]
    with pytest.raises(ValueError, match="at different ends of each month"):
        gh.EnsembleSVGP(models)


def test_the_noise_follows_the_time_of_day(rng):
    table = record(10 * np.sin(np.arange(24 * 31) * np.pi / 12), step="h")
    spreads = np.exp(np.cos((table["date"].dt.hour - 13) * np.pi / 12))
    table["y"] = rng.normal(table["f"], spreads)
    model = fitted(table[["date"]][:-24], table[["y"]][:-24])
    found = model.predict_outputs(table[-24:])["y"].stddev()
    assert found == pytest.approx(spreads[-24:].to_numpy(), rel=0.3)
