"""A subclass inherits what follows from its parent's density unless it overrides the density."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import likelihoods as stock
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.likelihoods.stock import as_output
from tests.likelihoods.cases import (
    CASES,
    OURS,
    Case,
    X,
    brute_log_mean,
    brute_mean,
    functions,
    square,
)

MORE = {
    "stock Ordinal": Case(lambda: stock.Ordinal(np.array([-1.0, 1.0])), None, (0, 2, 1, 2)),
    "stock MultiClass": Case(lambda: stock.MultiClass(3), None, (0, 2, 1, 2)),
    "stock Function": Case(
        lambda: stock.Gaussian(scale=gpflow.functions.Linear(np.array([[0.1], [0.2]]))),
        None,
        (0, 2, 1, 2),
    ),
}
ALL = {k: v for k, v in (CASES | MORE).items() if k not in ("Categorical4", "Categorical20")}


def with_density(likelihood, change):
    """`likelihood` as an instance of a subclass whose log density is `change(parent's, self)`."""
    parent = type(likelihood)
    hook = next(h for h in ("_log_density", "_scalar_log_prob", "_log_prob") if hasattr(parent, h))

    def density(self, *arguments):
        return change(getattr(parent, hook)(self, *arguments), self)

    likelihood.__class__ = type("Child", (parent,), {hook: density})
    return likelihood


@pytest.mark.parametrize("name", ["Weibull", "Hurdle LogNormal", "Ordinal", "stock Poisson"])
def test_a_subclass_that_leaves_the_density_alone_keeps_everything(name):
    case, results = ALL[name], []
    child = case.build()
    child.__class__ = type("Child", (type(child),), {"note": "its own"})
    for likelihood in (case.build(), child):
        output, y = as_output(likelihood), np.array(case.y, float)
        mean, root = functions(output.latent_dim)
        predictive = lk.Predictive(output, X, mean, square(root))
        results.append(
            [
                output.expected_log_prob(X, mean, square(root), y),
                output.log_tail(X, mean, y, upper=True),
                predictive.log_prob(y),
                predictive.variance(),
                predictive.sample(1, seed=0)[0],
                predictive.cdf(y),
            ]
        )
    assert_array_equal(*results)


@pytest.mark.parametrize(
    "name", ["Gaussian", "LogNormal", "Gamma", "Poisson", "Ordinal", "Categorical3"]
)
def test_a_changed_density_of_ours_is_integrated_afresh(name):
    case = OURS[name]
    output, y = with_density(case.build(), lambda v, _: 0.5 * v), np.array(case.y, float)
    mean, root = functions(output.latent_dim)
    for method, brute in (
        ("expected_log_prob", brute_mean),
        ("predictive_log_prob", brute_log_mean),
    ):
        expected = brute(lambda F: 0.5 * case.log_prob(F, y), mean, root)
        assert_allclose(getattr(output, method)(X, mean, square(root), y), expected, atol=1e-3)


@pytest.mark.parametrize("name", [n for n in ALL if ALL[n].make().kind in ("continuous", "count")])
def test_a_changed_density_borrows_no_moments_samples_or_cdf(name):
    output = as_output(with_density(ALL[name].build(), lambda v, _: 0.5 * v))
    mean, root = functions(output.latent_dim)
    predictive = lk.Predictive(output, X, mean, square(root))
    assert not (predictive.has_mean or predictive.has_cdf or output.has_samples)
    for ask in (predictive.mean, lambda: predictive.sample(1), lambda: predictive.quantile(0.5)):
        with pytest.raises(NotImplementedError, match="Child"):
            ask()


def test_a_parameter_that_starts_without_effect_is_still_learnt():
    output = with_density(lk.Gaussian(), lambda v, self: self.power * v)
    output.power = gpflow.Parameter(1.0)
    mean, root = functions(1)

    @tf.function
    def value_and_slope():
        with tf.GradientTape() as tape:
            value = tf.reduce_sum(output.expected_log_prob(X, mean, square(root), X[:, 0]))
        return value, tape.gradient(value, output.power.unconstrained_variable)

    assert_allclose(*value_and_slope())
    assert_allclose(*value_and_slope.python_function())


def test_a_change_for_rare_rows_counts():
    class Capped(lk.Gaussian):
        def _log_density(self, X, F, y):
            log_p = super()._log_density(X, F, y)
            return tf.where(y == 1234.5, tf.zeros_like(log_p), log_p)

    assert not Capped().has_cdf
    assert Capped().expected_log_prob(X[:1], [[0.0]], [[[1.0]]], [1234.5]) == 0


def test_a_subclass_keeps_the_hooks_that_it_names():
    class Rewritten(lk.Poisson):
        _cdf = lk.Poisson._cdf

        def _log_density(self, X, F, y):
            return y * F[..., 0] - tf.exp(F[..., 0]) - tf.math.lgamma(y + 1)

    predictive = lk.Predictive(Rewritten(), X[:1], np.log([[10.0]]), np.zeros((1, 1, 1)))
    assert predictive.quantile(0.9) == stats.poisson(10).ppf(0.9)
    assert not predictive.has_mean


def test_a_density_from_a_mixin_or_a_grandparent_counts():
    class Tempering:
        def _log_density(self, X, F, y):
            return 0.5 * super()._log_density(X, F, y)

    class Tempered(Tempering, lk.Gaussian):
        pass

    class WithMean(Tempered):
        def _moments(self, X, F):
            return F, tf.ones_like(F)

    class Twice(WithMean):
        def _log_density(self, X, F, y):
            return 0.5 * super()._log_density(X, F, y)

    assert [cls().has_mean for cls in (Tempered, WithMean, Twice)] == [False, True, False]
    assert not any(cls().has_cdf for cls in (Tempered, WithMean, Twice))


def test_hooks_that_a_subclass_defines_are_used():
    class Shifted(lk.Gaussian):
        def _log_density(self, X, F, y):
            return super()._log_density(X, F + 30, y)

        def _moments(self, X, F):
            return super()._moments(X, F + 30)

        def _cdf(self, X, F, y):
            return special.ndtr(y - F[..., 0] - 30)

    predictive = lk.Predictive(Shifted(1.0), X[:1], [[0.0]], [[[3.0]]])
    assert_allclose([predictive.mean(), predictive.variance()], [[30], [4]])
    assert_allclose(predictive.quantile(0.9), stats.norm(30, 2).ppf(0.9), atol=1e-4)


def test_a_density_may_be_written_with_its_parents_hooks():
    class Laplace(lk.Gaussian):
        def _log_density(self, X, F, y):
            return -abs(y - super()._moments(X, F)[0][..., 0]) - np.log(2)

    class Noisy(lk.Categorical):
        def _log_density(self, X, F, y):
            return tf.math.log(self._select(0.5 * super()._class_probabilities(X, F) + 0.25, y))

    point = X[:1], [[50.0]], [[[0.0]]]
    assert_allclose(lk.Predictive(Laplace(), *point).log_prob(53), -3 - np.log(2))
    assert_allclose(lk.Predictive(Noisy(2), *point).probabilities(), [[0.75, 0.25]])


def test_changed_moments_are_integrated_afresh():
    class Doubled(lk.Poisson):
        def _moments(self, X, F):
            return tuple(2 * moment for moment in super()._moments(X, F))

    assert_allclose(lk.Predictive(Doubled(), X[:1], [[0.0]], [[[1.0]]]).mean(), 2 * np.exp(0.5))


@pytest.mark.parametrize(
    ("parent", "argument"),
    [(stock.Softmax, 3), (stock.MultiClass, 3), (stock.Bernoulli, tf.sigmoid), (lk.Categorical, 3)],
)
def test_class_probabilities_follow_a_changed_density(parent, argument):
    exact = as_output(parent(argument))
    count = exact.num_classes
    noisy = with_density(parent(argument), lambda v, _: tf.math.log((tf.exp(v) + 1 / count) / 2))
    mean = functions(exact.latent_dim)[0]
    cov = np.stack([0.3 * np.eye(exact.latent_dim)] * 4)
    clean, predictive = (lk.Predictive(each, X, mean, cov) for each in (exact, noisy))
    expected = (clean.probabilities() + 1 / count) / 2
    assert_allclose(predictive.probabilities(), expected, atol=5e-3)
    assert_allclose(np.exp(predictive.log_prob(1)), expected[:, 1], atol=5e-3)
    assert_allclose(np.mean(predictive.sample(4000, seed=0) == 1, 0), expected[:, 1], atol=0.03)


def test_a_changed_ordinal_has_its_own_probabilities():
    class Logit(stock.Ordinal):
        def _scalar_log_prob(self, X, F, Y):
            edges, k = np.r_[-1e9, self.bin_edges, 1e9], tf.cast(Y, tf.int32)
            low, high = (tf.sigmoid(tf.gather(edges, i) - F) for i in (k, k + 1))
            return tf.math.log(high - low)

    predictive = lk.Predictive(Logit(np.array([-1.0, 1.0])), X[:1], [[0.0]], [[[0.0]]])
    assert_allclose(predictive.probabilities()[0], np.diff(special.expit([-99, -1, 1, 99])))


def test_a_subclass_may_put_mass_on_the_end_of_the_support():
    inflated = with_density(stock.Gamma(), lambda v, _: v + np.log(0.5))
    assert_array_equal(as_output(inflated).possible(np.array([-1.0, 0, np.inf])), [0, 1, 0])
    assert not as_output(stock.Gamma()).possible(np.zeros(1))


def test_only_an_exact_gaussian_declares_its_noise():
    for cls in (lk.Gaussian, stock.Gaussian):
        exact = as_output(cls(0.3))
        assert_allclose(exact.gaussian_noise(), 0.3)
        assert type(exact.portable()) is lk.Gaussian
        child = as_output(type("Child", (cls,), {})(0.3))
        assert child.gaussian_noise() is None
        assert child.portable() is child
    assert_allclose(lk.LogNormal(0.3).gaussian_noise(), 0.3)
    for other in (lk.StudentT(), stock.Gaussian(scale=0.3), MORE["stock Function"].build()):
        assert as_output(other).gaussian_noise() is None
