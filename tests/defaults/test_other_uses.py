"""Trends and seasons in plots, modules, ensembles and streams."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero import plotting
from tests.fitting import fitted


def terms_of(model):
    (axis,) = model.as_sparse_gp().time_axes().values()
    return axis.trend, list(axis.periods)


def test_the_components_are_the_true_ones_and_add_up(months, monthly_model):
    panels = plotting.plot_components(monthly_model, "sales", (months[:120], months[:120]))
    titles = ["sales", "trend", "yearly season", "calendar", "the rest"]
    assert [ax.get_ylabel() for ax in panels] == titles
    trend, season, calendar, rest = (pd.Series(*ax.lines[0].get_data()[::-1]) for ax in panels[1:])
    plt.close(panels[0].figure)

    def years(curve):
        return (curve.index - months["month"][0]) / pd.Timedelta("365.25D")

    assert_allclose(trend, 50 + 2 * years(trend), atol=0.4)
    assert_allclose(season, 4 * np.sin(2 * np.pi * years(season)), atol=0.5)
    assert max(calendar.abs().max(), rest.abs().max()) < 0.2
    total = monthly_model.predict_f(pd.DataFrame({"month": season.index}))[0][:, 0]
    assert_allclose((trend + season + calendar + rest).dropna(), total, atol=1e-6)


def test_a_model_without_time_has_no_components(curve):
    with pytest.raises(ValueError, match="has no trend and no seasons"):
        plotting.plot_components(gh.HeterogeneousSVGP.from_data(*curve))


def test_an_ensemble_keeps_the_terms_of_its_modules(months):
    parts = [(part[["month"]], part[["sales"]]) for part in (months[:60], months[60:120])]
    ensemble = gh.EnsembleSVGP(
        [gh.GPModule.from_model(fitted(*part, steps=1), part) for part in parts]
    )
    assert terms_of(ensemble) == (True, [365.25])


@pytest.mark.usefixtures("eager")
def test_a_stream_keeps_the_terms_of_its_model(months, monthly_model):
    stream = gh.ContinualSVGP.from_model(monthly_model, (months[:120], months[:120]))
    stream.update((months[120:132], months[120:132]), max_steps=1)
    assert terms_of(stream) == (True, [365.25])
    mean = stream.predict_outputs(months[132:])["sales"].mean()
    assert np.sqrt(np.mean(np.square(mean - (months["trend"] + months["season"])[132:]))) < 0.5


def test_a_gamma_is_split_in_the_log_of_its_mean(months, rng):
    X, f = months[["month"]][:96], (months["trend"] + 3 * months["season"])[:96].to_numpy() / 20
    y = rng.gamma(100, np.exp(f) / 100)
    panels = plotting.plot_components(fitted(X, y, [lk.Gamma()], steps=2), 0, (X, y))
    trend, season = (ax.lines[0].get_ydata() for ax in panels[1:3])
    assert [np.ptp(trend), np.ptp(season)] == pytest.approx([0.8, 1.2], rel=0.2)


def test_a_default_kernel_can_start_a_table_with_more_labels(rng):
    X = pd.DataFrame({"x": rng.normal(size=200), "shop": list("abcd") * 50})
    y = np.tile([0, 2, -2, 4], 50) + 0.2 * rng.normal(size=200)
    known = X["shop"] < "c"
    old = gh.HeterogeneousSVGP.from_data(X[known], y[known])
    found = fitted(X, y, kernels=old.kernel.kernels, steps=2).predict_outputs(X[:4])["y0"].mean()
    np.testing.assert_allclose(found, [0, 2, -2, 4], atol=0.15)
