"""A weight multiplies its row's log likelihood, wherever rows are taken."""

import gpflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.sklearn import GPRegressor
from tests.fitting import fit, fit_briefly, small
from tests.plain import PLAIN_STREAM


@pytest.fixture(scope="module")
def survey():
    """The rows of weight four lie one higher, which no input tells."""
    rng, is_heavy = np.random.default_rng(0), np.arange(240) % 2
    X = pd.DataFrame({"x": rng.normal(size=240)})
    return X, (X["x"] + is_heavy + rng.normal(size=240)).to_frame("y"), 1.0 + 3 * is_heavy


def assert_weighted(model, survey):
    X, Y, w = survey
    wanted, found = np.average(Y["y"] - X["x"], weights=w), model.predict_y(X)[0][:, 0] - X["x"]
    assert wanted > np.mean(Y["y"] - X["x"]) + 0.2
    assert np.mean(found) == pytest.approx(wanted, abs=0.08)


def frozen(kind, likelihood):
    kernel, Z = gpflow.kernels.Matern32(), np.linspace(-2, 2, 6)[:, None]
    model = kind(kernel, likelihood(), Z)
    gpflow.set_trainable([model.kernel, model.likelihood, model.inducing_variable], False)
    return model


@pytest.mark.parametrize("kind", [gh.HeterogeneousSVGP, gh.ContinualSVGP, gpflow.models.SVGP])
def test_whole_weights_are_repeated_rows(kind, rng):
    X, w = rng.normal(size=(30, 1)), rng.integers(0, 4, 30)
    Y = rng.poisson(np.exp(X)) * 1.0
    found = []
    for data, weights in ((X, Y), w), ((X.repeat(w, 0), Y.repeat(w, 0)), None):
        model = frozen(kind, gpflow.likelihoods.Poisson)
        if kind is gh.ContinualSVGP:
            model.update(data, weights=weights, filtering=True)
        else:
            fit(model, data, weights=weights)
        found.append(model.predict_f(X))
    assert_allclose(*found, atol=2e-3)


def test_a_default_model_and_its_module_follow_the_weights(survey, round_trip):
    X, Y, w = survey
    model = gh.HeterogeneousSVGP.from_data(X, Y)
    fit(model, (X.assign(w=w), Y), weights="w")
    assert_weighted(model, survey)
    for module in (
        gh.GPModule.from_model(round_trip(model), (X, Y)),
        gh.GPModule.from_model(model, min_rows=1),
    ):
        assert_weighted(gh.EnsembleSVGP([round_trip(module)]), survey)


@pytest.mark.parametrize("options", [{}, PLAIN_STREAM])
def test_a_stream_follows_the_weights(survey, options):
    X, Y, w = survey
    stream = gh.ContinualSVGP.from_data(X, Y, [lk.Gaussian()], **options)
    for rows in slice(120), slice(120, None):
        stream.update((X[rows], Y[rows]), weights=w[rows])
    assert_weighted(stream, survey)
    assert stream.as_sparse_gp().counts() == [w.sum()]


def test_a_heavy_row_is_not_taken_for_a_crowd_in_a_module(survey):
    X, Y, _ = survey
    stream = gh.ContinualSVGP.from_data(X, Y, [lk.Gaussian()], **PLAIN_STREAM)
    stream.update((X[:3], Y[:3]), weights=[50, 50, 50])
    with pytest.raises(ValueError, match="too few rows"):
        gh.GPModule.from_model(stream)


def test_fit_modules_and_scikit_learn_take_them(survey):
    X, Y, w = survey
    modules = gh.fit_modules(
        [(X, Y.assign(w=w))], gh.HeterogeneousSVGP.from_data, weights="w", progress=False
    )
    assert modules[0].output_names == ["y"]
    assert_weighted(gh.EnsembleSVGP(modules), survey)
    assert_weighted(GPRegressor().fit(X, Y["y"], sample_weight=w).model_, survey)


def test_a_surveys_weights_are_scaled_to_its_rows(survey):
    X, Y, w = survey
    model = gh.HeterogeneousSVGP.from_data(X, Y)
    with pytest.warns(gh.DataWarning, match="average 2,500.*sampling weights"):
        fit(model, (X, Y), weights=1000 * w)
    assert_weighted(model, survey)
    assert_allclose(model.cells.weight, w / w.mean())


def test_a_tally_gives_the_odds_ratio_of_its_people():
    cells = pd.MultiIndex.from_product([list("abc"), [0, 1], [0, 1]], names=["town", "arm", "y"])
    table = cells.to_frame(index=False).assign(n=[90, 10, 80, 20, 60, 40, 45, 55, 30, 30, 20, 40])
    model = gh.HeterogeneousSVGP.from_data(table[["town", "arm"]], table[["y"]])
    fit(model, (table, table), weights="n")
    found = gh.effect(model, None, "arm", scale="odds")["y"].loc[1, ["lower", "upper"]]
    peer = sm.GLM.from_formula(
        "y ~ town + arm", table, family=sm.families.Binomial(), freq_weights=table["n"]
    )
    assert_allclose(np.log(found), peer.fit().conf_int(0.1).loc["arm"], atol=0.04)


def test_a_survey_of_labels_is_no_tally(rng):
    X, y = pd.DataFrame({"town": rng.choice(list("abc"), 60)}), rng.random(60) < 0.5
    with pytest.warns(gh.DataWarning, match="sampling weights"):
        fit_briefly(gh.HeterogeneousSVGP.from_data(X, y), (X, y), weights=np.arange(60) + 100)


def test_a_module_keeps_the_total_weight_and_no_lone_one(survey):
    X, Y, _ = survey
    w = np.r_[400, np.ones(239)]
    fit_briefly(model := gh.HeterogeneousSVGP.from_data(X, Y), (X, Y), weights=w)
    drawn = gh.EnsembleSVGP([gh.GPModule.from_model(model)]).held_rows.weight.numpy()
    assert drawn.sum() == pytest.approx(w.sum(), rel=0.02) and np.sum(drawn > 1) >= 5
    with pytest.raises(ValueError, match="fitted with weights"):
        gh.GPModule.from_model(model, (X[:100], Y[:100]))


def test_rows_of_no_weight_are_not_there(survey):
    X, Y, _ = survey
    spoilt, kept = Y.assign(y=Y["y"] + 50 * (X.index < 40)), X.index >= 40
    one, other = small(X, spoilt), small(X[kept], Y[kept])
    fit_briefly(one, (pl.from_pandas(X), pl.from_pandas(spoilt)), weights=kept)
    fit_briefly(other, (X[kept], Y[kept]))
    assert_allclose(one.predict_y(X), other.predict_y(X), rtol=0.02, atol=0.02)


def test_scores_are_weighted_means(shop_model, shop_test):
    X, Y = shop_test
    w = np.arange(len(X)) % 3
    repeated = gh.evaluate(shop_model, (X.loc[X.index.repeat(w)], Y.loc[Y.index.repeat(w)]))
    found = gh.evaluate(shop_model, (X, Y.assign(w=w)), weights="w")
    assert_allclose(found.iloc[:, 1:], repeated.iloc[:, 1:], rtol=1e-6)
    assert (found["n"] == np.count_nonzero(w)).all()
    repeated = gh.importance(shop_model, (X.loc[X.index.repeat(w)], Y.loc[Y.index.repeat(w)]))
    found = gh.importance(shop_model, shop_test, weights=w)
    assert_allclose(found.iloc[:, :4], repeated.iloc[:, :4], atol=1e-3)


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_cross_validation_weighs_the_fits_and_the_scores(survey, eager):
    X, Y, w = survey
    w, half, options = w * (1 + (X.index < 120)), X.index < 120, {"max_steps": 1}
    found = gh.cross_validate(
        small, (X.assign(w=w), Y), 2, groups=half, weights="w", progress=False, **options
    )
    totals = []
    for own in half, ~half:
        fit(model := small(X[own], Y[own]), (X[own], Y[own]), weights=w[own], **options)
        totals.append(-w[~own] @ model.predict_log_density((X[~own], Y[~own])).numpy())
    assert found.loc["y", "nlpd"] == pytest.approx(sum(totals) / w.sum())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[1, -2, np.ones(238)], "-2.0 at row 1, but each must be a finite number, zero or"),
        (np.r_[np.nan, np.ones(239)], "nan at row 0"),
        (np.zeros(240), "all zero"),
        (np.ones(7), "weights has 7 rows"),
        ("w", "must name a column"),
    ],
)
def test_bad_weights_are_named(survey, weights, message):
    data = survey[:2]
    model, stream = small(*data), gh.ContinualSVGP.from_data(*data, **PLAIN_STREAM)
    for call in (
        lambda: fit(model, data, weights=weights),
        lambda: gh.evaluate(model, data, weights=weights),
        lambda: stream.update(data, weights=weights),
        lambda: gh.cross_validate(small, data, weights=weights),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_what_cannot_be_weighted_is_refused(survey):
    X, Y, w = (np.asarray(each) for each in survey)
    diagonal = gh.HeterogeneousSVGP(gpflow.kernels.Matern32(), lk.Gaussian(), X[:5], q_diag=True)
    with pytest.raises(ValueError, match="takes no weights"):
        fit(diagonal, (X, Y), weights=w)
    with pytest.raises(ValueError, match="as a pair"):
        fit(small(X, Y), tf.data.Dataset.from_tensor_slices((X, Y)), weights=w)
    fit_briefly(model := small(X, Y), (X, Y), weights=w)
    with pytest.raises(ValueError, match="fitted with weights"):
        gh.GPModule.from_model(model, (X, Y))
