"""Peaked likelihoods, wide functions and extreme units."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from numpy import exp
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from gpflow_hetero import likelihoods as lk
from tests.likelihoods.cases import OURS, Case, Inflated, brute_log_mean, brute_mean, square

ONE_ROW = np.ones((1, 2))
WIDE, RANK_ONE = [[0.5, 0.0], [0.3, 0.4]], [[0.8, 0.0], [-0.6, 0.0]]
POISSON = Case(lk.Poisson, lambda f: stats.poisson(exp(f)), ())
CHAINED = Case(lk.ChainedPoisson, lambda f, g: stats.poisson(exp(f) + exp(g)), ())
INFLATED = Case(lk.ZeroInflatedPoisson, lambda f, g: Inflated(stats.poisson(exp(f)), expit(g)), ())
BINOMIAL = Case(lambda: lk.Binomial(5000), lambda f: stats.binom(5000, expit(f)), ())
NEGATIVE = Case(
    lambda: lk.NegativeBinomial(dispersion=1e-3),
    lambda f: stats.nbinom(1e3, 1e3 / (1e3 + exp(f))),
    (),
)

# The case, y, the mean of the functions and a root of their covariance.
HARD = {
    "count of 1000": (POISSON, 1000, [4], [[1]]),
    "zero under a wide rate": (POISSON, 0, [1], [[5]]),
    "negative binomial": (NEGATIVE, 1000, [6], [[1]]),
    "binomial": (BINOMIAL, 1000, [0], [[2]]),
    "wide Bernoulli": (OURS["Bernoulli"], 0, [6], [[8]]),
    "wide ordinal": (OURS["Ordinal"], 2, [3], [[8]]),
    "wide exponential": (OURS["Exponential"], 0.01, [0], [[3]]),
    "narrow Student-t": (OURS["StudentT"], 60, [0], [[100]]),
    "outlier": (OURS["StudentT"], 40, [0], [[5]]),
    "small noise": (OURS["HetGaussian"], 0.5, [0, -3], WIDE),
    "small noise, rank one": (OURS["HetGaussian"], 0.5, [0, -5], RANK_ONE),
    "an outlier that noise explains": (OURS["HetGaussian"], -6, [0, -1], RANK_ONE),
    "an outlier that the mean explains": (OURS["HetGaussian"], 5, [0, -1], RANK_ONE),
    "an outlier that either explains": (OURS["HetGaussian"], 4, [0, -1.5], [[0.8, 0], [-0.9, 0]]),
    "peaked Gamma": (OURS["Gamma"], 1.5, [6, 6], WIDE),
    "peaked Gamma, rank one": (OURS["Gamma"], 3, [8, 8], RANK_ONE),
    "peaked Beta": (OURS["Beta"], 0.7, [6, 6], WIDE),
    "peaked Beta, rank one": (OURS["Beta"], 0.7, [9, 9], [[2.0, 0], [1.5, 0]]),
    "adapter, rank one": (OURS["Logistic"], 0.5, [0, -5], RANK_ONE),
    "chained": (CHAINED, 1000, [6, 5.5], WIDE),
    "chained with two humps": (CHAINED, 1000, [5.5, 5.8], RANK_ONE),
    "inflated": (INFLATED, 1000, [6.5, 0], WIDE),
    "adapter": (OURS["Logistic"], 0.5, [0, -3], WIDE),
}


def brute_arguments(mean, root):
    """Drop the null direction, which leaves room for a finer grid."""
    mean, root = np.array([mean], float), np.array([root], float)
    if root[0, :, -1].any():
        return (lambda F: F), mean, root, 20001 if mean.size == 1 else 401
    return (lambda z: mean + z * root[:, :, 0]), np.zeros((1, 1)), np.ones((1, 1, 1)), 20001


@pytest.mark.parametrize("name", HARD)
def test_predictive_density_and_cdf(name):
    case, y, mean, root = HARD[name]
    y, (place, *grid) = np.array([y], float), brute_arguments(mean, root)
    predictive = lk.Predictive(case.make(), ONE_ROW, [mean], square(np.array([root], float)))
    expected = brute_log_mean(lambda F: case.log_prob(place(F), y), *grid)
    assert_allclose(predictive.log_prob(y), expected, atol=1e-4)
    expected = brute_mean(lambda F: case.given(place(F)).cdf(y), *grid)
    assert_allclose(predictive.cdf(y), expected, atol=1e-4)
    if predictive.kind == "continuous":
        assert_allclose(predictive.quantile(predictive.cdf(y)[0]), y, rtol=1e-4)
    elif predictive.kind == "count":
        assert predictive.quantile(predictive.cdf(y)[0] - 1e-9) == y


def test_a_count_far_beyond_a_confident_prediction():
    f = np.linspace(-1, 8, 200001)
    integrand = stats.poisson.logpmf(1000, exp(f)) + stats.norm.logpdf(f, 0, 0.1)
    expected = np.logaddexp.reduce(integrand) + np.log(f[1] - f[0])
    adapted = lk.FromDistribution(tfp.distributions.Poisson, log_rate="identity")
    for likelihood in (lk.Poisson(), adapted):
        predictive = lk.Predictive(likelihood, ONE_ROW, [[0]], [[[0.01]]])
        assert_allclose(predictive.log_prob(1000), expected, atol=1e-5)


@pytest.mark.parametrize("deviation", [3, 100])
def test_student_t_expectation_when_the_function_is_wider_than_the_noise(deviation):
    case, mean, root = OURS["StudentT"], np.zeros((1, 1)), np.full((1, 1, 1), deviation)
    expected = brute_mean(lambda F: case.log_prob(F, 2.0), mean, root, 20001)
    actual = case.make().expected_log_prob(ONE_ROW, mean, square(root), [2.0])
    assert_allclose(actual, expected, atol=1e-3)


def test_quantiles_with_almost_no_noise():
    predictive = lk.Predictive(lk.HetGaussian(), ONE_ROW, [[3, -20]], [np.diag([4, 0.1])])
    levels = [0.001, 0.3, 0.95]
    assert_allclose(predictive.quantile(levels)[:, 0], stats.norm(3, 2).ppf(levels), atol=2e-3)


@pytest.mark.parametrize("name", ["Gamma", "Categorical4"])
def test_many_rows_are_chunked_without_changing_the_answer(name):
    likelihood, rng = OURS[name].make(), np.random.default_rng(0)
    dim = likelihood.latent_dim
    rows = np.ones((301, 2)), rng.normal(size=(301, dim)), square(rng.random((301, dim, dim)))
    whole = lk.Predictive(likelihood, *rows)
    tail = lk.Predictive(likelihood, *(part[-5:] for part in rows))
    assert_allclose(whole.log_prob(1.0)[-5:], tail.log_prob(1.0), rtol=1e-10)
    assert_allclose(whole.mean()[-5:], tail.mean(), rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize(
    "build",
    [lk.Gaussian, lk.HetGaussian, lk.StudentT, lk.Exponential, lk.LogNormal, lk.Gamma],
)
def test_units_change_only_the_jacobian(build, unit):
    y, X = np.random.default_rng(0).gamma(3, size=20), np.ones((20, 1))

    def scores(unit):
        likelihood = build()
        likelihood.adapt(X, unit * y)
        location, scale = likelihood.function_start(X, unit * y)
        rows = X, np.tile(location, (20, 1)), np.tile(np.diag(scale**2), (20, 1, 1))
        predictive = lk.Predictive(likelihood, *rows)
        return [
            likelihood.expected_log_prob(*rows, unit * y) + np.log(unit),
            predictive.log_prob(unit * y) + np.log(unit),
            predictive.quantile(0.9) / unit,
        ]

    assert_allclose(scores(unit), scores(1.0), rtol=1e-6)


@pytest.mark.parametrize(
    ("build", "sharpen"), [(lk.HetGaussian, [0, -1]), (lk.Gamma, [2, 2]), (lk.Beta, [2, 2])]
)
def test_floors_stop_a_constant_column_from_sharpening_for_ever(build, sharpen):
    likelihood, y = build(), np.array([0.3])
    likelihood.adapt(ONE_ROW, y)
    mean = likelihood.function_start(ONE_ROW, y)[0] + np.arange(12)[:, None] * sharpen
    values = likelihood.expected_log_prob(
        np.ones((12, 1)), mean, np.zeros((12, 2, 2)), y.repeat(12)
    )
    assert 5 <= np.argmax(values) <= 8


def test_an_unobserved_row_may_have_no_exposure():
    likelihood, X = lk.Poisson(lk.Column(0)), np.array([[0.0], [2.0]])
    Y, mean = np.array([[np.nan], [1.0]]), tf.Variable(np.zeros((2, 1)))
    likelihood.check(X, Y[:, 0])
    with tf.GradientTape() as tape:
        value = likelihood.variational_expectations(X, mean, np.zeros((2, 1)), Y)
    assert_allclose(tape.gradient(value, mean), [[0], [-1]])
