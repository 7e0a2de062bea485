"""Small, wide and skewed tables, and outputs that are flat."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


@pytest.fixture
def scores(fitted):
    def run(X, Y, rows, outputs=None):
        return gh.evaluate(fitted(X[:rows], Y[:rows], outputs), (X[rows:], Y[rows:]))

    return run


def test_forty_rows_are_nearly_as_good_as_the_true_linear_prior(rng, scores):
    behind = []
    for X in rng.normal(size=(4, 540, 8)):
        y = X @ rng.normal(0, 0.5, 8) + rng.normal(size=540)
        cov = np.linalg.inv(X[:40].T @ X[:40] + 4 * np.eye(8))
        deviation = np.sqrt(1 + np.einsum("nd,de,ne->n", X[40:], cov, X[40:]))
        best = -stats.norm.logpdf(y[40:], X[40:] @ cov @ X[:40].T @ y[:40], deviation).mean()
        behind.append(scores(X, y, 40)["nlpd"].iloc[0] - best)
    assert np.mean(behind) < 0.1


@pytest.mark.parametrize(
    "effect", [lambda a, b: np.cos(2 * a) + np.abs(b), lambda a, b: a * b], ids=["curves", "pair"]
)
def test_two_inputs_are_found_among_thirty(effect, rng, scores):
    X = rng.uniform(-2, 2, (600, 30))
    y = effect(X[:, 7], X[:, 19]) + 0.1 * rng.normal(size=600)
    assert scores(X, y, 250)["rmse"].iloc[0] < 0.16


def test_an_input_that_spans_orders_of_magnitude(rng, scores):
    dose = 10 ** rng.uniform(-3, 2, 600)
    y = np.cos(np.log(dose)) + 0.1 * rng.normal(size=600)
    assert scores(dose, y, 250)["rmse"].iloc[0] < 0.14


def test_hundreds_of_collinear_inputs(rng, scores):
    hidden = rng.normal(size=(260, 3))
    X = hidden @ rng.normal(size=(3, 300)) + 0.05 * rng.normal(size=(260, 300))
    found = scores(X, hidden @ [1, -1, 0.5] + 0.2 * rng.normal(size=260), 60).iloc[0]
    assert found["rmse"] < 0.27
    assert found["coverage90"] > 0.8


def test_a_handful_of_rows_gives_honest_intervals(rng, scores):
    draws = [(x, 0.5 * x + rng.normal(size=204)) for x in rng.normal(size=(10, 204))]
    assert np.mean([scores(x, y, 4, [lk.Gaussian()])["coverage90"] for x, y in draws]) > 0.8


@pytest.mark.parametrize("value", [0.02, 170.0])
def test_one_row_gives_a_wide_interval(value, fitted):
    model = fitted(np.array([3.0]), np.array([value]), [lk.Gaussian()])
    assert (model.predict_outputs(np.array([3.0, 4.0]))["y0"].stddev() > 0.3 * value).all()


def test_exact_values_are_still_interpolated(fitted):
    x = np.linspace(0, 6, 59)
    mean = fitted(x[::2], np.sin(x[::2])).predict_outputs(x)["y0"].mean()
    assert np.abs(mean - np.sin(x)).max() < 0.02


def test_a_flat_output_has_no_correlation(rng, fitted):
    x = rng.normal(size=400)
    Y = {"up": x + rng.normal(size=400), "down": rng.random(400) < expit(-x)}
    Y |= {"noise": rng.normal(size=400), "coin": rng.random(400) < 0.4}
    found = fitted(x, pd.DataFrame(Y)).output_correlation()
    assert found.loc["up", "down"] < -0.9
    assert found.loc[["noise", "coin"]].isna().all(axis=None)
    assert found[["noise", "coin"]].isna().all(axis=None)


def test_a_power_law_is_continued_beyond_a_skewed_input(rng, fitted):
    mass = np.exp(rng.normal(0, 3, (50, 1)))
    brain = mass**0.75 * np.exp(0.5 * rng.normal(size=mass.shape))
    beyond = 3 * mass.max(keepdims=True)
    found = fitted(mass, brain, [lk.LogNormal()]).predict_outputs(beyond)["y0"].mean()
    assert 1 / 3 < found / beyond**0.75 < 3


def test_a_lone_latent_gets_more_points_only_where_they_help(rng, fitted):
    X = rng.normal(size=(1700, 5))
    noise = rng.normal(0, 0.1, 1700)
    y = np.sin(1.5 * X).sum(axis=1) + noise
    models = [fitted(X[:1200], y[:1200], detail=False, **o) for o in ({}, {"num_inducing": 100})]
    ours, fewer = (gh.evaluate(m, (X[1200:], y[1200:]))["nlpd"].item() for m in models)
    assert models[0].q_mu.shape == (256, 1) and ours < fewer - 0.1
    assert gh.HeterogeneousSVGP.from_data(X, X[:, 0] + 5 * noise).q_mu.shape == (100, 1)
