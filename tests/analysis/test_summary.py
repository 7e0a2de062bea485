import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from tests.fitting import fit, fitted


def test_the_shares_are_those_of_the_true_parts():
    rng, t = np.random.default_rng(0), np.arange(280)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=280)})
    X[["price", "idle"]] = rng.normal(size=(280, 2))
    parts = {
        "trend in day": 0.02 * t,
        "weekly season in day": 3 * np.sin(2 * np.pi * t / 7),
        "price": -1.5 * X["price"],
        "noise": rng.normal(size=280),
    }
    model, true = (
        fitted(X, 100 * sum(parts.values()).rename("sales")),
        pd.DataFrame(parts).var(),
    )
    for summary, error in ((model.summary(X), 0.03), (model.summary(), 0.05)):
        shares = summary.shares["sales"].droplevel(0)
        assert_allclose(shares[true.index], true / true.sum(), atol=error)
    assert shares.sum() == pytest.approx(1) and shares["idle"] < 0.005
    assert summary.outputs.loc["sales", "noise"] == pytest.approx(
        100 * true["noise"] ** 0.5, rel=0.1
    )
    text = repr(summary)
    assert "a trend in day, a weekly season in day" in text and "idle" not in text
    assert "1 output from 3 inputs and 280 rows" in text


def test_groups_get_the_share_of_their_variance(trial, trial_model):
    for X in (None, trial[0]):
        summary = trial_model.summary(X)
        shares = summary.shares["score"].droplevel(0)[["groups of patient", "arm", "dose", "noise"]]
        assert_allclose(shares, np.array([4, 2.25, 1, 1]) / 8.25, atol=0.12)
    assert "40 groups of patient" in repr(summary)


def test_every_kind_of_output_and_model_has_one(shop_model, shop_train, tmp_path):
    module = gh.GPModule.from_model(shop_model, shop_train)
    ensemble = gh.EnsembleSVGP([module], num_latent_gps=2, num_inducing=24)
    fit(ensemble)
    gh.save(gh.ContinualSVGP.from_model(shop_model), tmp_path / "stream.gph")
    expected = shop_model.summary()
    assert list(expected.outputs["likelihood"])[:2] == ["HetGaussian", "Bernoulli"]
    assert expected.outputs["noise"].isna().tolist() == [False, True, False, True]
    assert (expected.shares.loc["input", "x"] > expected.shares.loc["input", "region"]).all()
    for model in (ensemble, gh.load(tmp_path / "stream.gph")):
        assert_allclose(model.summary().shares, expected.shares, atol=0.1)


@pytest.mark.usefixtures("eager")
def test_a_stream_does_not_take_one_outputs_values_for_all_its_rows():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(30, 1)), rng.normal(size=(30, 2))
    Y[:18, 0], Y[18:, 1] = np.nan, np.nan
    outputs = [gh.likelihoods.Gaussian(), gh.likelihoods.Gaussian()]
    stream = gh.ContinualSVGP.from_data(X, Y, outputs)
    model = gh.HeterogeneousSVGP.from_data(X, Y, outputs)
    stream.update((X, Y), max_steps=1)
    assert "2 outputs from 1 input and at least 18 rows." in repr(stream.summary())
    assert "2 outputs from 1 input and 30 rows." in repr(model.summary())


def test_names_stay_text_in_a_notebook(curve):
    X, Y = pd.DataFrame({"<b>x</b>": curve[0][:, 0]}), pd.DataFrame({"$a$ & b": curve[1][:, 0]})
    page = fitted(X, Y, steps=1).summary()._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "$a$ &amp; b" in page and "<b>" not in page
