"""Values that pile up at their limits, and overdispersed successes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.copula.conditional import ConditionalPredictive
from gpflow_hetero.initialise.proposal import propose_likelihoods
from tests.fitting import fit_briefly, fitted

X, MEAN, VARIANCE = np.zeros((4, 1)), np.array([-0.5, 0.2, 0.9, 2.0]), np.array([0.3, 0.01, 0.1, 1])


class Clipped:
    """A normal that is moved to its limits, whose inner moments are those of SciPy's truncnorm."""

    def __init__(self, mean, deviation, low, high):
        self.rest, self.low, self.high = stats.norm(mean, deviation), low, high
        ends = (low - mean) / deviation, (high - mean) / deviation
        self.inner = stats.truncnorm(*ends, mean, deviation)

    def logpdf(self, y):
        at_limits = [self.rest.logcdf(y), self.rest.logsf(y)]
        return np.select([y == self.low, y == self.high], at_limits, self.rest.logpdf(y))

    def cdf(self, y):
        return np.select([y < self.low, y >= self.high], [0.0, 1.0], self.rest.cdf(y))

    def stats(self):
        below, above = self.rest.cdf(self.low), self.rest.sf(self.high)
        (mean, variance), inside = self.inner.stats(), 1 - below - above
        first = below * self.low + above * self.high + inside * mean
        second = below * self.low**2 + above * self.high**2 + inside * (variance + mean**2)
        return first, second - first**2


def predictive(likelihood):
    return lk.Predictive(likelihood, X, MEAN[:, None], VARIANCE[:, None, None])


def test_a_bounded_gaussian_is_a_clipped_normal():
    ours = predictive(lk.Bounded(lk.Gaussian(0.04), 0, 1))
    theirs = Clipped(MEAN, np.sqrt(VARIANCE + 0.04), 0, 1)
    for y in (0.0, 0.3, 1.0):
        assert_allclose(ours.log_prob(y), theirs.logpdf(np.full(4, y)), atol=1e-4)
        assert_allclose(ours.cdf(y), theirs.cdf(np.full(4, y)), atol=1e-9)
    assert_allclose([ours.mean(), ours.variance()], theirs.stats(), atol=1e-7)
    levels = np.array([0.0, 0.05, 0.5, 0.95, 1.0])
    assert_allclose(ours.quantile(levels), theirs.rest.ppf(levels[:, None]).clip(0, 1), atol=1e-5)
    assert np.all(ours.log_prob(1.5) == -np.inf)


@pytest.mark.parametrize(
    "likelihood",
    [
        lk.Bounded(lk.Gaussian(0.04), None, 1),
        lk.Bounded(lk.StudentT(0.2, 6), 0, None),
        lk.Bounded(lk.LogNormal(0.1), None, 2),
    ],
    ids=lambda each: each.family_name,
)
def test_one_limit_agrees_with_draws(likelihood):
    ours = predictive(likelihood)
    draws = ours.sample(100_000, seed=0)
    assert_allclose([ours.mean(), ours.stddev()], [draws.mean(0), draws.std(0)], atol=0.01)
    assert_allclose(ours.quantile([0.1, 0.9]), np.quantile(draws, [0.1, 0.9], axis=0), atol=0.03)


def test_the_bound_at_a_limit_is_the_expected_log_tail():
    f = MEAN + np.sqrt(VARIANCE) * stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)[:, None]
    y = np.array([0.0, 0.4, 1.0, 1.0])
    ours = lk.Bounded(lk.Gaussian(0.25), 0, 1).expected_log_prob(
        *predictive(lk.Gaussian()).functions, y
    )
    assert_allclose(ours, Clipped(f, 0.5, 0, 1).logpdf(y).mean(axis=0), atol=1e-4)


def test_other_cells_move_the_chances_of_both_limits():
    marginal = predictive(lk.Bounded(lk.Gaussian(0.04), 0, 1))
    ours = ConditionalPredictive(marginal, np.full((4, 1), 0.5), np.full((4, 1, 1), 0.49))
    spread = np.sqrt(VARIANCE + 0.04)
    theirs = Clipped(MEAN + 0.5 * spread, 0.7 * spread, 0, 1)
    assert_allclose(np.exp(ours.log_prob(1.0)), theirs.rest.sf(1), atol=1e-4)
    assert_allclose(ours.mean(), theirs.stats()[0], atol=0.01)
    assert_allclose(ours.sample(500, seed=0).mean(axis=0), theirs.stats()[0], atol=0.03)


@pytest.mark.parametrize(
    "arguments",
    [
        (lk.Gaussian(),),
        (lk.Gaussian(), 1, 0),
        (lk.Gaussian(), "0"),
        (lk.Gamma(), 0, 1),
        (lk.Poisson(), 0, 5),
    ],
)
def test_limits_that_make_no_sense_are_refused(arguments):
    with pytest.raises(ValueError, match="Bounded"):
        lk.Bounded(*arguments)


@pytest.mark.parametrize(
    ("draw", "atoms"),
    [
        (lambda r: r.normal(0.5, 0.4, 300).clip(0, 1), (0, 1)),
        (lambda r: r.normal(90, 10, 300).clip(0, 100).round(), (0, 100)),
        (lambda r: np.r_[r.normal(0.1, 0.3, 300).clip(0, 1), 1, 1], (0, 1)),
        (lambda r: r.uniform(0, 100, 300).round(), ()),
        (lambda r: np.r_[r.negative_binomial(0.3, 0.1, 500), 100, 100], ()),
    ],
)
def test_piles_at_a_limit_are_proposed(draw, atoms):
    y = pd.Series(draw(np.random.default_rng(0)))
    assert propose_likelihoods({"y": y})["y"].atoms == atoms


def test_a_percentage_is_fitted_saved_and_merged(tmp_path):
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(0, 1, 200), np.linspace(0.1, 0.9, 5)
    model = fitted(x, np.minimum(80 + 30 * x + rng.normal(0, 8, 200), 100), steps=3)
    gh.save(model, tmp_path / "model")
    merged = gh.EnsembleSVGP([gh.GPModule.from_model(model)])
    fit_briefly(merged)
    for each in (gh.load(tmp_path / "model"), merged):
        found = each.predict_outputs(grid)["y0"]
        assert found.quantile(0.95).max() == 100
        assert_allclose(found.mean(), Clipped(80 + 30 * grid, 8, 0, 100).stats()[0], atol=2.5)


@pytest.mark.parametrize("trials", [1, 20, 3000])
@pytest.mark.parametrize("dispersion", [1e-4, 0.1, 3.0])
def test_the_cdf_of_overdispersed_successes(trials, dispersion):
    f = np.array([-4.0, -1.0, 0.3, 3.0])
    ours = lk.Predictive(lk.BetaBinomial(trials, dispersion), X, f[:, None], np.zeros((4, 1, 1)))
    theirs = stats.betabinom(trials, *(special.expit([f, -f]) / dispersion))
    for y in np.unique(np.floor(trials * np.array([0, 0.02, 0.3, 0.57, 0.95, 1]))):
        assert_allclose(ours.cdf(y), theirs.cdf(y), atol=1e-4)
