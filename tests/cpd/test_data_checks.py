"""Records that do not mean what they seem to, and messages that name the remedy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import cpd
from tests.cpd.people import day, walker

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning"),
    pytest.mark.usefixtures("uncalibrated"),
]
STEPS = {"counts": ["steps"]}
QUICK = {**STEPS, "num_classes": 1}


def steps(frame, **options):
    return cpd.to_days(frame, **STEPS, **options).values["steps"]


def test_an_export_that_is_cut_off_gets_no_zeros_beyond_its_ends():
    full = walker(20)[14:-12]
    export = full[full["steps"] > 0]
    assert_array_equal(steps(export, empty="zero"), steps(full))
    detector = cpd.RoutineDetector.from_data(export, empty="zero", **QUICK)
    assert_array_equal(detector.result().days.values["steps"], steps(full)[:-1])


@pytest.mark.parametrize("reset", [None, 0, 5])
def test_a_running_total_draws_a_warning_whose_remedy_works(reset):
    counts = walker(10)["steps"]
    runs = np.cumsum(counts.index.hour == reset)
    total = counts.groupby(runs).cumsum()
    with pytest.warns(gh.DataWarning, match="'steps' looks like a running total"):
        steps(total.to_frame())
    mended = total.diff().mask(lambda step: step < 0, total)
    assert_array_equal(steps(mended.to_frame())[1:], steps(counts.to_frame())[1:])


@pytest.mark.parametrize(("place", "message"), [((0, 0), r"at \(0, 0\)"), ((-1, -1), "airliner")])
def test_a_wrong_fix_is_not_travel(place, message):
    times = pd.date_range("2024", periods=144, freq="10min")
    fixes = pd.DataFrame({"latitude": 40 + 0.03 * (times.hour > 8), "longitude": -3.7}, times)
    right = cpd.mobility(fixes)
    fixes.iloc[70:72] = place
    with pytest.warns(gh.DataWarning, match=message):
        assert cpd.mobility(fixes).equals(right)


def test_too_few_days_draw_a_warning():
    with pytest.warns(gh.DataWarning, match="No alarm is possible in 10 observed"):
        cpd.detect_routine_changes(walker(10), **QUICK)
    with pytest.warns(gh.DataWarning, match="For 'Ana': The history has only 3 observed"):
        cpd.detect_routine_changes(walker(20).assign(p="Ana"), by="p", fit_until=day(2), **QUICK)
    with pytest.warns(gh.DataWarning, match="history has only 3 observed"):
        cpd.RoutineDetector.from_data(walker(3), **QUICK)


def test_daily_totals_are_whole_days_in_any_slots():
    totals = walker(10).resample("D").sum()
    assert_array_equal(steps(totals)[:-1], np.pad(totals, [(0, 0), (0, 23)])[:-1])
    assert_array_equal(steps(totals, slots="1D"), totals)


def test_errors_name_their_remedy():
    frame = walker(20)
    with pytest.raises(ValueError, match="start= and end="):
        cpd.from_intervals(frame)
    with pytest.raises(ValueError, match="latitude= and longitude="):
        cpd.mobility(frame)
    with pytest.raises(ValueError, match=r"Round a count, or .* real="):
        steps(frame + 0.5)
    with pytest.raises(ValueError, match=r"For 'Bo'.*fit_until as a dict"):
        cpd.detect_routine_changes(frame.assign(p="Bo"), by="p", fit_until=day(-5), **QUICK)
