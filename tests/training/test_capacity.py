"""The defaults don't overfit, and say when a model is too small."""

import numpy as np
import pytest

import gpflow_hetero as gh
from tests.fitting import fit, fitted, small
from tests.plain import PLAIN


def waves(frequencies, rows=300):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (rows, 1))
    return X, np.sin(X * frequencies) + 0.2 * rng.normal(size=(rows, len(frequencies)))


def test_shrinkage_keeps_a_fit_to_noise_flatter(rng):
    X, y = rng.normal(size=(40, 8)), rng.normal(size=40)
    shrunk, free = (gh.HeterogeneousSVGP.from_data(X, y, **PLAIN) for _ in range(2))
    fit(shrunk, (X, y))
    fit(free, (X, y), shrinkage=0.0)
    assert np.std(shrunk.predict_f(X)[0]) < 0.5 * np.std(free.predict_f(X)[0])


def test_too_few_points_or_latents_draw_a_warning():
    data = waves([15.0])
    with pytest.warns(gh.FitWarning, match=r"'y0'.*num_inducing \(now 10\)"):
        fit(small(*data), data)
    with pytest.warns(gh.FitWarning, match=r"num_latent_gps \(now 1, for 2"):
        fitted(*waves([1.0, 2.0]), num_latent_gps=1, num_inducing=20, **PLAIN)


def test_a_w_that_starts_at_zero_is_named_as_the_cause():
    X, Y = waves([1.0])
    model = small(X, Y)
    model.kernel.W.assign([[0.0]])
    with pytest.warns(UserWarning) as caught:
        fit(model, (X, Y))
    (warning,) = caught
    assert "flat in 'y0', since W started at zero" in str(warning.message)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_model_that_is_large_enough_draws_none():
    X, Y = waves([1.0])
    twice = np.tile(X, (2, 1)), np.tile(Y, (2, 1))
    model = small(*twice)
    fit(model, twice)
    assert gh.evaluate(model, (X, Y))["rmse"].item() < 0.25
