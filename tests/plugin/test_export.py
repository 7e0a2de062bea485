"""`gh.export`, and the checks and gaps of traced predictions."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.gaps import InputDistribution
from gpflow_hetero.serving.outputs import summaries_of
from gpflow_hetero.tables import InputSchema
from tests.fitting import fitted
from tests.likelihoods import cases

LEVELS = 0.05, 0.5, 0.95
SERVE = """
import json, sys
import tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
specs = serve.structured_input_signature[1]
def answer(columns):
    try:
        found = serve(**{n: tf.constant(values, specs[n].dtype) for n, values in columns.items()})
    except tf.errors.InvalidArgumentError as error:
        return error.message
    kinds = {tf.string: str, tf.float64: float}
    return {n: v.numpy().astype(kinds[v.dtype]).tolist() for n, v in found.items()}
answers = [answer(columns) for columns in json.load(sys.stdin)]
assert not any(name.startswith("gpflow") for name in sys.modules)
print(json.dumps(answers))
"""
EVERY = {name: case.make for name, case in (cases.OURS | cases.STOCK).items()}
EVERY["Bounded"] = lambda: lk.Bounded(lk.Gaussian(0.25), 0.0, 0.6)


@pytest.mark.parametrize("name", EVERY)
def test_every_likelihood_gives_what_its_predictive_does(name, rng):
    output = EVERY[name]()
    J = output.latent_dim
    roots = 0.3 * rng.normal(size=(4, J, J)) / J**0.5
    rows = cases.X, 0.5 * rng.normal(size=(4, J)), roots @ roots.transpose(0, 2, 1)
    found, expected = (
        summaries_of(output, LEVELS)(*map(tf.constant, rows)),
        lk.Predictive(output, *rows),
    )
    if output.kind != "categorical":
        assert_allclose([found["mean"], found["stddev"]], [expected.mean(), expected.stddev()])
    if output.kind in ("continuous", "count"):
        quantiles = [found[f"q{level}"] for level in LEVELS]
        assert_allclose(quantiles, expected.quantile(LEVELS), rtol=2e-3, atol=1e-4)
    else:
        assert_allclose(found["probs"], expected.probabilities(), rtol=1e-6)


def test_fillings_in_a_graph_are_those_of_training(rng):
    z = rng.normal(size=(600, 1)) + 0.7 * rng.normal(size=(600, 5))
    table = pd.DataFrame({"a": z[:, 0], "b": np.exp(z[:, 1]), "whole": z[:, 2].round()})
    table["two"] = np.where(z[:, 3] > 0, "x", "y")
    table["four"] = pd.qcut(z[:, 4], 4, list("pqrs")).astype(str)
    schema = InputSchema.from_data(table)
    X = schema.encode(table.mask(rng.random(table.shape) < 0.2), gaps=range(5))
    inputs = InputDistribution.of(X, schema)
    found, expected = tf.function(inputs.fillings)(X[:100]).numpy(), inputs.spread(X[:100])
    assert_allclose(found, expected, atol=1e-6)


@pytest.fixture(scope="module")
def shops():
    rng, (day, shop) = np.random.default_rng(0), np.indices((40, 6)).reshape(2, -1)
    X = pd.DataFrame({"Day of sale": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")})
    X["shop"], X["Heat (°C)"] = [f"s{s}" for s in shop], rng.normal(15, 5, 240)
    X["sky"] = rng.choice(["sun", "rain", "fog"], 240)
    f = np.sin(2 * np.pi * day / 7) + shop / 3 + X["Heat (°C)"] / 10 + (X["sky"] == "sun")
    Y = pd.DataFrame({"price": rng.normal(f, 0.2), "sold": rng.poisson(np.exp(f / 2))})
    Y["kind"] = pd.cut(rng.normal(f, 0.5), 3, labels=["low", "mid", "top"]).astype(str)
    X.loc[5, "Heat (°C)"] = -999.0
    with pytest.warns(gh.DataWarning, match="-999"):
        return fitted(X, Y), X


def test_an_export_needs_only_tensorflow(shops, tmp_path):
    model, X = shops[0], shops[1][:8].copy()
    X.loc[0, "shop"], X.loc[1, "sky"], X.loc[2, "Heat (°C)"] = "new", None, np.nan
    X.loc[3, "Day of sale"], X.loc[4, "Day of sale"] = pd.NaT, pd.Timestamp("2024-03-01")
    gh.export(model, tmp_path)
    seconds = (X["Day of sale"] - pd.Timestamp(0)).dt.total_seconds()
    columns = X.assign(**{"Day of sale": seconds}, sky=X["sky"].fillna("")).to_dict("list")
    columns = dict(zip(["Day_of_sale", "shop", "Heat___C_", "sky"], columns.values(), strict=True))
    asked = [columns, columns | {"sky": ["hail"] * 8}, {name: [] for name in columns}]
    command = [sys.executable, "-c", SERVE, str(tmp_path)]
    found, unknown, empty = json.loads(
        subprocess.check_output(command, input=json.dumps(asked), text=True)
    )
    expected = model.predict_outputs(X)
    for name in ("price", "sold"):
        assert_allclose(found[f"{name}/mean"], expected[name].mean(), rtol=1e-6)
        assert_allclose(found[f"{name}/stddev"], expected[name].stddev(), rtol=1e-6)
        assert_allclose(found[f"{name}/q0.95"], expected[name].quantile(0.95), rtol=1e-4)
    kind = expected["kind"]
    assert_allclose(found["kind/probs"], kind.probabilities(), rtol=1e-6)
    assert found["kind/label"] == list(kind.likelihood.decode(kind.mode()))
    assert "sky" in unknown
    assert "a label that the model does not know" in unknown
    assert empty == {name: [] for name in found}


def test_a_traced_prediction_takes_gaps_and_refuses_an_invalid_code(shops):
    model, X = shops[0], shops[0].encode(shops[1][:4])
    X[0, 3] = X[1, 2] = X[2, 1] = np.nan
    predict = tf.function(model.predict_y, input_signature=[tf.TensorSpec([None, 4], tf.float64)])
    assert_allclose(predict(X), model.predict_y(X), rtol=1e-6)
    for code in (3.0, 0.5, -1.0):
        X[3, 3] = code
        with pytest.raises(tf.errors.InvalidArgumentError, match="for no label"):
            predict(X)


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    """A model, two rows, and its export. The first row's date is a placeholder."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("claims")
    X = pd.DataFrame({"self": pd.date_range("2024", periods=40), "class": rng.uniform(1, 3, 40)})
    X.loc[0, "self"] = pd.Timestamp("1900-01-01 04:56:03.3")
    outputs, y = [lk.ZeroInflated(lk.Poisson("class"))], rng.poisson(np.arange(40.0))
    with pytest.warns(gh.DataWarning, match="1900"):
        model = fitted(X, y, outputs, steps=1, num_inducing=4)
    gh.export(model, folder, quantiles=())
    seconds = (X["self"] - pd.Timestamp(0)).dt.total_seconds()
    columns = {"xself": tf.constant(seconds[:2]), "xclass": tf.constant(X["class"][:2])}
    return model.predict_outputs(X[:2]), columns, tf.saved_model.load(folder)


def test_an_export_takes_keywords_for_names_and_a_wild_time_for_a_gap(claims):
    expected, columns, loaded = claims
    found = loaded.signatures["serving_default"](**columns)
    assert_allclose(found["y0/mean"], expected["y0"].mean(), rtol=1e-6)


@pytest.mark.parametrize(("values", "problem"), [([1, -1], "zero or more"), ([1], "must match")])
def test_an_export_refuses_bad_exposures(claims, values, problem):
    _, columns, loaded = claims
    columns = columns | {"xclass": tf.constant(values, tf.float64)}
    with pytest.raises(tf.errors.InvalidArgumentError, match=problem):
        loaded.signatures["serving_default"](**columns)


def test_quantiles_must_be_probabilities(shops, tmp_path):
    with pytest.raises(ValueError, match="between 0 and 1"):
        gh.export(shops[0], tmp_path, quantiles=[5, 95])
