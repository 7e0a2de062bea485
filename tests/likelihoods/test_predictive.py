"""The parts of Predictive that the contract does not reach."""

import numpy as np
import pandas as pd
import pytest
import tensorflow_probability as tfp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

from gpflow_hetero import likelihoods as lk


def certain(likelihood, mean):
    mean = np.array(mean, float).reshape(-1, likelihood.latent_dim)
    cov = np.zeros((*mean.shape, likelihood.latent_dim))
    return lk.Predictive(likelihood, np.ones((len(mean), 1)), mean, cov)


def test_labels_go_in_and_codes_come_out():
    predictive = certain(lk.Bernoulli(["no", "yes"]), [2, -1, 0.5])
    expected = [np.log(expit(2)), np.log(expit(1)), np.nan]
    for y in (["yes", "no", None], pd.Series(["yes", "no", None]), np.array([1, 0, np.nan])):
        assert_allclose(predictive.log_prob(y), expected, rtol=1e-6)
    assert_allclose(predictive.cdf("no"), expit([-2, 1, -0.5]), rtol=1e-6)
    assert_allclose(predictive.probabilities()[:, 1], predictive.mean(), rtol=1e-6)
    assert predictive.likelihood.decode(predictive.mode()).tolist() == ["yes", "no", "yes"]


def test_labels_in_decreasing_order():
    predictive = certain(lk.Ordinal([3, 2, 1]), [0, 0, 0])
    assert_allclose(predictive.cdf([3, 2, 1]), [expit(-0.5), expit(0.5), 1], rtol=1e-6)
    assert_array_equal(predictive.quantile([0.1, 0.9])[:, 0], [3, 1])


def test_counts():
    rates = np.array([0.3, 4.5, 120.7])
    predictive, reference = certain(lk.Poisson(), np.log(rates)), stats.poisson(rates)
    assert_array_equal(predictive.mode(), np.floor(rates))
    assert_allclose(predictive.probabilities(5).T, reference.pmf(np.arange(6)[:, None]), rtol=1e-6)
    assert predictive.probabilities().sum(1).min() > 0.999
    assert_array_equal(predictive.log_prob([-1, 2.5, np.inf]), -np.inf)
    assert_allclose(predictive.cdf([-1, 2.5, np.inf]), [0, stats.poisson.cdf(2, 4.5), 1])
    inflated = certain(lk.ZeroInflatedPoisson(), [[np.log(9.5), 0], [np.log(9.5), -4]])
    assert_array_equal(inflated.mode(), [0, 9])


def test_the_ends_of_the_support():
    binomial = certain(lk.Binomial(5), [0])
    assert_array_equal(binomial.quantile([0, 0.999, 1]), [[0], [5], [5]])
    assert binomial.log_prob(6) == -np.inf
    beta = certain(lk.Beta(), np.zeros((3, 2)))
    assert_array_equal(beta.cdf([-1, 2, np.nan]), [0, 1, np.nan])
    assert_array_equal(beta.log_prob([-1, 2, np.nan]), [-np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("likelihood", [lk.Gamma(), lk.Poisson(), lk.Ordinal(3)])
def test_no_rows(likelihood):
    empty = certain(likelihood, [])
    for result in (empty.mean(), empty.log_prob([]), empty.cdf([]), empty.quantile(0.5)):
        assert result.shape == (0,)


def test_questions_without_an_answer():
    real = certain(lk.Gaussian(), [0, 1])
    with pytest.raises(ValueError, match="no order"):
        certain(lk.Categorical(3), [0, 0]).quantile(0.5)
    with pytest.raises(ValueError, match="continuous output has no mode"):
        real.mode()
    with pytest.raises(ValueError, match="from 0 to 1"):
        real.quantile(95)
    with pytest.raises(ValueError, match="one per row"):
        real.log_prob([1, 2, 3])
    with pytest.raises(ValueError, match=r"cov \[N, 1, 1\]"):
        lk.Predictive(lk.Gaussian(), np.ones((2, 1)), np.ones((2, 1)), np.ones((2, 1)))


def test_values_are_matched_to_rows_by_index():
    def predictive(index):
        arguments = np.zeros((3, 1)), [[0.0], [5], [10]], np.zeros((3, 1, 1))
        return lk.Predictive(lk.Gaussian(1.0), *arguments, index=pd.Index(index))

    y, named = pd.Series([0.0, 5, 10], list("abc")), predictive(list("abc"))
    for values in (y, y[::-1], y[::-1].to_frame(), y.reset_index(drop=True)):
        assert_allclose(named.cdf(values), 0.5)
    assert_allclose(named.take([2, 0]).cdf(y[["a", "c"]]), 0.5)
    with pytest.raises(ValueError, match="index"):
        predictive([0, 0, 1]).log_prob(y.set_axis([1, 0, 0]))


def test_it_says_what_it_can_answer():
    no_cdf = lk.FromDistribution(tfp.distributions.Skellam, rate1="exp", rate2=1.0)
    no_mean = lk.FromDistribution(tfp.distributions.LogitNormal, loc="identity", scale=1.0)
    likelihoods = lk.Poisson(lk.Column(3)), lk.Ordinal(3), lk.Categorical(3), no_cdf, no_mean
    assert [each.has_cdf for each in likelihoods] == [True, True, False, False, True]
    assert [each.has_mean for each in likelihoods] == [True, True, True, True, False]
