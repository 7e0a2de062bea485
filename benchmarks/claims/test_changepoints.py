"""Claims about the routine detector's accuracy, which take many simulated days or people."""

import numpy as np
import pandas as pd
import pytest

from gpflow_hetero import cpd
from gpflow_hetero.cpd.routines.baseline import Baseline
from gpflow_hetero.cpd.routines.evidence import Evidence
from gpflow_hetero.cpd.routines.explain import compare
from gpflow_hetero.cpd.routines.thresholds import Bootstrap, History
from tests.cpd.people import autoregressive, day, walker


def test_scores_add_up_as_independent_ones_when_noise_hides_the_streaks():
    level = np.exp(0.2 * autoregressive((3000,), 0.7, np.random.default_rng(0)))
    days = cpd.to_days(walker(3000, level=level), counts=["steps"])
    baseline = Baseline.fit(days)
    z = [baseline.score(days.take(slice(t + 1)))[0] for t in range(3000)]
    assert 0.8 < np.convolve(z, np.ones(15), "valid").var() / 15 < 1.2


def test_an_explanations_interval_holds_when_days_come_in_streaks():
    rng, clear = np.random.default_rng(0), []
    for _ in range(400):
        values = {"pulse": autoregressive((84, 1), 0.7, rng) + rng.normal(size=(84, 1))}
        days = cpd.Days(pd.date_range(day(0), periods=84), values, {"pulse": "real"}, np.zeros(1))
        clear.append(compare(days.take(slice(56)), days.take(slice(56, None)))["clear"][0])
    assert np.mean(clear) < 0.14


def test_the_smallest_change_is_found_and_a_third_of_it_is_not():
    detector = cpd.RoutineDetector.from_data(walker(90, size=1), counts=["steps"])
    table = detector.result().smallest_change()
    assert table["aspect"].tolist() == ["level", "timing"] and 0.1 < table["size"][1] < 1.5
    found, watch = {}, detector._monitor
    for share in (1, 1 / 3):
        level = 1 - share * table["size"][0]
        futures = (walker(119, seed, level, size=1)[day(89) :] for seed in range(1, 13))
        watches = (watch.extended(cpd.to_days(each, counts=["steps"])) for each in futures)
        found[share] = np.mean([len(each.alarms) > len(watch.alarms) for each in watches])
    assert found[1] > 0.6 and found[1 / 3] < 0.4


@pytest.mark.parametrize("rate", [1, 4])
def test_the_threshold_gives_the_rate_on_fresh_days(rate):
    rng, odds = np.random.default_rng(0), np.array([0.4, 0.05])
    history = History(np.arange(365) % 7, rng.normal(size=(365, 2)), np.ones((365, 1)))
    threshold = Bootstrap(history, odds, None, 100.0, 29, 0).threshold(rate)
    # The time to a first alarm is nearly exponential, so its rate is alarms over days at risk.
    evidence = Evidence.start(None, np.ones((0, 300, 1)), odds)
    waiting, at_risk = np.ones(300, bool), 0
    for scores in rng.normal(size=(200, 300, 2)).clip(-2.5, 2.5):
        evidence, at_risk = evidence.after(None, scores, None, 29)[0], at_risk + waiting.sum()
        waiting &= evidence.alarm_odds(100.0) < threshold
    assert 0.6 * rate < 365 * np.sum(~waiting) / at_risk < 1.3 * rate
