"""Records as devices write them."""

import copy
import datetime
import warnings

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import cpd
from tests.cpd.people import after, day, raised, walker

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning"),
    pytest.mark.usefixtures("uncalibrated"),
]
STEPS = {"counts": ["steps"]}
HOUR = pd.Timedelta(hours=1)


def steps(frame, **options):
    return cpd.to_days(frame, **STEPS, **options).values["steps"]


def test_an_export_without_rest_equals_the_full_record():
    full = walker(100).tz_localize("UTC").tz_convert("Europe/Madrid")["2024-01-02":"2024-04-08"]
    full = full.drop(full["2024-02-01":"2024-02-02"].index)
    export = full[full["steps"] > 0]
    assert_array_equal(steps(export, empty="zero"), steps(full))
    assert not steps(export, empty="zero", worn=True)[30].any()
    assert_array_equal(steps(export), steps(full))
    assert_array_equal(steps(export, empty="missing"), steps(full.where(full > 0), empty="missing"))


def test_empty_can_differ_by_column():
    frame = pd.DataFrame({"steps": [4], "home": [True], "pulse": [60]}, [day(0)])
    for empty, zeros in [("zero", [23, 23, 0]), ({"steps": "zero", "pulse": "zero"}, [23, 0, 23])]:
        days = cpd.to_days(frame, **STEPS, binary=["home"], real=["pulse"], empty=empty)
        assert [np.sum(each == 0) for each in days.values.values()] == zeros


def test_an_unworn_week_is_a_silence_unless_the_device_was_worn():
    frame = walker(32).assign(home=lambda f: f.index.hour < 8)
    frame.loc[day(20) : day(27) - HOUR] = 0, True
    frame.loc[day(22), "steps"] = 9
    options = {**STEPS, "binary": ["home"], "fit_until": day(17), "num_classes": 1}
    with pytest.warns(gh.DataWarning, match="7 day.* look unworn.*2024-01-21"):
        guessed = cpd.detect_routine_changes(frame, **options)
    told = cpd.detect_routine_changes(
        frame.assign(on=(frame.index < day(20)) | (frame.index >= day(27))), worn="on", **options
    )
    for result in (guessed, told):
        assert not result.alarms
        assert result.silences.to_numpy().tolist() == [[day(20), day(26), 7, ["steps", "home"]]]
    assert raised(cpd.detect_routine_changes(frame, worn=True, **options))[0] == 22


def test_a_rare_count_may_be_zero_all_day():
    calls = walker(30, level=0.0002).rename(columns={"steps": "calls"})
    days = cpd.detect_routine_changes(calls, counts=["calls"], num_classes=1).days
    assert days.observed.all() and (days.values["calls"].sum(axis=1) == 0).sum() > 3


def test_a_series_says_when_the_device_was_worn():
    frame = walker(3)
    worn = pd.Series([True, False, True], [day(0), day(1) + 6 * HOUR, day(2)])
    expected = np.where((np.arange(72) >= 30) & (np.arange(72) < 48), np.nan, frame["steps"])
    assert_array_equal(steps(frame, worn=worn).ravel(), expected)
    assert_array_equal(steps(frame[frame["steps"] > 0], worn=worn, empty="zero").ravel(), expected)


def test_several_people_are_never_summed_silently():
    one, other = walker(8), walker(8, seed=1)
    with pytest.warns(gh.DataWarning, match="share their time.*by="):
        steps(pd.concat([one, other]))
    with pytest.warns(gh.DataWarning, match="'Subject ID' seems to name 2 people.*by="):
        steps(
            pd.concat([one, other.shift(freq="7s")]).assign(
                **{"Subject ID": np.repeat([1, 2], 192)}
            )
        )
    with pytest.warns(gh.DataWarning, match="'badge' seems to name 2 people.*by="):
        steps(pd.concat([one.assign(badge="A"), other.assign(badge="B").shift(freq="7s")]))
    assert_array_equal(steps(one.assign(weekday=one.index.day_name())), steps(one))
    assert_array_equal(steps(one.assign(id=range(192), user="Ana")), steps(one))


def test_intervals_equal_a_count_of_minutes():
    rng, zone = np.random.default_rng(0), "Europe/Madrid"
    first = pd.Timestamp("2024-10-25 21:17", tz=zone)
    starts = first + pd.to_timedelta(np.append(0, rng.integers(0, 4000, 15)), unit="min")
    ends = starts + pd.to_timedelta(rng.integers(1, 400, 16), unit="min")
    rows = cpd.from_intervals(pd.DataFrame({"start": starts, "end": ends}))
    minutes = pd.date_range(first, ends.max(), freq="min", inclusive="left")
    covered = [((starts <= minute) & (minute < ends)).any() for minute in minutes]
    expected = pd.Series(covered, minutes).resample("h").sum()
    assert list(rows.index) == list(expected.index)
    assert_array_equal(rows["asleep_minutes"], expected)
    assert_array_equal(rows["asleep"], expected >= 30)
    with pytest.raises(ValueError, match="Row 0 ends at"):
        cpd.from_intervals(pd.DataFrame({"start": ends, "end": starts}))


def test_nights_stay_whole_in_days_that_start_at_noon():
    rng, nights = np.random.default_rng(0), np.delete(np.arange(45), range(10, 15))
    bed = day(0) + pd.to_timedelta(
        24 * nights + 23 + 2 * (nights >= 35) + rng.normal(0, 0.5, 40), "h"
    )
    rows = cpd.from_intervals(pd.DataFrame({"start": bed, "end": bed + 8 * HOUR}))
    options = {"counts": ["asleep_minutes"], "day_start": "12:00", "num_classes": 1}
    result = cpd.detect_routine_changes(rows, fit_until=day(29), **options)
    totals = np.nansum(result.days.values["asleep_minutes"], axis=1)[result.days.observed]
    assert_allclose(totals, 480, atol=1)
    assert result.changepoints == [day(35) + 12 * HOUR] and result.silences["days"].tolist() == [5]
    assert "00:00-06:00" in result.explain(-1)["time_of_day"].tolist()
    detector = cpd.RoutineDetector.from_data(rows[: day(30) + 11 * HOUR], **options)
    assert detector.open_day == day(29) + 12 * HOUR
    assert detector.update(rows[day(30) + 12 * HOUR :]) == list(result.alarms[-1:])


@pytest.mark.parametrize("noise", [5, 25])
def test_jitter_is_not_travel_but_a_slow_walk_is(noise):
    times = pd.date_range("2024", periods=24 * 60, freq="min")
    metres = np.random.default_rng(0).normal(0, noise, (len(times), 2))
    metres[:, 0] += 20 * np.cumsum(times.hour == 12)
    fixes = pd.DataFrame(metres / 111_195, times, ["latitude", "longitude"])
    travelled = np.expm1(cpd.mobility(fixes)["log_distance"])
    assert travelled.median() == 0 and travelled.iloc[12] == pytest.approx(1200, rel=0.2)
    assert np.expm1(cpd.mobility(fixes, jitter=0)["log_distance"]).median() > 80 * noise
    with pytest.warns(gh.DataWarning, match="sparse"):
        cpd.mobility(fixes[::90])


def test_missing_slots_are_filled_by_conditioning():
    rng, frame = np.random.default_rng(0), walker(16, late=np.arange(16) % 2 * 6)
    frame["pulse"] = np.repeat(rng.normal(70, 10, 16), 24) + rng.normal(size=384)
    frame = frame.drop(frame.index[[*range(28, 32), *range(48, 72)]])
    days = cpd.to_days(frame, **STEPS, real=["pulse"], slots="4h")
    profiles = cpd.DayProfiles.fit(days, 2, restarts=1)
    filled, chances = profiles.fill(days).values, profiles.probabilities(days).to_numpy()[1]
    counts, real = profiles.features.values()
    x, seen = days.values["pulse"][1], np.arange(6) != 1
    given = [
        mean[1] + cov[1, seen] @ np.linalg.solve(cov[seen][:, seen], (x - mean)[seen])
        for mean, cov in zip(real.mean, real.covariance, strict=True)
    ]
    assert filled["pulse"][1, 1] == pytest.approx(chances @ given)
    assert filled["steps"][1, 1] == pytest.approx(chances @ counts.mean[:, 1])
    assert np.isnan(filled["steps"][2]).all() and (filled["pulse"][1, seen] == x[seen]).all()


def live(frame, **options):
    with warnings.catch_warnings():
        # These histories are short on purpose, to keep the tests quick.
        warnings.filterwarnings("ignore", "The history has only")
        return cpd.RoutineDetector.from_data(frame, **STEPS, num_classes=1, **options)


@pytest.fixture(scope="module")
def two_days():
    """Makes copies of a detector whose second day is open."""
    detector = live(walker(8)[:48])
    return lambda: copy.deepcopy(detector)


def test_a_live_detector_that_is_saved_each_week_gives_the_batchs_result(tmp_path):
    frame = walker(45, level=after(32, 1, 0.2, 45))
    frame, options = frame[frame["steps"] > 0], {**STEPS, "empty": "zero"}
    batch = cpd.detect_routine_changes(frame, fit_until=day(29), **options)
    detector = cpd.RoutineDetector.from_data(frame[: day(30) - HOUR], grace="0h", **options)
    for _, rows in frame[day(30) :].resample("W"):
        detector.update(rows)
        gh.save(detector, tmp_path / "detector")
        detector = gh.load(tmp_path / "detector")
    detector.close_day()
    assert detector.alarms == batch.alarms != () and detector.changepoints == batch.changepoints
    assert detector.explain(detector.alarms[0]).equals(batch.explain(0))
    assert detector.profiles.num_classes == batch.latest_profiles.num_classes == 2
    assert_allclose(detector.result().log_density, batch.log_density)


def test_late_rows_count_within_the_grace_and_are_reported_after_it():
    frame = walker(6)
    soon, tardy = day(2) + 9 * HOUR, day(2) + 10 * HOUR
    detector = live(frame[: day(3) + 5 * HOUR].drop([soon, tardy]), grace="6h")
    detector.update(frame.loc[[soon, day(3) + 6 * HOUR]])
    with pytest.warns(gh.DataWarning, match="1 row.*2024-01-03 10:00.*closed"):
        detector.update(pd.concat([frame.loc[[tardy]], frame[day(3) + 7 * HOUR :]]))
    assert detector.refused["steps"].to_dict() == {tardy: frame["steps"][tardy]}
    assert_array_equal(detector.result().days.values["steps"], steps(frame.drop(tardy))[:5])


@pytest.mark.parametrize(("resent", "total"), [("add", 12), ("replace", 5)])
def test_a_resent_row_may_replace_its_first_value(resent, total):
    detector = live(walker(2), resent=resent)
    for value in (7, 5):
        detector.update(pd.DataFrame({"steps": [value]}, [day(2)]))
    detector.close_day()
    assert detector.result().days.values["steps"][2, 0] == total


@pytest.mark.parametrize("ahead", [4, 3650])
@pytest.mark.parametrize("where", ["alone", "in a batch", "in the history"])
def test_a_wild_timestamp_closes_nothing(two_days, ahead, where):
    frame, wild = walker(8), pd.DataFrame({"steps": [5000]}, [day(2 + ahead) + HOUR / 2])
    history, rest = frame[:48], [frame[48:72], frame[72:]]
    with pytest.warns(gh.DataWarning, match="wrong timestamp|far ahead"):
        detector = live(pd.concat([history, wild])) if where == "in the history" else two_days()
        first = {"alone": [wild, rest[0]], "in a batch": [pd.concat([wild, rest[0]])]}
        for rows in [*first.get(where, rest[:1]), rest[1]]:
            detector.update(rows)
    assert_array_equal(detector.result().days.values["steps"], steps(frame)[:7])


@pytest.mark.parametrize(
    "hours",
    [
        [24 * 3650, 24 * 3650 + 1],
        [24 * 3650, 24 * 3651, 24 * 3670],
        [24 * 9, 24 * 12],
        24 * 365 + np.arange(0, 24, 0.25),
        24 * 100 * np.arange(1, 10),
    ],
    ids=["an hour apart", "days apart", "near", "a day with a wrong clock", "scattered"],
)
@pytest.mark.parametrize("together", [True, False])
def test_several_wild_timestamps_close_nothing(two_days, hours, together):
    frame, detector = walker(8), two_days()
    wild = pd.DataFrame({"steps": 5000}, day(2) + pd.to_timedelta(hours, unit="h"))
    with pytest.warns(gh.DataWarning, match="wrong timestamp|far ahead"):
        for rows in [wild] if together else [wild[:1], wild[1:]]:
            detector.update(rows)
        detector.update(frame[48:])
    assert detector.refused.index.equals(wild.index)
    assert_array_equal(detector.result().days.values["steps"], steps(frame)[:7])


@pytest.mark.parametrize(("every", "open_day"), [(1, 9), (2, 16), (10, 30)])
def test_a_sparse_record_is_followed_row_by_row(every, open_day):
    frame = walker(100).at_time("12:00")
    detector = live(frame[:1], empty="missing")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*far ahead")
        for row in range(every, 10 * every, every):
            detector.update(frame.iloc[[row]])
            assert detector.refused is None
    assert detector.open_day == day(open_day)


def test_a_record_that_resumes_after_a_long_silence_is_believed():
    frame = walker(70)
    detector = live(frame[:240])
    with pytest.warns(gh.DataWarning, match="far ahead"):
        detector.update(frame.loc[[day(68)]])
    detector.update(frame[day(68) + HOUR :])
    assert detector.open_day == day(69) and detector.silences["days"].tolist() == [58]
    assert_array_equal(detector.result().days.values["steps"][68], steps(frame)[68])


def test_a_dateutil_zone_is_saved_by_name(tmp_path):
    winter = datetime.datetime(2021, 1, 1, tzinfo=dateutil.tz.gettz("Europe/Madrid"))
    gh.save(winter, tmp_path / "time")
    assert gh.load(tmp_path / "time").replace(month=7).utcoffset() == 2 * HOUR
