"""Effects beside the regressions that are right for the same rows."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit, fitted
from tests.plain import PLAIN

Z90 = stats.norm.ppf(0.95)


def study(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    X["old"] = (np.arange(rows) < rows // 4) * 1
    return X.assign(treated=(rng.random(rows) < expit(X["a"])) * 1), rng


def assert_like(found, estimate, error, within=0.4):
    effect, lower, upper = found
    assert effect == pytest.approx(estimate, abs=within * error)
    assert upper - lower == pytest.approx(2 * Z90 * error, rel=0.15)


def last(effects):
    return effects["y"].iloc[-1][["effect", "lower", "upper"]].to_numpy()


@pytest.fixture(scope="module")
def uneven():
    """The old gain 1, and the others 0.5."""
    X, rng = study()
    y = (X["a"] + X["treated"] * (0.5 + 0.5 * X["old"]) + rng.normal(size=400)).rename("y")
    peer = smf.ols("y ~ b + old * (a + treated)", X.join(y)).fit()
    return X, y, fitted(X, y), peer


def test_many_weak_confounders_give_no_false_effect(rng):
    Z, noise = rng.normal(size=(400, 20)), rng.normal(size=400)
    X = pd.DataFrame(Z).add_prefix("z").assign(treated=Z.sum(1) + 2 * rng.normal(size=400) > 0)
    # Mirrored noise cancels, which leaves the bias.
    ys = [pd.Series(0.1 * Z.sum(axis=1) + sign * noise, name="y") for sign in (1, -1)]
    assert abs(np.mean([last(gh.effect(fitted(X, y), X, "treated"))[0] for y in ys])) < 0.04


def test_curved_confounding_is_adjusted_for():
    X, rng = study()
    X["treated"] = (rng.random(400) < expit(X["a"] ** 2 - 1)) * 1
    y = (X["a"] ** 2 + rng.normal(size=400)).rename("y")
    right, straight = (smf.ols(f"y ~ treated + a + {t}", X.join(y)).fit() for t in ("I(a**2)", "b"))
    assert straight.tvalues["treated"] > 5
    found = last(gh.effect(fitted(X, y), X, "treated"))
    assert_like(found, right.params["treated"], right.bse["treated"], within=0.6)


def test_subgroups_and_their_contrast_are_those_of_an_interaction(uneven):
    X, _, model, peer = uneven
    found = gh.effect(model, X, "treated", by="old")["y"]
    assert list(found.index) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    for row, columns, term in [
        ((0, 1), slice(1, 4), "treated"),
        ((1, 1), slice(1, 4), "treated + old:treated"),
        ((1, 1), slice(4, 7), "old:treated"),
    ]:
        test = peer.t_test(term)
        assert_like(found.loc[row].iloc[columns], test.effect.item(), test.sd.item())
    assert not found.loc[0].filter(like="contrast").any(axis=None)


def test_a_subgroup_may_be_given_as_rows_or_weights_or_bands(uneven):
    X, _, model, _ = uneven
    wanted, is_old = last(gh.effect(model, X, "treated", by="old")), X["old"] == 1
    assert_allclose(last(gh.effect(model, X[is_old], "treated")), wanted, atol=0.02)
    assert_allclose(last(gh.effect(model, X, "treated", weights=X["old"])), wanted, atol=0.02)
    assert_allclose(last(gh.effect(model, None, "treated", by="old")), wanted, atol=1e-4)
    banded = gh.effect(model, X, "treated", by=pd.cut(X["b"], [-9, 0.5, 9]))
    assert_allclose(last(banded), last(gh.effect(model, X[X["b"] > 0.5], "treated")), atol=0.02)


def test_subgroups_are_drawn_as_a_forest_or_as_curves(uneven):
    X, _, model, _ = uneven
    effects = gh.effect(
        model, X.assign(kind=X["old"].map({0: "$a$", 1: "b"})), "treated", by="kind"
    )
    ax = gh.plotting.plot_effect(effects, "y")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["kind $a$", "kind b"]
    assert ax.get_ylabel() == "treated: 1 vs 0"
    bars = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_allclose(bars, effects["y"].xs(1, level="treated")[["lower", "upper"]])
    curves = gh.effect(model, X, "a", values=[-1, 1], by="old")
    ax = gh.plotting.plot_effect(curves, "y")
    assert_allclose(ax.lines[2].get_ydata(), curves.loc[1]["y", "effect"])
    plt.close("all")


def test_the_treated_alone_give_the_effect_on_the_treated(uneven):
    X, _, model, _ = uneven
    found = gh.effect(model, X[X["treated"] == 1], "treated")
    assert list(found.index) == [0, 1]
    assert_allclose(last(found), last(gh.effect(model, X, "treated", by="treated")), atol=0.03)


def test_a_subgroup_that_lacks_a_treatment_has_no_effect(uneven):
    X, _, model, _ = uneven
    with pytest.warns(gh.DataWarning, match=r"No row has \(1, 0\)"):
        found = gh.effect(model, X[X["treated"] >= X["old"]], "treated", by="old")["y"]
    assert found.loc[1, "effect"].isna().all() and found.loc[0].notna().all(axis=None)


def test_small_subgroups_stay_within_reason(rng):
    X = pd.DataFrame({"s": pd.Categorical(rng.integers(30, size=400))})
    X["treated"] = np.arange(400) % 2
    y = pd.Series(rng.gamma(2, 1 + X["treated"]), name="y")
    found = gh.effect(fitted(X, y, [lk.Gamma()]), X, "treated", by="s")["y"].xs(1, level=1)
    assert found["effect"].abs().max() < y.max()
    assert np.mean((found["lower"] < 2) & (found["upper"] > 2)) >= 0.75


def test_a_skewed_outputs_effect_is_on_its_mean():
    X, rng = study()
    X["treated"] = np.arange(400) % 2
    y = np.where(X["treated"], rng.lognormal(0, 1, 400) - 1.65, rng.normal(size=400))
    peer = smf.ols("y ~ a + b + old + treated", X.assign(y=y)).fit(cov_type="HC1")
    found = last(gh.effect(fitted(X, pd.Series(y, name="y"), [lk.Gaussian()]), X, "treated"))
    assert_like(found, peer.params["treated"], peer.bse["treated"], within=0.5)


@pytest.mark.parametrize("finished", [True, False])
def test_after_a_users_own_loop(uneven, finished):
    X, y, *_ = uneven
    model = gh.HeterogeneousSVGP.from_data(X, y)
    model.kernel.W.assign(0.15 * model.kernel.W)
    data = tuple(map(tf.constant, model.encode(X, y)))
    for _ in range(4):
        gh.natural_gradient_step(model, data, gamma=1.0)
    if finished:
        gh.finish(model, (X, y))
    peer = smf.ols("y ~ a + b + old + treated", X.join(y)).fit()
    found = last(gh.effect(model, X, "treated"))
    assert found[0] == pytest.approx(peer.params["treated"], abs=0.5 * peer.bse["treated"])


@pytest.mark.parametrize("scale", ["ratio", "odds", "hazard"])
def test_each_scale_is_that_of_its_regression(scale):
    X, rng = study()
    f, formula = 0.5 * X["a"] - 0.6 * X["treated"], "y ~ treated + a + b + old"
    if scale == "ratio":
        Y, output = pd.DataFrame({"y": rng.poisson(np.exp(1 + f))}), lk.Poisson()
        peer = smf.poisson(formula, X.join(Y))
    elif scale == "odds":
        Y, output = pd.DataFrame({"y": rng.binomial(1, expit(f))}), lk.Bernoulli()
        peer = smf.logit(formula, X.join(Y))
    else:
        time = (rng.exponential(size=400) / np.exp(f)) ** 0.5
        Y = pd.DataFrame({"y": np.minimum(time, 1.4), "alive": time > 1.4})
        output = lk.Censored(lk.Weibull(), right="alive")
        peer = smf.phreg(formula, X.join(Y), status=~Y["alive"])
    effects = gh.effect(fitted(X, Y, {"y": output}, steps=2), X, "treated", scale=scale)
    result, k = peer.fit(disp=False), peer.exog_names.index("treated")
    assert_like(np.log(last(effects)), np.asarray(result.params)[k], np.asarray(result.bse)[k])
    assert list(effects["y"].iloc[0])[1:] == [1, 1, 1]
    if scale == "ratio":
        assert last(effects)[0] == pytest.approx(np.divide(*effects["y", "mean"][::-1]))
    assert gh.plotting.plot_effect(effects, "y").get_xscale() == "log"
    plt.close("all")


def test_outputs_that_lack_a_scale_are_left_out(shop_model, shop_train):
    found = gh.effect(shop_model, shop_train[0], "region", scale="odds")
    assert list(found.columns.unique(0)) == ["sold", "colour=red", "colour=green", "colour=blue"]


def test_a_model_without_rows_keeps_what_an_effect_needs_at_any_size():
    X, rng = study(12_000)
    y = (X["a"] + 0.03 * X["treated"] + rng.normal(size=len(X))).rename("y")
    model = fitted(X, y, num_inducing=10, **PLAIN)
    peer = smf.ols("y ~ a + b + old + treated", X.join(y)).fit()
    assert_like(last(gh.effect(model, X, "treated")), peer.params["treated"], peer.bse["treated"])


def test_an_ensemble_of_sites_does_not_take_their_baselines_for_an_effect(rng):
    site, x = np.repeat(np.arange(4), 150), rng.normal(size=600)
    X = pd.DataFrame({"treated": (rng.random(600) < 0.15 + 0.23 * site) * 1, "x": x})
    X["site"], y = (
        site.astype(str),
        pd.Series(0.5 * site + x + 0.5 * rng.normal(size=600), name="y"),
    )
    parts = [fitted(X[site == k], y[site == k], [lk.Gaussian()], groups="site") for k in range(4)]
    fit(ensemble := gh.EnsembleSVGP(list(map(gh.GPModule.from_model, parts))))
    peer = smf.ols("y ~ x + site + treated", X.join(y)).fit()
    found = last(gh.effect(ensemble, None, "treated"))
    assert_like(found, peer.params["treated"], peer.bse["treated"], within=0.6)
    with pytest.raises(ValueError, match="knows no labels of groups"):
        gh.effect(ensemble, X, "treated", by="site")
