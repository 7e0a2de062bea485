import copy
import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import comb

import gpflow_hetero as gh
from gpflow_hetero import cpd
from gpflow_hetero.cpd.routines.autocorrelation import autocorrelation, forecast
from gpflow_hetero.cpd.routines.baseline import Baseline
from gpflow_hetero.cpd.routines.evidence import Evidence
from tests.cpd.people import after, autoregressive, day, raised, walker

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def detect(frame, **options):
    options = {"counts": ["steps"], "fit_until": day(27)} | options
    return cpd.detect_routine_changes(frame, **options)


@functools.cache
def learnt(**options):
    return cpd.RoutineDetector.from_data(walker(35), counts=["steps"], num_classes=1, **options)


def continued(frame, **options):
    """The result for a frame from day 35 on, after a history that the tests share."""
    detector = copy.deepcopy(learnt(**options))
    detector.update(frame[day(35) :])
    return detector.result()


@pytest.fixture(scope="module")
def fall():
    return detect(walker(90, level=after(60, 1, 0.2, 90)), num_classes=1)


def test_a_fall_raises_one_alarm_and_shows_in_every_output(fall):
    assert raised(fall) == [62] and fall.changepoints == [day(60)] == [fall.alarms[0].changed_at]
    assert fall.alarms[0].probability >= fall.confidence
    assert fall.run_length[[59, 65, 89]].tolist() == [59, 5, 29]
    assert fall.change_probability()[day(63)] > 0.99 > 0.2 > fall.change_probability()[:60].median()
    assert_allclose(fall.run_length_posterior.sum(axis=1), 1)


def test_watch_picks_what_counts():
    less, later = walker(level=after(37, 1, 0.5)), walker(late=after(37, 0, 2))
    for watch, seen, unseen in [("level", less, later), (("timing",), later, less)]:
        assert 39 <= raised(continued(seen, watch=watch))[0] <= 42
        assert not raised(continued(unseen, watch=watch))


def test_a_rarer_false_alarm_needs_more_confidence():
    usual, rare = learnt(watch="level"), learnt(watch="level", false_alarms_per_year=0.5)
    assert usual.result().confidence < rare.result().confidence


@pytest.mark.usefixtures("uncalibrated")
@pytest.mark.parametrize("model", [None, cpd.PointEstimates(), cpd.FullPosterior()])
def test_each_new_routine_gains_a_class_so_the_mix_shows_the_next(model):
    frame = walker(62, late=after(20, 0, after(42, 6, 12, 62), 62))
    result = detect(frame, watch="mix", model=model, fit_until=day(17))
    assert result.changepoints == [day(20), day(42)] and len(result.alarms) == 2
    assert (result.profiles.num_classes, result.latest_profiles.num_classes) == (1, 3)
    assert result.classes.idxmax(axis=1)[[day(10), day(30), day(50)]].tolist() == [0, 1, 2]
    assert result.latest_profiles.features["steps"].mean[1].argmax() in (14, 0)


def test_a_fixed_number_of_classes_stays_and_a_return_is_seen():
    result = continued(walker(68, level=after(37, 1, after(57, 0.3, 1, 68), 68)))
    assert cpd.f1_score(result.changepoints, [day(37), day(57)], margin=1) == 1
    assert result.latest_profiles.num_classes == 1


def test_hindsight_finds_a_change_inside_the_history():
    frame = walker(40, level=after(25, 1, 0.4, 40))
    assert detect(frame, fit_until=None, num_classes=1).changepoints == [day(25)]


def test_a_weekend_away_is_no_alarm_and_a_short_illness_is_no_new_routine():
    assert not continued(walker(level=after(37, 1, after(38, 0.1, 1)))).alarms
    assert not continued(walker(level=after(37, 1, after(39, 0.1, 1))), watch="level").alarms
    ill = continued(walker(level=after(37, 1, after(41, 0.1, 1))))
    assert raised(ill) == [39] and not ill.changepoints and len(ill.around(0)[1]) == 3


@pytest.mark.usefixtures("uncalibrated")
def test_real_and_binary_features_have_a_level_and_a_timing():
    rng, frame = np.random.default_rng(0), walker(120)
    changed, hour = frame.index >= day(80), frame.index.hour
    frame["pulse"] = 70 + 8 * changed + 10 * (hour > 6) + rng.normal(0, 8, len(frame))
    frame["asleep"] = rng.uniform(size=len(frame)) < np.where(
        (hour - 3 * changed) % 24 < 7, 0.9, 0.02
    )
    options = {"counts": [], "num_classes": 1, "watch": ["level", "timing"], "fit_until": day(69)}
    for columns in ({"real": ["pulse"]}, {"binary": ["asleep"]}):
        result = detect(frame[day(50) : day(92)], **options, **columns)
        assert result.changepoints == [day(80)]
    shift = result.explain(-1).set_index("measure").loc["middle hour"]
    assert shift["lower"] < 3 < shift["upper"] < 3.5


@pytest.mark.parametrize(("change", "alarm"), [(8, 16), (12, 16)])
def test_the_days_after_a_short_history_are_watched(change, alarm):
    with pytest.warns(gh.DataWarning, match="history has only 7 observed day"):
        result = detect(walker(26, late=after(change, 0, 8, 26)), fit_until=day(6), num_classes=1)
    assert result.changepoints == [day(change)] and raised(result) == [alarm]
    assert result.explain(0)["clear"].any()


def test_the_smallest_change_is_given_for_what_is_watched():
    table = learnt(watch=("level", "timing")).smallest_change()
    assert table[["aspect", "unit"]].to_numpy().tolist() == [
        ["level", "share lost"],
        ["timing", "hours"],
    ]
    assert 0.05 < table["size"][0] < 0.5 and 0.1 < table["size"][1] < 1.5


def test_the_evidence_is_the_sum_over_every_set_of_changed_parts():
    rng, model, odds = np.random.default_rng(0), cpd.PointEstimates(), np.array([0.4, 0.1])
    scores, labels = rng.normal(0.7, 1, (6, 2)), rng.choice(2, 16)
    scores[2, 0], classes = np.nan, np.eye(2)[labels]
    evidence = Evidence.start(model, classes[:10, None], odds)
    for row, each in zip(scores, classes[10:], strict=True):
        evidence, _ = evidence.after(model, row[None], each[None], 4)

    def gaussian(z):
        z = z[~np.isnan(z)]
        shifted = stats.multivariate_normal(0 * z, np.eye(len(z)) + 1.25**2)
        return shifted.pdf(z) / stats.norm.pdf(z).prod()

    def urn(part):
        return stats.betabinom.pmf(part.sum(), len(part), 1, 1) / comb(len(part), part.sum())

    subsets = np.array(list(itertools.product([0, 1], repeat=3))[1:])
    prior = np.prod(np.array([*odds, 0.05]) ** subsets, axis=1)
    for start, found in zip(range(2, 6), evidence.log_factors()[0], strict=True):
        mix = urn(labels[: 10 + start]) * urn(labels[10 + start :]) / urn(labels)
        factors = np.array([*map(gaussian, scores[start:].T), mix])
        assert np.exp(found) == pytest.approx(prior @ np.prod(factors**subsets, 1) / prior.sum())


def test_scores_are_standard_despite_weekends_streaks_and_gaps():
    rng, wander = np.random.default_rng(1), [0.0]
    for shock in rng.normal(0, 0.25, 399):
        wander.append(0.6 * wander[-1] + shock)
    level = np.exp(wander) * np.where(np.arange(400) % 7 > 4, 0.3, 1)
    frame = walker(400, level=level, size=10).sample(frac=0.9, random_state=0)
    days = cpd.to_days(frame, counts=["steps"])
    baseline = Baseline.fit(days.take(slice(180)))
    z = np.array([baseline.score(days.take([t - 1, t]))[0] for t in range(180, 400)])
    assert abs(z.mean()) < 0.2 and 0.85 < z.std() < 1.15
    assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 0.2
    assert abs(z[np.arange(180, 400) % 7 > 4].mean()) < 0.4


def test_the_correlation_of_streaks_under_noise_is_found_despite_gaps():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4000, 2))
    values = noise + autoregressive(noise.shape, 0.7, rng) * [1, 0]
    values[rng.uniform(size=values.shape) < 0.3] = np.nan
    found = autocorrelation(values, 4)
    assert_allclose(found.T, [[1, *0.5 * 0.7 ** np.arange(1, 4)], [1, 0, 0, 0]], atol=0.03)
    # Only the day before yesterday was seen, so this is a regression on it.
    weights, variance = forecast(found, np.array([[False], [True], [False]]).repeat(2, axis=1))
    assert_allclose(weights, found[2] * [[0], [1], [0]])
    assert_allclose(variance, 1 - found[2] ** 2)


def test_an_explanation_is_the_observed_means_with_welchs_interval(fall):
    table = fall.explain(fall.alarms[0]).set_index(["measure", "time_of_day"])
    steps = fall.days.values["steps"]
    for label, hours in [("all day", slice(24)), ("06:00-12:00", slice(6, 12))]:
        old, new = steps[4:60, hours].sum(axis=1), steps[60:88, hours].sum(axis=1)
        row, welch = table.loc["total", label], stats.ttest_ind(new, old, equal_var=False)
        assert_allclose(row[["before", "after"]].tolist(), [old.mean(), new.mean()])
        # The errors also allow for the little correlation that these days show by chance.
        assert_allclose(row[["lower", "upper"]].tolist(), welch.confidence_interval(), rtol=0.02)
        assert row["after_error"] == pytest.approx(stats.sem(new), rel=0.1) and row["clear"]
    middle = stats.circmean(np.repeat(np.arange(24) + 0.5, steps[4:60].sum(0).astype(int)), 24)
    assert table.loc["middle hour", "all day"]["before"] == pytest.approx(middle)
    assert not table.loc["middle hour", "all day"]["clear"]
    with pytest.raises(ValueError, match="not one of this result's 1 alarm"):
        fall.explain(1)


def test_results_can_be_saved(fall, tmp_path):
    values = np.repeat([0.0, 9], 20) + np.sin(np.arange(40))
    indexes = None, pd.period_range("2024", periods=40), pd.date_range("2024", periods=40, tz="CET")
    plain = [cpd.detect(pd.Series(values, index)) for index in indexes]
    gh.save([fall, *plain], tmp_path / "results")
    loaded = gh.load(tmp_path / "results")
    for again, result in zip(loaded, [fall, *plain], strict=True):
        assert again.alarms == result.alarms != () and all(again.index == result.index)
        assert np.array_equal(again.change_probability(), result.change_probability())
    assert loaded[0].explain(0).equals(fall.explain(0))
    assert loaded[0].probabilities.equals(fall.probabilities)


@pytest.mark.usefixtures("uncalibrated")
@pytest.mark.parametrize("shared", [False, True])
def test_a_cohort_is_each_person_alone_with_pooled_scores(shared, tmp_path):
    frames = {"Ana": walker(36, level=after(30, 1, 0.2, 36)), "Bo": walker(20, seed=1, late=5)}
    options = {"fit_until": day(17), "num_classes": [1, 2]}
    table = pd.concat(frames, names=["person", "time"])
    cohort = detect(
        table if shared else table.reset_index(0), by="person", shared_profiles=shared, **options
    )
    assert list(cohort) == ["Ana", "Bo"] and cohort.alarms["person"].tolist() == ["Ana"]
    assert (cohort["Ana"].profiles is cohort["Bo"].profiles) == shared
    assert cohort["Ana"].profiles.num_classes == 1 + shared and cohort.silences.empty
    assert shared or cohort["Ana"].alarms == detect(frames["Ana"], **options).alarms
    delay = raised(cohort["Ana"])[0] - 30
    assert cohort.score({"Ana": [day(30)], "Bo": "2024-01-18"}) == (0.5, delay, 0)

    roc = cohort.roc(pd.Series({"Ana": day(35)}))
    chances = {name: result.change_probability() for name, result in cohort.items()}
    warned = chances["Ana"][day(29) : day(35)]
    quiet = np.append(chances["Ana"].drop(warned.index), chances["Bo"])
    assert roc.area == pytest.approx(
        np.mean((quiet < warned.max()) + 0.5 * (quiet == warned.max()))
    )
    with pytest.raises(ValueError, match="'Cy'"):
        cohort.score({"Cy": []})
    gh.save(cohort, tmp_path / "cohort")
    assert gh.load(tmp_path / "cohort").alarms.equals(cohort.alarms)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"watch": "amount"}, "watch must name"),
        ({"false_alarms_per_year": 0}, "from 0.05 to 12"),
        ({"false_alarms_per_year": None}, "from 0.05 to 12"),
        ({"model": cpd.Real()}, "PointEstimates"),
        ({"empty": "zeros"}, "empty must be"),
        ({"day_start": "noon"}, "day_start"),
        ({"worn": "on_wrist"}, "column 'on_wrist'"),
        ({"by": "who"}, "by must name"),
        ({"shared_profiles": True}, "by="),
        ({"count": ["steps"]}, r"detect_routine_changes\(\) .* 'count'"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        detect(walker(3), **options)


def test_a_wrong_keyword_names_the_function_that_was_called():
    for function in (cpd.detect, cpd.detect_from_classes, cpd.RoutineDetector.from_data):
        with pytest.raises(TypeError, match=rf"^{function.__qualname__}\(\) .*'confidance'"):
            function([[1.0]], confidance=0.9)


def test_scores_have_a_horizon_and_say_which():
    late, patient = cpd.score_alarms([400], [10]), cpd.score_alarms([400], [10], np.inf)
    assert (late.detection_rate, late.false_alarms, late.max_delay) == (0, 1, 30)
    assert patient == (1, 390, 0) and "max_delay=inf" in repr(patient)
