"""Small, wide and skewed tables, and outputs that are flat."""

import numpy as np
import pandas as pd
import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted


def scores(X, Y, rows, outputs=None, **options):
    """Of a fit to the first rows, on the rest."""
    return gh.evaluate(fitted(X[:rows], Y[:rows], outputs, **options), (X[rows:], Y[rows:]))


@pytest.mark.parametrize(
    "effect", [lambda a, b: np.cos(2 * a) + np.abs(b), lambda a, b: a * b], ids=["curves", "pair"]
)
def test_two_inputs_among_thirty_start_with_the_shortest_lengthscales(effect, rng):
    X = rng.uniform(-2, 2, (600, 30))
    y = effect(X[:, 7], X[:, 19]) + 0.1 * rng.normal(size=600)
    (kernel,) = gh.HeterogeneousSVGP.from_data(X[:250], y[:250], detail=False).kernel.kernels
    assert set(np.argsort(kernel.lengthscales.numpy())[:2]) == {7, 19}


def test_an_input_that_spans_orders_of_magnitude(rng):
    dose = 10 ** rng.uniform(-3, 2, 600)
    y = np.cos(np.log(dose)) + 0.1 * rng.normal(size=600)
    assert scores(dose, y, 250)["rmse"].iloc[0] < 0.14


def test_hundreds_of_collinear_inputs(rng):
    hidden = rng.normal(size=(260, 3))
    X = hidden @ rng.normal(size=(3, 300)) + 0.05 * rng.normal(size=(260, 300))
    found = scores(X, hidden @ [1, -1, 0.5] + 0.2 * rng.normal(size=260), 60, steps=20).iloc[0]
    assert found["rmse"] < 0.27
    assert found["coverage90"] > 0.8


@pytest.mark.parametrize("value", [0.02, 170.0])
def test_one_row_gives_a_wide_interval(value):
    model = fitted(np.array([3.0]), np.array([value]), [lk.Gaussian()])
    assert (model.predict_outputs(np.array([3.0, 4.0]))["y0"].stddev() > 0.3 * value).all()


def test_a_flat_output_has_no_correlation(rng):
    x = rng.normal(size=100)
    Y = pd.DataFrame({"up": x, "down": -x, "flat": 0 * x}) + rng.normal(size=(100, 3))
    model = gh.HeterogeneousSVGP.from_data(x, Y, num_latent_gps=1)
    model.kernel.W.assign([[1.0], [-1.0], [1e-3]])
    found = model.output_correlation()
    assert found.loc["up", "down"] < -0.9
    assert found.loc["flat"].isna().all() and found["flat"].isna().all()


def test_a_power_law_is_continued_beyond_a_skewed_input(rng):
    mass = np.exp(rng.normal(0, 3, (50, 1)))
    brain = mass**0.75 * np.exp(0.5 * rng.normal(size=mass.shape))
    beyond = 3 * mass.max(keepdims=True)
    found = fitted(mass, brain, [lk.LogNormal()], steps=3).predict_outputs(beyond)["y0"].mean()
    assert 1 / 3 < found / beyond**0.75 < 3


def test_a_lone_latent_gets_more_points_only_where_they_help(rng):
    X = rng.normal(size=(1700, 5))
    noise = rng.normal(0, 0.1, 1700)
    wavy = gh.HeterogeneousSVGP.from_data(
        X[:1200], (np.sin(1.5 * X).sum(axis=1) + noise)[:1200], detail=False
    )
    straight = gh.HeterogeneousSVGP.from_data(X, X[:, 0] + 5 * noise, detail=False)
    assert (wavy.q_mu.shape, straight.q_mu.shape) == ((256, 1), (100, 1))
