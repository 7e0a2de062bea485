import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import cpd


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


STEPS = np.repeat([0.0, 4, 1], 80) + noise(240)


def found(result, truth, delay=10):
    scores = cpd.score_alarms(result.alarms, truth, delay)
    return cpd.f1_score(result.changepoints, truth) == 1 and scores[::2] == (1, 0)


def test_changes_are_found_once_each_in_any_units():
    plain, scaled = cpd.detect(STEPS), cpd.detect(1.7e9 - 1e5 * STEPS)
    assert found(plain, [80, 160]) and scaled.changepoints == plain.changepoints
    np.testing.assert_allclose(scaled.alarms, plain.alarms, rtol=1e-6)
    np.testing.assert_allclose(scaled.log_density, plain.log_density - np.log(1e5), rtol=1e-6)


@pytest.mark.parametrize(
    "series",
    [
        noise(300) + 1e6 * (np.arange(300) == 150),
        noise(300) + 7 * (np.arange(300) == 150),
        noise(300) + 7 * (np.arange(300) == 0),
        noise(300) + 4 * (np.arange(300) == 299),
        noise(300) + 0.2 * np.arange(300),
        np.arange(300.0),
        np.where(np.arange(900) < 100, noise(900), np.nan),
        np.full(50, 3.0),
        [np.nan] * 3,
        [1.0, 2.0],
        [1.0],
        [],
    ],
)
def test_outliers_trends_gaps_and_trivial_series_are_no_change(series):
    result = cpd.detect(series)
    assert not result.alarms and not result.changepoints and len(result.run_length) == len(series)


def test_a_bend_a_change_of_noise_and_one_column_of_many():
    t = np.arange(200)
    assert cpd.f1_score(cpd.detect(noise(200) + 0.3 * np.abs(t - 100)).changepoints, [100], 8) == 1
    assert found(cpd.detect(noise(200) * np.where(t < 100, 1, 5)), [100], 15)
    assert found(cpd.detect(np.column_stack([STEPS, 100 * noise(240, 2, seed=1)])), [80, 160], 20)


def test_counts_and_binary_values():
    rng = np.random.default_rng(0)
    counts = rng.negative_binomial(8, 8 / (8 + np.repeat([20, 60], 100)))
    assert found(cpd.detect(counts, cpd.Counts.from_data(counts)), [100])
    assert found(
        cpd.detect(rng.uniform(size=200) < np.repeat([0.05, 0.9], 100), cpd.Binary()), [100]
    )


def test_pandas_gives_labels():
    index = pd.date_range("2024-01-01", periods=240, tz="Europe/Madrid")
    plain, dated = cpd.detect(STEPS), cpd.detect(pd.Series(STEPS, index).astype("Float64"))
    assert dated.changepoints == list(index[plain.changepoints])
    assert dated.alarms[0].raised_at == index[plain.alarms[0].raised_at]
    assert cpd.score_alarms(dated.alarms, index[[80, 160]]) == cpd.score_alarms(
        plain.alarms, [80, 160]
    )
    assert (
        dated.change_probability().iloc[84]
        > 0.9
        > 0.2
        > dated.change_probability().iloc[:70].mean()
    )
    with pytest.raises(ValueError, match="time order"):
        cpd.detect(pd.Series(STEPS, index[::-1]))


@pytest.mark.parametrize(
    ("model", "expected_length"),
    # Drawing counts adds noise, which the thesis too offsets with a tiny hazard.
    [(None, 100), (cpd.FullPosterior(), 100), (cpd.Multinomial(20, seed=0), 1e8)],
)
def test_flat_posteriors(model, expected_length):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.dirichlet(rng.uniform(0.1, 3, 20), 40) for _ in range(3)])
    rows[20:24] = np.nan
    assert found(
        cpd.detect_from_classes(rows, model, expected_length=expected_length), [40, 80], 15
    )


def test_one_hot_rows_are_worth_one_count():
    rng = np.random.default_rng(1)
    mixes = [0.8, 0.18, 0.02], [0.02, 0.18, 0.8]
    rows = np.eye(3)[np.concatenate([rng.choice(3, 100, p=mix) for mix in mixes])]
    assert cpd.Multinomial.from_data(rows).weight == 1
    result = cpd.detect_from_classes(rows)
    assert found(result, [100], 20)
    assert result.changepoints == cpd.detect_from_classes(rows, cpd.PointEstimates()).changepoints


def test_classes_are_founded_as_needed_and_met_again():
    series = np.repeat([*range(12), 0], 40) * 10.0 + noise(520)
    model = cpd.UnboundedClasses.from_data(series)
    labels = model.classify(series).reshape(13, 40)
    assert [np.bincount(row).argmax() for row in labels[[0, -1]]] == [0, 0] and labels.max() >= 11
    assert found(cpd.detect(series, model), range(40, 520, 40))


@pytest.mark.parametrize("model", [cpd.Real.from_data(STEPS), cpd.UnboundedClasses(1, 2, 1)])
def test_a_live_detector_that_is_saved_half_way_matches_the_batch(model, tmp_path):
    detector = cpd.Detector(model)
    early = [alarm for value in STEPS[:120] if (alarm := detector.update(value))]
    gh.save(detector, tmp_path / "detector")
    detector, batch = gh.load(tmp_path / "detector"), cpd.detect(STEPS, model)
    assert (*early, *detector.extend(STEPS[120:])) == detector.alarms == batch.alarms != ()
    assert detector.changepoints == batch.changepoints


@pytest.mark.parametrize(
    ("model", "good", "bad", "message"),
    [
        (cpd.Real(), 1.0, np.inf, "Row 1 has inf"),
        (cpd.Real(), 1.0, "n/a", "'n/a' in row 1"),
        (cpd.Counts(), 1, 2.5, "Row 1 has 2.5"),
        (cpd.Binary(), 1, 0.5, "Row 1 has 0.5"),
        (cpd.Multinomial(), [0.5, 0.5], [0.5, 0.4], "row 1 sum to 0.9"),
        (cpd.Multinomial(), [0.5, 0.5], [1.0, np.nan], "Row 1 has nan in column 1"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(model, good, bad, message):
    detector = cpd.Detector(model)
    detector.update(good)
    with pytest.raises(ValueError, match=message):
        detector.extend([good, bad])
    with pytest.raises(ValueError, match="Earlier rows had"):
        detector.update([0.0, 0.0, 1.0])
    assert detector.steps == 1


def test_scores_by_hand():
    assert cpd.score_alarms([3, 12, 14, 39], [10, 20, 30], max_delay=5) == (1 / 3, 2.0, 3)
    assert cpd.f1_score([9, 11, 50], [10, 30], margin=2) == pytest.approx(2 * 1 / 5)
    roc = cpd.warning_roc([0.1, 0.6, 0.9, 0.2, 0.3, 0.1, 0.5, 0.0], events=[3, 7], window=2)
    # The events peak at 0.9 and 0.5, and the quiet steps are 0.1, 0.6, 0.3 and 0.1.
    assert roc.area == pytest.approx(7 / 8)


@pytest.mark.parametrize("position", [0, 1, 2, 99])
@pytest.mark.parametrize("gap", [0, 5])
def test_an_outlier_near_either_end_is_no_change(position, gap):
    for size in (4, 7, 50):
        values = noise(100) + size * (np.arange(100) == position)
        result = cpd.detect(np.pad(values, gap, constant_values=np.nan))
        assert not result.alarms and not result.changepoints


def test_rounding_error_is_no_change():
    result = cpd.detect([0.3] * 30 + [0.1 + 0.2] * 30)
    assert not result.alarms and not result.changepoints


def test_booleans_need_no_model():
    values = np.random.default_rng(0).uniform(size=200) < np.repeat([0.05, 0.9], 100)
    for series in (values, [None, *values[1:].tolist()], pd.DataFrame(values, dtype="boolean")):
        assert found(cpd.detect(series), [100])


def test_dates_and_periods_are_times_too():
    index = pd.period_range("2024-01-01", periods=240, freq="D")
    assert found(cpd.detect(pd.Series(STEPS, index)), index[[80, 160]])
    with pytest.raises(ValueError, match="time order"):
        cpd.detect(pd.Series(STEPS, index.to_timestamp().date[::-1]))


@pytest.mark.parametrize("kind", [cpd.Real, cpd.Counts, cpd.UnboundedClasses])
def test_a_model_refuses_rows_of_another_width(kind):
    with pytest.raises(ValueError, match="2 column.*have 1"):
        cpd.Detector(kind.from_data([[1, 2], [3, 4]])).update(1)


def test_a_centre_must_be_finite():
    with pytest.raises(ValueError, match="centre"):
        cpd.Real(np.nan)


def test_a_detector_remembers_its_columns(tmp_path):
    table, detector = pd.DataFrame(noise(3, 2), columns=["a", "b"]), cpd.Detector(cpd.Real())
    detector.update(table.iloc[0])
    gh.save(detector, tmp_path / "detector")
    detector = gh.load(tmp_path / "detector")
    with pytest.raises(ValueError, match=r"these have \['b', 'a'\]"):
        detector.extend(table[["b", "a"]])
    with pytest.raises(ValueError, match="extend"):
        detector.update(table)
    detector.extend(table)
    assert detector.steps == 4


def test_scores_compare_zones_and_refuse_missing_events():
    alarm = pd.Timestamp("2024-01-01 10:00", tz="UTC")
    assert cpd.score_alarms([alarm], [alarm.tz_convert("Asia/Tokyo")]) == (1, 0, 0)
    with pytest.raises(ValueError, match="missing"):
        cpd.score_alarms([3], [1, np.nan])
