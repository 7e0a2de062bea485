import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from scipy.special import comb

import gpflow_hetero as gh
from gpflow_hetero import cpd
from gpflow_hetero.cpd.routines.autocorrelation import autocorrelation, forecast
from gpflow_hetero.cpd.routines.baseline import Baseline
from gpflow_hetero.cpd.routines.evidence import Evidence
from gpflow_hetero.cpd.routines.explain import compare
from gpflow_hetero.cpd.routines.thresholds import Bootstrap, History
from tests.cpd.people import after, day, raised, walker

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def detect(frame, **options):
    options = {"counts": ["steps"], "fit_until": day(59)} | options
    return cpd.detect_routine_changes(frame, **options)


@pytest.fixture(scope="module")
def fall():
    return detect(walker(level=after(80, 1, 0.2)))


def test_a_fall_raises_one_alarm_and_shows_in_every_output(fall):
    assert raised(fall) == [82] and fall.changepoints == [day(80)] == [fall.alarms[0].changed_at]
    assert fall.alarms[0].probability >= fall.confidence
    assert fall.run_length[[79, 85, 119]].tolist() == [79, 5, 39]
    assert fall.change_probability()[day(83)] > 0.99 > 0.2 > fall.change_probability()[:80].median()
    assert_allclose(fall.run_length_posterior.sum(axis=1), 1)


def test_watch_picks_what_counts():
    less, later = walker(level=after(80, 1, 0.5)), walker(late=after(80, 0, 2))
    for watch, seen, unseen in [("level", less, later), (["timing"], later, less)]:
        assert 82 <= raised(detect(seen, watch=watch))[0] <= 85
        assert not raised(detect(unseen, watch=watch, false_alarms_per_year=0.5))


@pytest.mark.parametrize("model", [None, cpd.PointEstimates(), cpd.FullPosterior()])
def test_each_new_routine_gains_a_class_so_the_mix_shows_the_next(model):
    frame = walker(late=after(65, 0, after(95, 6, 12)))
    result = detect(frame, watch="mix", model=model, false_alarms_per_year=2)
    assert result.changepoints == [day(65), day(95)] and len(result.alarms) == 2
    assert (result.profiles.num_classes, result.latest_profiles.num_classes) == (1, 3)
    assert result.classes.idxmax(axis=1)[[day(10), day(80), day(110)]].tolist() == [0, 1, 2]
    assert result.latest_profiles.features["steps"].mean[1].argmax() in (14, 0)


def test_a_fixed_number_of_classes_stays_and_a_return_is_seen():
    result = detect(walker(level=after(65, 1, after(95, 0.3, 1))), num_classes=1)
    assert cpd.f1_score(result.changepoints, [day(65), day(95)], margin=1) == 1
    assert result.latest_profiles.num_classes == 1


def test_hindsight_finds_a_change_inside_the_history():
    assert detect(walker(level=after(50, 1, 0.4)), fit_until=None).changepoints == [day(50)]


def test_a_weekend_away_is_no_alarm_and_a_short_illness_is_no_new_routine():
    assert not detect(walker(level=after(80, 1, after(81, 0.1, 1)))).alarms
    assert not detect(walker(level=after(80, 1, after(82, 0.1, 1))), watch="level").alarms
    ill = detect(walker(level=after(80, 1, after(84, 0.1, 1))))
    assert raised(ill) == [82] and not ill.changepoints and len(ill.around(0)[1]) == 3


def test_real_and_binary_features_have_a_level_and_a_timing():
    rng, frame = np.random.default_rng(0), walker()
    changed, hour = frame.index >= day(80), frame.index.hour
    frame["pulse"] = 70 + 8 * changed + 10 * (hour > 6) + rng.normal(0, 8, len(frame))
    frame["asleep"] = rng.uniform(size=len(frame)) < np.where(
        (hour - 3 * changed) % 24 < 7, 0.9, 0.02
    )
    for columns in ({"real": ["pulse"]}, {"binary": ["asleep"]}):
        result = detect(frame, counts=[], num_classes=1, watch=["level", "timing"], **columns)
        assert result.changepoints == [day(80)]
    shift = result.explain(-1).set_index("measure").loc["middle hour"]
    assert shift["lower"] < 3 < shift["upper"] < 3.5


@pytest.mark.parametrize(("change", "alarm"), [(8, 16), (12, 16)])
def test_the_days_after_a_short_history_are_watched(change, alarm):
    with pytest.warns(gh.DataWarning, match="history has only 7 observed day"):
        result = detect(walker(40, late=after(change, 0, 8, 40)), fit_until=day(6), num_classes=1)
    assert result.changepoints == [day(change)] and raised(result) == [alarm]
    assert result.explain(0)["clear"].any()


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


def streaks(shape, kept, rng):
    """AR(1) along the first axis, with a variance of one."""
    shocks = rng.normal(0, np.sqrt(1 - kept**2), (shape[0] + 50, *shape[1:]))
    return signal.lfilter([1], [1, -kept], shocks, axis=0)[50:]


def test_the_correlation_of_streaks_under_noise_is_found_despite_gaps():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4000, 2))
    values = noise + streaks(noise.shape, 0.7, rng) * [1, 0]
    values[rng.uniform(size=values.shape) < 0.3] = np.nan
    found = autocorrelation(values, 4)
    assert_allclose(found.T, [[1, *0.5 * 0.7 ** np.arange(1, 4)], [1, 0, 0, 0]], atol=0.03)
    # Only the day before yesterday was seen, so this is a regression on it.
    weights, variance = forecast(found, np.array([[False], [True], [False]]).repeat(2, axis=1))
    assert_allclose(weights, found[2] * [[0], [1], [0]])
    assert_allclose(variance, 1 - found[2] ** 2)


def test_scores_add_up_as_independent_ones_when_noise_hides_the_streaks():
    level = np.exp(0.2 * streaks((3000,), 0.7, np.random.default_rng(0)))
    days = cpd.to_days(walker(3000, level=level), counts=["steps"])
    baseline = Baseline.fit(days)
    z = [baseline.score(days.take(slice(t + 1)))[0] for t in range(3000)]
    assert 0.8 < np.convolve(z, np.ones(15), "valid").var() / 15 < 1.2


def test_an_explanations_interval_holds_when_days_come_in_streaks():
    rng, clear = np.random.default_rng(0), []
    for _ in range(400):
        values = {"pulse": streaks((84, 1), 0.7, rng) + rng.normal(size=(84, 1))}
        days = cpd.Days(pd.date_range(day(0), periods=84), values, {"pulse": "real"}, np.zeros(1))
        clear.append(compare(days.take(slice(56)), days.take(slice(56, None)))["clear"][0])
    assert np.mean(clear) < 0.14


@pytest.mark.parametrize("rate", [1, 4])
def test_the_threshold_gives_the_rate_on_fresh_days(rate):
    rng, odds = np.random.default_rng(0), np.array([0.4, 0.05])
    history = History(np.arange(365) % 7, rng.normal(size=(365, 2)), np.ones((365, 1)))
    threshold = Bootstrap(history, odds, None, 100.0, 29, 0).threshold(rate)
    # The time to a first alarm is nearly exponential, so its rate is alarms over days at risk.
    evidence, waiting, at_risk = (
        Evidence.start(None, np.ones((0, 300, 1)), odds),
        np.ones(300, bool),
        0,
    )
    for scores in rng.normal(size=(200, 300, 2)).clip(-2.5, 2.5):
        evidence, at_risk = evidence.after(None, scores, None, 29)[0], at_risk + waiting.sum()
        waiting &= evidence.alarm_odds(100.0) < threshold
    assert 0.6 * rate < 365 * np.sum(~waiting) / at_risk < 1.3 * rate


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


def test_an_explanation_is_the_observed_means_with_welchs_interval(fall):
    table = fall.explain(fall.alarms[0]).set_index(["measure", "time_of_day"])
    steps = fall.days.values["steps"]
    for label, hours in [("all day", slice(24)), ("06:00-12:00", slice(6, 12))]:
        old, new = steps[24:80, hours].sum(axis=1), steps[80:108, hours].sum(axis=1)
        row, welch = table.loc["total", label], stats.ttest_ind(new, old, equal_var=False)
        assert_allclose(row[["before", "after"]].tolist(), [old.mean(), new.mean()])
        # The errors also allow for the little correlation that these days show by chance.
        assert_allclose(row[["lower", "upper"]].tolist(), welch.confidence_interval(), rtol=0.02)
        assert row["after_error"] == pytest.approx(stats.sem(new), rel=0.1) and row["clear"]
    middle = stats.circmean(np.repeat(np.arange(24) + 0.5, steps[24:80].sum(0).astype(int)), 24)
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
    for copy, result in zip(loaded, [fall, *plain], strict=True):
        assert copy.alarms == result.alarms != () and copy.index.equals(result.index)
        assert copy.change_probability().equals(result.change_probability())
    assert loaded[0].explain(0).equals(fall.explain(0))
    assert loaded[0].probabilities.equals(fall.probabilities)


@pytest.mark.parametrize("shared", [False, True])
def test_a_cohort_is_each_person_alone_with_pooled_scores(fall, shared, tmp_path):
    frames = {"Ana": walker(level=after(80, 1, 0.2)), "Bo": walker(seed=1, late=5)}
    table = pd.concat(frames, names=["person", "time"])
    cohort = detect(table if shared else table.reset_index(0), by="person", shared_profiles=shared)
    assert list(cohort) == ["Ana", "Bo"] and cohort.alarms["person"].tolist() == ["Ana"]
    assert (cohort["Ana"].profiles is cohort["Bo"].profiles) == shared
    assert cohort["Ana"].profiles.num_classes == 1 + shared and cohort.silences.empty
    assert shared or cohort["Ana"].alarms == fall.alarms
    assert cohort.score({"Ana": [day(80)], "Bo": "2024-04-01"}) == (0.5, 2, 0)

    roc = cohort.roc(pd.Series({"Ana": day(85)}))
    chances = {name: result.change_probability() for name, result in cohort.items()}
    warned = chances["Ana"][day(79) : day(85)]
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
