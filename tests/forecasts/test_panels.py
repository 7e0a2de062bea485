"""Labels beside a date."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.level import groupings_of
from gpflow_hetero.levels.series import Series
from tests.fitting import fit, fitted
from tests.forecasts.problems import error, shops

PAST, FUTURE = shops(8, 70)[: 8 * 56], shops(8, 70)[8 * 56 :]
INPUTS = ["shop", "date"]


def series_in(X, **options):
    levels = gh.plan(X, shops(60, 30)[["y"]][: len(X)], **options).levels
    return [each for each in groupings_of(levels) if isinstance(each, Series)]


@pytest.fixture(scope="module")
def model():
    return fitted(PAST[INPUTS], PAST[["y"]])


def test_the_fewest_labels_that_tell_the_series_apart_name_them(rng):
    X = shops(60, 30)[INPUTS]
    number = X["shop"].str[1:].astype(int)
    split = X[["date"]].assign(
        town=(number // 6).map("t{}".format), kind=(number % 6).map("k{}".format)
    )
    weather = rng.choice(["wet", "dry"], len(X))
    for table, key in (
        (X, (0,)),
        (X.assign(weather=weather), (0,)),
        (split, (1, 2)),
        (X.assign(shop=number), (0,)),
    ):
        assert [(each.key, each.count) for each in series_in(table)] == [(key, 60)]
    assert not series_in(X, groups=False)
    assert not series_in(X[["date"]].assign(weather=weather))


def test_the_covariance_is_the_sum_of_its_parts():
    (series,) = series_in(PAST[INPUTS], seasons=["7D"], trend=True)
    series.weights.assign([1.0, 2.0, 3.0, 4.0, 5.0])
    t = 18_700.0 + np.array([[0.0], [1.0], [7.0], [30.0]])
    z = (t - series.moments[0].numpy()) / series.moments[1].numpy()
    chord = 3**0.5 * 2 * abs(np.sin(np.pi * (t - t.T) / 7))
    walks = (np.exp(-abs(z - z.T) / reach) for reach in (0.2, 5.0))
    parts = 1.0, next(walks), z * z.T, next(walks), (1 + chord) * np.exp(-chord)
    expected = sum(w * part for w, part in zip(range(1, 6), parts, strict=True)) / 15
    assert_allclose(series.prior_covariance(np.c_[0 * t, t]), expected, atol=1e-6)


def test_each_series_has_its_own_week_and_a_file_keeps_it(model, tmp_path):
    gh.save(model, tmp_path / "model")
    assert error(gh.load(tmp_path / "model"), FUTURE) == error(model, FUTURE) < 0.4


def test_a_new_series_borrows_the_shared_week(model):
    known = FUTURE[FUTURE["shop"] == "s0"]
    new, old = (model.predict_outputs(X)["y"] for X in (known.assign(shop="new"), known))
    assert np.corrcoef(new.mean(), FUTURE.groupby("date")["f"].mean())[0, 1] > 0.95
    assert (new.stddev() > 3 * old.stddev()).all()


def test_the_label_can_be_the_treatment(model):
    found = gh.effect(model, PAST, "shop", values=["s1"], reference="s0")
    means = PAST.groupby("shop")["f"].mean()
    assert found["y", "effect"].iloc[-1] == pytest.approx(means["s1"] - means["s0"], abs=0.3)


def test_a_stream_and_an_ensemble_keep_the_series(model):
    stream, week = gh.ContinualSVGP.from_model(model), FUTURE[:56]
    stream.update((week, week))
    assert error(stream, FUTURE[56:]) < 0.4
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(model, min_rows=1)])
    fit(ensemble)
    assert error(ensemble, FUTURE) < 0.45


def test_a_step_or_a_closure_of_one_series_leaves_the_others_alone():
    table = shops(6, 134)
    day = (table["date"] - table["date"].min()).dt.days
    table.loc[(table["shop"] == "s0") & (day >= 105), ["f", "y"]] += 40
    table.loc[(table["shop"] == "s1") & day.between(90, 110), "y"] = 0.0
    model = fitted(table[INPUTS][day < 120], table[["y"]][day < 120], [lk.Gaussian()])
    assert error(model, table[day >= 120]) < 0.4
    assert model.predict_outputs(table[day >= 120])["y"].stddev().max() < 0.8
    stream = gh.ContinualSVGP.from_model(model)
    assert error(stream, table[day >= 120]) < 0.4


def test_series_that_differ_in_size_get_a_log_link():
    table = shops(5, 60)
    sizes = table["shop"].map({"s0": 1, "s1": 50, "s2": 80, "s3": 100, "s4": 120})
    for y, named, expected in (
        (table["y"] * sizes, None, "LogNormal"),
        (table["y"] + 30 * sizes, None, "Gaussian"),
        (table["y"] * sizes, [lk.Gaussian()], "Gaussian"),
    ):
        plan = gh.plan(table[INPUTS], y.to_frame("y"), named)
        assert plan.table.likelihood.outputs["y"].family_name == expected


def test_a_plot_has_the_dots_of_its_own_series(model):
    ax = gh.plotting.plot_output(model, "y", (PAST, PAST), at={"shop": "s3"})
    assert_allclose(sorted(ax.lines[0].get_ydata()), sorted(PAST["y"][PAST["shop"] == "s3"]))
