import gpflow
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.formula.api import mixedlm, ols

import gpflow_hetero as gh
from gpflow_hetero import plotting
from tests.fitting import fit, fit_briefly, fitted
from tests.plain import PLAIN, PLAIN_STREAM

Z90 = stats.norm.ppf(0.95)


def test_a_clear_effect_is_near_the_change_in_the_average_prediction(shop_model, shop_train):
    X = shop_train[0]
    effects = gh.effect(shop_model, X, "x", values=[1.0, 7.5], reference=4)
    assert list(effects.index) == [1, 4, 7.5]
    assert list(effects["price"]) == ["mean", "effect", "lower", "upper"]
    assert list(effects.columns.unique(0))[2:4] == ["visits", "colour=red"]
    means, found, upper = (effects.xs(c, axis=1, level=1) for c in ("mean", "effect", "upper"))
    assert_allclose(found, means - means.iloc[1], atol=1e-9)
    plain = np.array([np.mean(shop_model.predict_y(X.assign(x=x))[0], 0) for x in effects.index])
    assert np.all(np.abs(found - (plain - plain[1])) <= upper - found + 1e-9)


def test_labels_are_contrasts_whose_interval_holds_the_truth(shop_model, shop_train):
    price = gh.effect(shop_model, shop_train[0], "region")["price"]
    assert list(price.index) == ["north", "south"] and not price.loc["north"][1:].any()
    assert price["lower"]["south"] < -5 < price["upper"]["south"] < price["lower"]["south"] + 1.5


@pytest.mark.parametrize("rows", [20, 400])
def test_the_interval_is_that_of_an_exact_gp(rows):
    """With 400 rows, the draws are made at only some of them."""
    rng = np.random.default_rng(0)
    X, others = rng.normal(size=(25, 2)), rng.normal(size=(rows, 2))
    kernel = gpflow.kernels.Matern32(lengthscales=[1.0, 0.3])
    model = gpflow.models.GPR((X, np.sin(X[:, :1]) * X[:, 1:]), kernel, noise_variance=0.1)
    found = gh.effect(model, others, 0, values=np.linspace(-1, 1, 9), reference=-1)["y0"].loc[1.0]

    points = np.vstack([np.column_stack([np.full(rows, x), others[:, 1]]) for x in (1, -1)])
    mean, cov = model.predict_f(points, full_cov=True)
    weights = np.repeat([1, -1], rows) / rows
    assert found["effect"] == pytest.approx(weights @ mean.numpy()[:, 0], abs=1e-4)
    width = 2 * Z90 * np.sqrt(weights @ cov.numpy()[0] @ weights)
    assert found["upper"] - found["lower"] == pytest.approx(width, rel=0.12)


def test_an_effect_between_groups_is_as_uncertain_as_a_mixed_models(trial, trial_model):
    table = trial[0].join(trial[1])
    theirs = mixedlm("score ~ dose + arm", table, groups="patient").fit().conf_int(0.1)
    ours = gh.effect(trial_model, trial[0], "arm")["score"].loc["treated"]
    low, high = theirs.loc["arm[T.treated]"]
    assert ours["upper"] - ours["lower"] == pytest.approx(high - low, rel=0.15)
    assert low < ours["effect"] < high

    dose = gh.effect(trial_model, trial[0], "dose", values=[1], reference=-1)["score"].loc[1]
    assert dose["upper"] - dose["lower"] < 2.5 * np.ptp(2 * theirs.loc["dose"].to_numpy())


def test_a_model_that_holds_no_rows_warns_of_rows_of_other_groups(trial):
    model = fitted(*trial, groups="patient", detail=False, steps=1)
    with pytest.warns(UserWarning, match="only 2 of the model's 40 groups"):
        gh.effect(model, trial[0][:12], "dose")


def test_a_date_follows_its_season():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=84)})
    y = 10.0 * (days["day"].dt.dayofweek >= 5) + np.random.default_rng(0).normal(size=84)
    effects = gh.effect(fitted(days, y.rename("y")), days, "day", reference="2024-01-03")["y"]
    assert effects.index.equals(pd.DatetimeIndex(days["day"]))
    assert_allclose(effects["effect"], 10.0 * (effects.index.dayofweek >= 5), atol=1.5)


def test_gaps_in_the_rows_are_filled(shop_model, shop_train):
    X = shop_train[0]
    gappy = X.assign(x=X["x"].mask(X.index % 10 == 0), region=X["region"].mask(X.index % 7 == 0))
    whole, found = (gh.effect(shop_model, each, "region")["price"] for each in (X, gappy))
    assert_allclose(found["effect"], whole["effect"], atol=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": "age"}, "not a column of X"),
        ({"input": "patient"}, "group_effects"),
        ({"input": "arm", "reference": "placebo"}, "unknown label 'placebo'"),
        ({"input": "dose", "values": np.arange(500)}, "takes 400 at a time"),
        ({"input": "arm", "scale": "risk"}, "scale must be one of"),
        ({"input": "arm", "scale": "odds"}, "for outputs of classes"),
        ({"input": "arm", "scale": "hazard"}, "times to an event"),
        ({"input": "arm", "by": "dose"}, "240 subgroups"),
        ({"input": "arm", "by": np.arange(240) % 2}, "cannot tell the subgroups"),
        ({"input": "arm", "weights": -np.ones(240)}, "zero or more"),
        ({"input": "dose", "level": 90}, "must be a probability"),
    ],
)
def test_bad_arguments_are_named(trial, trial_model, arguments, message):
    with pytest.raises(ValueError, match=message):
        gh.effect(trial_model, trial[0], **arguments)


def test_the_plot_draws_the_table(trial, trial_model):
    curve, contrast = (gh.effect(trial_model, trial[0], name) for name in ("dose", "arm"))
    assert_allclose(
        plotting.plot_effect(curve, "score").lines[1].get_ydata(), curve["score", "effect"]
    )
    (ax,) = plotting.plot_effect(contrast)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["control", "treated"]
    bar = ax.collections[0].get_segments()[1][:, 0]
    assert_allclose(bar, contrast["score"].loc["treated", ["lower", "upper"]])
    plt.close("all")


def faint_trial(seed):
    """Forty patients with two visits each, and a treatment that the fit can barely see."""
    rng, patient = np.random.default_rng(seed), np.repeat(np.arange(40), 2)
    table = pd.DataFrame({"patient": patient, "arm": np.where(patient % 2, "b", "a")})
    table["age"] = rng.normal(50, 10, 40)[patient]
    return table.assign(y=0.5 * (patient % 2) + rng.normal(size=40)[patient] + rng.normal(size=80))


@pytest.mark.parametrize("groups", ["patient", None])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_weak_effect_is_not_shrunk_to_a_confident_zero(groups, seed):
    table = faint_trial(seed)
    X = table[["arm", "age", "patient"][: 3 if groups else 2]]
    found = gh.effect(fitted(X, table["y"], groups=groups), X, "arm")["y"].loc["b"]
    formula = "y ~ arm + age"
    theirs = (mixedlm(formula, table, groups=groups) if groups else ols(formula, table)).fit()
    estimate, error = theirs.params["arm[T.b]"], theirs.bse["arm[T.b]"]
    assert found["effect"] == pytest.approx(estimate, abs=0.3 * error)
    assert found["upper"] - found["effect"] == pytest.approx(Z90 * error, rel=0.2)


def test_a_bend_that_the_kernel_cannot_follow_is_recovered(rng):
    x, values = rng.normal(size=200), np.array([-1.5, -0.75, 0.75, 1.5])
    data = x, rng.normal(0.5 * np.sin(2 * x), 0.7)
    model = gh.HeterogeneousSVGP.from_data(*data, kernels=[gpflow.kernels.Linear()])
    gpflow.set_trainable(
        [model.kernel, model.likelihood, model.mean_function, model.inducing_variable], False
    )
    assert fit_briefly(model, data).converged
    found = gh.effect(model, x, 0, values=values, reference=0.0)["y0"].loc[values]
    true = 0.5 * np.sin(2 * values)
    plain = model.predict_f(np.r_[values, 0.0])[0].numpy()[:, 0]
    assert np.abs(plain[:-1] - plain[-1] - true).max() > 0.35
    assert np.corrcoef(found["effect"], true)[0, 1] > 0.9


def test_ensembles_streams_and_files_undo_the_shrinkage_too(tmp_path):
    table = faint_trial(3)
    data = table[["arm", "age"]], table["y"]
    model, stream = fitted(*data, **PLAIN), gh.ContinualSVGP.from_data(*data, **PLAIN_STREAM)
    stream.update(data)
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(model, data, min_rows=1)])
    fit(ensemble)
    gh.save(model, tmp_path / "model.gph")
    expected = ols("y ~ arm + age", table).fit().params["arm[T.b]"]
    for each in (stream, ensemble, gh.load(tmp_path / "model.gph")):
        found = gh.effect(each, data[0], "arm")["y"].loc["b"]
        plain = [each.predict_f(data[0].assign(arm=arm))[0] for arm in "ab"]
        assert abs(np.mean(plain[1] - plain[0]) - expected) > 0.1
        assert found["effect"] == pytest.approx(expected, abs=0.1)


def test_pooled_modules_keep_an_effect():
    table = faint_trial(6)
    data = table[["arm", "age"]], table["y"]
    fit(ensemble := gh.EnsembleSVGP([gh.GPModule.from_model(fitted(*data, **PLAIN), data)]))
    found = gh.effect(ensemble, data[0], "arm")["y"].loc["b", "effect"]
    assert found == pytest.approx(ols("y ~ arm + age", table).fit().params["arm[T.b]"], abs=0.1)


def test_groups_that_never_observed_an_output_do_not_narrow_its_interval():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X = pd.DataFrame({"patient": patient, "arm": np.where(patient % 2, "treated", "control")})
    y = 8.0 * (patient % 2) + 2 * rng.normal(size=60)[patient] + rng.normal(size=240)
    Y = pd.DataFrame({"rare": np.where(patient < 16, y, np.nan), "other": rng.normal(size=240)})
    ours = gh.effect(fitted(X, Y, groups="patient"), X, "arm")["rare"].loc["treated"]
    theirs = mixedlm("rare ~ arm", X.join(Y).dropna(), groups="patient").fit().conf_int(0.1)
    low, high = theirs.loc["arm[T.treated]"]
    assert ours["upper"] - ours["lower"] == pytest.approx(high - low, rel=0.15)


def test_in_float32_a_value_that_is_the_reference_comes_once():
    X = np.array([[-0.3], [0.1], [0.7]])
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        found = gh.effect(gh.HeterogeneousSVGP.from_data(X, X), X, 0, values=[0.1, 0.7])
    assert_allclose(found.index, [0.1, 0.7], rtol=1e-6)


def test_an_output_that_few_groups_observed_keeps_its_effect():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X = pd.DataFrame({"patient": patient, "arm": np.where(patient % 2, "treated", "control")})
    y = 3.0 * (patient % 2) + 2 * rng.normal(size=60)[patient] + rng.normal(size=240)
    Y = pd.DataFrame({"rare": np.where(patient < 14, y, np.nan), "other": rng.normal(size=240)})
    ours = gh.effect(fitted(X, Y, groups="patient"), X, "arm")["rare"].loc["treated"]
    theirs = mixedlm("rare ~ arm", X.join(Y).dropna(), groups="patient").fit()
    assert ours["effect"] == pytest.approx(theirs.params.iloc[1], abs=0.5 * theirs.bse.iloc[1])


def test_an_ensemble_knows_an_effect_only_as_well_as_its_patients_allow(trial, trial_model):
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(trial_model, trial)])
    gh.fit(ensemble, progress=False)
    ours, theirs = (gh.effect(each, trial[0], "arm").iloc[1] for each in (ensemble, trial_model))
    name = ours.index[0][0]
    widths = [each[name, "upper"] - each[name, "lower"] for each in (ours, theirs)]
    assert widths[0] == pytest.approx(widths[1], rel=0.3)


def test_an_ensemble_of_sites_says_that_it_has_no_groups(trial, trial_model):
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(trial_model, sites="plain")])
    with pytest.warns(UserWarning, match="only the variance between its groups"):
        gh.effect(ensemble, trial[0], "arm")
