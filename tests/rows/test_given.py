"""Predictions and draws that use the rest of each row."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted
from tests.plain import PLAIN
from tests.rows.problems import PAIR, SMALL, pair

NUMBERS = ["level", "dose", "visits"]


@pytest.fixture(scope="module")
def few(clinic_test):
    return tuple(table.iloc[:6] for table in clinic_test)


def test_the_residual_correlation_is_that_of_the_noise(clinic_model):
    found = clinic_model.residual_correlation()
    joined = ["level", "dose", "visits", "cured", "grade"]
    signs = np.array([1, 1, -1, 1, 1])
    expected = np.where(np.eye(5), 1, 0.85**2 * np.outer(signs, signs))
    np.testing.assert_allclose(found.loc[joined, joined], expected, atol=0.08)
    assert found["noise"].drop("noise").abs().max() < 0.1
    assert found.loc["level", "ward=a"] > 0.6 > -0.6 > found.loc["level", "ward=c"]


def test_gaussian_outputs_get_the_conditional_of_a_multivariate_gaussian():
    model = fitted(*pair(3000, 0.7), PAIR, **SMALL)
    X, Y = pair(50, 0.7, seed=1)
    a, b = model.predict_outputs(X).values()
    rho = model.residual_correlation().iloc[0, 1]
    mean = a.mean() + rho * a.stddev() * (Y["b"] - b.mean()) / b.stddev()
    exact = stats.norm(mean, a.stddev() * np.sqrt(1 - rho**2))
    found = model.predict_outputs(X, given=Y)["a"]
    assert rho == pytest.approx(0.7, abs=0.02)
    np.testing.assert_allclose(found.mean(), exact.mean(), atol=0.01)
    np.testing.assert_allclose(found.stddev(), exact.std(), rtol=0.01)
    np.testing.assert_allclose(found.quantile(0.9), exact.ppf(0.9), atol=0.01)
    np.testing.assert_allclose(found.cdf(Y["a"]), exact.cdf(Y["a"]), atol=0.01)
    np.testing.assert_allclose(found.log_prob(Y["a"]), exact.logpdf(Y["a"]), atol=0.05)


def test_a_count_given_a_yes_agrees_with_brute_force(clinic_model):
    X, given = pd.DataFrame({"x": [2.0]}), pd.DataFrame({"cured": [True]})
    alone, rho = clinic_model.predict_outputs(X), clinic_model.residual_correlation()
    rho = rho.loc["visits", "cured"]
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 400_000)
    z = z[special.ndtr(z[:, 1]) > alone["cured"].probabilities()[0, 0], 0]
    counts = np.searchsorted(alone["visits"].probabilities(30)[0].cumsum(), special.ndtr(z))
    found = clinic_model.predict_outputs(X, given=given)["visits"].probabilities(30)[0]
    np.testing.assert_allclose(found, np.bincount(counts, minlength=31) / len(z), atol=0.01)


def test_every_type_of_output_gains_and_stays_calibrated(clinic_model, clinic_test):
    alone, given = (gh.evaluate(clinic_model, clinic_test, given=each) for each in (False, True))
    gain = alone["nlpd"] - given["nlpd"]
    assert gain.drop("noise").min() > 0.2
    assert gain["noise"] == pytest.approx(0, abs=0.02)
    np.testing.assert_allclose(given.loc[["level", "dose"], "coverage90"], 0.9, atol=0.04)


def test_a_cell_is_never_predicted_from_itself(clinic_model, few):
    X, Y = few
    whole = clinic_model.predict_outputs(X, given=Y)
    for name in Y:
        without = clinic_model.predict_outputs(X, given=Y.drop(columns=name))[name]
        np.testing.assert_allclose(whole[name].mean(), without.mean(), rtol=1e-3, atol=1e-3)


def test_a_row_with_nothing_given_keeps_its_marginal(clinic_model, few):
    X, Y = few
    alone = clinic_model.predict_outputs(X)
    given = clinic_model.predict_outputs(X, given=Y.iloc[:1].reindex(Y.index))
    for name, y in Y.items():
        for moment in ("mean", "variance"):
            both = (getattr(each[name], moment)()[1:] for each in (given, alone))
            np.testing.assert_allclose(*both, rtol=2e-3, atol=1e-4)
        both = (each[name].log_prob(y)[1:] for each in (given, alone))
        np.testing.assert_allclose(*both, atol=2e-3)


@pytest.mark.parametrize("name", NUMBERS)
def test_a_conditional_is_a_distribution(clinic_model, few, name):
    found = clinic_model.predict_outputs(few[0], given=few[1])[name].take([2])
    if name == "visits":
        values, masses = np.arange(41), found.probabilities(40)[0]
        below = masses.cumsum()
    else:
        values = np.linspace(*found.quantile([1e-5, 1 - 1e-5])[:, 0], 300)
        density = np.exp(found.take([0] * 300).log_prob(values))
        masses = density * (values[1] - values[0])
        below = integrate.cumulative_trapezoid(density, values, initial=0)
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    assert found.mean()[0] == pytest.approx(masses @ values, abs=5e-3)
    assert found.variance()[0] == pytest.approx(masses @ (values - found.mean()) ** 2, rel=0.01)
    np.testing.assert_allclose(found.take([0] * len(values)).cdf(values), below, atol=2e-3)
    draws = found.sample(20_000, seed=0)[:, 0]
    np.testing.assert_allclose((draws[:, None] <= values).mean(axis=0), below, atol=0.012)


def test_draws_carry_the_dependence_and_keep_their_marginals(clinic_model, few):
    draws = clinic_model.sample_outputs(few[0], 4000, seed=0)
    for name, predictive in clinic_model.predict_outputs(few[0]).items():
        values = np.eye(3)[draws[name].astype(int)] if name == "ward" else draws[name]
        assert np.abs((values.mean(axis=0) - predictive.mean()) / predictive.stddev()).max() < 0.06
        np.testing.assert_allclose(values.std(axis=0), predictive.stddev(), rtol=0.06)
    level, dose, noise = (draws[name][:, 0] for name in ("level", "dose", "noise"))
    assert stats.spearmanr(level, dose)[0] == pytest.approx(0.7, abs=0.06)
    assert stats.spearmanr(level, noise)[0] == pytest.approx(0, abs=0.1)
    assert level[draws["ward"][:, 0] == 0].mean() > level[draws["ward"][:, 0] == 2].mean() + 0.4


def test_draws_given_some_cells_follow_the_conditional_and_stay_joint(clinic_model, few):
    X, Y = few[0], few[1][["visits", "cured"]]
    draws = clinic_model.sample_outputs(X, 4000, seed=0, given=Y)
    for name, predictive in clinic_model.predict_outputs(X, given=Y).items():
        values = np.eye(3)[draws[name].astype(int)] if name == "ward" else draws[name]
        assert np.abs((values.mean(axis=0) - predictive.mean()) / predictive.stddev()).max() < 0.07
    assert stats.spearmanr(draws["level"][:, 0], draws["dose"][:, 0])[0] > 0.25


def test_far_from_the_data_a_shared_function_informs_the_other_output():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (200, 1))
    Y = np.sin(X) + 0.2 * rng.normal(size=(200, 2))
    model = fitted(X, Y, [lk.Gaussian()] * 2, shared=[[0, 1]], num_inducing=20, **PLAIN)
    assert abs(model.residual_correlation().iloc[0, 1]) < 0.15
    far = np.array([[100.0]])
    mean, variance = (part.numpy()[0, 0] for part in model.predict_f(far))
    gain = variance / model.predict_outputs(far)["y1"].variance()[0]
    found = model.predict_outputs(far, given=np.array([[np.nan, 1.0]]))["y0"]
    assert found.mean()[0] == pytest.approx(mean + gain * (1 - mean), abs=0.02)


def test_marginal_predictions_ignore_the_copula():
    data = pair(100, 0.9)
    model = gh.HeterogeneousSVGP.from_data(*data, num_inducing=8)
    before = model.predict_log_density(data)
    with pytest.raises(ValueError, match="gh.finish"):
        model.residual_correlation()
    with pytest.warns(UserWarning, match="has not learnt"):
        model.predict_outputs(data[0], given=data[1])
    model.learn_residual_correlation(data)
    assert model.residual_correlation().shape == (2, 2)
    np.testing.assert_array_equal(model.predict_log_density(data), before)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pd.DataFrame({"other": [1.0]}), "given has the columns 'other'"),
        (pd.DataFrame({"visits": [-1.0]}), "Output 'visits'"),
        (pd.DataFrame({"level": [1.0, 2.0]}), "1 rows and Y has 2"),
    ],
)
def test_bad_cells_are_refused(clinic_model, given, message):
    with pytest.raises(ValueError, match=message):
        clinic_model.predict_outputs(pd.DataFrame({"x": [1.0]}), given=given)


def test_a_censored_cell_and_an_exact_zero_are_intervals_of_their_scores():
    rng = np.random.default_rng(0)
    z = rng.multivariate_normal(np.zeros(3), 0.3 * np.eye(3) + 0.7, 1500)
    X = pd.DataFrame({"x": rng.uniform(size=1500)})
    rain = stats.lognorm(1).ppf(np.maximum(2 * special.ndtr(z[:, 2]) - 1, 0))
    Y = pd.DataFrame({"a": z[:, 0], "b": z[:, 1].clip(max=0), "over": z[:, 1] > 0, "rain": rain})
    outputs = {"a": lk.Gaussian(), "b": lk.Censored(lk.Gaussian(), right="over")}
    outputs["rain"] = lk.Hurdle(lk.LogNormal())
    model = gh.HeterogeneousSVGP.from_data(X, Y, outputs, num_latent_gps=1, num_inducing=4, **PLAIN)
    gh.fit(model, (X, Y), progress=False)
    np.testing.assert_allclose(model.residual_correlation(), 0.3 * np.eye(3) + 0.7, atol=0.05)

    alone, rho = model.predict_outputs(X[:1]), model.residual_correlation()["a"]
    for name, given, side in (
        ("b", {"b": [0.0], "over": [True]}, 1),
        ("rain", {"rain": [0.0]}, -1),
    ):
        edge = side * special.ndtri(alone[name].cdf(0.0))
        shift = side * rho[name] * stats.truncnorm(edge, np.inf).mean() * alone["a"].stddev()
        found = model.predict_outputs(X[:1], given=given)["a"].mean()
        assert found == pytest.approx(alone["a"].mean() + shift, abs=0.01)
    found, exact = model.predict_outputs(X[:1], given={"a": [1.0]}), stats.norm(0.7, 0.51**0.5)
    assert found["b"].log_prob(0.0, censoring=1) == pytest.approx(exact.logsf(0), abs=0.04)
    assert np.exp(found["rain"].log_prob(0.0)) == pytest.approx(exact.cdf(0), abs=0.03)
    draws = found["rain"].sample(40_000, seed=0)
    assert np.mean(draws == 0) == pytest.approx(exact.cdf(0), abs=0.03)
    assert draws.mean() == pytest.approx(found["rain"].mean()[0], rel=0.03)


def test_a_misspelt_column_in_given_is_questioned(clinic_model, few):
    X, Y = few
    with pytest.warns(UserWarning, match="no column 'visits'.* 'Visits'"):
        found = clinic_model.predict_outputs(X, given=Y.rename(columns={"visits": "Visits"}))
    expected = clinic_model.predict_outputs(X, given=Y.drop(columns="visits"))
    np.testing.assert_array_equal(found["level"].mean(), expected["level"].mean())


def test_an_output_that_is_missing_where_another_is_large():
    X, Y = pair(1500, 0.8)
    plain = fitted(X, Y, PAIR, **SMALL)
    noise = plain.predict_outputs(X)["a"].cdf(Y["a"])
    hidden = np.random.default_rng(1).random(1500) < special.expit(2 * special.ndtri(noise) - 0.5)
    model = fitted(X, Y.assign(b=Y["b"].mask(hidden)), PAIR, **SMALL)

    found, expected = (m.predict_outputs(X, given=Y[["a"]])["b"] for m in (model, plain))
    assert abs(np.mean(found.mean() - expected.mean())) < 0.1 * expected.stddev().mean()
    np.testing.assert_allclose(found.stddev(), expected.stddev(), rtol=0.1)
    assert model.residual_correlation().iloc[0, 1] == pytest.approx(0.8, abs=0.04)
    draws = model.sample_outputs(X[:3], 4000, seed=0, given=Y[["a"]][:3])["b"]
    np.testing.assert_allclose(draws.mean(axis=0), found.mean()[:3], atol=0.1 * found.stddev()[0])


@pytest.mark.parametrize("given", [True, ["visits"]])
def test_given_takes_values_and_not_names(clinic_model, few, given):
    with pytest.raises(ValueError, match="given takes the known values"):
        clinic_model.predict_outputs(few[0], given=given)
