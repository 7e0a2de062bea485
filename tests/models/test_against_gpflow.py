"""With Gaussian outputs, the model is GPflow's own."""

import itertools

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import inducing_variables as giv
from gpflow import kernels as gk

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

pytestmark = pytest.mark.usefixtures("unchecked_shapes")

N, M, P = 11, 5, 3
FORMS = list(itertools.product([False, True], repeat=2))


def structure(name, rng):
    Z = rng.normal(size=(P, M, 2))
    separate = [giv.InducingPoints(z) for z in Z]
    shared = giv.SharedIndependentInducingVariables(separate[0])
    mixed = [gk.Matern52(lengthscales=[0.7, 1.2]), gk.RBF() + gk.Linear()]
    W = rng.normal(size=(P, 2))
    return {
        "lmc": (
            gk.LinearCoregionalization(mixed, W),
            giv.SeparateIndependentInducingVariables(separate[:2]),
            2,
        ),
        "rank two": (gk.LinearCoregionalization([mixed[0]] * 2, W), shared, 2),
        "separate": (gk.SeparateIndependent([*mixed, gk.Matern12()]), shared, P),
        "shared": (gk.SharedIndependent(mixed[0], P), shared, P),
    }[name]


def pair(name, whiten=True, q_diag=False):
    rng = np.random.default_rng(0)
    kernel, inducing, Q = structure(name, rng)
    root = rng.uniform(0.2, 1, (M, Q)) if q_diag else np.tril(rng.normal(size=(Q, M, M)))
    options = {
        "mean_function": gpflow.functions.Linear(rng.normal(size=(2, P)), rng.normal(size=P)),
        "q_mu": rng.normal(size=(M, Q)),
        "q_sqrt": root,
        "q_diag": q_diag,
        "whiten": whiten,
        "num_data": 40,
    }
    outputs = [lk.Gaussian(0.3), gpflow.likelihoods.Gaussian(0.3), lk.Gaussian(0.3)]
    ours = gh.HeterogeneousSVGP(kernel, gh.HeterogeneousLikelihood(outputs), inducing, **options)
    stock = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(0.3), inducing, **options)
    return ours, stock, (rng.normal(size=(N, 2)), rng.normal(size=(N, P)))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "whiten", "q_diag"),
    [
        ("lmc", True, False),
        ("lmc", False, False),
        ("lmc", False, True),
        ("rank two", True, False),
        ("separate", True, True),
        ("shared", True, False),
    ],
)
def test_bound_and_predictions(name, whiten, q_diag):
    ours, stock, data = pair(name, whiten, q_diag)
    close(ours.elbo(data), stock.elbo(data))
    close(ours.prior_kl(), stock.prior_kl())
    close(ours.predict_y(data[0]), stock.predict_y(data[0]))
    close(ours.predict_log_density(data), stock.predict_log_density(data))
    cached = ours.posterior()
    for form in FORMS:
        expected = stock.predict_f(data[0], *form)
        for predict in (ours.predict_f, cached.predict_f, cached.fused_predict_f):
            for actual, wanted in zip(predict(data[0], *form), expected, strict=True):
                close(actual, wanted)


def test_gradients_in_every_parameter_and_in_x():
    ours, stock, (X, Y) = pair("lmc")
    X = tf.Variable(X)
    stock.q_mu, stock.q_sqrt = ours.q_mu, ours.q_sqrt
    variables = [X, *(v for v in stock.trainable_variables if v.shape != ())]
    with tf.GradientTape(persistent=True) as tape:
        losses = ours.training_loss((X, Y)), stock.training_loss((X, Y))
    for actual, expected in zip(*(tape.gradient(loss, variables) for loss in losses), strict=True):
        close(actual, expected)


def test_the_constructor_takes_a_stock_likelihood_and_copies_nothing(curve):
    parts = gk.RBF(), gpflow.likelihoods.Gaussian(0.2), giv.InducingPoints(curve[0][:4])
    ours = gh.HeterogeneousSVGP(*parts)
    assert (ours.kernel, ours.likelihood, ours.inducing_variable) == parts
    close(ours.training_loss_closure(curve)(), gpflow.models.SVGP(*parts).training_loss(curve))


def test_the_container_works_in_a_stock_svgp_where_functions_are_independent():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 1))
    Y = np.column_stack([rng.normal(size=N), rng.integers(2, size=N), rng.gamma(2, size=N)])
    Y[0, 1] = Y[3, 2] = np.nan
    likelihood = gh.HeterogeneousLikelihood([lk.HetGaussian(), lk.Bernoulli(), lk.Gamma()])
    parts = gk.RBF(0.2), likelihood, X[:M].copy()
    options = {"q_mu": rng.normal(size=(M, 5)), "num_latent_gps": likelihood.latent_dim}
    ours, stock = gh.HeterogeneousSVGP(*parts, **options), gpflow.models.SVGP(*parts, **options)
    close(ours.elbo((X, Y)), stock.elbo((X, Y)))
    close(ours.predict_y(X), stock.predict_y(X))
    close(ours.predict_log_density((X, Y)), stock.predict_log_density((X, Y)))


def test_leading_axes_of_x_broadcast():
    ours, _, (X, _) = pair("lmc")
    for form in FORMS:
        stacked = ours.predict_f(np.stack([X, X + 1]), *form)
        for actual, expected in zip(stacked, ours.predict_f(X + 1, *form), strict=True):
            close(actual[1], expected)


def test_samples_keep_outputs_and_rows_coupled():
    ours, stock, (X, _) = pair("lmc")
    tf.random.set_seed(0)
    samples = ours.predict_f_samples(X[:3], 40_000).numpy().reshape(-1, 3 * P)
    mean, cov = (t.numpy() for t in stock.predict_f(X[:3], True, True))
    cov = cov.reshape(3 * P, 3 * P)
    spread = np.sqrt(np.diag(cov))
    np.testing.assert_allclose((samples.mean(0) - mean.ravel()) / spread, 0, atol=0.02)
    np.testing.assert_allclose((np.cov(samples.T) - cov) / np.outer(spread, spread), 0, atol=0.03)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_the_loss_compiles(jit_compile):
    ours, stock, data = pair("lmc")
    loss = tf.function(ours.training_loss, jit_compile=jit_compile)
    close(loss(tuple(map(tf.constant, data))), stock.training_loss(data))


@pytest.mark.parametrize(
    ("dtype", "variance", "noise"),
    [("float32", 1, 1e-2), ("float64", 1, 1e-10), ("float64", 1e6, 1)],
)
def test_the_cached_posterior_is_accurate_where_the_prior_is_ill_conditioned(
    dtype, variance, noise
):
    with gpflow.config.as_context(gpflow.config.Config(float=np.dtype(dtype).type)):
        X = np.linspace(0, 5, 200, dtype=dtype)[:, None]
        model = gh.HeterogeneousSVGP(gk.RBF(variance), lk.Gaussian(noise), X[::5].copy())
        gh.natural_gradient_step(model, (X, np.sin(X)), gamma=1.0)
        (mean, variance), expected = model.posterior().predict_f(X), model.predict_f(X)
    np.testing.assert_allclose(variance, expected[1], rtol=0.1)
    assert np.max(np.abs(mean - expected[0]) / np.sqrt(expected[1])) < 0.1


def test_the_cached_posterior_has_the_gradients_of_predict_f():
    ours, _, (X, _) = pair("lmc")
    X = tf.Variable(X)
    variables = [X, *ours.kernel.trainable_variables, *ours.q_sqrt.trainable_variables]
    with tf.GradientTape(persistent=True) as tape:
        totals = [tf.reduce_sum(each.predict_f(X)) for each in (ours.posterior(), ours)]
    for actual, expected in zip(
        *(tape.gradient(total, variables) for total in totals), strict=True
    ):
        close(actual, expected)
