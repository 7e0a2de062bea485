"""Tail probabilities where SciPy's underflow, against integrals of the density."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special, stats

from gpflow_hetero import likelihoods as lk

X = np.zeros((1, 1))

# A likelihood, its functions, a limit, and whether the far tail is the upper one.
FAR = {
    "Gaussian": (lambda: lk.Gaussian(1.0), [0.0], 60.0, True),
    "StudentT": (lambda: lk.StudentT(1.0, df=500.0), [0.0], -200.0, False),
    "Weibull up": (lambda: lk.Weibull(2.0), [0.0], 40.0, True),
    "Weibull down": (lambda: lk.Weibull(50.0), [20.0], 1.0, False),
    "Gamma up": (lk.Gamma, [3.0, 0.0], 900.0, True),
    "Gamma down": (lk.Gamma, [9.0, 0.0], 5000.0, False),
    "Beta": (lk.Beta, [7.0, 8.0], 0.9, True),
    "Poisson up": (lk.Poisson, [1.0], 300.0, True),
    "Poisson down": (lk.Poisson, [7.0], 10.0, False),
    "NegativeBinomial": (lambda: lk.NegativeBinomial(dispersion=0.3), [0.5], 900.0, True),
    "Binomial": (lambda: lk.Binomial(5000), [0.0], 1000.0, False),
}


def summed_tail(likelihood, F, limit, upper):
    sign, (low, high) = 1 if upper else -1, likelihood.support
    if likelihood.kind == "count":
        y = limit + sign * np.arange(200.0)
        y, log_weights = y[y >= 0], 0.0
    else:
        room = min(high - limit if upper else limit - low, 10 * abs(limit))
        t, step = np.linspace(-30, 0, 600, endpoint=False, retstep=True)
        y, log_weights = limit + sign * room * np.exp(t), t + np.log(room * step)
    log_p = likelihood.conditional_log_prob(np.zeros((len(y), 1)), np.tile(F, (len(y), 1)), y)
    return special.logsumexp(log_p + log_weights)


@pytest.mark.parametrize("name", FAR)
def test_a_far_tail_and_its_gradients(name):
    build, f, limit, upper = FAR[name]
    likelihood, F = build(), tf.Variable([f], dtype=tf.float64)
    variables = [F, *likelihood.trainable_variables]
    with tf.GradientTape() as tape:
        value = likelihood.log_tail(X, F, [limit], upper)
    assert value < -700
    assert_allclose(value, summed_tail(likelihood, F, limit, upper), rtol=1e-8)
    assert_allclose(likelihood.log_tail(X, F, [limit], not upper), 0, atol=1e-12)
    for variable, gradient in zip(variables, tape.gradient(value, variables), strict=True):
        step, sides = 1e-5 * np.random.default_rng(0).normal(size=variable.shape), []
        for move in (step, -2 * step, step):
            variable.assign_add(move)
            sides.append(summed_tail(likelihood, F, limit, upper))
        assert_allclose(np.sum(gradient * step), (sides[0] - sides[1]) / 2, rtol=1e-4)


@pytest.mark.parametrize("noise", [1e-6, 1e-2, 1.0])
def test_a_predictive_tail_is_right_however_sharp_its_step(noise):
    y, rows = np.array([-9.0, -1.0, 0.3, 2.0, 9.0]), np.zeros((5, 1))
    one = lk.Predictive(lk.Gaussian(noise**2), rows, rows, np.ones((5, 1, 1)))
    mean, cov = np.tile([0, np.log(noise)], (5, 1)), np.tile(np.diag([1.0, 0]), (5, 1, 1))
    exact = stats.norm(0, np.hypot(1, noise))
    for predictive in (one, lk.Predictive(lk.HetGaussian(), rows, mean, cov)):
        assert_allclose(predictive.log_prob(y, 1), exact.logsf(y), atol=1e-3)
        assert_allclose(predictive.log_prob(y, -1), exact.logcdf(y), atol=1e-3)


# The tails of the gamma and beta families are computed in float64 whatever the default.
@pytest.mark.parametrize(
    ("dtype", "families"),
    [(np.float32, [lk.Gamma, lk.NegativeBinomial, lk.Weibull]), (np.float64, [lk.Weibull])],
)
def test_tails_compile_with_xla(dtype, families):
    with gpflow.config.as_context(gpflow.config.Config(float=dtype)):
        outputs = [lk.Censored(family(), right="above") for family in families]

        def slopes(mean):
            with tf.GradientTape() as tape:
                tape.watch(mean)
                total = sum(
                    out.expected_log_prob(X, mean[:, :J], np.eye(J)[None] / 4, [9.0], [1.0])
                    for out in outputs
                    for J in [out.latent_dim]
                )
            return tape.gradient(total, mean)

        mean = tf.zeros((1, 2), dtype)
        compiled = tf.function(slopes, jit_compile=True, autograph=False)
        assert_allclose(compiled(mean), slopes(mean), rtol=1e-4, equal_nan=False)
