"""FromDistribution against the likelihoods that it can imitate."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.likelihoods import quadrature
from tests.likelihoods.cases import X, brute_log_mean, functions, square

tfd = tfp.distributions


@pytest.mark.parametrize(
    ("adapted", "native"),
    [
        (lk.FromDistribution(tfd.Gamma, concentration="exp", rate=tf.exp), lk.Gamma()),
        (lk.FromDistribution(tfd.Bernoulli, logits="identity"), lk.Bernoulli()),
        (
            lk.FromDistribution(tfd.Binomial, logits="identity", total_count=lk.Column(1)),
            lk.Binomial(lk.Column(1)),
        ),
        (lk.FromDistribution(tfd.StudentT, loc="identity", scale=2, df=4), lk.StudentT(2)),
    ],
)
def test_imitates(adapted, native):
    assert (adapted.kind, adapted.input_columns) == (native.kind, native.input_columns)
    mean, root = functions(native.latent_dim)
    actual, expected = (lk.Predictive(k, X, mean, square(root)) for k in (adapted, native))
    assert_allclose(actual.log_prob(1.0), expected.log_prob(1.0), atol=1e-5)
    assert_allclose(actual.mean(), expected.mean(), rtol=1e-4)
    assert_allclose(actual.cdf(1.0), expected.cdf(1.0), atol=1e-5)
    if native.kind != "continuous":  # The contract checks a continuous adapter's quantiles.
        assert_array_equal(actual.quantile(0.7), expected.quantile(0.7))


def test_parameters_are_trainable():
    df = gpflow.Parameter(5.0, transform=gpflow.utilities.positive())
    likelihood = lk.FromDistribution(tfd.StudentT, loc="identity", scale="softplus", df=df)
    assert likelihood.latent_dim == 2
    assert len(likelihood.trainable_parameters) == 1
    assert likelihood.trainable_parameters[0] is df


def test_three_functions():
    likelihood = lk.FromDistribution(tfd.StudentT, loc="identity", scale="exp", df="exp")
    (mean, root), y = functions(3), np.ones((4, 1))
    expected = brute_log_mean(lambda F: likelihood.log_prob(X, F, y).numpy(), mean, root)
    assert_allclose(
        likelihood.predictive_log_prob(X, mean, square(root), y[:, 0]), expected, atol=1e-2
    )


@pytest.mark.parametrize("dim", [1, 2, 3, 4, 5, 8])
def test_training_rules_integrate_quartics(dim):
    mean, root = functions(dim)
    value = quadrature.expect(
        lambda F: tf.reduce_sum(F - mean, -1) ** 4, tf.constant(mean), tf.constant(square(root))
    )
    assert_allclose(value, 3 * square(root).sum((1, 2)) ** 2, rtol=1e-5, atol=1e-9)


def test_nested_links_start_with_a_usable_bound():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(200, 1)), 3 * rng.weibull(2.4, (200, 1))
    weibull = lk.FromDistribution(tfp.distributions.Weibull, scale="exp", concentration="exp")
    model = gh.HeterogeneousSVGP.from_data(X, y, [weibull], num_inducing=5)
    assert model.elbo((X, y)) / 200 > stats.weibull_min.logpdf(y, 2.4, scale=3).mean() - 10
