"""Joint covariances, missing cells, shared functions and independent outputs."""

import gpflow
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.fitting import fitted
from tests.plain import PLAIN


def one_latent(outputs, W, **options):
    rng = np.random.default_rng(0)
    kernel = gpflow.kernels.LinearCoregionalization([gpflow.kernels.RBF()], np.array(W)[:, None])
    likelihood = gh.HeterogeneousLikelihood(outputs, **options)
    Z = np.linspace(0, 5, 4)[:, None]
    return gh.HeterogeneousSVGP(
        kernel, likelihood, Z, q_mu=rng.normal(size=(4, 1)), q_sqrt=0.5 * np.eye(4)[None]
    )


def test_an_outputs_functions_are_integrated_jointly(curve):
    X, y = (part[:8] for part in curve)
    model = one_latent([lk.HetGaussian()], [1.0, 0.4])
    mean, variance = (t.numpy()[:, :1] for t in model.predict_f(X))
    # Both functions are multiples of one latent, so the truth is an integral over a line.
    grid = np.linspace(-9, 9, 4001)
    weights = stats.norm.pdf(grid) * (grid[1] - grid[0])
    u = mean + np.sqrt(variance) * grid
    log_p = stats.norm.logpdf(y, u, np.exp(0.4 * u))
    np.testing.assert_allclose(model.elbo((X, y)) + model.prior_kl(), np.sum(log_p @ weights))
    np.testing.assert_allclose(
        model.predict_log_density((X, y)), np.log(np.exp(log_p) @ weights), atol=1e-4
    )


def test_a_missing_cell_counts_as_dropped(curve):
    X, y = curve
    counts = np.floor(np.exp(y))
    Y = np.hstack([y, counts])
    Y[:20, 0] = Y[15:45, 1] = np.nan
    both = one_latent([lk.Gaussian(0.1), lk.Poisson()], [1.0, 0.5])
    first, second = one_latent([lk.Gaussian(0.1)], [1.0]), one_latent([lk.Poisson()], [0.5])
    kept = ~np.isnan(Y[:, 1])
    apart = first.elbo((X[20:], y[20:])) + second.elbo((X[kept], counts[kept])) + both.prior_kl()
    np.testing.assert_allclose(both.elbo((X, Y)), apart)
    np.testing.assert_array_equal(both.predict_log_density((X, Y))[15:20], 0.0)


def test_rows_that_observe_nothing_do_not_change_a_fit(curve):
    X, y = curve
    padded = np.vstack([X, X + 100]), np.vstack([y, y * np.nan])
    models = [fitted(*data, num_inducing=8, steps=2) for data in (curve, padded)]
    np.testing.assert_array_equal(*(model.predict_y(X) for model in models))


@pytest.mark.parametrize(
    ("shared", "expected"),
    [
        ((), [(0, 1), (2,), (3, 4)]),
        ([["a", "b"]], [(0, 1), (0,), (2, 3)]),
        ([[2, 0]], [(0, 1), (2,), (0, 1)]),
    ],
)
def test_functions_are_assigned_in_order(shared, expected):
    outputs = {"a": lk.HetGaussian(), "b": lk.Bernoulli(), "c": lk.HetGaussian()}
    assert gh.HeterogeneousLikelihood(outputs, shared=shared).function_indices == expected


def test_one_function_is_measured_in_one_region_and_classified_in_another():
    rng = np.random.default_rng(0)
    left, right = rng.uniform(0, 4, 80), rng.uniform(4, 8, 300)
    X, Y = gh.stack_outputs(
        {
            "reading": (left, 3 * np.sin(1.5 * left) + 0.3 * rng.normal(size=80)),
            "alarm": (right, rng.uniform(size=300) < expit(3 * np.sin(1.5 * right))),
        }
    )
    outputs = {"reading": lk.Gaussian(), "alarm": lk.Bernoulli()}
    model = fitted(X, Y, outputs, shared=[["reading", "alarm"]], num_inducing=20, steps=3, **PLAIN)
    assert model.predict_f(right)[0].shape == (300, 1)
    error = model.predict_outputs(right)["reading"].mean() - 3 * np.sin(1.5 * right)
    assert np.sqrt(np.mean(error**2)) < 0.7


def test_independent_outputs_stay_uncorrelated(curve):
    X, y = curve
    model = fitted(X, np.c_[y, y < 0], [lk.Gaussian(), lk.Bernoulli()], independent=True, steps=2)
    np.testing.assert_array_equal(model.output_correlation(), np.eye(2))
