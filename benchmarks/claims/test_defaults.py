"""How accurate the default model is on small, wide and skewed tables, and in time."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.defaults.test_tables import scores
from tests.defaults.test_time import dates, rms, shops_over_time, terms
from tests.defaults.test_varying_noise import TRAIN, table
from tests.fitting import fitted


def test_forty_rows_are_nearly_as_good_as_the_true_linear_prior(rng):
    behind = []
    for X in rng.normal(size=(4, 540, 8)):
        y = X @ rng.normal(0, 0.5, 8) + rng.normal(size=540)
        cov = np.linalg.inv(X[:40].T @ X[:40] + 4 * np.eye(8))
        deviation = np.sqrt(1 + np.einsum("nd,de,ne->n", X[40:], cov, X[40:]))
        best = -stats.norm.logpdf(y[40:], X[40:] @ cov @ X[:40].T @ y[:40], deviation).mean()
        behind.append(scores(X, y, 40)["nlpd"].iloc[0] - best)
    assert np.mean(behind) < 0.1


@pytest.mark.parametrize(
    "effect", [lambda a, b: np.cos(2 * a) + np.abs(b), lambda a, b: a * b], ids=["curves", "pair"]
)
def test_two_inputs_are_found_among_thirty(effect, rng):
    X = rng.uniform(-2, 2, (600, 30))
    y = effect(X[:, 7], X[:, 19]) + 0.1 * rng.normal(size=600)
    assert scores(X, y, 250)["rmse"].iloc[0] < 0.16


def test_a_handful_of_rows_gives_honest_intervals(rng):
    draws = [(x, 0.5 * x + rng.normal(size=204)) for x in rng.normal(size=(10, 204))]
    assert np.mean([scores(x, y, 4, [lk.Gaussian()])["coverage90"] for x, y in draws]) > 0.8


def test_exact_values_are_still_interpolated():
    x = np.linspace(0, 6, 59)
    mean = fitted(x[::2], np.sin(x[::2])).predict_outputs(x)["y0"].mean()
    assert np.abs(mean - np.sin(x)).max() < 0.02


def test_a_flat_output_has_no_correlation(rng):
    x = rng.normal(size=400)
    Y = {"up": x + rng.normal(size=400), "down": rng.random(400) < expit(-x)}
    Y |= {"noise": rng.normal(size=400), "coin": rng.random(400) < 0.4}
    found = fitted(x, pd.DataFrame(Y)).output_correlation()
    assert found.loc["up", "down"] < -0.9
    assert found.loc[["noise", "coin"]].isna().all(axis=None)
    assert found[["noise", "coin"]].isna().all(axis=None)


def test_a_lone_latent_gets_more_points_only_where_they_help(rng):
    X = rng.normal(size=(1700, 5))
    noise = rng.normal(0, 0.1, 1700)
    y = np.sin(1.5 * X).sum(axis=1) + noise
    models = [fitted(X[:1200], y[:1200], detail=False, **o) for o in ({}, {"num_inducing": 100})]
    ours, fewer = (gh.evaluate(m, (X[1200:], y[1200:]))["nlpd"].item() for m in models)
    assert models[0].q_mu.shape == (256, 1) and ours < fewer - 0.1
    assert gh.HeterogeneousSVGP.from_data(X, X[:, 0] + 5 * noise, detail=False).q_mu.shape == (
        100,
        1,
    )


def test_an_ensemble_keeps_the_terms_of_its_modules(months):
    parts = [(part[["month"]], part[["sales"]]) for part in (months[:60], months[60:120])]
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(fitted(*part), part) for part in parts])
    gh.fit(ensemble, progress=False)
    assert forecast_error(ensemble, months) < 0.5


def test_a_stream_keeps_the_terms_of_its_model(months):
    early = months[["month"]][:84], months[["sales"]][:84]
    stream = gh.ContinualSVGP.from_model(fitted(*early), early)
    stream.update((months[84:120], months[84:120]))
    assert forecast_error(stream, months) < 0.5


def test_noise_and_random_walks_seldom_get_a_season(rng):
    draws = rng.normal(size=(2, 6, 800))
    assert sum(terms(dates(800, "D"), y) != (False, []) for y in draws[0]) <= 1
    assert sum(bool(terms(dates(800, "D"), y.cumsum())[1]) for y in draws[1]) <= 1


def test_a_season_grows_with_the_level(rng):
    years = np.arange(56) / 4
    f = (10 + 5 * years) * (1 + 0.3 * np.cos(2 * np.pi * years))
    X, y = dates(56, "QS"), f * rng.normal(1, 0.02, 56)
    mean = fitted(X[:48], y[:48]).predict_outputs(X[48:])["y0"].mean()
    assert np.ptp(mean[-4:]) == pytest.approx(np.ptp(f[-4:]), rel=0.1)


def forecast_error(model, months):
    mean = model.predict_outputs(months[120:])["sales"].mean()
    return np.sqrt(np.mean(np.square(mean - (months["trend"] + months["season"])[120:])))


def test_a_number_can_have_a_period(months):
    X = pd.DataFrame({"number": np.arange(144)})
    model = fitted(X[:120], months[["sales"]][:120], seasons={"number": [12]})
    assert gh.evaluate(model, (X[120:], months[120:]))["rmse"].iloc[0] < 0.7


def test_counts_and_answers_beside_another_input_and_groups(rng):
    X, Y, f = shops_over_time(rng)
    model = fitted(X[:448], Y[:448], [lk.Poisson(), lk.Bernoulli()], groups="shop")
    found = model.predict_outputs(X[448:])
    assert rms(np.log(found["sold"].mean()) - 1 - f[448:]) < 0.25
    assert rms(found["full"].mean() - expit(f[448:])) < 0.1


def test_a_stream_does_not_count_quiet_rows_twice():
    """It learns their low noise as its one noise."""
    model = fitted(*TRAIN)
    stream, (X, Y, _) = gh.ContinualSVGP.from_model(model, TRAIN), table(12_000, 3)
    X, Y = X[X["x"] < -1], Y[X["x"] < -1]
    stream.update((X[:2000], Y[:2000]))
    assert gh.evaluate(stream, (X[2000:], Y[2000:]))["coverage90"].item() > 0.88
