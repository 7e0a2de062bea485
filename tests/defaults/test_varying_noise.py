"""Noise that varies between rows or has heavy tails, which a default fit finds by itself."""

import pickle

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import integrate, stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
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
    return fitted(TRAIN[0], np.exp(TRAIN[1]), [lk.LogNormal()])


def test_the_noise_is_found(model):
    best = -TRUTH.logpdf(TEST[1]["y"]).mean()
    constant = stats.norm(TRUTH.mean(), np.sqrt(TRUTH.var().mean()))
    assert nlpd(model) < best + 0.08 and -constant.logpdf(TEST[1]["y"]).mean() > best + 0.3


def test_the_bound_on_the_expected_log_density_is_tight_where_f_is_known(model, rng):
    (X, Y), likelihood = model.encode(*TRAIN), model.likelihood
    f, draws = np.sin(2 * X[:, :1]), 0.1 * rng.normal(size=(400, len(X), 1))
    assert_allclose(
        likelihood.variational_expectations(X, f, 0 * f, Y), likelihood.log_prob(X, f, Y)
    )
    expected = np.mean(likelihood.log_prob(X, f + draws, Y))
    bound = np.mean(likelihood.variational_expectations(X, f, 0.01 + 0 * f, Y))
    assert expected - 0.05 < bound < expected


def test_a_left_out_site_moves_f_as_the_mixture_does(model):
    output, (X, Y) = model.likelihood.outputs["y"], model.encode(*TRAIN)
    X, y, grid = X[:3], Y[:3, 0] + [0, 1, 4], np.linspace(-6, 6, 4001)
    density = np.exp(output.conditional_log_prob(X, np.tile(grid[:, None, None], (1, 3, 1)), y))
    density *= stats.norm.pdf(grid, 0.1, 0.5)[:, None]
    site = output.left_out(*map(tf.constant, (X, np.full(3, 0.1), np.full(3, 0.25), y)))
    assert_allclose(np.exp(site.log_density), integrate.simpson(density, x=grid, axis=0), rtol=1e-6)
    moved = 0.1 + site.slope / (site.precision + 1 / 0.25)
    assert_allclose(moved, grid @ density / density.sum(axis=0), rtol=1e-6)


def test_intervals_cover_quiet_and_noisy_rows_alike(model):
    levels = model.predict_outputs(TEST[0])["y"].cdf(TEST[1]["y"])
    inside = pd.Series(np.abs(levels - 0.5) < 0.45).groupby(pd.qcut(TRUTH.std(), 3), observed=True)
    assert inside.mean().between(0.86, 0.96).all()


def test_even_noise_is_left_about_constant(rng):
    X, Y = TRAIN[0], pd.DataFrame({"y": np.sin(2 * TRAIN[0]["x"]) + rng.normal(0, 0.3, 600)})
    model = fitted(X, Y)
    low, middle, high = np.quantile(np.sqrt(noise_of(model, X)), [0.05, 0.5, 0.95])
    assert high / low < 1.25 and middle == pytest.approx(0.3, rel=0.08)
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
    model = gpflow.utilities.deepcopy(request.getfixturevalue(name))
    model.likelihood.outputs["y"].wild[0].assign(-np.inf)  # Only densities allow for wild values.
    (predictive,) = model.predict_outputs(TEST[0][:3]).values()
    draws = predictive.sample(100_000, seed=0)
    for row in range(3):
        one = predictive.take([row])
        space = np.geomspace if name == "of_amounts" else np.linspace
        y = space(*one.quantile([1e-10, 1 - 1e-10])[:, 0], 20_001)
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
    assert np.ptp(noise_of(fitted(*TRAIN, [lk.Gaussian()]))) > 0.1


def test_a_fitted_likelihood_can_serve_another_table(model):
    X, output = TRAIN[0][["idle", "x", "shift"]], model.likelihood.outputs["y"]
    other = gh.HeterogeneousSVGP.from_data(X, TRAIN[1], {"y": output})
    assert not other.likelihood.outputs["y"].profile.is_learnt() and output.profile.is_learnt()
    narrow = gpflow.models.SVGP(gpflow.kernels.RBF(), output, np.zeros((1, 1)))
    with pytest.raises(ValueError, match="varies over 3 inputs, but X has 1"):
        narrow.predict_y(X[["x"]].to_numpy())


def test_a_stream_without_cells_starts_from_the_mean_noise():
    stream = gh.ContinualSVGP.from_model(fitted(*TRAIN, detail=False), TRAIN)
    assert_allclose(noise_of(stream), TRUTH.var().mean(), rtol=0.25)


def test_a_forecast_does_not_take_a_calm_spell_to_go_on(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=900)})
    y = rng.normal(size=900) * np.where((np.arange(900) // 150) == 3, 0.2, 1.0)
    assert gh.evaluate(fitted(X[:600], y[:600]), (X[600:], y[600:]))["coverage90"].item() > 0.85


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_one_wild_amount_does_not_blow_up_the_standard_deviation(factor, rng):
    x = rng.uniform(-1, 1, 300)
    y = np.exp(x + rng.normal(0, 0.3, 300)) * np.r_[factor, np.ones(299)]
    found = fitted(x, y, [lk.LogNormal()]).predict_outputs(x)["y0"].stddev()
    assert_allclose(found, stats.lognorm(0.3, scale=np.exp(x)).std(), rtol=0.3)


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
    assert_allclose(*(np.sqrt(noise_of(m)) for m in (again, fitted(TRAIN[0], Y))), rtol=0.06)


def test_a_variance_that_you_assign_scales_the_noise_of_every_row(model):
    changed = gpflow.utilities.deepcopy(model)
    variance = changed.likelihood.outputs["y"].variance
    variance.assign(2 * variance)
    assert_allclose(noise_of(changed), 2 * noise_of(model), rtol=1e-3)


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
