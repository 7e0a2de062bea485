"""`fit` on other rows than `from_data` saw."""

import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit_briefly, fitted

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"day": pd.date_range("2024", periods=90), "shop": ["b", "c"] * 30 + ["d"] * 30}
)
TABLE["sold"] = rng.lognormal(2, 1, 90) - 9 * (np.arange(90) > 80)
TABLE["x"] = rng.normal(size=90)
X, Y = TABLE[["day", "shop", "x"]], TABLE[["sold"]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "seasons": {"day": [pd.offsets.Day(7)]},
            "groups": {("shop",): []},
            "num_inducing": np.int64(9),
        },
        {"kernels": gpflow.kernels.Matern32, "outputs": {"sold": lk.StudentT()}},
    ],
)
def test_a_grown_table_gives_the_fresh_model(options, tmp_path, recwarn):
    gh.save(fitted(X[:60], Y[:60], steps=1, **options), tmp_path / "model")
    model, fresh = gh.load(tmp_path / "model"), fitted(X, Y, steps=1, **options)
    kernel = model.kernel
    fit_briefly(model, (TABLE, TABLE))
    assert any("built again" in str(each.message) for each in recwarn) == (
        model.kernel is not kernel
    )
    assert (
        model.as_sparse_gp().outputs[0].family_name == fresh.as_sparse_gp().outputs[0].family_name
    )
    assert_allclose(model.predict_y(X), fresh.predict_y(X), rtol=0.05)


def test_other_rows_of_one_shape_keep_the_variables_and_go_by_position():
    x, y = rng.uniform(size=(2, 40, 1))
    model = fitted(x, y, steps=1)
    variables, traced = model.variables, model.predict_y
    fit_briefly(model, (100 * x, 50 * y))
    assert all(a is b for a, b in zip(variables, model.variables, strict=True))
    fresh = fitted(100 * x, 50 * y, steps=1)
    assert_allclose(traced(pd.DataFrame({"any": 100 * x[:, 0]})), fresh.predict_y(100 * x))


def test_fewer_rows_keep_the_likelihood_and_the_labels():
    model = gh.HeterogeneousSVGP.from_data(X, Y)
    fit_briefly(model, model.encode(X[:60], Y[:60]))
    assert model.num_data == 60 and np.isfinite(gh.evaluate(model, (X, Y))["nlpd"].item())


def test_a_new_class_is_taken():
    outputs = {"shop": None, "sold": lk.Gaussian()}
    model = gh.HeterogeneousSVGP.from_data(TABLE[["x"]][:60], TABLE[:60], outputs)
    fit_briefly(model, (TABLE, TABLE))
    assert list(model.likelihood.outputs["shop"].labels) == ["b", "c", "d"]


def test_the_same_rows_or_a_frozen_parameter_leave_the_model_alone():
    model = gh.HeterogeneousSVGP.from_data(X, Y)
    kernel, request = model.kernel, model.request
    fit_briefly(model, (X[::-1], Y[::-1]))
    gpflow.set_trainable(kernel.W, False)
    fit_briefly(model, (X[:50], Y[:50]))
    assert model.kernel is kernel and model.request is request
