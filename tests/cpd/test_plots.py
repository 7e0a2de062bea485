import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_hetero import cpd, plotting
from tests.cpd.people import after, day, walker

# As mathematics this would not parse, and drawing would fail.
NAME = "$_$"


@pytest.fixture(scope="module")
def detector():
    frame = walker(50, level=after(35, 1, 0.2, 50)).rename(columns={"steps": NAME})
    frame["pulse"] = np.random.default_rng(0).normal(70, 5, len(frame))
    frame = frame.drop(frame.index[100:130]).tz_localize("Asia/Tokyo")
    yield cpd.RoutineDetector.from_data(frame, counts=[NAME], real=["pulse"], num_classes=2)
    plt.close("all")


def texts(ax):
    ax.figure.savefig(io.BytesIO())
    return {text.get_text() for text in ax.figure.findobj(Text)}


def cells(ax):
    return ax.collections[0].get_array().filled(np.nan)


def test_the_days_are_drawn_with_their_classes_alarms_and_events(detector):
    result, event = detector.result(), pd.Timestamp("2024-01-20 15:00", tz="UTC")
    panels = plotting.plot_routine(detector, events=[event])
    assert_array_equal(cells(panels[0]), result.days.values[NAME].T)
    assert_array_equal(cells(panels[2]), result.classes.T)
    assert {NAME, "unfamiliar", "known event"} <= texts(panels[0])
    ax = plotting.plot_days(result, "pulse", events=[event])
    assert_array_equal(cells(ax), result.days.values["pulse"].T)
    assert [line.get_xdata()[0] for line in ax.lines] == [day(37), day(20)]
    with pytest.raises(ValueError, match="not a feature"):
        plotting.plot_days(result, "steps")


def test_the_classes_are_drawn_by_hour(detector):
    spread, counts, _ = plotting.plot_classes(detector.profiles)
    assert_array_equal(cells(counts), detector.profiles.features[NAME].mean)
    kernel = detector.profiles.features["pulse"].kernel(1)
    assert_allclose(spread.lines[1].get_ydata()[2] ** 2, kernel(np.zeros((1, 1)))[0, 0])
    assert NAME in texts(counts)


def test_a_change_is_drawn_as_the_mean_day_on_each_side(detector):
    ax = plotting.plot_change(detector, detector.alarms[0])
    steps = detector.result().days.values[NAME]
    for stairs, days in zip(ax.patches, (steps[:35], steps[35:]), strict=True):
        assert_allclose(stairs.get_data().values, np.nanmean(days, axis=0))
    assert NAME in texts(ax)
