import logging

import gpflow
import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit_briefly, fitted
from tests.plain import PLAIN

from_data = gh.HeterogeneousSVGP.from_data


@pytest.mark.parametrize("batch_size", [None, 30])
def test_units_do_not_change_the_steps_of_a_fit(batch_size, rng):
    x = rng.uniform(0, 10, 120)
    f = np.sin(x)
    Y = np.c_[f[:, None] + 0.2 * rng.normal(size=(120, 2)), rng.gamma(5, np.exp(f) / 5)]
    outputs, densities = [lk.HetGaussian(), lk.Gaussian(), lk.Gamma()], []
    for inputs, units in [(x, [1, 1, 1]), (1.7e9 + 3600 * x, [1e5, 1e-5, 1e4])]:
        data = inputs[:60], Y[:60] * units
        model = from_data(*data, outputs, num_latent_gps=2, num_inducing=15, **PLAIN)
        fit_briefly(model, data, 3, batch_size=batch_size)
        densities.append(
            model.predict_log_density((inputs[60:], Y[60:] * units)) + np.log(units).sum()
        )
    np.testing.assert_allclose(*densities, atol=1e-3)


def test_kernels_and_likelihoods_are_copied_with_what_they_share(curve):
    X, y = curve
    kernel, noise = gpflow.kernels.RBF(lengthscales=0.77), lk.Gaussian()
    before = noise.variance.numpy()
    model = from_data(X, np.hstack([100 * y, 90 * y]), [noise, noise], kernels=[kernel, kernel])
    first, second = model.kernel.kernels
    assert first is second and first is not kernel
    assert first.lengthscales.numpy() == pytest.approx(0.77)
    assert model.likelihood.outputs["y0"] is model.likelihood.outputs["y1"]
    assert noise.variance.numpy() == before < model.likelihood.outputs["y0"].variance.numpy()


def test_likelihoods_are_proposed_and_the_choice_is_logged(shop_train, caplog):
    with caplog.at_level(logging.INFO, logger="gpflow_hetero"):
        model = from_data(*shop_train)
    kinds = [output.kind for output in model.likelihood.outputs.values()]
    assert kinds == ["continuous", "binary", "count", "categorical"]
    assert "Bernoulli" in caplog.text


def test_a_list_of_outputs_takes_its_names_from_the_table(shop_train, shop_outputs):
    X, Y = shop_train
    model = from_data(X, Y, list(shop_outputs.values()), num_inducing=5)
    assert (model.input_names, model.output_names) == (list(X), list(Y))
    assert model.elbo((X, Y[Y.columns[::-1]])) == model.elbo((X, Y))


def test_a_table_gives_the_same_model_as_its_arrays():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(19000, 19100, 40)).round()
    Y = np.column_stack([rng.poisson(3, 40), rng.integers(2, size=40)]).astype(float)
    Y[3] = np.nan, 1
    when = pd.to_datetime(days, unit="D", utc=True).tz_convert("Asia/Tokyo")
    table = pd.DataFrame({"when": when, "n": pd.array(Y[:, 0], "Int64"), "ok": Y[:, 1] > 0})
    outputs = {"n": lk.Poisson(), "ok": lk.Bernoulli()}
    from_table, from_arrays = (
        # The default kernel treats a date otherwise than a number.
        from_data(table[["when"]], table, outputs, **PLAIN),
        from_data(days, Y, outputs, **PLAIN),
    )
    np.testing.assert_allclose(from_table.elbo((table, table)), from_arrays.elbo((days, Y)))


def test_the_default_kernel_ignores_an_exposure_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"hours": rng.uniform(1, 50, 100), "x": rng.uniform(0, 5, 100)})
    y = rng.poisson(X["hours"] * np.exp(np.sin(X["x"])))
    model = fitted(X, y, [lk.Poisson(exposure="hours")], num_inducing=10, steps=1)
    means = model.predict_outputs(pd.DataFrame({"x": 1.5, "hours": [1.0, 100.0]}))["y0"].mean()
    np.testing.assert_allclose(means, np.exp(np.sin(1.5)) * np.array([1, 100]), rtol=0.1)
    assert means[1] == pytest.approx(100 * means[0])


@pytest.mark.usefixtures("optimised_graphs")
@pytest.mark.parametrize(("detail", "width"), [(False, 0.05), ("auto", 0.1)])
def test_awkward_data_just_works(detail, width):
    """Duplicate rows, constant columns, a class that never occurs, few rows and narrow types."""
    X = np.array([[0, 7], [1, 7], [1, 7], [2, 7], [3, 7], [3, 7], [4, 7]], np.int32)
    Y = np.array([[0.1, 0, 5], [0.5, 1, 5], [0.5, 1, 5], [0.9, 0, 5], [1.6, 1, 5], [1.4, 1, 5]])
    Y = np.r_[Y, [[2.0, 0, 5]]]  # One row is a copy, so six count.
    outputs = [lk.Gaussian(), lk.Categorical(3), lk.HetGaussian()]
    model = fitted(X, Y.astype(np.float32), outputs, detail=detail)
    predictions = model.predict_outputs(X)
    np.testing.assert_allclose(predictions["y0"].mean(), Y[:, 0], atol=0.2)
    assert predictions["y1"].mean()[:, 2].max() < 0.1
    np.testing.assert_allclose(predictions["y2"].quantile([0.05, 0.95]), 5, atol=width)
    np.testing.assert_allclose(predictions["y2"].mean(), 5, atol=0.05)


def test_one_row_is_enough():
    model = fitted([[1.0]], [[2.0, 1.0]], [lk.Gaussian(), lk.Bernoulli()])
    assert model.predict_outputs([1.0])["y0"].mean() == pytest.approx(2.0, abs=0.01)


def test_a_run_of_zeros_does_not_derail_an_exponential():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 200)
    rain = rng.exponential(size=200) * (np.sin(x) > -0.5)
    model = fitted(x, rain, [lk.Exponential()], num_inducing=20, **PLAIN)
    wet, dry = model.predict_outputs([1.5, 4.7])["y0"].quantile(0.5)
    assert 0.3 < wet < 1.5 and dry < 0.05


def test_a_linear_kernel_finds_a_trend_over_calendar_years(curve):
    X, y = curve
    kernels = [gpflow.kernels.Linear() + gpflow.kernels.RBF()]
    model = fitted(
        X + 2010,
        3 * X + y,
        [lk.Gaussian()],
        num_inducing=12,
        steps=5,
        **PLAIN | {"kernels": kernels},
    )
    assert gh.evaluate(model, (X + 2010, 3 * X + np.sin(2 * X)))["rmse"].item() < 0.12


def test_one_wild_input_does_not_flatten_the_fit():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 10, 200), rng.normal(size=200)])
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=200)
    X[0, 0] = 999
    model = fitted(X, y, [lk.Gaussian()], num_inducing=20, **PLAIN)
    assert gh.evaluate(model, (X[1:], y[1:]))["rmse"].item() < 0.13


def test_a_stock_gaussian_on_tiny_values_warns(curve):
    with pytest.warns(UserWarning, match="lower limit"):
        from_data(curve[0], 1e-5 * curve[1], [gpflow.likelihoods.Gaussian()])


def test_tables_of_about_one_size_get_the_same_number_of_points():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 5, (500, 1))
    Y = np.sin(X) + 0.3 * rng.normal(size=X.shape)
    for rows in (500, 480):
        model = gh.HeterogeneousSVGP.from_data(X[:rows], Y[:rows], [lk.Gaussian()], detail=False)
        assert model.q_mu.shape[0] == 48
