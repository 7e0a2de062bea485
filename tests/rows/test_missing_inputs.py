"""Numbers, dates and labels that are missing from X."""

import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.gaps import InputDistribution
from gpflow_hetero.tables import InputSchema
from tests.fitting import fitted
from tests.plain import PLAIN, PLAIN_STREAM
from tests.rows.problems import PAIR, SMALL, gappy
from tests.settings import eagerly

OUTPUTS = {"y": lk.Gaussian()}


@pytest.fixture(scope="module")
def complete():
    return fitted(*gappy(500, 0), OUTPUTS, num_inducing=24, **PLAIN)


@pytest.mark.parametrize(
    ("name", "variance"), [("a", 4 * (1 - 0.8**2)), ("b", 0), ("kind", 2 / 3), ("when", 1 / 3)]
)
def test_an_input_that_was_complete_in_training_is_integrated_out(complete, name, variance):
    X, Y = gappy(400, 1)
    X = X.assign(**{name: None})
    found = complete.predict_outputs(X)["y"]
    assert found.variance().mean() == pytest.approx(variance + 0.2**2, rel=0.2)
    assert np.mean((found.mean() - Y["y"]) ** 2) == pytest.approx(variance + 0.2**2, rel=0.2)


def test_a_row_does_not_depend_on_the_others_or_on_how_it_is_asked(complete, tmp_path):
    X, Y = gappy(12, 2, share=0.3)
    mean, variance = complete.predict_f(X)
    gh.save(complete, tmp_path / "model.gph")
    for other in (
        np.concatenate([complete.predict_f(X[n : n + 1]) for n in range(12)], axis=1),
        complete.predict_f(complete.encode(X)),
        complete.posterior().predict_f(X),
        gh.load(tmp_path / "model.gph").predict_f(X),
    ):
        assert_allclose(other, [mean, variance], rtol=1e-6)
    assert_allclose(np.diag(complete.predict_f(X, full_cov=True)[1][0]), variance[:, 0], rtol=1e-6)
    predictive = complete.predict_outputs(X)["y"]
    assert_allclose(complete.predict_y(X)[1][:, 0], predictive.variance())
    assert_allclose(complete.predict_log_density((X, Y)), predictive.log_prob(Y))
    draws = complete.sample_outputs(X, 3200, seed=0)["y"]
    assert_allclose(draws.std(axis=0), predictive.stddev(), rtol=0.06)
    assert np.abs(np.corrcoef(draws.T) - np.eye(12)).max() < 0.6


@pytest.mark.parametrize("kind", ["batch", "stream", "ensemble"])
def test_each_model_learns_from_rows_with_gaps(kind):
    data = gappy(500, 3, share=0.1)
    if kind == "stream":
        model = gh.ContinualSVGP.from_data(*data, OUTPUTS, num_inducing=24, **PLAIN_STREAM)
        with eagerly():
            model.update(data, max_steps=4)
    else:
        model = fitted(*data, OUTPUTS, num_inducing=24, **PLAIN)
    if kind == "ensemble":
        model = gh.EnsembleSVGP([gh.GPModule.from_model(model, data)], num_inducing=24)
    # The output's own spread is 2.2.
    assert gh.evaluate(model, gappy(400, 5, share=0.1)).loc["y", "rmse"] < 0.9


def test_a_row_without_its_groups_label_is_a_group_of_its_own():
    rng = np.random.default_rng(6)
    person, levels = rng.integers(20, size=300), rng.normal(0, 2, 20)
    X = pd.DataFrame({"x": rng.normal(size=300), "person": person.astype(str)})
    y = X["x"] + levels[person] + 0.2 * rng.normal(size=300)
    X.loc[:29, "person"] = None
    model = gh.HeterogeneousSVGP.from_data(
        X, y.rename("y"), OUTPUTS, **PLAIN | {"groups": "person"}
    )
    gh.fit(model, (X, y.rename("y")), progress=False)
    assert sorted(model.group_effects("person").index) == sorted(map(str, range(20)))
    deviations = model.predict_outputs(X)["y"].stddev()
    assert_allclose(deviations[:30], levels.std(), rtol=0.3)
    assert_allclose(deviations[30:], 0.2, rtol=0.3)


def test_gaps_that_cannot_be_filled_are_refused():
    X = pd.DataFrame({"x": [1.0, 2.0, 3.0], "hours": [1.0, np.nan, 2.0]})
    with pytest.raises(ValueError, match="'hours' of X has a missing value: nan at row 1"):
        gh.HeterogeneousSVGP.from_data(X, [1, 2, 3], [lk.Poisson(exposure="hours")])
    with pytest.raises(ValueError, match="'hours' of X is empty"):
        gh.HeterogeneousSVGP.from_data(X.assign(hours=np.nan), [1.0, 2.0, 3.0])
    stock = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), np.eye(2))
    with pytest.raises(ValueError, match="GPflow's own models"):
        gh.fit(stock, (X.to_numpy(), np.ones((3, 1))), progress=False)


def test_many_more_inputs_than_fillings_are_filled():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(300, 1)) + 0.5 * rng.normal(size=(300, 60))
    gaps = rng.random(X.shape) < 0.05
    inputs = InputDistribution.of(np.where(gaps, np.nan, X), InputSchema.unnamed(60))
    fillings = inputs.spread(np.where(gaps, np.nan, X))[:, gaps]
    assert np.std(fillings.mean(axis=0) - X[gaps]) == pytest.approx(0.5, rel=0.15)
    assert fillings.std(axis=0).mean() == pytest.approx(0.5, rel=0.15)


def test_gaps_in_training_pass_neither_for_noise_nor_for_a_correlation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    Y = pd.DataFrame({name: 2 * x + 0.3 * rng.normal(size=500) for name in "ab"})
    X = np.where(rng.random(500) < 0.15, np.nan, x)
    model = fitted(X, Y, PAIR, **SMALL)
    assert model.predict_outputs([0.0])["a"].stddev() == pytest.approx(0.3, rel=0.15)
    assert abs(model.residual_correlation().iloc[0, 1]) < 0.2
