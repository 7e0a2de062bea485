"""The ensemble's bound and its optimum, against dense NumPy and pooled SGPR."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import kernels as gk

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.ensemble.problems import exact, region

pytestmark = pytest.mark.usefixtures("unchecked_shapes")
JITTER = gpflow.default_jitter()


def expected_log_normal(mean, cov, under_mean, under_cov):
    """E log N(u | mean, cov) for u ~ N(under_mean, under_cov)."""
    gap = under_mean - mean
    spread = np.trace(np.linalg.solve(cov, under_cov + np.outer(gap, gap)))
    return -0.5 * (np.linalg.slogdet(2 * np.pi * cov)[1] + spread)


def random_svgp(rng, kernel, size, whiten=True, q_diag=False):
    """Its posterior is tighter than its prior everywhere, as a fitted one's is."""
    Z = np.sort(rng.uniform(0, 6, (size, 1)), axis=0) + 0.4 * np.arange(size)[:, None]
    root = np.tril(rng.uniform(-0.1, 0.1, (size, size)), -1) + 0.4 * np.eye(size)
    if not whiten:
        root = np.linalg.cholesky(kernel(Z)) @ root
    return gpflow.models.SVGP(
        kernel,
        gpflow.likelihoods.Gaussian(),
        Z,
        mean_function=gpflow.functions.Linear(rng.normal(size=(1, 1)), rng.normal(size=1)),
        q_mu=rng.normal(size=(size, 1)),
        q_sqrt=np.diag(root)[:, None] if q_diag else root[None],
        q_diag=q_diag,
        whiten=whiten,
    )


def at_inducing_points(model):
    """A stock SVGP's Z, and the mean and covariance there of its q and of its prior."""
    Z = model.inducing_variable.Z.numpy()
    K, offset = model.kernel(Z).numpy() + JITTER * np.eye(len(Z)), model.mean_function(Z)[:, 0]
    scale = np.linalg.cholesky(K) if model.whiten else np.eye(len(Z))
    root = model.q_sqrt.numpy()
    root = scale @ (np.diag(root[:, 0]) if root.ndim == 2 else root[0])
    return Z, (offset + scale @ model.q_mu.numpy()[:, 0], root @ root.T), (offset, K)


@pytest.mark.filterwarnings("ignore:Modules contradict")
def test_the_bound_is_equation_3_15():
    rng = np.random.default_rng(0)
    models = [
        random_svgp(rng, gk.Matern32(2.0, 0.8), 3),
        random_svgp(rng, gk.RBF(0.7, 0.5), 4, whiten=False),
        random_svgp(rng, gk.Matern12() + gk.Linear(0.1), 6, q_diag=True),
    ]
    ensemble = gh.EnsembleSVGP(models, num_inducing=5, sites="plain")
    ensemble.q_mu.assign(rng.normal(size=(5, 1)))
    ensemble.q_sqrt.assign(np.tril(rng.normal(size=(1, 5, 5))))

    stock = gpflow.models.SVGP(
        ensemble.kernel,
        gpflow.likelihoods.Gaussian(),
        ensemble.inducing_variable,
        mean_function=ensemble.mean_function,
        q_mu=ensemble.q_mu.numpy(),
        q_sqrt=ensemble.q_sqrt.numpy(),
    )
    expected = -stock.prior_kl().numpy()
    for Z, q, prior in map(at_inducing_points, models):
        mean, cov = stock.predict_f(Z, full_cov=True)
        contrast = mean.numpy()[:, 0], cov.numpy()[0]
        expected += expected_log_normal(*q, *contrast) - expected_log_normal(*prior, *contrast)
    np.testing.assert_allclose(ensemble.elbo(), expected, rtol=1e-5)


@pytest.mark.parametrize("sites", ["plain", "recovered"])
def test_modules_that_share_everything_merge_to_pooled_sgpr(sites):
    parts = [region(0, 2), region(1, 4, rows=25), region(3, 5)]
    Z, kernel = np.linspace(0, 5, 9)[:, None], gk.Matern52(4.0, 1.2)
    ensemble = gh.EnsembleSVGP(
        [exact(part, Z) for part in parts],
        kernels=[kernel],
        inducing_points=Z,
        mean_function=gpflow.functions.Zero(),
        sites=sites,
    )
    ensemble.kernel.W.assign([[1.0]])
    gpflow.set_trainable([ensemble.kernel, ensemble.inducing_variable], False)
    gh.fit(ensemble, progress=False)
    pooled = exact(tuple(map(np.vstack, zip(*parts, strict=True))), Z)
    X = np.linspace(-1, 6, 30)[:, None]
    # Sites from data have points of their own, so they are close but not exact.
    tolerance = 1e-5 if sites == "plain" else 5e-3
    np.testing.assert_allclose(ensemble.predict_y(X), pooled.predict_y(X), atol=tolerance)


def test_order_does_not_matter():
    models = [exact(region(0, 2)), exact(region(2, 4, 30), noise=0.2), exact(region(3, 6))]
    modules = [gh.GPModule.from_model(model) for model in models]
    X = np.linspace(0, 6, 30)[:, None]
    forwards, backwards = (gh.EnsembleSVGP(m, num_inducing=12) for m in (modules, modules[::-1]))
    np.testing.assert_allclose(forwards.predict_y(X), backwards.predict_y(X), atol=1e-8)
    noise = forwards.likelihood.outputs["y0"].variance.numpy()
    assert noise == pytest.approx((120 * 0.09 + 30 * 0.2) / 150)


def test_the_closed_form_is_where_stock_optimisers_end():
    """Two latents compete for one function, so their means must be solved jointly."""
    models = [exact(region(0, 3)), exact(region(2, 5))]
    ensemble = gh.EnsembleSVGP(models, num_inducing=5, num_latent_gps=2)
    closed = float(ensemble.elbo())
    ensemble.q_mu.assign(np.zeros((5, 2)))
    ensemble.q_sqrt.assign(np.stack([np.eye(5)] * 2))
    q = ensemble.q_mu.trainable_variables + ensemble.q_sqrt.trainable_variables
    gpflow.optimizers.Scipy().minimize(ensemble.training_loss_closure(), q, tol=1e-12)
    assert float(ensemble.elbo()) == pytest.approx(closed, abs=1e-4)


@pytest.mark.parametrize("W", [[[1.0, 0.3], [-0.5, 0.8], [0.2, 2.0]], [[1.0, 0.5], [2.0, 1.0]]])
def test_a_multi_output_module_and_its_own_prior_give_back_its_posterior(W):
    """Ratios taken output by output would count what the outputs share several times."""
    rng = np.random.default_rng(0)
    X, Z = rng.uniform(0, 5, (40, 1)), np.linspace(0, 5, 6)[:, None]
    Y = np.sin(X) * np.array(W).sum(1) + 0.3 * rng.normal(size=(40, len(W)))
    kernels = [gk.Matern32(lengthscales=1.0), gk.Matern52(lengthscales=2.0)]
    model = gh.HeterogeneousSVGP(
        gk.LinearCoregionalization(kernels, W),
        lk.Gaussian(0.1),
        Z,
        mean_function=gpflow.functions.Constant(np.arange(len(W), dtype=float)),
    )
    gpflow.set_trainable(model, False)
    gpflow.set_trainable([model.q_mu, model.q_sqrt], True)
    gh.fit(model, (X, Y), progress=False)

    ensemble = gh.EnsembleSVGP(
        [model],
        kernels=kernels,
        inducing_points=Z,
        mean_function=model.mean_function,
        sites="plain",
    )
    ensemble.kernel.W.assign(W)
    gpflow.set_trainable([ensemble.kernel, ensemble.inducing_variable], False)
    gh.fit(ensemble, progress=False)
    # If two latents act as one, f(Z) cannot tell them apart, so only f(Z) itself comes back.
    np.testing.assert_allclose(ensemble.predict_f(Z)[0], model.predict_f(Z)[0], atol=1e-4)
    if np.linalg.matrix_rank(W) == 2:
        np.testing.assert_allclose(ensemble.predict_f(X), model.predict_f(X), atol=1e-4)
        assert float(tf.function(ensemble.elbo)()) == pytest.approx(0, abs=1e-2)
