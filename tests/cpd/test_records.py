import datetime

import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import cpd

ZONE = "Europe/Madrid"
COLUMNS = {"counts": ["steps"], "binary": ["home"]}


def test_rows_become_slots():
    times = ["03 00:10", "01 09:40", "01 09:05", "01 09:05", "01 10:00"]
    frame = pd.DataFrame(
        {
            "steps": [1, 20, 5, 5, None],
            "home": [True, False, True, True, False],
            "pulse": [1, 70, 60, 60, 80],
        },
        pd.to_datetime([f"2024-01-{time}" for time in times]),
    )
    days = cpd.to_days(frame, **COLUMNS, real=["pulse"])
    np.testing.assert_equal(
        [v[0, 9:11] for v in days.values.values()], [[25, np.nan], [1, 0], [65, 80]]
    )
    assert days.observed.tolist() == [True, False, True]
    assert cpd.to_days(frame, **COLUMNS, slots="30min").values["steps"][0, 18:20].tolist() == [
        5,
        20,
    ]
    assert cpd.to_days(frame, **COLUMNS, slots=[0, 6, 9.5]).values["steps"][0, 1:].tolist() == [
        5,
        20,
    ]


@pytest.mark.parametrize(("start", "two_oclock"), [("2024-03-30", np.nan), ("2024-10-26", 20)])
def test_days_follow_the_clock_when_it_changes(start, two_oclock):
    times = pd.date_range(start, periods=140, freq="30min", tz=ZONE)
    steps = cpd.to_days(pd.DataFrame({"steps": 10}, times), counts=["steps"]).values["steps"]
    np.testing.assert_equal(steps[1], np.where(np.arange(24) == 2, two_oclock, 20))


def test_a_day_of_zeros_warns():
    frame = pd.DataFrame(
        {"steps": np.repeat([3, 0], 24)}, pd.date_range("2024-01-01", periods=48, freq="h")
    )
    with pytest.warns(gh.DataWarning, match="only zeros.*2024-01-02"):
        cpd.to_days(frame, counts=["steps"])


def test_fixes_become_distance_and_presence():
    times = pd.date_range("2024-01-01", periods=48, freq="30min", tz=ZONE)
    away = (times.hour >= 9) & (times.hour < 17)
    fixes = pd.DataFrame({"latitude": 40.0 + 0.01 * away, "longitude": -3.7}, times)
    result = cpd.mobility(fixes.drop(times[40:44]).sample(frac=1, random_state=0))
    assert result.attrs["home"] == (40.0, -3.7) and len(result) == 22
    np.testing.assert_allclose(
        np.expm1(result["log_distance"].iloc[8:11]), [0, 1111.95, 0], atol=0.01
    )
    assert result["at_home"].iloc[[8, 9, 16, 17]].tolist() == [True, False, False, True]
    assert cpd.mobility(fixes, home=(40.01, -3.7))["at_home"].sum() == 8
    with pytest.raises(ValueError, match="140 in column 'latitude'"):
        cpd.mobility(fixes + 100)


@pytest.fixture(scope="module")
def record():
    """Someone who commutes until 3 April, and then stays at home. The clocks change on the way."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-02-19", "2024-04-15", freq="h", tz=ZONE, inclusive="left")
    before, awake = times < pd.Timestamp("2024-04-03", tz=ZONE), times.hour > 6
    working = before & (times.dayofweek < 5) & (times.hour > 7) & (times.hour < 18)
    rate = 5 + awake * np.where(before, 200, 30) + 1500 * working * np.isin(times.hour, [8, 17])
    frame = pd.DataFrame(
        {
            "steps": rng.negative_binomial(3, 3 / (3 + rate)),
            "home": rng.uniform(size=len(times)) > 0.05 + 0.9 * working,
        },
        times,
    )
    return frame[(rng.uniform(size=len(frame)) > 0.1) & (times.day != 10)]


@pytest.fixture(scope="module")
def batch(record):
    return cpd.detect_routine_changes(record, **COLUMNS, fit_until="2024-03-24")


def test_a_change_of_routine_is_found_even_if_it_is_new(record, batch):
    hindsight = cpd.detect_routine_changes(record, **COLUMNS, num_classes=[2, 3, 4])
    for result in (batch, hindsight):
        assert result.changepoints == [pd.Timestamp("2024-04-03", tz=ZONE)]
        assert cpd.score_alarms(result.alarms, ["2024-04-03"], max_delay=5)[::2] == (1, 0)
    assert (batch.profiles.num_classes, hindsight.profiles.num_classes) == (2, 3)


def test_any_portions_give_the_batchs_alarms(record, batch, tmp_path):
    gh.save(cpd.RoutineDetector.from_data(record[:"2024-03-24"], **COLUMNS), tmp_path / "start")
    rest = record["2024-03-25":]
    for size in (len(rest), 61):
        detector, alarms = gh.load(tmp_path / "start"), []
        for start in range(0, len(rest), size):
            alarms += detector.update(rest[start : start + size][::-1].tz_convert("UTC"))
        alarms += detector.close_day()
        assert [alarm[:2] for alarm in alarms] == [alarm[:2] for alarm in batch.alarms] != []
        assert alarms[0].probability == pytest.approx(batch.alarms[0].probability)
        assert detector.changepoints == batch.changepoints


@pytest.mark.usefixtures("uncalibrated")
@pytest.mark.filterwarnings("ignore:The history has only")
def test_bad_rows_are_named_and_change_nothing(record):
    detector = cpd.RoutineDetector.from_data(record[:"2024-02-20 12:00"], **COLUMNS)
    later, held = record["2024-02-21":"2024-02-22"], detector._held()
    for rows, message in [
        (record["2024-02-19":"2024-02-22"], "closed.*2024-02-20"),
        (later.assign(steps=-1), "2024-02-21.*-1 in column 'steps'"),
        (later.assign(steps=np.inf), "inf in column 'steps'"),
        (later.drop(columns="home"), "column 'home'"),
        (later.tz_localize(None), "time zone"),
        (later.reset_index(), "DatetimeIndex"),
        (later.shift(30_000, freq="D"), "wrong timestamp"),
    ]:
        with pytest.raises(ValueError, match=message):
            detector.update(rows)
    assert detector.open_day == pd.Timestamp("2024-02-20", tz=ZONE) and detector._held().equals(
        held
    )


@pytest.mark.filterwarnings("ignore:No alarm is possible")
@pytest.mark.parametrize("hours", [1, 30, 24 * 20])
def test_constant_and_short_records_just_work(hours):
    frame = pd.DataFrame(
        {"steps": 5, "home": 1, "pulse": 60.0}, pd.date_range("2024-01-01", periods=hours, freq="h")
    )
    result = cpd.detect_routine_changes(frame, **COLUMNS, real=["pulse"], slots="4h")
    assert not result.alarms and not result.changepoints and result.profiles.num_classes == 1


@pytest.mark.parametrize(
    ("day", "short"), [("2024-03-31", [0, 1, 3]), ("2024-10-27", [0, 1, 2, 2])]
)
def test_slots_of_fixes_follow_the_clock(day, short):
    times = pd.date_range(day, periods=24, freq="30min", tz=ZONE)
    fixes = pd.DataFrame({"latitude": 40.0, "longitude": -3.7}, times)
    for slots, hours in [("h", short), (datetime.timedelta(hours=6), [0, 6]), ([0, 9], [0, 9])]:
        assert cpd.mobility(fixes, slots=slots).index.hour[: len(hours)].tolist() == hours
    with pytest.raises(ValueError, match="radius"):
        cpd.mobility(fixes, radius=-1)


@pytest.mark.usefixtures("uncalibrated")
@pytest.mark.filterwarnings("ignore:The history has only")
def test_fit_until_is_read_by_the_records_clock(record):
    last = pd.Timestamp("2024-02-21", tz=ZONE)
    here, there = (
        cpd.detect_routine_changes(record[:120], **COLUMNS, fit_until=each).profiles
        for each in (last, last.tz_convert("UTC"))
    )
    assert here.log_likelihood == there.log_likelihood


@pytest.mark.usefixtures("uncalibrated")
@pytest.mark.filterwarnings("ignore:The history has only")
def test_an_empty_portion_is_no_error(record):
    detector = cpd.RoutineDetector.from_data(record[:50], **COLUMNS)
    assert detector.update(pd.DataFrame(columns=["steps", "home"])) == []


def test_profiles_name_a_wrong_argument(record):
    with pytest.raises(TypeError, match="to_days"):
        cpd.DayProfiles.fit(record)
    with pytest.raises(ValueError, match="whole number"):
        cpd.DayProfiles.fit(cpd.to_days(record, **COLUMNS), 2.5)
