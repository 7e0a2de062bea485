"""With the default settings, dirt changes little: each result is compared with the clean one."""

import warnings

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
STEP, CHANGE = np.arange(180), 60
CODES = [-999, 1e6, 2**31 - 1, -999, 1e6]
STEPS = {"counts": ["steps"]}
QUICK = {"fit_until": day(27), "num_classes": 1}
each_seed = pytest.mark.parametrize("seed", range(3))
each_kind = pytest.mark.parametrize("kind", ["real", "live", "classes", "counts", "binary"])
MODELS = {
    "real": lambda _: None,
    "live": lambda values: cpd.Real.from_data(values[:40]),
    "classes": cpd.UnboundedClasses.from_data,
    "counts": cpd.Counts.from_data,
    "binary": lambda _: None,
}


def series(kind, seed):
    rng, later = np.random.default_rng(seed), STEP >= CHANGE
    if kind == "counts":
        return 1.0 * rng.poisson(np.where(later, 10, 30))
    if kind == "binary":
        return 1.0 * (rng.uniform(size=len(STEP)) < np.where(later, 0.9, 0.1))
    return rng.normal(size=len(STEP)) + 5 * later


def assert_same_change(kind, clean, dirty, others=()):
    expected, found = (cpd.detect(each, MODELS[kind](each)) for each in (clean, dirty))
    assert cpd.f1_score(found.changepoints, [CHANGE, *others]) == 1
    assert abs(found.alarms[0].raised_at - expected.alarms[0].raised_at) <= 3
    assert len(found.alarms) == len(expected.alarms) + len(others)


@each_seed
@each_kind
def test_constant_columns_hide_nothing(kind, seed):
    clean = series(kind, seed)
    assert_same_change(kind, clean, np.column_stack([clean, np.ones((len(STEP), 4)), 0 * STEP]))


@each_seed
def test_nor_does_a_row_number_or_a_constant_with_a_glitch(seed):
    clean = series("real", seed)
    assert_same_change("real", clean, np.column_stack([clean, STEP, 7 + 1e6 * (STEP == 20)]))


@each_seed
@pytest.mark.parametrize("size", [300, 1e9])
@pytest.mark.parametrize("kind", ["real", "live", "classes", "counts"])
def test_a_later_huge_jump_hides_nothing(kind, size, seed):
    clean = series(kind, seed)
    assert_same_change(kind, clean, clean + size * (STEP >= 120), [120])


@each_seed
def test_a_live_detector_goes_on_after_a_huge_jump(seed):
    values = series("live", seed) - 1e6 * (STEP >= 45)
    assert cpd.detect(values, MODELS["live"](values)).changepoints == [45, CHANGE]


@each_seed
@each_kind
def test_wild_values_in_a_series_change_nothing(kind, seed):
    clean, dirty = series(kind, seed), series(kind, seed)
    dirty[[10, 25, 50, 100, 150]] = CODES
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*impossible value")
        assert_same_change(kind, clean, dirty)


@each_seed
def test_runs_of_equal_small_counts_are_no_segments(seed):
    assert not cpd.detect(np.random.default_rng(seed).poisson(0.3, 200)).changepoints


def test_a_code_is_missing_but_a_column_of_another_kind_is_refused():
    with pytest.warns(gh.DataWarning, match="1 impossible.*Row 1 has -999") as caught:
        found = cpd.detect([3, -999, 4], cpd.Counts())
    assert caught[0].filename == __file__
    assert_allclose(found.log_density, cpd.detect([3, np.nan, 4], cpd.Counts()).log_density)
    with pytest.raises(ValueError, match="Row 1 has 2"):
        cpd.detect([1, 2] * 10, cpd.Binary())


@pytest.mark.parametrize("kind", [cpd.Real, cpd.Counts, cpd.UnboundedClasses])
def test_a_model_knows_the_columns_that_it_learnt_from(kind, tmp_path):
    polars, columns = pytest.importorskip("polars"), {"a": [1, 2, 3], "b": [40, 60, 50]}
    gh.save(kind.from_data(polars.LazyFrame(columns)), tmp_path / "model")
    model = gh.load(tmp_path / "model")
    assert not cpd.detect(polars.LazyFrame(columns), model).alarms
    with pytest.raises(ValueError, match=r"these have \['b', 'a'\]"):
        cpd.detect(pd.DataFrame(columns)[["b", "a"]], model)


def diary(seed):
    """Every column changes on day 40."""
    rng, frame = np.random.default_rng(seed), walker(level=after(40, 1, 0.4), seed=seed)
    later = frame.index >= day(40)
    frame["pulse"] = rng.normal(65 + 5 * later, 4)
    frame["home"] = rng.uniform(size=len(frame)) < np.where(later, 0.8, 0.4)
    return frame.astype(float)


@each_seed
@pytest.mark.parametrize(
    ("kind", "name"), [("counts", "steps"), ("real", "pulse"), ("binary", "home")]
)
def test_wild_cells_in_records_count_as_missing(kind, name, seed):
    dirty, blank, options = diary(seed), diary(seed), {kind: [name], **QUICK}
    times = dirty.index[[110, 300, 500, 800, 1000]]
    dirty.loc[times, name], blank.loc[times, name] = CODES, np.nan
    with pytest.warns(gh.DataWarning, match="count as missing"):
        found = cpd.detect_routine_changes(dirty, **options)
    expected = cpd.detect_routine_changes(blank, **options)
    assert_array_equal(found.days.values[name], expected.days.values[name])
    assert found.alarms == expected.alarms and 40 <= raised(found)[-1] <= 44


@each_seed
def test_wild_daily_totals_and_a_huge_jump_hide_nothing(seed):
    totals = walker(62, seed, after(40, 1, after(56, 0.4, 1000, 62), 62)).resample("D").sum()
    totals.iloc[[9, 20]] = [[10**6], [2**31 - 1]]
    result = cpd.detect_routine_changes(totals, **STEPS, slots="1D", **QUICK)
    assert cpd.score_alarms(result.alarms, [day(40), day(56)], 5).detection_rate == 1


def test_a_row_of_totals_is_left_out():
    frame = walker(8)
    summed = pd.concat([frame, frame.sum().to_frame("Total").T])
    with pytest.warns(gh.DataWarning, match=r"no time.*row 192 \(Total\)"):
        days = cpd.to_days(summed, **STEPS)
    assert_array_equal(days.values["steps"].ravel(), frame["steps"])


def test_rows_that_differ_in_any_column_all_count_and_resent_ones_do_not(tmp_path):
    times = day(0) + pd.to_timedelta(np.arange(90) // 3, "min")
    log = pd.DataFrame({"ticket": 2**60 + np.arange(90), "calls": 1, "line": 7}, times)
    assert cpd.to_days(pd.concat([log, log[:9]]), counts=["calls"]).values["calls"][0, 0] == 90
    with pytest.warns(gh.DataWarning, match="history has only"):
        gh.save(cpd.RoutineDetector.from_data(log[:40], counts=["calls"]), tmp_path / "detector")
    detector = gh.load(tmp_path / "detector")
    detector.update(log[30:].astype({"line": float}).iloc[:, ::-1])
    detector.close_day()
    assert detector.result().days.values["calls"][0, 0] == 90


@each_seed
@pytest.mark.parametrize("chances", [(0.7, 0.3), (0.3, 0.7)])
def test_an_export_of_active_hours_needs_no_option(chances, seed):
    frame = walker(seed=seed).between_time("07:00", "21:00") + 50
    chance = np.where(frame.index < day(40), *chances)
    export = frame[np.random.default_rng(seed).uniform(size=len(frame)) < chance]
    found = cpd.detect_routine_changes(export, **STEPS, **QUICK)
    assert found.alarms == cpd.detect_routine_changes(export, **STEPS, empty="zero", **QUICK).alarms
    detector = cpd.RoutineDetector.from_data(export[: day(28)], **STEPS, num_classes=1)
    detector.update(export[day(28) :])
    assert detector.changepoints == found.changepoints and 40 <= raised(found)[-1] <= 50


@pytest.mark.parametrize("least", [0, 50])
def test_gaps_in_a_record_of_every_hour_stay_missing(least):
    frame = walker(20) + least
    kept = np.random.default_rng(0).uniform(size=len(frame)) < 0.7
    days = cpd.to_days(frame[kept], **STEPS)
    assert_array_equal(days.values["steps"].ravel(), frame["steps"].where(kept))


def test_the_days_of_a_patchy_record_have_standard_scores():
    frame = walker(300, size=0.5).sample(frac=0.6, random_state=0)
    result = cpd.detect_routine_changes(frame, **STEPS, watch="level", num_classes=1)
    scores = result._monitor.scores[30:, 0]
    assert np.isnan(scores).mean() < 0.05 and 0.88 < np.nanstd(scores) < 1.12


def test_times_that_could_be_read_in_two_ways_are_refused():
    frame = walker(3)
    with pytest.raises(ValueError, match="no time zone"):
        cpd.to_days(frame, **STEPS, worn=pd.Series(True, frame.index.tz_localize("UTC")))
    with pytest.raises(ValueError, match="day or its month"):
        cpd.detect_routine_changes(frame, **STEPS, fit_until="02/01/2024")
    with pytest.raises(ValueError, match="day or its month"):
        cpd.score_alarms([day(3)], ["02.01.2024"])


def test_the_dropouts_of_a_daytime_sensor_that_writes_zeros_are_gaps():
    rng, hours = np.random.default_rng(0), pd.date_range("2024", periods=24 * 200, freq="h")
    is_kept = (hours.hour >= 8) & (hours.hour < 18) & (rng.random(len(hours)) < 0.8)
    records = pd.DataFrame({"cars": rng.poisson(5, len(hours))}, hours)[is_kept]
    days = cpd.to_days(records, counts=["cars"])
    assert np.nanmean(days.values["cars"]) == pytest.approx(records["cars"].mean())
