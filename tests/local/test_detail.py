"""Which inputs get fine detail, and what it predicts."""

import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.initialise.table import read_table
from gpflow_hetero.planning.levels import choose_levels
from gpflow_hetero.planning.options import Options
from tests.fitting import fit_briefly, fitted
from tests.fitting import without_cells as build
from tests.local.problems import (
    LAND,
    after_passes,
)
from tests.plain import PLAIN


def detail_of(levels, names):
    spaces = {level.columns: level.Z.shape[-1] for level in levels}
    return [({names[d] for d in columns}, width) for columns, width in spaces.items()]


def detail_found(X, Y, **options):
    """As for a model without exact cells."""
    levels = choose_levels(table := read_table(X, Y), Options(is_sparse=True, **options), 1)
    return detail_of(levels, table.schema.names)


def test_ripples_are_resolved_and_calibrated(land_model, land):
    scores = gh.evaluate(land_model, land[1])
    assert detail_of(land_model.levels, land_model.input_names) == [({"east", "north"}, 2)]
    # The noise is 0.2, and the ripples 0.5.
    assert scores.loc["height", "rmse"] < 0.27
    assert 0.87 < scores.loc["height", "coverage90"] < 0.97


@pytest.mark.parametrize("part", [0, 1], ids=["mean", "variance"])
def test_predictions_are_continuous(land_model, part):
    """Close in on the largest step along lines that cross many cells. A jump would not shrink."""
    for start, end in np.random.default_rng(part).uniform(-1, 11, (3, 2, 2)):
        steps = []
        for _ in range(2):
            X = np.linspace(start, end, 1000)
            changes = np.abs(np.diff(land_model.predict_f(X)[part][:, 0]))
            start, end = X[changes.argmax() :][:2]
            steps.append(changes.max())
        assert steps[1] < steps[0] / 300


def test_far_from_the_data_it_is_the_global_model_with_the_levels_variance(land_model):
    X, plain = np.array([[60.0, 5.0], [-1e6, 1e9]]), gpflow.utilities.deepcopy(land_model)
    plain.levels = []
    (mean, variance), W = plain.predict_f(X), np.hstack([v.W for v in land_model.levels])
    assert_allclose(land_model.predict_f(X), [mean, variance + np.square(W).sum(axis=1)], atol=1e-6)
    lake, town = land_model.predict_f(np.array([[7.0, 7.0], [2.0, 2.0]]))[1][:, 0]
    assert lake > 4 * town


def test_two_inputs_are_found_among_twenty():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (5000, 20))
    smooth = np.sin(4 * X[:, 0]) + 3 * X[:, 1] * X[:, 2]
    y = smooth + np.sin(45 * X[:, 7]) * np.sin(45 * X[:, 13]) + 0.3 * rng.normal(size=5000)
    assert detail_found(X, y) == [({"x7", "x13"}, 2)]


@pytest.mark.parametrize("detail", ["auto", ["hour", "day"]])
def test_a_day_and_an_hour_form_one_axis(detail):
    rng = np.random.default_rng(0)
    hours = rng.permutation(200 * 24)[:4000]
    X = pd.DataFrame({"wind": rng.normal(size=4000), "hour": hours % 24})
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(hours // 24, "D")
    y = rng.poisson(np.exp(1 + np.sin(hours / 2.9) + np.sin(hours / 7.1)))
    assert detail_found(X, y, detail=detail) == [({"day", "hour"}, 1)]


def test_a_place_and_a_time_are_both_found():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (6000, 4))
    y = np.sin(45 * X[:, 0]) * np.sin(45 * X[:, 1]) + 0.5 * np.sin(900 * X[:, 3])
    found = detail_found(X, y + 0.2 * rng.normal(size=6000))
    assert sorted(found, key=lambda each: each[1]) == [({"x3"}, 1), ({"x0", "x1"}, 2)]


@pytest.mark.parametrize("width", [1, 2, 3, 8])
@pytest.mark.parametrize("kind", ["noise", "smooth", "exact", "copies", "replicates", "binary"])
def test_nothing_is_added_without_fine_structure(kind, width):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(3000, width))
    X = np.tile(X[:300], (10, 1)) if kind == "replicates" else X
    f, noise = np.sin(X[:, 0]) * (1 + 0.5 * X[:, -1]), rng.standard_t(3, 3000) * np.exp(X[:, 0] / 2)
    y = {"noise": noise, "exact": f, "binary": 1.0 * (f > noise)}.get(kind, f + 0.1 * noise)
    rows = rng.integers(1000, size=3000) if kind == "copies" else slice(None)
    assert not detail_found(X[rows], y[rows])


@pytest.mark.parametrize(
    "other",
    [{"num_inducing": 20}, {"independent": True}, {"kernels": gpflow.kernels.RBF}],
    ids=lambda other: next(iter(other)),
)
def test_other_arguments_leave_the_detail_alone(land, other):
    model = build(*land[0], **other)
    assert detail_of(model.levels, model.input_names) == [({"east", "north"}, 2)]


def test_detail_can_be_named_or_turned_off(land):
    assert detail_found(*land[1], detail="north") == [({"north"}, 1)]
    assert not detail_found(*land[0], detail=False)


def test_independent_outputs_stay_independent(land):
    model = build(*land[1], independent=True, detail=["east", "north"], num_inducing=8)
    fit_briefly(model, land[1], steps=2)
    assert not model.predict_f(land[0][0][:5], full_output_cov=True)[1].numpy()[:, 0, 1].any()


def test_the_units_do_not_matter(land):
    found = []
    for scale, shift, unit in [(1, 0, 1), ([1e4, 1e-3], [1e7, 0], 1e3)]:
        data = land[0][0] * scale + shift, land[0][1] * [unit, 1]
        model = after_passes(build(*data, LAND), data, passes=3)
        found.append(model.predict_y(land[1][0] * scale + shift)[0][:, 0] / unit)
    assert np.std(found[0] - found[1]) < 0.05


@pytest.mark.parametrize("distinct", [1, 2, 5, 40])
def test_named_detail_works_on_a_few_repeated_inputs(distinct):
    rng = np.random.default_rng(0)
    x = np.arange(240.0) % distinct
    y = np.cos(x**2) + 0.1 * rng.normal(size=240)
    model = fitted(x, y, [lk.Gaussian()], **PLAIN | {"detail": [0]}, num_inducing=1)
    assert_allclose(model.predict_f(x)[0][:, 0], np.cos(x**2), atol=0.15)


def test_minibatches_find_the_detail_too(land):
    model = build(*land[0])
    fit_briefly(model, land[0], steps=6, batch_size=1000)
    # Without the ripples it would be 0.54.
    assert gh.evaluate(model, land[1]).loc["height", "rmse"] < 0.4


@pytest.mark.parametrize(
    ("detail", "message"),
    [(["east", "up"], "'up', which is not a column"), ("kind", "holds labels.*groups=")],
)
def test_detail_that_cannot_be_is_refused(land, detail, message):
    with pytest.raises(ValueError, match=message):
        build(land[1][0].assign(kind="a"), land[1][1], detail=detail)


def test_the_warning_of_missed_detail_is_given_only_where_more_would_help():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 1000)
    Y = pd.DataFrame({"none": 0 * x, "flat": 3 + 0 * x, "fine": np.sin(40 * x), "cut": np.sin(x)})
    Y[["fine", "cut"]] += 0.1 * rng.normal(size=(1000, 2))
    outputs = [lk.Poisson(), lk.Gaussian(), lk.Gaussian(), lk.Gaussian()]
    model = build(x, Y, outputs, num_inducing=10, num_latent_gps=1, **PLAIN)
    model.kernel.W.assign([[0.1], [0.1], [1.0], [0.0]])
    gpflow.set_trainable(model.kernel.W, False)
    with pytest.warns(UserWarning, match="misses detail in 'fine':.*detail="):
        gh.fit(model, (x, Y), progress=False)
