"""Hurdles, extra zeros and known variances, beyond the contract."""

import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero import plotting
from gpflow_hetero.structure import attributes
from tests.fitting import fitted
from tests.likelihoods.cases import X, brute_mean, functions, square
from tests.likelihoods.tables import amount_model, amounts
from tests.plain import PLAIN
from tests.released.objects import FOLDER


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


def test_a_released_zero_inflated_poisson_is_as_one_that_is_built_today():
    loaded = gh.load(FOLDER / "version_1/counts.gph").likelihood.outputs["count 4"]
    built, (mean, root) = lk.ZeroInflatedPoisson(lk.Column(1, "hours")), functions(2)
    assert loaded.exposure == built.exposure
    assert attributes(loaded).keys() == attributes(built).keys()
    found, expected = (lk.Predictive(each, X, mean, square(root)) for each in (loaded, built))
    assert_array_equal(found.log_prob([0, 3, 40, 0.5]), expected.log_prob([0, 3, 40, 0.5]))
    assert_array_equal(found.quantile([0, 0.8]), expected.quantile([0, 0.8]))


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


@pytest.mark.filterwarnings("ignore::gpflow_hetero.FitWarning")
def test_they_pass_through_a_stream_and_a_merge_and_are_scored_and_drawn(eager):
    stream, test = amount_model(*amounts(200, 0), gh.ContinualSVGP), amounts(60, 5)
    before = np.mean(stream.predict_log_density(test))
    stream.update(amounts(200, 0), max_steps=1)
    after = np.mean(stream.predict_log_density(test))
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(stream)])
    gh.fit(ensemble, max_steps=1, progress=False)
    scores = gh.evaluate(ensemble, test)
    assert min(after, -scores["nlpd"].sum()) > before + 0.3
    assert (scores["coverage90"] > 0.8).all()
    assert plotting.plot_output(ensemble, "rain", test).get_xlabel() == "x"


def test_hurdles_around_different_likelihoods_do_not_merge():
    X, Y = amounts(40, 0)
    models = [
        fitted(X, Y, {"rain": lk.Hurdle(inner)}, steps=1, num_inducing=4, **PLAIN)
        for inner in (lk.LogNormal(), lk.Weibull())
    ]
    with pytest.raises(ValueError, match=r"as Hurdle\(Weibull\) and module 0 as Hurdle"):
        gh.EnsembleSVGP([gh.GPModule.from_model(model, (X, Y)) for model in models])
