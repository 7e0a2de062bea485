"""How well converged fits recover censored values, exact zeros and known variances."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero import plotting
from tests.likelihoods.tables import amount_model, amounts, lifetime_model, lifetimes, median_errors


@pytest.mark.parametrize("family", ["Weibull", "Gamma", "stock Gaussian"])
def test_a_constant_fit_is_scipys(family):
    y = 3 * np.random.default_rng(0).weibull(1.7, 300)
    low, high = y < 1, y > 3.5
    data = stats.CensoredData(y[~low & ~high], left=[1] * low.sum(), right=[3.5] * high.sum())
    inner, reference, options = {
        "Weibull": (lk.Weibull(), stats.weibull_min, {"floc": 0}),
        "Gamma": (lk.Gamma(), stats.gamma, {"floc": 0}),
        "stock Gaussian": (gpflow.likelihoods.Gaussian(), stats.norm, {}),
    }[family]
    likelihood = lk.Censored(inner, left="low", right="high")
    # A stock model whose only freedom is a constant for each function.
    J, rows = likelihood.latent_dim, np.zeros((300, 1))
    kernel, mean = gpflow.kernels.Constant(1e-10), gpflow.functions.Constant(np.zeros(J))
    model = gpflow.models.SVGP(kernel, likelihood, rows[:1], mean_function=mean, num_latent_gps=J)
    gpflow.set_trainable([kernel, model.inducing_variable], False)
    gh.fit(model, (rows, np.column_stack([y.clip(1, 3.5), low, high])), progress=False)
    found = lk.Predictive(likelihood, rows[:1], [mean.c.numpy()], np.zeros((1, J, J)))
    expected = reference(*reference.fit(data, **options))
    assert_allclose(found.quantile([0.2, 0.9])[:, 0], expected.ppf([0.2, 0.9]), rtol=5e-3)


def assert_uncensored(model):
    assert np.mean(np.abs(median_errors(model))) < 0.17


def test_minibatches_from_a_dataset():
    model = lifetime_model(*lifetimes(600, 0))
    dataset = tf.data.Dataset.from_tensor_slices(model.encode(*lifetimes(600, 0)))
    gh.fit(model, dataset, batch_size=100, max_steps=300, progress=False)
    assert_uncensored(model)


def test_a_stream():
    stream = lifetime_model(*lifetimes(200, 0), gh.ContinualSVGP)
    for seed in range(3):
        report = stream.update(lifetimes(200, seed))
    assert report.log_density.shape == (200, 2)
    assert_uncensored(stream)


def test_a_stream_goes_on_from_a_model_with_local_latents():
    fitted = lifetime_model(*lifetimes(600, 0), groups="ward", detail=["x"])
    gh.fit(fitted, lifetimes(600, 0), progress=False)
    stream = gh.ContinualSVGP.from_model(fitted, num_site_points=30)
    stream.update(lifetimes(100, 3), filtering=True)
    assert_uncensored(stream)


def test_modules_merge():
    modules = gh.fit_modules(
        [lifetimes(300, seed) for seed in range(2)], lifetime_model, progress=False
    )
    ensemble = gh.EnsembleSVGP(modules)
    gh.fit(ensemble, progress=False)
    assert_uncensored(ensemble)
    assert np.isfinite(gh.evaluate(ensemble, lifetimes(50, 5))["nlpd"]).all()


def assert_learnt(model):
    X = amounts(100, 9)[0].assign(se2=0.0)
    found = model.predict_outputs(X)
    assert np.mean(np.abs(found["rain"].cdf(0) - expit(X["x"] - 2))) < 0.07
    assert np.mean(np.abs(np.log(found["visits"].mean() / 5.6) - np.sin(X["x"]))) < 0.12
    assert np.mean(np.abs(found["effect"].mean() - np.sin(X["x"]))) < 0.06
    assert_allclose(found["effect"].stddev(), 0.2, atol=0.06)


def known_miss(value, reason):
    return pytest.param(value, marks=pytest.mark.xfail(reason=reason, raises=AssertionError))


@pytest.mark.parametrize(
    "latents", [None, known_miss(2, "The fit stops at a poor mixing, as one to all the rows does.")]
)
def test_a_stream_learns_amounts(latents):
    stream = amount_model(*amounts(200, 0), gh.ContinualSVGP, num_latent_gps=latents)
    for seed in range(3):
        stream.update(amounts(200, seed))
    assert_learnt(stream)


@pytest.mark.parametrize(
    "min_rows", [1, known_miss(5, "Pools blur precise rows, whose spread of 0.2 becomes 0.27.")]
)
def test_modules_of_amounts_merge(min_rows):
    parts = [amounts(300, seed) for seed in range(2)]
    modules = gh.fit_modules(parts, amount_model, min_rows=min_rows, progress=False)
    ensemble, test = gh.EnsembleSVGP(modules), amounts(300, 5)
    gh.fit(ensemble, progress=False)
    assert_learnt(ensemble)
    assert (gh.evaluate(ensemble, test)["coverage90"] > 0.85).all()
    for line in plotting.plot_calibration(ensemble, test).lines:
        assert_allclose(line.get_ydata(), line.get_xdata(), atol=0.1)
    assert all(ax.get_xlabel() == "x" for ax in plotting.plot_outputs(ensemble, test))
