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
    frame = walker(42, level=after(30, 1, 0.2, 42)).rename(columns={"steps": NAME})
    frame["pulse"] = np.random.default_rng(0).normal(70, 5, len(frame))
    frame = frame.drop(frame.index[100:130]).tz_localize("Asia/Tokyo")
    yield cpd.RoutineDetector.from_data(frame, counts=[NAME], real=["pulse"], num_classes=2)
    plt.close("all")


def texts(ax):
    ax.figure.draw_without_rendering()
    return {text.get_text() for text in ax.figure.findobj(Text)}


def cells(ax):
    return ax.collections[0].get_array().filled(np.nan)


def test_the_days_are_drawn_with_their_classes_alarms_and_events(detector):
    result, event = detector.result(), pd.Timestamp("2024-01-20 15:00", tz="UTC")
    panels = plotting.plot_routine(detector, events=[event])
    assert_array_equal(cells(panels[0]), result.days.values[NAME].T)
    assert_array_equal(cells(panels[2]), result.classes.T)
    assert {NAME, "unfamiliar", "known event", "change began", "not recorded"} <= texts(panels[0])
    ax = plotting.plot_days(result, "pulse", events=[event])
    assert_array_equal(cells(ax), result.days.values["pulse"].T)
    assert [line.get_xdata()[0] for line in ax.lines] == [day(32), day(30), day(20)]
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
    for stairs, days in zip(ax.patches, (steps[:30], steps[30:]), strict=True):
        assert_allclose(stairs.get_data().values, np.nanmean(days, axis=0))
    assert NAME in texts(ax)


@pytest.mark.usefixtures("uncalibrated")
def test_bands_and_colours_keep_to_what_a_feature_can_be():
    frame = walker(40, level=after(35, 1, 0.01, 40), size=0.3)
    frame["home"] = np.random.default_rng(0).uniform(size=len(frame)) < 0.8
    options = {"counts": ["steps"], "binary": ["home"], "num_classes": 1}
    result = cpd.detect_routine_changes(frame, **options)
    for feature, top in [("steps", np.inf), ("home", 1)]:
        ax = plotting.plot_change(result, -1, feature)
        bands = np.concatenate([each.get_paths()[0].vertices[:, 1] for each in ax.collections])
        assert bands.min() >= 0 and bands.max() <= top
    assert "bands: two standard errors of the mean" in texts(ax)
    bar = plotting.plot_days(result, "home").collections[0].colorbar
    assert list(bar.get_ticks()) == [0, 1] and len(bar.solids.get_array()) == 2


def test_the_labels_of_many_classes_do_not_overlap():
    days = cpd.to_days(walker(36, late=np.arange(36) % 18), counts=["steps"], slots="2h")
    (ax,) = plotting.plot_classes(cpd.DayProfiles.fit(days, 18, restarts=1))
    texts(ax)
    boxes = [each.get_window_extent() for each in ax.get_yticklabels()]
    assert len(boxes) > 3 and all(box.count_overlaps(boxes) == 1 for box in boxes)
