"""Hurdles, extra zeros and known variances, beyond the contract."""

import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero import plotting
from tests.likelihoods.cases import X, brute_mean, functions, square


@pytest.mark.parametrize(
    "positive", [lk.Gamma, lk.Weibull, lk.Beta, gpflow.likelihoods.Exponential]
)
def test_a_hurdle_has_its_atom_at_zero(positive):
    hurdle = lk.Hurdle(positive())
    mean, root = functions(hurdle.latent_dim)
    predictive = lk.Predictive(hurdle, X, mean, square(root))
    zero = brute_mean(lambda F: expit(F[..., -1]), mean, root)
    assert hurdle.atoms == (0.0,)
    for found in (predictive.cdf(0), predictive.cdf(1e-300), np.exp(predictive.log_prob(0))):
        assert_allclose(found, zero, atol=2e-5)
    assert_array_equal(predictive.cdf(-1), 0)
    assert_array_equal(predictive.quantile(zero.min() - 1e-3), 0)
    assert_allclose(predictive.cdf(predictive.quantile(zero.max() + 0.01)), zero.max() + 0.01, 1e-4)


def test_zero_inflation_of_a_poisson_is_the_zero_inflated_poisson():
    (mean, root), y = functions(2), [0, 3, 40, 0]
    general, special = (
        lk.Predictive(each, X, mean, square(2 * root))
        for each in (lk.ZeroInflated(lk.Poisson(2)), lk.ZeroInflatedPoisson(2))
    )
    assert_allclose(general.log_prob(y), special.log_prob(y), atol=1e-4)
    assert_allclose(general.variance(), special.variance(), rtol=1e-5)
    assert_array_equal(general.quantile([0.3, 0.8]), special.quantile([0.3, 0.8]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lk.Hurdle(lk.Poisson()), "For counts, use ZeroInflated"),
        (lambda: lk.Hurdle(lk.Gaussian()), "which Gaussian is not"),
        (lambda: lk.ZeroInflated(lk.Gamma()), "For amounts, use Hurdle"),
        (lambda: lk.Hurdle(lk.Gamma()).check(X, [0, 1, -2, 3]), "row 2 has the value -2"),
        (lambda: lk.Gaussian(known_variance=lk.Column(0)).check(X, X[:, 0]), "known variance -1"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def table(rows, seed):
    rng = np.random.default_rng(seed)
    x, se2 = rng.uniform(0, 4, rows), rng.choice([0.0, 9.0], rows)
    Y = {
        "rain": rng.lognormal(np.sin(x), 0.5) * (rng.random(rows) > expit(x - 2)),
        "visits": rng.poisson(8 * np.exp(np.sin(x))) * (rng.random(rows) > 0.3),
        "effect": rng.normal(np.sin(x), np.sqrt(0.04 + se2)),
    }
    return pd.DataFrame({"x": x, "se2": se2}), pd.DataFrame(Y)


def build(X, Y, cls=gh.HeterogeneousSVGP):
    outputs = {
        "rain": lk.Hurdle(lk.LogNormal()),
        "visits": lk.ZeroInflated(lk.NegativeBinomial()),
        "effect": lk.Gaussian(known_variance="se2"),
    }
    return cls.from_data(X, Y, outputs, num_inducing=8, num_latent_gps=2)


def assert_learnt(model):
    X = table(100, 9)[0].assign(se2=0.0)
    found = model.predict_outputs(X)
    assert np.mean(np.abs(found["rain"].cdf(0) - expit(X["x"] - 2))) < 0.07
    assert np.mean(np.abs(np.log(found["visits"].mean() / 5.6) - np.sin(X["x"]))) < 0.12
    assert np.mean(np.abs(found["effect"].mean() - np.sin(X["x"]))) < 0.06
    assert_allclose(found["effect"].stddev(), 0.2, atol=0.06)


def test_a_stream_learns_them():
    stream = build(*table(200, 0), gh.ContinualSVGP)
    for seed in range(3):
        stream.update(table(200, seed))
    assert_learnt(stream)


def test_modules_merge_and_are_scored_and_drawn():
    modules = gh.fit_modules([table(300, seed) for seed in range(2)], build, progress=False)
    ensemble, test = gh.EnsembleSVGP(modules), table(300, 5)
    gh.fit(ensemble, progress=False)
    assert_learnt(ensemble)
    assert (gh.evaluate(ensemble, test)["coverage90"] > 0.85).all()
    for line in plotting.plot_calibration(ensemble, test).lines:
        assert_allclose(line.get_ydata(), line.get_xdata(), atol=0.1)
    assert all(ax.get_xlabel() == "x" for ax in plotting.plot_outputs(ensemble, test))


def test_hurdles_around_different_likelihoods_do_not_merge():
    X, Y = table(40, 0)
    models = [
        gh.HeterogeneousSVGP.from_data(X, Y, {"rain": lk.Hurdle(inner)}, num_inducing=4)
        for inner in (lk.LogNormal(), lk.Weibull())
    ]
    with pytest.raises(ValueError, match=r"as Hurdle\(Weibull\) and module 0 as Hurdle"):
        gh.EnsembleSVGP([gh.GPModule.from_model(model, (X, Y)) for model in models])
