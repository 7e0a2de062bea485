"""A model with one of GPflow's likelihoods, against stock SVGP and against brute force."""

from functools import cache
from itertools import product

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import likelihoods as stock
from gpflow.functions import Linear
from numpy.testing import assert_allclose
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.likelihoods.heterogeneous import HeterogeneousLikelihood
from gpflow_hetero.likelihoods.stock import as_output

tfd = tfp.distributions
X = np.random.default_rng(0).uniform(0.5, 2, (6, 2))
SLOPES = np.array([[0.2, 0.5], [0.3, 1.0]])


class Logistic(stock.ScalarLikelihood):
    def __init__(self, scale):
        super().__init__()
        self.width = gpflow.Parameter(scale)

    def _scalar_log_prob(self, X, F, Y):
        return tfd.Logistic(F, self.width).log_prob(Y)

    def _conditional_mean(self, X, F):
        return F

    def _conditional_variance(self, X, F):
        return 0 * F + (np.pi * self.width) ** 2 / 3


class HalfZeros(stock.Poisson):
    """Stock GPflow trains it with Poisson's closed form, so the bound must be that too."""

    def _scalar_log_prob(self, X, F, Y):
        counted = tf.exp(super()._scalar_log_prob(X, F, Y))
        return tf.math.log(0.5 * tf.cast(Y == 0, F.dtype) + 0.5 * counted)

    def _conditional_mean(self, X, F):
        return tf.exp(F) * self.binsize / 2

    def _conditional_variance(self, X, F):
        return self._conditional_mean(X, F) * (1 + self._conditional_mean(X, F))


class OwnNoise(stock.Gaussian):
    def _variance(self, X):
        return self.variance * X[..., 1:]


def tempered(parent):
    class Tempered(parent):
        def _variational_expectations(self, X, Fmu, Fvar, Y):
            return 0.5 * super()._variational_expectations(X, Fmu, Fvar, Y)

    return Tempered


def linear(columns):
    return Linear(SLOPES[:, :columns].astype(gpflow.default_float()))


# How to build it, the number of functions, and the distribution of the columns of Y.
REAL, POSITIVE, COUNT, BINARY = stats.norm(), stats.gamma(2), stats.poisson(1), stats.bernoulli(0.5)
HETEROSKEDASTIC = stock.HeteroskedasticTFPConditional
CASES = {
    "Gaussian": (lambda: stock.Gaussian(0.5), 2, REAL),
    "variances": (lambda: stock.Gaussian([0.3, 2.0, 0.7]), 3, REAL),
    "scales": (lambda: stock.Gaussian(scale=[0.6, 2.0]), 2, REAL),
    "one Function": (lambda: stock.Gaussian(linear(1)), 2, REAL),
    "two Functions": (lambda: stock.Gaussian(scale=linear(2)), 2, REAL),
    "StudentT": (lambda: stock.StudentT([1.0, 2.0], 5.0), 2, REAL),
    "Gamma": (lambda: stock.Gamma(shape=[1.5, 3.0]), 2, POSITIVE),
    "Gamma Function": (lambda: stock.Gamma(tf.nn.softplus, linear(2)), 2, POSITIVE),
    "Exponential": (lambda: stock.Exponential(tf.nn.softplus), 1, POSITIVE),
    "Beta": (lambda: stock.Beta(scale=[2.0, 6.0]), 2, stats.beta(2, 2)),
    "Poisson": (lambda: stock.Poisson(binsize=[0.5, 3.0]), 2, COUNT),
    "links": (lambda: stock.Bernoulli(lambda F: tf.sigmoid(F * [1.0, 2.0])), 2, BINARY),
    "MultiClass": (lambda: stock.MultiClass(3), 3, stats.randint(0, 3)),
    "plain transform": (lambda: HETEROSKEDASTIC(scale_transform=tf.exp), 2, REAL),
    "other distribution": (lambda: HETEROSKEDASTIC(tfd.Logistic, tf.nn.softplus), 2, REAL),
    "user's": (lambda: Logistic([0.5, 2.0]), 2, REAL),
    "own density": (HalfZeros, 1, COUNT),
    "own density by column": (lambda: HalfZeros(binsize=[0.5, 3.0]), 2, COUNT),
    "own noise": (lambda: OwnNoise([0.5, 2.0]), 2, REAL),
    "own bound": (lambda: tempered(stock.StudentT)([1.0, 2.0]), 2, REAL),
    "own bound, two functions": (tempered(HETEROSKEDASTIC), 2, REAL),
}


def set_up(name):
    """The likelihood, and X, the functions' means and variances, and Y."""
    build, count, values = CASES[name]
    rng, likelihood = np.random.default_rng(1), build()
    mean, variance = 0.3 * rng.normal(size=(len(X), count)), rng.uniform(0.1, 0.2, (len(X), count))
    Y = values.rvs((len(X), count // (likelihood.latent_dim or 1)), random_state=rng)
    return likelihood, [tf.cast(each, gpflow.default_float()) for each in (X, mean, variance, Y)]


def by_output(likelihood, mean, variance):
    """As a model sees them: an output for each column, and the moments of each one's functions."""
    outputs = HeterogeneousLikelihood.of(likelihood, mean.shape[1])
    return outputs, [
        (tf.gather(mean, own, axis=1), tf.linalg.diag(tf.gather(variance, own, axis=1)))
        for own in outputs.function_indices
    ]


@cache
def stock_results(name):
    likelihood, rows = set_up(name)
    return (
        likelihood.variational_expectations(*rows),
        likelihood.predict_mean_and_var(*rows[:3]),
        likelihood.predict_log_density(*rows),
    )


# One case for each way in which a parameter or a method of the likelihood is read.
IN_FLOAT32 = ["variances", "two Functions", "StudentT", "Poisson", "links", "MultiClass"]
IN_FLOAT32 += ["other distribution", "user's", "own bound"]


@pytest.mark.parametrize(
    ("name", "dtype"), [*product(CASES, [np.float64]), *product(IN_FLOAT32, [np.float32])]
)
def test_the_outputs_add_up_to_the_stock_likelihood(name, dtype):
    bound, moments, density = stock_results(name)
    with gpflow.config.as_context(gpflow.config.Config(float=dtype)):
        likelihood, (X, mean, variance, Y) = set_up(name)
        outputs, blocks = by_output(likelihood, mean, variance)
        rtol = 1e-10 if dtype == np.float64 and likelihood.latent_dim != 2 else 1e-4
        assert_allclose(np.sum(outputs.expected_log_probs(X, blocks, Y)), np.sum(bound), rtol=rtol)
        assert_allclose(outputs.predictive_moments(X, blocks), moments, rtol=1e-3, atol=1e-4)
        assert_allclose(np.sum(outputs.predictive_log_probs(X, blocks, Y), 1), density, atol=2e-3)


@pytest.mark.parametrize("name", ["variances", "MultiClass"])
def test_equals_stock_svgp(name, unchecked_shapes):
    likelihood, (_, mean, _, Y) = set_up(name)
    ours, theirs = (
        cls(gpflow.kernels.Matern32(0.2), likelihood, X[:3], num_latent_gps=3, q_mu=mean[:3])
        for cls in (gh.HeterogeneousSVGP, gpflow.models.SVGP)
    )
    assert_allclose(ours.elbo((X, Y)), theirs.elbo((X, Y)), rtol=1e-10)
    assert_allclose(ours.predict_y(X), theirs.predict_y(X), rtol=1e-3, atol=1e-4)
    assert_allclose(ours.predict_log_density((X, Y)), theirs.predict_log_density((X, Y)), atol=2e-3)


@pytest.mark.parametrize("name", ["variances", "Poisson", "user's", "own density by column"])
def test_the_traced_bound_has_stock_gradients(name):
    likelihood, (X, mean, variance, Y) = set_up(name)

    def ours(mean, variance):
        outputs, blocks = by_output(likelihood, mean, variance)
        return outputs.expected_log_probs(X, blocks, Y)

    def gradients(bound):
        with tf.GradientTape() as tape:
            tape.watch([mean, variance])
            value = bound(mean, variance)
        return tape.gradient(value, [mean, variance, *likelihood.trainable_variables])

    traced = tf.function(lambda: gradients(ours), autograph=False)()
    theirs = gradients(lambda *f: likelihood.variational_expectations(X, *f, Y))
    for actual, expected in zip(traced, theirs, strict=True):
        assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (stock.Gaussian, [0.1, 2.0]),
        (lambda v: stock.StudentT(v, 4.0), [0.1, 2.0]),
        (lambda v: stock.Gamma(shape=v), [1.5, 3.0]),
        (lambda v: stock.Beta(scale=v), [2.0, 6.0]),
        (lambda v: stock.Poisson(binsize=v), [0.5, 3.0]),
    ],
)
def test_each_column_equals_a_likelihood_of_its_own(build, values):
    outputs = HeterogeneousLikelihood.of(build(values), 2).outputs.values()
    mean, cov = X[:, :1] - 1, np.full((len(X), 1, 1), 0.2)
    for output, value in zip(outputs, values, strict=True):
        pair = output, as_output(build(value))
        column, own = (lk.Predictive(each, X, mean, cov) for each in pair)
        draws = column.sample(2000, seed=0)
        y = np.quantile(draws, 0.3, axis=0, method="lower")
        assert_allclose(*(each.expected_log_prob(X, mean, cov, y) for each in pair))
        assert_allclose(column.cdf(y), own.cdf(y))
        assert_allclose(np.mean(draws <= y, 0), own.cdf(y), atol=0.04)


def test_columns_share_their_parameter_after_copying_and_saving(tmp_path):
    original = HeterogeneousLikelihood.of(stock.Gaussian([0.1, 2.0]), 2)
    model = gh.HeterogeneousSVGP(gpflow.kernels.RBF(), original, X, num_latent_gps=2)
    gh.save(model, tmp_path / "model.gph")
    for copy in (gpflow.utilities.deepcopy(model), gh.load(tmp_path / "model.gph")):
        outputs = copy.likelihood.outputs.values()
        assert_allclose([each.gaussian_noise() for each in outputs], [0.1, 2.0])
        assert len(copy.likelihood.trainable_variables) == 1


def test_parameters_for_other_columns_are_refused_by_name():
    with pytest.raises(ValueError, match="'a': Gaussian has parameters for 2 columns"):
        HeterogeneousLikelihood({"a": stock.Gaussian([0.1, 2.0])})
    with pytest.raises(ValueError, match="Poisson has parameters for 2 columns"):
        HeterogeneousLikelihood.of(stock.Poisson(binsize=[1, 2]), 3)
    with pytest.raises(ValueError, match="variance must be one number"):
        lk.Gaussian([0.1, 2.0])
    for likelihood in (Logistic([0.5, 2.0]), stock.Gaussian(linear(2))):
        arguments = X, X[:, :1], X[:, :1, None]
        with pytest.raises(ValueError, match="has parameters for 2 columns"):
            gh.HeterogeneousSVGP(gpflow.kernels.RBF(), likelihood, X).elbo((X, X[:, :1]))
        with pytest.raises(ValueError, match="has parameters for 2 columns"):
            lk.Predictive(likelihood, *arguments).mean()


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_a_sum_over_columns_is_not_split_into_outputs(eager, unchecked_shapes):
    class Summed(stock.Likelihood):
        _predict_mean_and_var = _predict_log_density = None

        def __init__(self):
            super().__init__(None, None, None)

        def _log_prob(self, X, F, Y):
            return self._variational_expectations(X, F, 0 * F, Y)

        def _variational_expectations(self, X, Fmu, Fvar, Y):
            return -tf.reduce_sum(np.array([1.0, 2.0]) * (tf.square(Y - Fmu) + Fvar), -1)

    with pytest.raises(ValueError, match="Summed gives only the joint density of the 2 columns"):
        HeterogeneousLikelihood.of(Summed(), 2)
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), Summed(), X[:3].copy(), num_latent_gps=2)
    history = gh.fit(model, (X, X), max_steps=2, progress=False)
    assert_allclose(history.elbo[-1], model.elbo((X, X)))


def test_the_bound_of_the_outer_ordinal_classes():
    output, y = as_output(stock.Ordinal(np.array([-1.0, 1.0]))), np.arange(3.0)
    f = stats.norm(0.3, 0.5).ppf((np.arange(20_000) + 0.5) / 20_000)
    p = 0.998 * np.diff(stats.norm.cdf([-np.inf, -1, 1, np.inf], f[:, None])) + 1e-6
    actual = output.expected_log_prob(X[:3], np.full((3, 1), 0.3), np.full((3, 1, 1), 0.25), y)
    assert_allclose(actual, np.log(p).mean(0), atol=1e-4)


@pytest.mark.parametrize("link", [tf.exp, tf.nn.softplus, tfp.bijectors.Softplus()])
@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_any_scale_transform_starts_at_the_spread(link, unit):
    y = unit * X[:, 0]
    location = as_output(HETEROSKEDASTIC(scale_transform=link)).function_start(X, y)[0]
    assert_allclose([location[0], link(location[1])], [y.mean(), y.std()], rtol=0.02)


def test_a_first_function_that_is_not_in_the_units_of_y():
    y = 1000 * X[:, 0]
    location = as_output(HETEROSKEDASTIC(tfd.LogNormal)).function_start(X, y)[0]
    assert_allclose(location, [np.log(y).mean(), np.log(np.log(y).std())], atol=0.05)
