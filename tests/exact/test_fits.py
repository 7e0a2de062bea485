"""Whole default fits, on tables that need what the kernel and the noise learn."""

import gpflow
import numpy as np
import pytest
import tensorflow_probability as tfp
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fit, fitted


def error(model, X, truth):
    return np.sqrt(np.mean(np.square(model.predict_outputs(X)["y0"].mean() - truth)))


def test_a_field_with_a_diagonal_grain_is_mapped(rng):
    X = rng.uniform(0, 1, (700, 2))
    turned = X @ np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    frequencies = rng.normal(size=(2, 200)) * [[30], [2]]
    field = np.cos(turned @ frequencies + rng.uniform(0, 6.28, 200)).sum(axis=1) / 10
    model = fitted(X[:300], (field + rng.normal(0, 0.1, 700))[:300])
    assert error(model, X[300:], field[300:]) < 0.3


def test_rows_that_were_loaded_twice_count_once(rng):
    X = rng.uniform(0, 1, (580, 2))
    y = np.sin(6 * X[:, 0]) * np.cos(6 * X[:, 1]) + rng.normal(0, 0.3, 580)
    model = fitted(np.repeat(X[:80], 2, axis=0), np.repeat(y[:80], 2))
    assert 0.85 < gh.evaluate(model, (X[80:], y[80:]))["coverage90"].item() < 0.97


@pytest.mark.parametrize("wild", [[1e6], [-999] * 4])
def test_wild_values_neither_bend_the_fit_nor_widen_it(wild, rng):
    x, grid = rng.uniform(0, 6, 60), np.linspace(0.5, 5.5, 50)
    y = 10 + 3 * np.sin(x) + 0.3 * rng.normal(size=60)
    y[: len(wild)] = wild
    model = fitted(x, y)
    assert error(model, grid, 10 + 3 * np.sin(grid)) < 0.3
    assert model.predict_outputs(grid)["y0"].stddev().max() < 0.7


def test_a_narrow_peak_is_not_taken_for_wild_values(rng):
    x = rng.uniform(0, 1, 200)
    y = 50 * np.exp(-np.square((x - 0.5) / 0.02)) + rng.normal(0, 0.1, 200)
    assert error(fitted(x, y), np.array([0.5]), 50) < 3


def test_skewed_noise_leaves_the_mean_unbiased(rng):
    x = rng.uniform(0, 1, 600)
    y = x + 3 * rng.exponential(1.0, 600) - 3
    bias = fitted(x, y).predict_outputs(x)["y0"].mean().mean() - y.mean()
    assert abs(bias) < 0.2 and y.mean() - np.median(y) > 0.7


def test_a_function_without_noise_is_interpolated_as_by_gpr(rng):
    X, new = rng.uniform(0, 1, (100, 2)), rng.uniform(0.1, 0.9, (200, 2))
    y, truth = (np.sin(5 * each[:, 0]) * np.cos(3 * each[:, 1]) for each in (X, new))
    stock = gpflow.models.GPR((X, y[:, None]), gpflow.kernels.Matern32(lengthscales=[1.0, 1.0]))
    gpflow.optimizers.Scipy().minimize(stock.training_loss, stock.trainable_variables)
    theirs = np.sqrt(np.mean(np.square(stock.predict_f(new)[0][:, 0] - truth)))
    model = fitted(X, y)
    assert error(model, new, truth) < 1.3 * theirs and error(model, X, y) < 1e-3


def test_a_fit_on_more_rows_lays_out_new_cells(rng):
    x = np.linspace(0, 12, 240)
    y = np.sin(3 * x) + rng.normal(0, 0.1, 240)
    model = fitted(x[:80], y[:80])
    fit(model, (x, y))
    assert error(model, x[160:], np.sin(3 * x[160:])) < 0.08


def test_a_sharp_gamma_is_fitted_nearly_as_well_as_the_truth(rng):
    x = rng.uniform(0, 6, 700)
    truth = stats.gamma(80, scale=np.exp(np.sin(x)) / 80)
    y = truth.rvs(random_state=rng)
    model = fitted(x[:200], y[:200], [lk.Gamma()])
    gaps = truth.logpdf(y) - model.predict_log_density((x, y))
    assert np.mean(gaps[200:]) < 0.08


def test_a_learnt_spread_survives_blocks_that_share_few_rows(rng):
    x = rng.uniform(0, 6, 1000)
    truth = stats.norm(np.sin(3 * x), 0.05 * np.exp(np.cos(x)))
    y = truth.rvs(random_state=rng)
    model = gh.HeterogeneousSVGP.from_data(x[:600], y[:600], [lk.HetGaussian()])
    fit(model, (x[:600], y[:600]), batch_size=64)
    gaps = truth.logpdf(y) - model.predict_log_density((x, y))
    assert model.cells.num_cells == 1 and np.mean(gaps[600:]) < 0.1


def test_cells_that_would_be_vast_stay_empty(rng, monkeypatch):
    x = rng.uniform(0, 6, 60)
    monkeypatch.setattr("gpflow_hetero.optimise.exact.has_room", lambda numbers: numbers < 60)
    model = fitted(x, np.sin(x) + rng.normal(0, 0.1, 60))
    assert model.cells.num_cells == 0 and error(model, x, np.sin(x)) < 0.07


def test_a_constant_noise_is_akaikes_estimate_for_new_rows(rng):
    x, y = np.zeros(12), rng.normal(size=12)
    noises = []
    for prior in (None, tfp.distributions.Uniform(np.float64(0), 100)):
        model = gh.HeterogeneousSVGP.from_data(x, y, [lk.Gaussian()], varying_noise=False)
        (variance := model.likelihood.outputs["y0"].variance).prior = prior
        fit(model, (x, y))
        noises.append(variance.numpy())
    # With a flat prior of the user's, it is left at the most likely value.
    assert y.var() * 0.98 < noises[1] < y.var(ddof=1) * 1.02
    assert noises[0] > y.var() * (1 + 4 / 12)


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_short_fits_do_not_widen_a_model_again_and_again(curve):
    model = fitted(*curve)
    before = np.mean(model.predict_y(curve[0])[1])
    for _ in range(6):
        fit(model, curve, max_steps=2)
    assert np.mean(model.predict_y(curve[0])[1]) < 1.1 * before
