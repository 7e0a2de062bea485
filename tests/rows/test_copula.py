"""The copula alone, against exact Gaussian algebra and brute force."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.copula.classes import class_offsets, class_probabilities
from gpflow_hetero.copula.filling import Filler
from gpflow_hetero.copula.intervals import Intervals, spans_of
from gpflow_hetero.copula.margins import Margin
from gpflow_hetero.copula.noise import score_slopes
from gpflow_hetero.copula.propagation import condition, conditioned_draws, given_the_others
from gpflow_hetero.copula.statistics import Copula
from gpflow_hetero.copula.table import TableCopula, intervals_of

COV = np.array([[1, 0.7, 0.5], [0.7, 1, 0.2], [0.5, 0.2, 1]])


def cells(z, threshold=None):
    if threshold is None:
        return Intervals.between(z, z)
    above = np.where(np.isnan(z), np.nan, z > threshold)
    low, high = np.where(above, threshold, -np.inf), np.where(above, np.inf, threshold)
    return Intervals.between(low + 0 * above, high + 0 * above)


def learnt(columns, past=None):
    no_loadings = np.zeros((len(columns[0].low), len(columns), 1))
    past = past or Copula.independent([1] * len(columns))
    return past.absorbing(columns, no_loadings, no_loadings)


def test_continuous_cells_give_the_exact_gaussian_conditional():
    z = np.array([[0.3, -1.2, 2.0], [1.0, np.nan, -0.5]])
    joined = Intervals.join([cells(column) for column in z.T])
    for p, (mean, cov) in enumerate(given_the_others(COV[None], joined, spans_of([1, 1, 1]))):
        for n, row in enumerate(z):
            rest = [k for k in range(3) if k != p and not np.isnan(row[k])]
            weights = np.linalg.solve(COV[np.ix_(rest, rest)], COV[rest, p])
            assert mean[n, 0] == pytest.approx(weights @ row[rest], abs=1e-5)
            assert cov[n, 0, 0] == pytest.approx(1 - weights @ COV[rest, p], abs=1e-5)


def test_intervals_agree_with_rejection_sampling():
    rng = np.random.default_rng(0)
    z = rng.multivariate_normal(np.zeros(3), COV, 1_000_000)
    kept = z[(z[:, 1] > 1.0) & (z[:, 2] < -0.2), 0]
    row = [cells(np.array([np.nan])), cells(np.array([2.0]), 1.0), cells(np.array([-1.0]), -0.2)]
    mean, cov = given_the_others(COV[None], Intervals.join(row), spans_of([1, 1, 1]))[0]
    assert [mean.item(), cov.item()] == pytest.approx([kept.mean(), kept.var()], abs=0.01)
    draws = conditioned_draws(COV[None], Intervals.join(row), z.T[None, :, :50_000], rng)[0, 0]
    assert [draws.mean(), draws.var()] == pytest.approx([kept.mean(), kept.var()], abs=0.015)


def test_class_offsets_reproduce_their_probabilities():
    wanted = np.array([[0.7, 0.25, 0.05]])
    offsets = class_offsets(wanted, COV[None])
    np.testing.assert_allclose(class_probabilities(offsets, COV[None]), wanted, atol=1e-4)
    z = np.random.default_rng(0).multivariate_normal(offsets[0], COV, 200_000)
    np.testing.assert_allclose(np.bincount(z.argmax(axis=1)) / len(z), wanted[0], atol=0.01)


@pytest.mark.parametrize("thresholds", [(None, None), (None, 0.0), (0.5, -0.3), (None, 1.6)])
@pytest.mark.parametrize("correlation", [0.0, -0.4, 0.9])
def test_a_correlation_is_recovered_at_once_and_in_batches(thresholds, correlation):
    rng = np.random.default_rng(1)
    z = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 4000)
    z[rng.random(z.shape) < 0.1] = np.nan
    whole, stream = learnt(list(map(cells, z.T, thresholds))), None
    for batch in np.split(z, 20):
        stream = learnt(list(map(cells, batch.T, thresholds)), stream)
    assert whole.noise[0, 1] == pytest.approx(correlation, abs=0.06)
    assert stream.noise[0, 1] == pytest.approx(correlation, abs=0.06)


@pytest.mark.parametrize("loading", [0.0, 0.7])
def test_many_outputs_on_few_rows_are_shrunk_to_their_factors(loading):
    rng = np.random.default_rng(2)
    W = loading * rng.normal(size=(150, 2))
    truth = (W @ W.T + np.eye(150)) / np.sqrt(np.outer(*[1 + np.sum(W**2, axis=1)] * 2))
    z = stats.multivariate_normal(cov=truth).rvs(100, random_state=rng)
    error = np.std(learnt(list(map(cells, z.T))).noise - truth)
    assert error < (0.8 if loading else 0.05) * np.std(np.corrcoef(z.T) - truth)


def test_a_function_moves_the_score_at_either_limit_as_it_does_between_them():
    output, mean = lk.Bounded(lk.Gaussian(0.25), 0.0, 1.0), np.array([[-0.4], [0.5], [1.4]])
    predictive = lk.Predictive(output, np.zeros((3, 1)), mean, np.full((3, 1, 1), 0.1))
    np.testing.assert_allclose(score_slopes(predictive), 1 / 0.5, rtol=1e-4)


@pytest.fixture(scope="module")
def mixed():
    """A table with gaps, and its copula: two numbers, a whole number, two labels and four."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(600, 1)) + 0.7 * rng.normal(size=(600, 5))
    labels = z[:, 3] > 0, np.digitize(z[:, 4], [-1, 0, 0.5])
    table = np.column_stack([z[:, 0], np.exp(z[:, 1]), z[:, 2].round(), *labels])
    table[rng.random(table.shape) < 0.2] = np.nan
    margins = [Margin.of(x, d > 2, 200) for d, x in enumerate(table.T)]
    return table[:100], TableCopula.learn(table, margins, 6)


def test_a_filler_conditions_as_expectation_propagation_does_at_convergence(mixed, rng):
    table, copula = mixed
    shifts = 0.5 * rng.normal(size=(len(table), len(copula.mean)))
    cells = Intervals.join(intervals_of(table, copula.margins, copula.mean + shifts))
    expected = condition(copula.covariance[None], cells)
    mean, cov = Filler(copula).conditional(tf.constant(table), shifts)
    assert_allclose(mean, copula.mean + shifts + expected.mean, atol=0.02)
    assert_allclose(cov, expected.cov, atol=0.02)


def test_a_filler_gives_the_quantile_or_the_class_that_each_score_stands_for(mixed, rng):
    _, copula = mixed
    noise = rng.normal(size=(1, len(copula.mean), 4000))
    found = Filler(copula).filled(np.full((1, 5), np.nan), noise)[:, 0]
    scores = copula.mean[:, None] + np.linalg.cholesky(copula.covariance) @ noise[0]
    for d, method in enumerate(["hazen"] * 3 + ["inverted_cdf"]):
        expected = np.quantile(copula.margins[d].values, stats.norm.cdf(scores[d]), method=method)
        assert_allclose(found[:, d], expected, atol=1e-5)
    members, counts, offsets = copula.margins[4].by_score()
    largest = np.argmax(scores[4:].T + offsets, axis=1)
    assert_allclose(found[:, 4], members[counts.cumsum() - 1][largest])
