"""Spells that pass, changes that follow them, and days that are recorded in part."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import cpd
from gpflow_hetero.cpd.routines.autocorrelation import (
    correlation_of,
    correlation_posterior,
    spread_inflation,
)
from tests.cpd.people import after, day, raised, walker

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning"),
    pytest.mark.usefixtures("uncalibrated"),
]
OPTIONS = {"counts": ["steps"], "num_classes": 1}


def detect(frame, **options):
    return cpd.detect_routine_changes(
        frame, fit_until=frame.index[0] + pd.Timedelta(days=17), **OPTIONS, **options
    )


@pytest.mark.parametrize(("length", "seed"), [(5, 0), (5, 1), (8, 0)])
def test_a_dip_is_no_new_routine_and_hides_no_later_change(length, seed):
    level = after(60, 1, after(60 + length, 1 / 3, after(79, 1, 0.5, 95), 95), 95)
    result = detect(walker(95, seed, level, size=3)[day(15) :])
    assert [result.lasted(alarm) for alarm in result.alarms] == [False, True]
    assert cpd.f1_score(result.changepoints, [day(79)], margin=1) == 1 and raised(result)[1] <= 82
    total = result.explain(0).set_index(["measure", "time_of_day"]).loc["total", "all day"]
    assert total["after"] == pytest.approx(5700 / 3, rel=0.2)


def test_the_end_of_a_longer_spell_is_seen():
    result = detect(walker(85, level=after(60, 1, after(71, 1 / 3, 1, 85), 85), size=3)[day(15) :])
    assert result.changepoints == [day(60), day(71)] and raised(result)[1] <= 71 + 5


def test_an_undecided_alarm_can_be_saved(tmp_path):
    frame = walker(42, level=after(30, 1, 0.2, 42))
    gh.save(cpd.RoutineDetector.from_data(frame[: day(36)], **OPTIONS), tmp_path / "detector")
    detector = gh.load(tmp_path / "detector")
    assert detector.lasted(-1) is None
    detector.update(frame[day(36) :][1:])
    gh.save(detector, tmp_path / "detector")
    assert gh.load(tmp_path / "detector").lasted(-1) is True


def test_a_new_routine_inherits_the_streaks():
    wander = np.convolve(np.random.default_rng(0).normal(0, 0.15, 135), 0.7 ** np.arange(20))[:135]
    monitor = detect(walker(135, level=np.exp(wander) * after(120, 1, 0.05, 135), size=20))._monitor
    assert monitor.changes[-1] == 120 and monitor.baseline(monitor.days).correlation[1, 0] > 0.4
    # Days that say nothing leave what was known as it was.
    unseen = correlation_posterior(np.full((9, 3), np.nan), monitor.correlation_prior)
    assert_allclose(correlation_of(unseen, 3), correlation_of(monitor.correlation_prior, 3))


def test_the_spread_of_a_short_routine_is_widened_for_its_streaks():
    posterior, n = np.eye(13)[:, [0, 11]], 10
    lags = np.abs(np.arange(n)[:, None] - np.arange(n))
    covariance = correlation_of(posterior, n)[lags, 1]
    own = np.trace((np.eye(n) - 1 / n) @ covariance) / (n - 1)
    expected = (1 + covariance.mean()) / (own * (1 + 1 / n))
    assert_allclose(spread_inflation(posterior, np.array([n, n])) ** 2, [1, expected])
    assert expected > 1.3


@pytest.mark.parametrize("told", [True, False])
def test_a_partial_day_is_compared_with_the_same_hours_of_others(told):
    frame = walker(46, level=after(40, 1, 0.05, 46))
    worn = (frame.index < day(25)) | (frame.index.hour < 11)
    with pytest.warns(gh.DataWarning, match="From 2024-01-26, less than half .* 'steps'"):
        result = detect(frame.assign(on=worn), worn="on") if told else detect(frame[worn])
    assert raised(result) == [42] and result.changepoints == [day(40)]
    usual = frame[worn].groupby(lambda time: time.hour)["steps"].mean()
    assert_allclose(
        result.coverage["steps"].iloc[[24, 25]], [1, usual[:11].sum() / usual.sum()], 1e-4
    )
    mornings = detect(frame[frame.index.hour < 11])
    assert_allclose(result._monitor.scores[25:40], mornings._monitor.scores[25:40], atol=1e-6)


def test_a_live_detector_warns_once_of_partial_days():
    frame = walker(29)
    detector = cpd.RoutineDetector.from_data(frame[:480], **OPTIONS)
    with pytest.warns(gh.DataWarning, match="less than half") as caught:
        for _, rows in frame[480:].between_time("0:00", "10:00").resample("D"):
            detector.update(rows)
    assert len(caught) == 1


def test_unworn_mornings_are_a_silence():
    frame = walker(25, level=after(20, 1, 0, 25))
    with pytest.warns(gh.DataWarning, match="5 day.* look unworn"):
        result = detect(frame[(frame.index < day(20)) | (frame.index.hour < 11)])
    assert not result.alarms and result.silences["days"].tolist() == [5]
