"""Censored outputs in tables and models."""

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero import plotting
from gpflow_hetero.training.preparation import prepare
from tests.likelihoods.tables import lifetime_model, lifetime_outputs, lifetimes, median_errors

X = np.arange(4.0)[:, None]
Y = pd.DataFrame({"alive": [True, False, None, False], "t": [1, 2, np.nan, 4], "ill": [0, 1, 1, 0]})
ENCODED = [[1, 0, 1], [2, 1, 0], [np.nan, 1, np.nan], [4, 0, 0]]


@pytest.fixture(scope="module")
def model():
    return gh.HeterogeneousSVGP.from_data(X, Y, lifetime_outputs(), num_inducing=3)


@pytest.mark.parametrize("dtype", [object, "boolean", "Int64", float, "category"])
def test_flags_follow_the_outputs_however_they_are_held(model, dtype):
    table = Y.assign(alive=Y["alive"].astype("boolean").astype(dtype))
    encoded = model.encode(X, table)[1]
    assert_array_equal(encoded, ENCODED)
    assert_array_equal(model.encode(X, encoded)[1], ENCODED)
    assert_array_equal(model.likelihood.censoring(encoded), [[1, 0], [0, 0], [0, 0], [0, 0]])
    assert model.output_names == list(model.predict_outputs(X)) == ["t", "ill"]


@pytest.mark.parametrize("table", [Y, np.array(ENCODED)], ids=["frame", "array"])
def test_a_list_of_outputs_skips_the_flags(table):
    listed = list(lifetime_outputs().values())
    built = gh.HeterogeneousSVGP.from_data(X, table, listed, num_inducing=3)
    likelihood = gh.HeterogeneousLikelihood(listed)
    by_hand = gh.HeterogeneousSVGP(built.kernel, likelihood, built.inducing_variable)
    for each in (built, by_hand):
        assert_array_equal(each.encode(X, table)[1], ENCODED)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (Y.assign(alive=[1, 2, 2, 1]), "flag 'alive' holds 2 at row 1"),
        (Y.assign(alive=["yes", "no", "no", "no"]), "flag 'alive' holds 'yes' at row 0"),
        (Y.assign(alive=[1, None, 0, 0]), "flag 'alive' holds nan at row 1, where a value"),
        (Y.drop(columns="alive"), "no column 'alive'"),
        (np.array(ENCODED)[:, :2], "3 are expected: 't', 'ill', 'alive'"),
    ],
)
def test_unclear_flags_are_refused(model, table, message):
    with pytest.raises(ValueError, match=message):
        gh.evaluate(model, (X, table))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lk.Censored(lk.Weibull()), "needs left=, right= or both"),
        (lambda: lk.Censored(lk.Weibull(), left=0.5), "take the name of a column"),
        (lambda: lk.Censored(lk.Categorical(3), left="a"), "Categorical has no differentiable"),
        (lambda: lk.Hurdle(lk.Censored(lk.Gamma(), left="a")), "censored already"),
        (
            lambda: gh.HeterogeneousLikelihood(lifetime_outputs() | {"alive": lk.Bernoulli()}),
            "both an out",
        ),
    ],
)
def test_what_cannot_be_censored_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_flags_that_contradict_or_leave_nothing_exact_are_reported():
    both = {"t": lk.Censored(lk.Gaussian(), left="ill", right="alive")}
    with pytest.raises(ValueError, match="Output 't': row 1 has both flags"):
        gh.HeterogeneousSVGP.from_data(X, Y.assign(alive=True), both)
    with pytest.warns(UserWarning, match="Every value of 't' is censored"):
        gh.HeterogeneousSVGP.from_data(X, Y.assign(alive=True), lifetime_outputs(), num_inducing=3)


def test_a_traced_loss_takes_flags_and_does_not_pass_over_a_bad_one(model):
    loss, encoded = tf.function(model.training_loss), np.array(ENCODED)
    assert_allclose(loss((tf.constant(X), tf.constant(encoded))), model.training_loss((X, Y)))
    encoded[0, 2] = 2
    assert np.isnan(loss((tf.constant(X), tf.constant(encoded))))


def test_a_subclass_with_another_density_does_not_inherit_the_tails():
    class Wider(lk.Gaussian):
        def _log_density(self, X, F, y):
            return super()._log_density(X, F / 2, y / 2) - np.log(2)

    with pytest.raises(ValueError, match="defining _log_tail"):
        lk.Censored(Wider(), left="low")


@pytest.mark.parametrize("family", ["Weibull", "Gamma", "stock Gaussian"])
def test_the_bound_is_level_at_scipys_fit(family):
    y = 3 * np.random.default_rng(0).weibull(1.7, 300)
    low, high = y < 1, y > 3.5
    data = stats.CensoredData(y[~low & ~high], left=[1] * low.sum(), right=[3.5] * high.sum())
    if family == "Weibull":
        shape, _, scale = stats.weibull_min.fit(data, floc=0)
        inner, f = lk.Weibull(shape), np.log([scale])
    elif family == "Gamma":
        shape, _, scale = stats.gamma.fit(data, floc=0)
        inner, f = lk.Gamma(), np.log([shape, 1 / scale])
    else:
        centre, scale = stats.norm.fit(data)
        inner, f = gpflow.likelihoods.Gaussian(scale**2), [centre]
    likelihood, f = lk.Censored(inner, left="low", right="high"), tf.Variable(f, dtype=tf.float64)
    Y, zeros = np.column_stack([y.clip(1, 3.5), low, high]), np.zeros((300, len(f.numpy())))
    with tf.GradientTape() as tape:
        bound = tf.reduce_mean(likelihood.variational_expectations(zeros, f + zeros, zeros, Y))
    for slope in tape.gradient(bound, [f, *likelihood.trainable_variables]):
        assert_allclose(slope, 0, atol=1e-3)


def assert_uncensored(model):
    """After one step. Taking the limits for exact values gives a mean error of −0.2."""
    assert -0.05 < np.mean(median_errors(model)) < 0.25


@pytest.fixture(scope="module")
def fitted():
    model = lifetime_model(*lifetimes(600, 0), groups="ward", detail=["x"])
    gh.fit(model, lifetimes(600, 0), progress=False)
    return model


def test_a_fit_with_detail_and_groups_predicts_the_uncensored_value(fitted, tmp_path):
    assert np.mean(np.abs(median_errors(fitted))) < 0.17
    gh.save(fitted, tmp_path / "model")
    test = lifetimes(40, 1)
    expected = fitted.predict_log_density(test)
    assert_allclose(gh.load(tmp_path / "model").predict_log_density(test), expected)


def test_scores_and_plots_respect_the_censoring(fitted):
    X, Y = lifetimes(200, 1)
    time = fitted.predict_outputs(X)["t"]
    expected = np.where(Y["alive"], np.log1p(-time.cdf(Y["t"])), time.log_prob(Y["t"]))
    found = fitted.predict_log_density((X, Y.assign(ill=np.nan)))
    assert_allclose(found, np.nan_to_num(expected), atol=1e-4)
    scores = gh.evaluate(fitted, (X, Y)).loc["t"]
    assert_allclose(scores["nlpd"], -np.nanmean(expected), atol=1e-4)
    assert scores[["rmse", "mae", "coverage90"]].isna().all()

    levels, covered = plotting.plot_calibration(fitted, (X, Y)).lines[0].get_data()
    assert_allclose(covered, levels, atol=0.1)
    ax = plotting.plot_output(fitted, "t", (X, Y), along="x")
    (limits,) = [line for line in ax.lines if line.get_marker() == "^"]
    assert len(limits.get_xdata()) == (Y["alive"] & Y["t"].notna()).sum()


def test_a_dataset_keeps_the_flags_with_their_rows(model):
    dataset = tf.data.Dataset.from_tensor_slices(model.encode(X, Y))
    assert_array_equal(prepare(model, dataset).batch.Y, ENCODED)


@pytest.mark.filterwarnings("ignore::gpflow_hetero.FitWarning")
def test_a_stream_and_a_merge_keep_the_censoring(eager):
    stream = lifetime_model(*lifetimes(200, 0), gh.ContinualSVGP)
    report = stream.update(lifetimes(300, 0), max_steps=1)
    assert report.log_density.shape == (300, 2)
    assert_uncensored(stream)
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(stream)])
    gh.fit(ensemble, max_steps=1, progress=False)
    assert_uncensored(ensemble)
    assert np.isfinite(gh.evaluate(ensemble, lifetimes(50, 5))["nlpd"]).all()


@pytest.mark.parametrize(
    ("flag", "values", "message"),
    [
        ("Event", [1.0, 2, 3, 4], "suggests the opposite"),
        ("low", [np.nan, 2, 3, 4], "Put the limit"),
    ],
)
def test_a_flag_that_is_probably_a_slip_is_questioned(flag, values, message):
    table = pd.DataFrame({"t": values, flag: [True, False, False, False]})
    with pytest.warns(UserWarning, match=message):
        gh.HeterogeneousSVGP.from_data(X, table, {"t": lk.Censored(lk.Weibull(), right=flag)})


def test_durations_are_read_in_days(model):
    durations = Y.assign(t=pd.to_timedelta(Y["t"], "D"))
    assert_array_equal(model.encode(X, durations)[1], ENCODED)


def test_one_row_gives_its_whole_curve(model):
    one = model.predict_outputs(X[:1])["t"]
    assert_allclose(one.cdf([1, 2, 5]), [one.cdf(t)[0] for t in (1, 2, 5)])
