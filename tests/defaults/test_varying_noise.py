"""Noise that varies between rows or has heavy tails, which a default fit finds by itself."""

import pickle

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.training.varying_noise import Errors, _log_likelihood
from tests.fitting import fit, fit_briefly, fitted


def table(rows, seed):
    """X, Y and the true distribution. The noise grows with x, and doubles on the night shift."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (rows, 2)), columns=["x", "idle"])
    X["shift"] = rng.choice(["day", "night", "late"], rows)
    truth = stats.norm(
        np.sin(2 * X["x"]), 0.15 * np.exp(X["x"] / 2) * (1 + (X["shift"] == "night"))
    )
    return X, pd.DataFrame({"y": truth.rvs(random_state=rng)}), truth


TRAIN, (*TEST, TRUTH) = table(600, 0)[:2], table(2000, 1)


def nlpd(model, data=TEST):
    return gh.evaluate(model, tuple(data))["nlpd"].mean()


def noise_of(model, X=TEST[0]):
    return model.predict_y(X)[1] - model.predict_f(X)[1]


@pytest.fixture(scope="module")
def model():
    return fitted(*TRAIN)


@pytest.fixture(scope="module")
def of_amounts():
    return fitted(TRAIN[0], np.exp(TRAIN[1]), [lk.LogNormal()], steps=5)


def test_the_noise_is_found(model):
    best = -TRUTH.logpdf(TEST[1]["y"]).mean()
    constant = stats.norm(TRUTH.mean(), np.sqrt(TRUTH.var().mean()))
    assert nlpd(model) < best + 0.08 and -constant.logpdf(TEST[1]["y"]).mean() > best + 0.3


def test_the_mean_and_the_bound_are_as_with_constant_noise():
    varying, constant = (fitted(*TRAIN, varying_noise=each, steps=2) for each in ("auto", False))
    assert np.ptp(noise_of(varying)) > 0.1 and np.ptp(noise_of(constant)) < 1e-12
    assert_allclose(varying.predict_y(TEST[0])[0], constant.predict_y(TEST[0])[0], atol=1e-9)
    assert float(varying.elbo(TRAIN)) == pytest.approx(float(constant.elbo(TRAIN)))


def test_intervals_cover_quiet_and_noisy_rows_alike(model):
    levels = model.predict_outputs(TEST[0])["y"].cdf(TEST[1]["y"])
    inside = pd.Series(np.abs(levels - 0.5) < 0.45).groupby(pd.qcut(TRUTH.std(), 3), observed=True)
    assert inside.mean().between(0.86, 0.96).all()


def test_even_noise_is_left_exactly_constant(rng):
    X, Y = TRAIN[0], pd.DataFrame({"y": np.sin(2 * TRAIN[0]["x"]) + rng.normal(0, 0.3, 600)})
    model = fitted(X, Y)
    noise = model.likelihood.outputs["y"].noise_variance
    assert_allclose(model.predict_y(X)[1], model.predict_f(X)[1] + noise, rtol=1e-12)
    assert "noise of" not in repr(model.summary())


def test_outliers_get_a_wide_tail_and_not_a_wide_centre(rng):
    X, truth = table(2600, 2)[0], stats.t(2.5, scale=0.2)
    Y = pd.DataFrame({"y": X["x"] + (noise := truth.rvs(len(X), rng))})
    model, plain = fitted(X[:600], Y[:600]), stats.norm(0, noise[:600].std())
    best, test = -truth.logpdf(noise[600:]).mean(), (X[600:], Y[600:])
    assert nlpd(model, test) < best + 0.08 < -plain.logpdf(noise[600:]).mean() - 0.08
    assert "The noise of y has heavy tails." in model.summary().notes


def test_the_summary_says_what_the_noise_varies_with(model):
    assert "The noise of y varies, most with x." in model.summary().notes


@pytest.mark.parametrize("name", ["model", "of_amounts"])
def test_the_predictive_methods_describe_one_distribution(name, request):
    (predictive,) = request.getfixturevalue(name).predict_outputs(TEST[0][:3]).values()
    draws = predictive.sample(100_000, seed=0)
    for row in range(3):
        one = predictive.take([row])
        y = np.linspace(*one.quantile([1e-8, 1 - 1e-8])[:, 0], 20_001)
        density = np.exp(one.take(np.zeros(len(y), int)).log_prob(y))
        assert_allclose(integrate.cumulative_simpson(density, x=y), one.cdf(y[1:]), atol=1e-5)
        mean = integrate.simpson(y * density, x=y)
        assert_allclose(one.mean(), mean, rtol=1e-4)
        assert_allclose(
            one.variance(), integrate.simpson((y - mean) ** 2 * density, x=y), rtol=2e-3
        )
        assert_allclose(np.exp(one.log_prob(mean, censoring=-1)), one.cdf(mean), atol=1e-4)
        assert stats.kstest(draws[:, row], one.cdf).statistic < 0.006


def test_the_mean_of_an_amount_is_as_with_constant_noise(of_amounts):
    mean, variance = of_amounts.predict_f(TEST[0])
    (output,) = of_amounts.likelihood.outputs.values()
    expected = np.exp(mean + (variance + output.noise_variance) / 2)
    assert_allclose(of_amounts.predict_y(TEST[0])[0], expected)
    best = -TRUTH.logpdf(TEST[1]["y"]).mean() + TEST[1]["y"].mean()
    assert nlpd(of_amounts, (TEST[0], np.exp(TEST[1]))) < best + 0.08


def test_gpflows_own_routes_agree(model):
    X, Y = model.encode(*TEST)
    moments = model.posterior().predict_f(X)
    assert_allclose(model.likelihood.predict_mean_and_var(X, *moments), model.predict_y(X))
    densities = model.predict_outputs(X)["y"].log_prob(Y)
    assert_allclose(model.likelihood.predict_log_density(X, *moments, Y), densities)
    traced = tf.function(model.predict_y, input_signature=[tf.TensorSpec([None, 3], tf.float64)])
    assert_allclose(traced(X), model.predict_y(X))


def test_it_survives_every_way_of_keeping_a_model(model, tmp_path):
    gh.save(model, tmp_path / "model.gph")
    restored, assigned = (gh.HeterogeneousSVGP.from_data(*TRAIN) for _ in range(2))
    tf.train.Checkpoint(restored).read(tf.train.Checkpoint(model).write(str(tmp_path / "state")))
    gpflow.utilities.multiple_assign(assigned, gpflow.utilities.parameter_dict(model))
    copies = [gh.load(tmp_path / "model.gph"), pickle.loads(pickle.dumps(model))]
    copies += [restored, assigned, gpflow.utilities.freeze(model)]
    for each in copies:
        assert_allclose(each.predict_y(TEST[0]), model.predict_y(TEST[0]), rtol=1e-9)


def test_only_a_frozen_likelihood_keeps_one_noise():
    frozen = gh.HeterogeneousSVGP.from_data(*TRAIN)
    gpflow.set_trainable(frozen.likelihood, False)
    fit_briefly(frozen, TRAIN)
    assert np.ptp(noise_of(frozen)) < 1e-12
    assert np.ptp(noise_of(fitted(*TRAIN, [lk.Gaussian()], num_inducing=20, steps=1))) > 0.1


def test_a_fitted_likelihood_can_serve_another_table(model):
    X, output = TRAIN[0][["idle", "x", "shift"]], model.likelihood.outputs["y"]
    other = gh.HeterogeneousSVGP.from_data(X, TRAIN[1], {"y": output})
    narrow = gpflow.models.SVGP(gpflow.kernels.RBF(), output, np.zeros((1, 1)))
    for each, rows in ((other, X), (narrow, X[["x"]].to_numpy())):
        assert_allclose(noise_of(each, rows), float(output.noise_variance), rtol=1e-4)


@pytest.mark.usefixtures("eager")
def test_a_stream_drops_the_profile_once_it_learns_another_noise(model):
    """After quiet rows its one noise is low, and the profile would lower that again."""
    stream, (X, Y, _) = gh.ContinualSVGP.from_model(model, TRAIN), table(400, 3)
    assert nlpd(stream) == pytest.approx(nlpd(model))
    stream.update((X[X["x"] < -1], Y[X["x"] < -1]), max_steps=2)
    assert np.ptp(noise_of(stream)) < 1e-12


def test_a_forecast_does_not_take_a_calm_spell_to_go_on(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=900)})
    y = rng.normal(size=900) * np.where((np.arange(900) // 150) == 3, 0.2, 1.0)
    assert (
        gh.evaluate(fitted(X[:600], y[:600], steps=2), (X[600:], y[600:]))["coverage90"].item()
        > 0.85
    )


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_one_wild_amount_does_not_blow_up_the_standard_deviation(factor, rng):
    x = rng.uniform(-1, 1, 300)
    y = np.exp(x + rng.normal(0, 0.3, 300)) * np.r_[factor, np.ones(299)]
    ours, constant = (
        fitted(x, y, [lk.LogNormal()], varying_noise=each, steps=2)
        .predict_outputs(x)["y0"]
        .stddev()
        for each in (True, False)
    )
    assert (ours < 1.5 * constant).all()


def test_a_frozen_likelihood_keeps_what_it_has_learnt(model):
    again = gpflow.utilities.deepcopy(model)
    gpflow.set_trainable(again.likelihood, False)
    fit_briefly(again, TRAIN, 2)
    assert nlpd(again) == pytest.approx(nlpd(model), abs=0.01)


def test_units_and_the_order_of_labels_do_not_matter(model):
    def changed(X, Y):
        shift = pd.Categorical(X["shift"], ["night", "day", "late"])
        return X.assign(x=1e4 * X["x"] + 5e6, shift=shift), 1e-3 * Y + 7

    other = nlpd(fitted(*changed(*TRAIN)), changed(*TEST)) - np.log(1e-3)
    assert other == pytest.approx(nlpd(model), abs=0.01)


def test_a_second_fit_forgets_the_first_ones_noise(model, rng):
    again = gpflow.utilities.deepcopy(model)
    Y = pd.DataFrame({"y": np.sin(2 * TRAIN[0]["x"]) + rng.normal(0, 0.3, 600)})
    fit(again, (TRAIN[0], Y))
    assert np.ptp(noise_of(again)) < 1e-12


def test_a_variance_that_you_assign_is_the_noise_of_every_row(model):
    changed = gpflow.utilities.deepcopy(model)
    changed.likelihood.outputs["y"].variance.assign(0.5)
    assert_allclose(noise_of(changed), 0.5, rtol=1e-4)
    assert "noise of" not in repr(changed.summary())


def test_the_gradients_are_those_of_the_likelihood(rng):
    errors = Errors(None, rng.normal(size=5), rng.random(5), drift=0.4, ceiling=0.5)

    def parts(w):
        return _log_likelihood(errors, w[1:].reshape(5, 2), special.expit([-w[0], w[0]]))

    _, by_factors, by_odds = parts(w := rng.normal(size=11))
    numeric = optimize.approx_fprime(w, lambda w: parts(w)[0])
    assert_allclose(np.r_[by_odds, by_factors.ravel()], numeric, atol=1e-5)


def test_a_subclass_keeps_a_profile_of_its_own(tmp_path):
    @gh.register(name="tests.Sensor")
    class Sensor(lk.Gaussian):
        def __init__(self):
            super().__init__()
            self.profile = "indoor"

    gh.save(
        fitted(TRAIN[0][:40], TRAIN[1][:40], [Sensor()], num_inducing=5, steps=1),
        tmp_path / "model",
    )
    model = gh.load(tmp_path / "model")
    assert model.likelihood.outputs["y"].profile == "indoor"
    assert np.ptp(noise_of(model)) < 1e-12


def test_a_wrong_setting_is_refused():
    with pytest.raises(ValueError, match="varying_noise must be"):
        gh.HeterogeneousSVGP.from_data(*TRAIN, varying_noise="x")
