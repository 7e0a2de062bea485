"""The defaults don't overfit, and say when a model is too small."""

import warnings

import numpy as np
import pytest
from scipy.stats import norm

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def fitted(X, Y, shrinkage=1.0, **options):
    outputs = [lk.Gaussian() for _ in Y.T]
    model = gh.HeterogeneousSVGP.from_data(X, Y, outputs, **options)
    gh.fit(model, (X, Y), shrinkage=shrinkage, progress=False)
    return model


def waves(frequencies, rows=300):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (rows, 1))
    return X, np.sin(X * frequencies) + 0.2 * rng.normal(size=(rows, len(frequencies)))


def test_noise_in_many_inputs_is_not_taken_for_signal():
    rng = np.random.default_rng(1)
    X, Y = rng.normal(size=(1060, 20)), rng.normal(size=(1060, 2))
    constant = norm(Y[:60].mean(0), Y[:60].std(0)).logpdf(Y[60:]).sum(1).mean()
    shrunk, plain = (
        np.mean(fitted(X[:60], Y[:60], weight).predict_log_density((X[60:], Y[60:])))
        for weight in (1.0, 0.0)
    )
    assert shrunk > constant - 0.1 > plain


def test_too_few_points_or_latents_draw_a_warning():
    with pytest.warns(UserWarning, match=r"'y0'.*num_inducing \(now 4\)"):
        fitted(*waves([6.0]), num_inducing=4)
    with pytest.warns(UserWarning, match=r"num_latent_gps \(now 1, for 2"):
        fitted(*waves([1.0, 2.0]), num_latent_gps=1, num_inducing=20)


def test_a_w_that_starts_at_zero_is_named_as_the_cause():
    X, Y = waves([1.0])
    model = gh.HeterogeneousSVGP.from_data(X, Y, [lk.Gaussian()], num_inducing=20)
    model.kernel.W.assign([[0.0]])
    with pytest.warns(UserWarning) as caught:
        gh.fit(model, (X, Y), progress=False)
    (warning,) = caught
    assert "flat in 'y0', since W started at zero" in str(warning.message)


def test_a_model_that_is_large_enough_draws_none():
    X, Y = waves([1.0, 2.0])
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        model = fitted(np.tile(X, (2, 1)), np.tile(Y, (2, 1)), num_inducing=20)
    assert gh.evaluate(model, (X, Y))["rmse"].max() < 0.25
