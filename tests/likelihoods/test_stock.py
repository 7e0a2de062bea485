"""Agreement with GPflow, in both directions."""

import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.likelihoods.stock import as_output
from tests.likelihoods.cases import X, functions

stock = gpflow.likelihoods


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        (lk.Gaussian(0.3), stock.Gaussian(0.3), 1e-14),
        (as_output(stock.MultiClass(3)), stock.MultiClass(3), 1e-14),
    ],
)
def test_equals_gpflow(ours, theirs, tolerance):
    mean, Y = functions(ours.latent_dim)[0], np.array([[0.0], [2], [1], [2]])
    variance = np.full_like(mean, 0.4)
    for method in ("variational_expectations", "predict_log_density"):
        actual, expected = (getattr(k, method)(X, mean, variance, Y) for k in (ours, theirs))
        assert_allclose(actual, expected, atol=tolerance)
    actual, expected = (k.predict_mean_and_var(X, mean, variance) for k in (ours, theirs))
    assert_allclose(actual, expected, atol=max(tolerance, 1e-12))
    ours.check(X, ours.sample(X, mean, np.random.default_rng(0)))
    assert np.isfinite(ours.function_start(X, Y[:, 0])).all()


def test_the_stock_ordinal_is_a_squashed_probit():
    likelihood = stock.Ordinal(np.array([-1.0, 1.0]))
    predictive = lk.Predictive(likelihood, X[:1], [[0.3]], [[[0.44]]])
    expected = np.diff(stats.norm(0.3, 1.2).cdf([-np.inf, -1, 1, np.inf]))
    assert_allclose(predictive.probabilities()[0], expected, atol=1e-6)


def test_a_stock_svgp_learns_with_one_of_ours(unchecked_shapes):
    rng = np.random.default_rng(0)
    x = np.linspace(-2, 2, 200)[:, None]
    y = rng.poisson(3 * np.exp(np.sin(2 * x))).astype(float)
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), lk.Poisson(exposure=3), x[::25].copy())
    optimiser = gpflow.optimizers.NaturalGradient(gamma=0.5)
    for _ in range(8):
        optimiser.minimize(lambda: model.training_loss((x, y)), [(model.q_mu, model.q_sqrt)])
    assert np.std(model.predict_f(x)[0] - np.sin(2 * x)) < 0.15


def test_noise_that_depends_on_the_inputs():
    likelihood = stock.Gaussian(scale=gpflow.functions.Linear(np.array([[0.0], [1.0]])))
    predictive = lk.Predictive(likelihood, X, np.zeros((4, 1)), np.zeros((4, 1, 1)))
    assert_allclose(predictive.stddev(), X[:, 1])
    assert_allclose(predictive.cdf(X[:, 1]), 0.841345, atol=1e-6)


def test_wrapping():
    ours, theirs = lk.Poisson(), stock.Gaussian()
    assert as_output(ours) is ours
    assert as_output(theirs).wrapped is theirs
    as_output(theirs).adapt(X[:2], np.array([0.0, 200.0]))
    assert_allclose(theirs.variance.numpy(), 2500)
    with pytest.raises(ValueError, match="Call the class"):
        as_output(lk.Poisson)
    with pytest.raises(ValueError, match="several columns"):
        as_output(stock.SwitchedLikelihood([theirs]))


def test_an_unknown_likelihood_has_densities_but_no_samples():
    class Laplace(stock.ScalarLikelihood):
        def _scalar_log_prob(self, X, F, Y):
            return -abs(Y - F) - np.log(2)

    predictive = lk.Predictive(Laplace(), X, np.zeros((4, 1)), np.zeros((4, 1, 1)))
    assert_allclose(predictive.log_prob(1.0), -1 - np.log(2), rtol=1e-6)
    with pytest.raises(NotImplementedError, match=r"Laplace .*FromDistribution"):
        predictive.sample(1)
