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

X = np.arange(4.0)[:, None]
Y = pd.DataFrame({"alive": [True, False, None, False], "t": [1, 2, np.nan, 4], "ill": [0, 1, 1, 0]})
ENCODED = [[1, 0, 1], [2, 1, 0], [np.nan, 1, np.nan], [4, 0, 0]]


def outputs():
    return {"t": lk.Censored(lk.Weibull(), right="alive"), "ill": lk.Bernoulli()}


@pytest.fixture(scope="module")
def model():
    return gh.HeterogeneousSVGP.from_data(X, Y, outputs(), num_inducing=3)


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
    listed = list(outputs().values())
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
        (lambda: gh.HeterogeneousLikelihood(outputs() | {"alive": lk.Bernoulli()}), "both an out"),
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
        gh.HeterogeneousSVGP.from_data(X, Y.assign(alive=True), outputs(), num_inducing=3)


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
def test_a_constant_fit_is_scipys(family):
    y = 3 * np.random.default_rng(0).weibull(1.7, 300)
    low, high = y < 1, y > 3.5
    data = stats.CensoredData(y[~low & ~high], left=[1] * low.sum(), right=[3.5] * high.sum())
    inner, reference, options = {
        "Weibull": (lk.Weibull(), stats.weibull_min, {"floc": 0}),
        "Gamma": (lk.Gamma(), stats.gamma, {"floc": 0}),
        "stock Gaussian": (gpflow.likelihoods.Gaussian(), stats.norm, {}),
    }[family]
    likelihood = lk.Censored(inner, left="low", right="high")
    # A stock model whose only freedom is a constant for each function.
    J, rows = likelihood.latent_dim, np.zeros((300, 1))
    kernel, mean = gpflow.kernels.Constant(1e-10), gpflow.functions.Constant(np.zeros(J))
    model = gpflow.models.SVGP(kernel, likelihood, rows[:1], mean_function=mean, num_latent_gps=J)
    gpflow.set_trainable([kernel, model.inducing_variable], False)
    gh.fit(model, (rows, np.column_stack([y.clip(1, 3.5), low, high])), progress=False)
    found = lk.Predictive(likelihood, rows[:1], [mean.c.numpy()], np.zeros((1, J, J)))
    expected = reference(*reference.fit(data, **options))
    assert_allclose(found.quantile([0.2, 0.9])[:, 0], expected.ppf([0.2, 0.9]), rtol=5e-3)


def lifetimes(rows, seed):
    """Half of the times are cut short, so a fit that ignored the flags would be far too low."""
    rng = np.random.default_rng(seed)
    x, end = rng.uniform(0, 4, rows), rng.uniform(0.2, 2, rows)
    t = np.exp(np.sin(x)) * rng.weibull(2, rows)
    Y = pd.DataFrame({"t": np.minimum(t, end), "alive": t > end, "ill": rng.random(rows) < x / 4})
    Y.loc[::9, "t"] = np.nan
    return pd.DataFrame({"x": x, "ward": rng.choice(list("abcdef"), rows)}), Y


def assert_uncensored(model, tolerance=0.17):
    X = lifetimes(50, 9)[0]
    median = model.predict_outputs(X)["t"].quantile(0.5)
    assert np.mean(np.abs(np.log(median / np.log(2) ** 0.5) - np.sin(X["x"]))) < tolerance


def build(X, Y, cls=gh.HeterogeneousSVGP, **options):
    return cls.from_data(X, Y, outputs(), num_inducing=10, **options)


@pytest.fixture(scope="module")
def fitted():
    model = build(*lifetimes(600, 0), groups="ward", detail=["x"])
    gh.fit(model, lifetimes(600, 0), progress=False)
    return model


def test_a_fit_with_detail_and_groups_predicts_the_uncensored_value(fitted, tmp_path):
    assert_uncensored(fitted)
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


def test_minibatches_from_a_dataset():
    model = build(*lifetimes(600, 0))
    dataset = tf.data.Dataset.from_tensor_slices(model.encode(*lifetimes(600, 0)))
    gh.fit(model, dataset, batch_size=100, max_steps=300, progress=False)
    assert_uncensored(model)


def test_a_stream():
    stream = build(*lifetimes(200, 0), gh.ContinualSVGP)
    for seed in range(3):
        report = stream.update(lifetimes(200, seed))
    assert report.log_density.shape == (200, 2)
    assert_uncensored(stream)


def test_a_stream_goes_on_from_a_model_with_local_latents(fitted):
    stream = gh.ContinualSVGP.from_model(fitted, num_site_points=30)
    stream.update(lifetimes(100, 3), filtering=True)
    assert_uncensored(stream)


def test_modules_merge():
    modules = gh.fit_modules([lifetimes(300, seed) for seed in range(2)], build, progress=False)
    ensemble = gh.EnsembleSVGP(modules)
    gh.fit(ensemble, progress=False)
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
