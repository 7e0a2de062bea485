"""A stream ends near a batch fit, however its data arrives."""

import gpflow
import numpy as np
import pytest
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk


def wave(rows, seed=0, high=6.0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = np.sort(rng.uniform(0, high, (rows, 1)), axis=0)
    return X, 2 * np.sin(2 * X) + noise * rng.normal(size=X.shape)


def cut(data, where):
    return list(zip(*(np.split(part, where) for part in data), strict=True))


def nlpd(model, data):
    return -np.mean(model.predict_log_density(data))


def streamed(batches, outputs, **options):
    stream = gh.ContinualSVGP.from_data(*batches[0], outputs, **{"num_inducing": 16, **options})
    for batch in batches:
        stream.update(batch)
    return stream


def gap(batches, outputs, test, **options):
    """How much worse the stream is than one fit to all the rows."""
    data = tuple(map(np.vstack, zip(*batches, strict=True)))
    batch = gh.HeterogeneousSVGP.from_data(*data, outputs, **{"num_inducing": 16, **options})
    gh.fit(batch, data, progress=False)
    return nlpd(streamed(batches, outputs, **options), test) - nlpd(batch, test)


def test_a_sweep_that_starts_with_three_rows():
    assert gap(cut(wave(400), [3, 10, 40, 100, 200, 300]), [lk.Gaussian()], wave(500, 1)) < 0.02


def test_a_week_of_zeros_in_unknown_units():
    scaled = [(X, 1e5 * np.maximum(y, 0) * (X > 2)) for X, y in (wave(400), wave(500, 1))]
    assert gap(cut(scaled[0], [100, 200, 300]), [lk.Gaussian()], scaled[1]) < 0.03


def test_one_class_at_first_is_not_forgotten():
    def labels(seed):
        X = wave(600, seed)[0]
        chance = np.where(X < 1.5, 1.0, expit(3 * np.sin(2 * X)))
        return X, 1.0 * (np.random.default_rng(seed).uniform(size=X.shape) < chance)

    assert gap(cut(labels(0), [120, 300, 450]), [lk.Bernoulli()], labels(1)) < 0.02


def test_outputs_that_take_turns():
    def table(seed):
        X, y = wave(200, seed)
        counts = np.random.default_rng(seed).poisson(np.exp(2 - np.sin(2 * X)))
        return X, np.hstack([y, 1e3 * (y + 5) + 300 * np.cos(97 * X), counts])

    X, Y = table(0)
    turns = [(X, np.where(np.arange(3) == p, Y, np.nan)) for p in range(3)]
    outputs = [lk.Gaussian(), lk.Gaussian(), lk.Poisson()]
    assert gap(turns, outputs, table(1), num_latent_gps=2) < 0.05


def test_likelihood_parameters_follow_all_the_data():
    rng = np.random.default_rng(0)

    def batch(rows, noise, size):
        X = rng.uniform(0, 6, (rows, 1))
        counts = rng.negative_binomial(size, size / (size + 20), X.shape)
        return X, np.hstack([np.sin(X) + noise * rng.normal(size=X.shape), counts])

    batches = [batch(450, 0.5, 4), batch(50, 0.05, 1000)]
    outputs = streamed(
        batches, [lk.Gaussian(), lk.NegativeBinomial()], num_inducing=8
    ).likelihood.outputs
    assert outputs["y0"].variance.numpy() == pytest.approx(0.9 * 0.25, rel=0.15)
    assert outputs["y1"].dispersion.numpy() == pytest.approx(0.9 * 0.25, rel=0.2)


def test_points_are_added_as_needed_and_the_cap_is_reported():
    kernels, batches = [gpflow.kernels.RBF(lengthscales=0.8)], cut(wave(600, high=30), [25, 60])
    stream = gh.ContinualSVGP.from_data(
        *(p[:4] for p in batches[0]), [lk.Gaussian()], kernels=kernels, num_inducing=20
    )
    first, second = (stream.update(batch).num_inducing for batch in batches[:2])
    assert 4 <= first < second < 20
    with pytest.warns(UserWarning, match="All 20 inducing points are in use"):
        assert stream.update(batches[2]).approximation_cost > 0.03

    roomy = gh.ContinualSVGP.from_model(stream, num_inducing=60)
    np.testing.assert_allclose(roomy.predict_y(batches[2][0]), stream.predict_y(batches[2][0]))
    assert roomy.update(wave(100, 2, high=30)).approximation_cost < 0.01


def test_forgetting_follows_a_drifting_function():
    X, y = wave(150)
    batches = [(X, y), (X, y + 1), (X, y + 2)]
    errors = [
        np.mean(y + 2 - streamed(batches, [lk.Gaussian()], half_life=life).predict_f(X)[0])
        for life in (None, 25)
    ]
    assert errors[0] == pytest.approx(1, abs=0.05) and abs(errors[1]) < 0.05


def test_filtering_follows_new_inputs_with_the_hyperparameters_still():
    X, y = wave(240)
    stream = streamed([(X[:120], y[:120])], [lk.Gaussian()], num_inducing=20)
    held = [stream.kernel, stream.likelihood, stream.mean_function]
    before = [gpflow.utilities.read_values(part) for part in held]
    surprises = [
        stream.update(row, filtering=True).log_density for row in cut((X[120:], y[120:]), 120)
    ]
    np.testing.assert_equal([gpflow.utilities.read_values(part) for part in held], before)
    assert nlpd(stream, wave(500, 1)) < 0.3 and -np.mean(surprises) < 0.5


@pytest.mark.parametrize("options", [{"batch_size": 500, "max_steps": 150}, {"filtering": True}])
def test_a_large_batch(options):
    stream = streamed([wave(100, high=3)], [lk.Gaussian()], kernels=[gpflow.kernels.RBF()])
    stream.update(wave(6000, 2), **options)
    X = wave(100, 1)[0]
    np.testing.assert_allclose(stream.predict_f(X)[0], 2 * np.sin(2 * X), atol=0.08)


@pytest.mark.parametrize("kind", ["SGPR", "GPR", "SVGP"])
def test_a_stock_model_is_the_prior_and_the_stream_can_be_merged(kind):
    left, middle, right = cut(wave(240), [80, 160])
    kernel, Z = gpflow.kernels.Matern52(4.0, 1.2), np.linspace(0, 2, 7)[:, None]
    if kind == "SVGP":
        model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), Z, whiten=False)
        gh.fit(model, left, progress=False)
    else:
        points = [Z] if kind == "SGPR" else []
        model = getattr(gpflow.models, kind)(left, kernel, *points, noise_variance=0.09)
    expected = model.predict_y(left[0])
    stream = gh.ContinualSVGP.from_model(model, num_inducing=None if kind == "GPR" else 20)
    np.testing.assert_allclose(stream.predict_y(left[0]), expected, atol=1e-4)
    stream.update(middle, max_steps=15)
    np.testing.assert_array_equal(model.predict_y(left[0]), expected)

    last = gpflow.models.GPR(right, kernel, noise_variance=0.09)
    ensemble = gh.EnsembleSVGP([stream, last], num_inducing=20)
    gh.fit(ensemble, progress=False)
    assert nlpd(stream, wave(300, 1, high=4)) < 0.33 and nlpd(ensemble, wave(300, 1)) < 0.33


def test_a_table_of_mixed_types_goes_on_from_a_fitted_model(shop_model, shop_test):
    X, Y = shop_test
    stream, batch = gh.ContinualSVGP.from_model(shop_model, num_inducing=24), (X[:150], Y[:150])
    report = stream.update(batch, max_steps=10)
    np.testing.assert_allclose(report.log_density.sum(1), shop_model.predict_log_density(batch))
    assert nlpd(stream, (X[150:], Y[150:])) < nlpd(shop_model, (X[150:], Y[150:])) + 0.01


def test_an_input_that_seemed_not_to_matter_gets_another_chance():
    def rows(count, seed, effect):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 3, (count, 2))
        return X, np.sin(2 * X[:, :1]) + effect * X[:, 1:] + 0.2 * rng.normal(size=(count, 1))

    stream = streamed([rows(30, 0, effect=0.0)], [lk.Gaussian()])
    lengthscales = stream.kernel.kernels[0].lengthscales
    lengthscales.assign([lengthscales[0], 1e6])
    stream.update(rows(300, 1, effect=0.5))
    assert gh.evaluate(stream, rows(300, 2, effect=0.5))["rmse"].item() < 0.25


def test_a_likelihood_proposed_from_a_few_zeros_warns():
    with pytest.warns(UserWarning, match="'y0'.*outputs="):
        gh.ContinualSVGP.from_data([1, 2, 3], [0, 0, 0], num_inducing=4)


def test_a_student_scale_recovers_from_a_start_of_three_rows():
    X, y = wave(200)
    order = np.random.default_rng(0).permutation(200)
    batches = cut((X[order], 1e4 * y[order]), [*range(3, 30), 64, 100, 150])
    scale = streamed(batches, [lk.StudentT()]).likelihood.outputs["y0"].scale.numpy()
    assert scale == pytest.approx(0.3e4 * 0.85, rel=0.25)


def over_time(half_life, rows):
    rng, t = np.random.default_rng(0), np.arange(20.0)
    stream = gh.ContinualSVGP.from_data(
        t, np.sin(t / 8), [lk.Gaussian()], num_inducing=16, half_life=half_life
    )
    for t in np.arange(float(rows)).reshape(-1, 20):
        stream.update((t, np.sin(t / 8) + 0.1 * rng.normal(size=20)))
    return stream, t


@pytest.mark.filterwarnings("ignore:All 16 inducing")
def test_a_stream_over_time_recycles_its_points():
    stream, recent = over_time(half_life=80, rows=800)
    found = stream.predict_outputs(recent)["y0"]
    assert np.sqrt(np.mean((found.mean() - np.sin(recent / 8)) ** 2)) < 0.1
    assert found.stddev().max() < 0.2


def test_a_stream_that_has_lost_the_present_says_so():
    with pytest.warns(UserWarning) as caught:
        over_time(half_life=None, rows=1200)
    assert "none lies near the latest rows" in str(caught[-1].message)
