"""The stream against SGPR on all the data, and the thesis's bound against dense NumPy."""

import functools

import gpflow
import numpy as np
import pytest
from gpflow import kernels as gk

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.settings import eagerly

pytestmark = pytest.mark.filterwarnings("ignore:All 8 inducing points")
Z, GRID = np.linspace(0, 5, 8)[:, None], np.linspace(-1, 6, 25)[:, None]


def parts():
    return gk.Matern52(1.5, 0.9), Z.copy(), gpflow.functions.Constant(0.4)


def still_stream(**options):
    kernel, points, mean = parts()
    stream = gh.ContinualSVGP(kernel, lk.Gaussian(0.05), points, mean_function=mean, **options)
    gpflow.set_trainable(stream, False)
    return stream


def pooled(data, noise=0.05):
    kernel, points, mean = parts()
    return gpflow.models.SGPR(data, kernel, points, mean_function=mean, noise_variance=noise)


@pytest.mark.parametrize("cuts", [1, 7, 30])
@pytest.mark.parametrize("num_site_points", [8, 20])
def test_any_split_and_order_gives_sgpr(curve, num_site_points, cuts):
    X, y = (np.vstack([part, part[:5]]) for part in curve)
    stream, rng = still_stream(num_site_points=num_site_points), np.random.default_rng(cuts)
    order = np.argsort(X[:, 0]) if cuts == 7 else rng.permutation(len(X))
    for rows in np.split(order, np.sort(rng.permutation(len(X) - 1)[:cuts] + 1)):
        stream.update((X[rows], y[rows]), filtering=cuts == 30)
    np.testing.assert_allclose(stream.predict_y(GRID), pooled((X, y)).predict_y(GRID), atol=1e-4)


@eagerly()
def test_the_bound_is_that_of_all_the_rows_at_any_noise(curve):
    X, y = curve
    stream = still_stream(num_site_points=60)
    stream.update((X[:40], y[:40]), filtering=True)
    stream.likelihood.variance.assign(0.3)
    stream.kernel.lengthscales.assign(0.4)
    batch = gh.HeterogeneousSVGP(
        stream.kernel,
        stream.likelihood,
        Z,
        mean_function=stream.mean_function,
        q_mu=stream.q_mu.numpy(),
        q_sqrt=stream.q_sqrt.numpy(),
    )
    np.testing.assert_allclose(stream.elbo((X[40:], y[40:])), batch.elbo(curve), rtol=1e-9)


def test_forgetting_is_a_larger_noise_for_old_rows(curve):
    X, y = curve
    stream = still_stream(half_life=20, num_site_points=20)
    stream.update((X[:40], y[:40]))
    stream.update((X[40:], y[40:]))
    doubled = tuple(np.vstack([part, part[40:]]) for part in curve)
    np.testing.assert_allclose(
        stream.predict_f(GRID), pooled(doubled, 0.1).predict_f(GRID), atol=1e-4
    )


def kl(mean, cov, other_mean, other_cov):
    gap = mean - other_mean
    trace = np.trace(np.linalg.solve(other_cov, cov + np.outer(gap, gap)))
    return 0.5 * (trace - len(mean) + np.linalg.slogdet(other_cov)[1] - np.linalg.slogdet(cov)[1])


@pytest.mark.parametrize("W", [[[1.0]], [[1.0, 0.5], [-0.4, 0.9]]], ids=["3.33", "3.48"])
@eagerly()
def test_the_thesis_bound(curve, W):
    rng, Q, jitter = np.random.default_rng(0), len(W), gpflow.default_jitter()
    X, Y = curve[0], curve[1] * np.sum(W, axis=1)
    old, new = X[:, 0] < 2.5, X[:, 0] >= 2.5
    stream = gh.ContinualSVGP(
        gk.LinearCoregionalization([gk.Matern32(lengthscales=1.0 + q) for q in range(Q)], W),
        lk.Gaussian(0.05),
        np.linspace(0, 2.5, 5)[:, None],
        carry="thesis",
    )
    stream.update((X[old], Y[old]), max_steps=3)
    before = gpflow.utilities.deepcopy(stream)

    def at_points(model, q):
        points, kernel = model.inducing_variable.Z.numpy(), model.kernel.kernels[q]
        K = kernel(points).numpy() + jitter * np.eye(5)
        root = np.linalg.cholesky(K) @ model.q_sqrt.numpy()[q]
        return points, K, np.linalg.cholesky(K) @ model.q_mu.numpy()[:, q], root @ root.T

    with stream.updating((X[new], Y[new])):
        assert stream.inducing_variable.Z.numpy().max() > 3
        stream.kernel.W.assign(1.2 * stream.kernel.W)
        stream.kernel.kernels[0].lengthscales.assign(0.7)
        stream.q_mu.assign(rng.normal(size=(5, Q)))
        mean, variance = stream.predict_f(X[new])
        noise = stream.likelihood.variance.numpy()
        expected = -0.5 * np.sum(
            np.log(2 * np.pi * noise) + ((Y[new] - mean) ** 2 + variance) / noise
        )
        for q in range(Q):
            (Z_new, K_new, *q_new), (Z_old, K_old, m, S) = (
                at_points(stream, q),
                at_points(before, q),
            )
            old_kernel = before.kernel.kernels[q]
            old_prior = old_kernel(Z_new).numpy() + jitter * np.eye(5)
            A = np.linalg.solve(K_old, old_kernel(Z_old, Z_new))
            continual_prior = A.T @ m, old_prior + A.T @ (S - K_old) @ A
            expected += (
                kl(*q_new, 0, old_prior) - kl(*q_new, 0, K_new) - kl(*q_new, *continual_prior)
            )
        np.testing.assert_allclose(stream.elbo((X[new], Y[new])), expected, rtol=1e-5)


class Line(lk.OutputLikelihood):
    """y ~ N(f₁ + x f₂, 0.1): two functions, whose sites are exact."""

    def __init__(self):
        super().__init__(latent_dim=2)

    def _log_density(self, X, F, y):
        return -0.5 * ((y - F[..., 0] - X[:, 0] * F[..., 1]) ** 2 / 0.1 + np.log(0.2 * np.pi))

    def _moments(self, X, F):
        return F[..., :1] + X * F[..., 1:], 0.1 + 0 * F[..., :1]

    def sample(self, X, F, rng):
        return rng.normal(F[..., 0] + X[:, 0] * F[..., 1], 0.1**0.5)

    def _start(self, X, y):
        return np.zeros(2), np.ones(2)


@pytest.mark.parametrize("num_site_points", [12, 70], ids=["merged", "appended"])
@eagerly()
def test_an_output_of_two_functions_gives_the_dense_posterior(curve, num_site_points):
    X, y = (np.vstack([part, part[:5]]) for part in curve)
    kernel, W = gk.Matern52(1.5, 0.9), np.array([[1.0, 0.4], [-0.3, 0.6]])
    mixed = gk.LinearCoregionalization([kernel, kernel], W)
    stream = gh.ContinualSVGP(mixed, Line(), Z.copy(), num_site_points=num_site_points)
    gpflow.set_trainable(stream, False)
    for rows in np.split(np.arange(len(X)), [1, 10, 30, 62]):
        stream.update((X[rows], y[rows]), filtering=True)

    chol = np.linalg.cholesky(kernel(Z) + gpflow.default_jitter() * np.eye(8))
    loadings, A = np.hstack([np.ones_like(X), X]) @ W, np.linalg.solve(chol, kernel(Z, X))
    features = np.einsum("nq,mn->nqm", loadings, A).reshape(len(X), 16)
    precision = np.eye(16) + features.T @ features / 0.1
    mean = np.linalg.solve(precision, features.T @ y[:, 0] / 0.1)
    assert_close = functools.partial(np.testing.assert_allclose, atol=2e-3)
    assert_close(stream.q_mu.numpy().T.ravel(), mean)
    for root, own in zip(stream.q_sqrt.numpy(), (slice(8), slice(8, 16)), strict=True):
        assert_close(root @ root.T, np.linalg.inv(precision[own, own]))


@eagerly()
def test_a_subclass_of_gaussian_is_not_taken_for_one(curve):
    class Doubled(lk.Gaussian):
        def _log_density(self, X, F, y):
            return super()._log_density(X, 2 * F, y)

    kernel, points, mean = parts()
    stream = gh.ContinualSVGP(kernel, Doubled(0.2), points, mean_function=mean)
    stream.update((curve[0], 2 * curve[1]), filtering=True)
    np.testing.assert_allclose(stream.predict_f(GRID), pooled(curve).predict_f(GRID), atol=1e-4)
    assert (
        stream.parameter_summary.curvature.numpy().item() > 0 and not stream.memories[0].unit_noise
    )


def test_a_copy_made_inside_an_update_can_absorb_the_batch_once(curve, tmp_path):
    first, second = zip(*(np.split(part, [40]) for part in curve), strict=True)
    stream = still_stream(half_life=20, num_site_points=20)
    stream.update(first)
    with stream.updating(second):
        gh.save(stream, tmp_path / "stream")
        inside = stream.predict_f(GRID)
    loaded = gh.load(tmp_path / "stream")
    np.testing.assert_array_equal(loaded.predict_f(GRID), inside)
    loaded.update(second)
    for found, expected in zip(loaded.variables, stream.variables, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)
