"""Pseudo-rows stand for several rows, and rows drawn from them look like the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.sites.neighbourhoods import merged_neighbours
from gpflow_hetero.sites.sketch import FEWEST_ROWS, Sketch


@pytest.fixture(scope="module")
def inputs():
    rng = np.random.default_rng(0)
    a, b = rng.multivariate_normal([5, -2], [[1, 0.6], [0.6, 1]], 600).T
    return np.column_stack([a, rng.integers(3, size=600), b, rng.integers(5, 30, 600)])


@pytest.mark.parametrize("most", [1, 20, 500])
def test_draws_have_the_moments_of_the_rows_and_none_of_their_values(inputs, most):
    rng = np.random.default_rng(1)
    y = (inputs[:, 0] - inputs[:, 1] + 0.5 * rng.normal(size=600))[:, None]
    sketch = Sketch.of(lk.Gaussian(), inputs, y, [0, 3, 0, 0], most)
    assert len(sketch.mass) <= most and sketch.mass.sum() == 600
    assert sketch.mass.min() >= FEWEST_ROWS
    assert not np.isin(y, sketch.mean).any()
    drawn, rows = np.hstack(sketch.draw(lk.Gaussian(), 20, rng)), np.hstack([inputs, y])
    assert_allclose(drawn.mean(axis=0), rows.mean(axis=0), atol=0.05)
    assert_allclose(drawn.std(axis=0), rows.std(axis=0), rtol=0.1)
    assert_allclose(np.corrcoef(drawn.T), np.corrcoef(rows.T), atol=0.05)


@pytest.mark.parametrize(
    "output",
    [
        lk.Binomial(trials=lk.Column(3)),
        lk.Hurdle(lk.Gamma()),
        lk.Beta(),
        lk.Categorical([2, 5, 9]),
        lk.Censored(lk.Weibull(), right="alive"),
    ],
    ids=lambda output: output.family_name,
)
def test_draws_are_valid_and_spread_as_the_values_are(inputs, output):
    rng = np.random.default_rng(1)
    y = output.sample(inputs, 0.5 * rng.normal(size=(600, output.latent_dim)), rng)
    observed = np.column_stack([y, *(rng.random(600) < 0.3 for _ in output.censoring_flags)])
    X, drawn = Sketch.of(output, inputs, observed, [0, 3, 0, 0], 500).draw(output, 5, rng)
    output.check(X, *drawn.T)
    levels = np.quantile(y, [0.1, 0.3, 0.5, 0.7, 0.9])
    shares = [np.mean(values[:, :1] <= levels, axis=0) for values in (drawn, observed)]
    assert_allclose(*shares, atol=0.04)
    assert_allclose(drawn[:, 1:].mean(axis=0), observed[:, 1:].mean(axis=0), atol=0.01)


@pytest.mark.parametrize("batch", [1, 7, 200])
def test_rows_that_come_in_batches_leave_their_exact_moments(inputs, batch):
    output, y = lk.Gaussian(), np.sin(3 * inputs[:, :1])
    sketch = Sketch.empty(output, [0, 3, 0, 0])
    for rows in np.array_split(np.arange(600), 600 // batch):
        sketch = sketch.absorbing(output, inputs[rows], y[rows], 1.0, 60)
    assert 50 <= len(sketch.mass) <= 60 and sketch.mass.min() >= FEWEST_ROWS
    numbers, whole = (
        np.hstack([inputs[:, [0, 2, 3]], y]),
        sketch.combined(0 * sketch.mass.astype(int)),
    )
    assert_allclose(whole.mean[0, :4], numbers.mean(axis=0))
    assert_allclose(whole.spread[0, :4], numbers.std(axis=0))
    assert np.average(sketch.spread[:, 3], weights=sketch.mass) < 0.5 * y.std()


def test_only_light_points_of_one_kind_are_joined():
    points, kinds = (
        np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]),
        np.array([0, 0, 1, 0, 0, 0]),
    )
    mass, least = np.array([1, 2, 1, 0.5, 0.5, 0.5]), np.array([3, 0, 3, 0, 0, 0])
    assert merged_neighbours(points, mass, kinds, 6, least).tolist() == [0, 0, 1, 2, 3, 4]
    owner = merged_neighbours(points, mass, kinds, 1, least)
    assert (owner == owner[2]).tolist() == (kinds == 1).tolist() and owner.max() == 1
