"""What every likelihood promises, checked against SciPy and brute force."""

import copy
import pickle
from functools import cache

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_hetero import likelihoods as lk
from tests.likelihoods.cases import (
    CASES,
    OURS,
    X,
    brute_log_mean,
    brute_mean,
    functions,
    square,
)

every_case = pytest.mark.parametrize("name", CASES)
COARSE = {1: 201, 2: 41, 3: 25}
our_cases = pytest.mark.parametrize("name", OURS)


def set_up(name):
    case = CASES[name]
    likelihood = case.make()
    return case, likelihood, *functions(likelihood.latent_dim), np.array(case.y, float)


@cache
def eager_results(name):
    _, likelihood, mean, root, y = set_up(name)
    return (
        likelihood.expected_log_prob(X, mean, square(root), y),
        likelihood.predictive_log_prob(X, mean, square(root), y),
        *likelihood.predictive_moments(X, mean, square(root)),
    )


def assert_close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def descendants(cls):
    return {d for child in cls.__subclasses__() for d in {child} | descendants(child)}


def test_every_likelihood_has_a_case():
    ours = {c for c in descendants(lk.OutputLikelihood) if c.__module__.startswith("gpflow_hetero")}
    shared_bases = {"RateLikelihood", "ClassLikelihood", "Stock", "StockClasses"}
    shared_bases |= {"Wrapper", "ExtraZeros", "PoissonSum"}
    covered = {type(case.make()).__name__ for case in CASES.values()}
    # MultiClass keeps GPflow's approximations, so test_stock.py compares it with GPflow.
    # Censored is put around every case, below.
    # The varying noises are integrated numerically in defaults/test_varying_noise.py.
    # Bounded has point masses at both ends, and test_limits.py to itself.
    elsewhere = {"StockMultiClass", "Censored", "Bounded", "VaryingGaussian", "VaryingLogNormal"}
    assert {c.__name__ for c in ours} - shared_bases - covered == elsewhere


@every_case
def test_density_and_moments_given_the_functions(name):
    case, likelihood, mean, _, y = set_up(name)
    F = np.stack([mean, mean + 0.3])
    assert_close(likelihood.log_prob(X[None], F, y[None, :, None]), case.log_prob(F, y), 1e-7)
    shape = (2, 4, likelihood.moment_dim)
    methods = likelihood.conditional_mean, likelihood.conditional_variance
    for method, expected in zip(methods, case.given(F).stats(), strict=True):
        assert_close(method(X, F), np.reshape(expected, shape), 1e-7)


@every_case
def test_expectations(name):
    case, _, mean, root, y = set_up(name)
    expected = brute_mean(lambda F: case.log_prob(F, y), mean, root)
    assert_close(eager_results(name)[0], expected, case.tolerance)
    expected = brute_log_mean(lambda F: case.log_prob(F, y), mean, root)
    assert_close(eager_results(name)[1], expected, case.tolerance)


@every_case
def test_predictive_moments(name):
    case, likelihood, mean, root, _ = set_up(name)

    def raw_moments(F):
        first, variance = case.given(F).stats()
        return np.stack([first, variance + first**2], 1)

    first, second = brute_mean(raw_moments, mean, root)
    predictive = lk.Predictive(likelihood, X, mean, square(root))
    assert_close(predictive.mean(), first, case.tolerance)
    assert_close(predictive.variance(), second - first**2, case.tolerance)


@every_case
def test_gradient_by_the_covariance_is_half_the_expected_hessian(name):
    case, likelihood, mean, root, y = set_up(name)
    cov = tf.constant(square(root))
    with tf.GradientTape() as tape:
        tape.watch(cov)
        value = likelihood.expected_log_prob(X, mean, cov, y)
    gradient = tape.gradient(value, cov).numpy()
    assert_close(gradient, gradient.transpose(0, 2, 1), 1e-9)
    # A random direction leaves the range of the singular covariances.
    u = np.random.default_rng(0).normal(size=likelihood.latent_dim)
    u /= np.linalg.norm(u)

    def curvature(F, h=1e-3):
        return (
            sum(w * case.log_prob(F + s * h * u, y) for w, s in [(1, 1), (-2, 0), (1, -1)]) / h**2
        )

    expected = brute_mean(curvature, mean, root) / 2
    assert_close(u @ gradient @ u, expected, min(10 * case.tolerance, 1e-2))


@every_case
def test_cdf_quantiles_and_samples(name):
    case, likelihood, mean, root, y = set_up(name)
    predictive = lk.Predictive(likelihood, X, mean, square(root))
    samples = predictive.sample(2000, seed=0)
    assert samples.shape == (2000, 4)
    assert_array_equal(predictive.sample(2000, seed=0), samples)
    likelihood.check(np.tile(X, (2000, 1)), samples.ravel())
    if likelihood.kind == "categorical":
        assert_allclose(np.mean(samples == y, 0), np.exp(predictive.log_prob(y)), atol=0.04)
        return

    def cdf(values):
        return brute_mean(lambda F: case.given(F).cdf(values), mean, root)

    assert_allclose(predictive.cdf(y), cdf(y), atol=1e-4)
    assert_allclose(np.mean(samples <= y, 0), predictive.cdf(y), atol=0.04)
    for p in (0.05, 0.9):
        quantile = predictive.quantile(p)
        if likelihood.kind == "continuous":
            at_atom = np.isin(quantile, likelihood.atoms) & (cdf(quantile) >= p)
            assert_allclose(np.where(at_atom, p, cdf(quantile)), p, atol=1e-4)
        else:
            assert np.all(cdf(quantile) >= p)
            assert np.all(cdf(quantile - 1) < p)


@pytest.mark.parametrize(
    "name", [n for n in CASES if "Categorical" not in n and "Softmax" not in n]
)
def test_censoring(name, unchecked_shapes):
    case, likelihood, mean, root, y = set_up(name)
    censored = lk.Censored(likelihood, left="below", right="above")
    # Zero is no upper limit for an exponential.
    sides = np.array([[1, -1, 1, -1 * (name != "Exponential")], [-1, 1, 0, 1]])

    def log_prob(F):
        tails, exact = case.log_tails(F, y), case.log_prob(F, y)
        return np.concatenate([np.select([s < 0, s > 0], tails, exact) for s in sides], -1)

    def repeated(times, *arrays):
        return [np.concatenate([each] * times) for each in arrays]

    # One call takes the rows once for each choice of sides.
    inputs, means, cov, values = repeated(2, X, mean, square(root), y)
    flags = 1.0 * (sides.ravel() < 0), 1.0 * (sides.ravel() > 0)
    nodes, tolerance = COARSE[mean.shape[1]], max(case.tolerance, 3e-4)
    Y = np.column_stack([values, *flags])
    assert_close(censored.log_prob(inputs, means, Y), log_prob(mean), 1e-7)
    found = censored.predictive_log_prob(inputs, means, cov, values, *flags)
    assert_close(found, brute_log_mean(log_prob, mean, root, nodes), tolerance)

    # A covariance that grows along itself moves the value as its gradient says.
    inputs, means, values, *flags = repeated(3, inputs, means, values, *flags)
    covs = tf.constant(np.concatenate([cov * (1 + step) for step in (0, 1e-4, -1e-4)]))
    with tf.GradientTape() as tape:
        tape.watch(covs)
        together = censored.expected_log_prob(inputs, means, covs, values, *flags)
    value, grown, shrunk = np.split(together.numpy(), 3)
    assert_close(value, brute_mean(log_prob, mean, root, nodes), tolerance)
    slope = np.sum(tape.gradient(together, covs)[:8] * cov, (1, 2))
    assert_close(slope, (grown - shrunk) / 2e-4, 1e-4)


# Tracing is slow, so cases that share their code with another are left out.
SHARED = "Categorical2", "Categorical20", "Logistic", "Hurdle Gamma", "ZeroInflatedPoisson"
TRACED = [name for name in OURS if name not in SHARED]
# The rule for their predictive densities is traced for NegativeBinomial or for Hurdle.
SHARED_RULE = "Binomial", "Bernoulli", "Ordinal", "ZeroInflated", "stock Poisson"


@pytest.mark.parametrize("name", [*TRACED, "stock StudentT", "stock Poisson", "stock Softmax"])
def test_traces_with_an_unknown_number_of_rows(name):
    _, likelihood, mean, root, y = set_up(name)
    arguments = X, mean, square(root), y
    signature = [tf.TensorSpec((None, *a.shape[1:]), tf.float64) for a in arguments]
    expected = list(eager_results(name))
    if name in SHARED_RULE:
        expected[1] = likelihood.conditional_log_prob(X, mean, y)

    @tf.function(input_signature=signature, autograph=False)
    def traced(X, mean, cov, y):
        if name in SHARED_RULE:
            density = likelihood.conditional_log_prob(X, mean, y)
        else:
            density = likelihood.predictive_log_prob(X, mean, cov, y)
        bound = likelihood.expected_log_prob(X, mean, cov, y)
        return bound, density, *likelihood.predictive_moments(X, mean, cov)

    for actual, value in zip(traced(*arguments), expected, strict=True):
        assert_close(actual, value, 1e-6)


def test_all_compile_with_xla():
    names = [*TRACED, "Logistic"]
    parts = [set_up(name)[1:] for name in names]
    means, covs = [p[1] for p in parts], [square(p[2]) for p in parts]

    def values(means, covs):
        rows = zip(parts, means, covs, strict=True)
        return tf.stack([p[0].expected_log_prob(X, mean, cov, p[3]) for p, mean, cov in rows])

    compiled = tf.function(values, jit_compile=True, autograph=False)
    assert_close(compiled(means, covs), [eager_results(name)[0] for name in names], 1e-9)


@our_cases
def test_float32(name):
    (case, _, mean, root, y), expected = set_up(name), eager_results(name)
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        single, cov = case.make(), tf.constant(square(root), tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(cov)
            value = single.expected_log_prob(X, mean, cov, y)
        assert value.dtype == tf.float32
        assert np.isfinite(tape.gradient(value, cov)).all()
        assert_close(value, expected[0], 1e-4)
        assert_close(single.predictive_log_prob(X, mean, cov, y), expected[1], 1e-3)


@every_case
def test_starts_are_finite_for_degenerate_data(name):
    case, y = CASES[name], np.array(CASES[name].y, float)
    for values in (y, np.full(4, y[0]), np.where([0, 1, 0, 0], y, np.nan), np.full(4, np.nan)):
        likelihood = case.make()
        likelihood.check(X, values)
        likelihood.adapt(X, values)
        location, scale = likelihood.function_start(X, values)
        assert location.shape == scale.shape == (likelihood.latent_dim,)
        assert np.isfinite([location, scale]).all()
        assert (scale > 0).all()
        safe = np.full((4, 1), likelihood.safe_value)
        likelihood.check(X, safe[:, 0])
        assert np.isfinite(likelihood.log_prob(X, np.tile(location, (4, 1)), safe)).all()


@every_case
def test_the_start_recovers_constant_functions(name):
    _, likelihood, mean, _, _ = set_up(name)
    inputs, F = np.tile(X, (500, 1)), np.tile(mean[0], (2000, 1))
    y = likelihood.sample(inputs, F, np.random.default_rng(0))
    start = np.tile(likelihood.function_start(inputs, y)[0], (2000, 1))
    at_start, at_truth = (np.mean(likelihood.log_prob(inputs, f, y[:, None])) for f in (start, F))
    assert at_start > at_truth - 0.01


@our_cases
def test_copies_and_summaries(name):
    _, likelihood, mean, root, y = set_up(name)
    likelihood.adapt(X, y)
    expected = likelihood.expected_log_prob(X, mean, square(root), y)
    for twin in (copy.deepcopy(likelihood), pickle.loads(pickle.dumps(likelihood))):
        assert_array_equal(twin.expected_log_prob(X, mean, square(root), y), expected)
    gpflow.utilities.tabulate_module_summary(likelihood)


@our_cases
def test_through_gpflows_methods_nan_is_the_same_as_dropping_the_row(name):
    _, likelihood, mean, _, y = set_up(name)
    seen, variance = np.arange(4) != 1, np.full_like(mean, 0.01)
    Y, moments = np.where(seen, y, np.nan)[:, None], tf.Variable([mean, variance])
    with pytest.raises(ValueError, match=r"expects Y of shape \[..., 1\]"):
        likelihood._variational_expectations(X, mean, variance, y)
    with tf.GradientTape() as tape:
        terms = likelihood.variational_expectations(X, *tf.unstack(moments), Y)
    slopes = tape.gradient(terms, [moments, *likelihood.trainable_variables])
    assert all(np.isfinite(slope).all() for slope in slopes)
    dropped = likelihood.variational_expectations(*(a[seen] for a in (X, mean, variance, Y)))
    assert_close(terms, np.insert(dropped, 1, 0), 1e-12)
    assert_array_equal(likelihood.predict_log_density(X, mean, variance, Y) != 0, seen)
    assert likelihood.predict_mean_and_var(X, mean, variance)[1].shape == (4, likelihood.moment_dim)


@pytest.mark.parametrize("name", ["Gaussian", "Gamma", "Categorical3"])
def test_in_a_stock_svgp_nan_is_the_same_as_dropping_the_row(name):
    _, likelihood, _, _, y = set_up(name)
    Y, kernel = y[:, None].copy(), gpflow.kernels.Matern32()
    Y[1] = np.nan
    model = gpflow.models.SVGP(
        kernel, likelihood, X[:2].copy(), num_latent_gps=likelihood.latent_dim, q_diag=True
    )
    with tf.GradientTape() as tape:
        loss = model.training_loss((X, Y))
    assert all(np.isfinite(g).all() for g in tape.gradient(loss, model.trainable_variables))
    assert_close(loss, model.training_loss((X[[0, 2, 3]], Y[[0, 2, 3]])), 1e-12)
    assert model.predict_y(X)[1].shape == (4, likelihood.moment_dim)
    assert_array_equal(model.predict_log_density((X, Y)) == 0, np.isnan(Y[:, 0]))
