import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh


def test_finish_learns_what_fit_learns_after_its_loop():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (200, 1))
    noise = np.where(X > 7, 1.0, 0.1) * rng.normal(size=X.shape)
    Y = np.hstack([np.sin(X) + noise, np.cos(X) + noise + 0.1 * rng.normal(size=X.shape)])
    fitted, own = (gh.HeterogeneousSVGP.from_data(X, Y, num_inducing=8) for _ in range(2))
    gh.fit(fitted, (X, Y), progress=False)
    for target, source in zip(own.parameters, fitted.parameters, strict=True):
        target.unconstrained_variable.assign(source.unconstrained_variable)
    assert not np.allclose(own.predict_y(X)[1], fitted.predict_y(X)[1], rtol=0.1)

    gh.finish(own, (X, Y))
    assert_allclose(own.predict_y(X), fitted.predict_y(X))
    assert_allclose(own.residual_correlation(), fitted.residual_correlation())
    assert_allclose(*(gh.effect(model, X, "x0") for model in (own, fitted)))


def test_finish_refuses_a_stock_model(curve):
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), curve[0][:3])
    with pytest.raises(TypeError, match="this package's models"):
        gh.finish(model, curve)
