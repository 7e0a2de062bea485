"""The default kernel, against the same sum written out one pair of rows at a time."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats

from gpflow_hetero.core.gram import KernelBank
from gpflow_hetero.kernels.features import Features, TimeAxis
from gpflow_hetero.kernels.table import TableKernel
from tests.fitting import fitted

CENTRES, SCALES = np.array([19_000.0, 3.0, 0.0]), np.array([20.0, 2.0, 1.0])
WARPS = np.array([[1e6, 0.7, 1.0], [19_000.0, 0.0, 0.0], [2e7, 0.5, 1.0]])


def matern(*differences):
    r = np.sqrt(3 * sum(np.sum(np.square(each)) for each in differences))
    return (1 + r) * np.exp(-r)


def by_hand(kernel, a, b):
    """The columns: a date in a zone six hours ahead, a skewed number and one of three labels."""
    (s, x, _), (t, y, _) = ((row - CENTRES) / SCALES for row in (a, b))
    apart = np.array([s - t, 0.7 * (np.arcsinh(2 * a[1]) - np.arcsinh(2 * b[1])), a[2] != b[2]])
    local = np.array([a[0], b[0]]) + 0.25
    chords = [2 * np.sin(np.pi * np.diff(local)[0] / period) for period in (1, 7)]
    weekend = np.isin((np.floor(local) + 3) % 7, [5, 6])  # 1970 began on a Thursday.
    size = np.prod(np.log1p((np.e - 1) * np.exp(kernel.growth.numpy() * np.array([s, t]))))
    linear = 900 * np.arcsinh(x / 30) * np.arcsinh(y / 30) + 1 + 0.5 * (a[2] == b[2])
    terms = [size * matern(apart * SCALES / kernel.lengthscales.numpy()), linear / 3, s * t]
    terms += [size * matern((s - t) / 3.5), size * np.exp(-abs(s - t) / 3.5)]
    seasonal = np.array([*apart, *chords, weekend[0] != weekend[1]])
    terms += [size * matern(seasonal / season.lengthscales.numpy()) for season in kernel.terms[-2:]]
    return kernel.variance.numpy() * np.average(terms, weights=kernel.weights.numpy())


@pytest.fixture
def kernels(rng):
    axis = TimeAxis(0, True, [1, 7], dated=True, clock=np.array([[0.0], [0.25]]))
    features = Features([0, 0, 3], CENTRES, SCALES, WARPS, [1, 2], [axis])
    made = [TableKernel(features, SCALES * rng.uniform(1, 2, 3), variance=v) for v in (0.5, 2.0)]
    for kernel in made:
        for parameter in (
            kernel.weights,
            kernel.growth,
            *(s.lengthscales for s in kernel.terms[-2:]),
        ):
            parameter.assign(rng.uniform(0.3, 3, parameter.shape))
    return made


@pytest.fixture
def X(rng):
    return np.c_[rng.uniform(18_970, 19_030, 12), rng.lognormal(size=12), rng.integers(3, size=12)]


def test_the_kernel_and_its_batches_are_the_sum_of_their_terms(kernels, X):
    expected = np.array([[[by_hand(k, a, b) for b in X] for a in X] for k in kernels])
    kernel, bank = kernels[0], KernelBank.of(kernels, tf.constant(X[0]))
    assert_allclose(kernel(X), expected[0], atol=1e-9)
    assert_allclose(kernel(X, full_cov=False), np.diag(expected[0]), atol=1e-9)
    assert_allclose(kernel(X[:6].reshape(2, 3, 3), X), expected[0, :6].reshape(2, 3, 12), atol=1e-9)
    assert_allclose(kernel(X.reshape(2, 6, 3))[1], expected[0, 6:, 6:], atol=1e-9)
    assert_allclose(
        bank.matrix(tf.constant(X[None, :5]), tf.constant(X)), expected[:, :5], atol=1e-9
    )
    assert np.linalg.eigvalsh(expected).min() > 0


def test_a_short_series_has_the_posterior_of_an_exact_gp(months):
    monthly_model = fitted(months[["month"]][:120], months[["sales"]][:120], varying_noise=False)
    X, Y = monthly_model.encode(months, months)
    kernel, W = monthly_model.kernel.kernels[0], monthly_model.kernel.W.numpy()[0, 0]
    K, mean = W**2 * kernel(X).numpy(), monthly_model.mean_function.c.numpy()[0]
    noisy = K[:120, :120] + float(
        monthly_model.likelihood.outputs["sales"].noise_variance
    ) * np.eye(120)
    gain = np.linalg.solve(noisy, K[:120]).T
    found = monthly_model.predict_f(X)
    assert_allclose(found[0], mean + gain @ (Y[:120] - mean), atol=0.01)
    assert_allclose(found[1][:, 0], np.diag(K - gain @ K[:120]), atol=0.002)
    evidence = stats.multivariate_normal.logpdf(Y[:120, 0] - mean, cov=noisy)
    assert evidence - 0.1 < monthly_model.elbo((X[:120], Y[:120])) <= evidence + 1e-6


def test_it_serves_a_stock_model(kernels, X):
    y = np.sin(X[:, 1:2])
    stock = gpflow.models.GPR((X, y), kernels[0], noise_variance=0.1)
    K = np.array([[by_hand(kernels[0], a, b) for b in X] for a in X]) + 0.1 * np.eye(12)
    assert_allclose(stock.log_marginal_likelihood(), stats.multivariate_normal.logpdf(y.T, cov=K))
