"""Columns that are not what they seem: ids, row numbers, longitudes, copies and telling gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.core.copies import originals
from gpflow_hetero.memory import has_room
from gpflow_hetero.sklearn import GPRegressor
from tests.fitting import fit, fitted


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def groups_of(plan):
    return [plan.table.schema.names[d] for d in plan.table.schema.group_positions]


@pytest.mark.parametrize(
    ("name", "count", "levels", "is_group"),
    [
        ("clinic_id", 20, "ordered", True),
        ("Subject", 20, "random", True),
        ("code", 80, "random", True),
        ("school", 20, "ordered", False),
        ("age", 80, "ordered", False),
        ("age", 80, "none", False),
        ("size", 20, "random", False),
    ],
)
def test_which_whole_numbers_are_ids(rng, name, count, levels, is_group):
    number, dose = np.tile(np.arange(count), 6), rng.normal(size=6 * count)
    levels = {
        "ordered": np.linspace(-2, 2, count) ** 2,
        "random": rng.normal(size=count),
        "none": np.zeros(count),
    }[levels]
    X, y = (
        pd.DataFrame({name: 100 + number, "dose": dose}),
        levels[number] + dose + rng.normal(0, 0.5, len(dose)),
    )
    assert groups_of(gh.plan(X, y)) == [name] * is_group
    assert not groups_of(gh.plan(X, y, groups=False))


@pytest.mark.parametrize(
    ("name", "is_sorted", "is_ignored"),
    [
        ("Unnamed: 0", False, True),
        ("id", False, True),
        ("X", True, True),
        ("X", False, False),
        ("km", True, False),
    ],
)
def test_which_columns_only_number_the_rows(rng, recwarn, name, is_sorted, is_ignored):
    y = np.sort(rng.normal(size=100)) if is_sorted else rng.normal(size=100)
    X = pd.DataFrame({name: np.arange(100), "x": y + rng.normal(size=100)})
    assert gh.HeterogeneousSVGP.from_data(X, y).encode(X)[:, 0].any() != is_ignored
    assert any("only numbers the rows" in str(each.message) for each in recwarn) == is_ignored
    assert gh.plan(X, y, trend=name).table.X[:, 0].any()


@pytest.mark.parametrize(("name", "west", "seam"), [("lon", 170, -180), ("long", -10, 0)])
def test_a_map_is_read_whole_across_its_seam(rng, name, west, seam):
    east = west + rng.uniform(0, 20, 60)
    X = pd.DataFrame({name: (east - seam) % 360 + seam, "lat": rng.uniform(size=60)})
    model = gh.HeterogeneousSVGP.from_data(X, rng.normal(size=60))
    for table in (X, X.assign(**{name: east})):
        assert_allclose(model.encode(table)[:, 0], east)
    other = X.rename(columns={name: "length"})
    assert_array_equal(gh.plan(other, east).table.X, other)


def test_copies_of_classes_count_once_but_trials_all_count(rng):
    X, Y = rng.normal(size=(100, 1)), 1.0 * rng.integers(2, size=(100, 1))
    for rows in (np.tile(range(100), 2), np.r_[:100, :30], np.r_[:100, :80]):
        assert (
            originals([lk.Bernoulli()], X[rows], Y[rows]).tolist()
            == (np.arange(len(rows)) < 100).tolist()
        )
    doses = np.repeat(np.arange(25.0), 10)[:, None]
    assert originals([lk.Bernoulli()], doses, 1.0 * (rng.uniform(0, 25, doses.shape) < doses)).all()


def test_exports_that_mostly_overlap_count_once(rng):
    X, Y = rng.normal(size=(2, 100, 1))
    X[90:], rows = X[80:90], np.r_[:100, :70]
    assert originals([lk.Gaussian()], X[rows], Y[rows]).sum() == 100
    pairs, rare = np.repeat(X[:80], 2, axis=0), 1.0 * (rng.random((160, 1)) < 0.04)
    assert originals([lk.Bernoulli()], pairs, rare).all()


def test_undated_rows_fake_no_season(rng):
    dates = pd.Series(pd.date_range("2024", periods=200)).mask(np.arange(200) % 19 == 3)
    (axis,) = gh.plan(dates, 0.1 * np.arange(200) + rng.normal(0, 0.5, 200)).axes
    assert axis.trend and not axis.periods


def with_skipped_tests(rng, shift):
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["age", "lab", "other"])
    X = X.mask((rng.random(X.shape) < 0.3) & [False, True, True])
    return X, X["age"] + shift * X["lab"].isna() + rng.normal(0, 0.3, 200)


def test_only_a_telling_gap_becomes_an_input(rng, tmp_path):
    (X, y), (X0, y0) = with_skipped_tests(rng, 4.0), with_skipped_tests(rng, 0.0)
    assert gh.plan(X0, y0).kernel_inputs == ["age", "lab", "other"]
    model = fitted(X, y.rename("y"))
    assert model.input_names == ["age", "lab", "other", "lab is missing"]
    new = pd.DataFrame({"age": 0.5, "lab": [0.0, np.nan], "other": 0.0})
    gh.save(model, tmp_path / "model")
    merged = gh.EnsembleSVGP(
        [
            gh.GPModule.from_model(model),
            gh.GPModule.from_model(fitted(X0.dropna(), y0[X0.dropna().index].rename("y"))),
        ]
    )
    fit(merged)
    for each in (model, gh.load(tmp_path / "model"), merged):
        for table in (new, new.to_numpy(), model.encode(new), tf.constant(new)):
            assert_allclose(each.predict_y(table)[0][:, 0], [0.5, 4.5], atol=0.3)
    with pytest.raises(ValueError, match=r"4 column\(s\), but 3"):
        model.encode(np.c_[new, [5, 6]])
    assert_allclose(tf.function(model.predict_y)(tf.constant(new[:1]))[0], [[0.5]], atol=0.3)


def test_a_small_shift_is_found_beside_the_inputs_own_effect(rng):
    found = 0
    for _ in range(5):
        a, lab, gap = *rng.normal(size=(2, 300)), rng.random(300) < 0.3
        y = np.sin(a) + lab + gap + rng.normal(0, 0.2, 300)
        found += len(gh.plan(np.c_[a, np.where(gap, np.nan, lab)], y).kernel_inputs) == 3
    assert found == 5


def test_numbers_in_an_array_are_labels_or_codes_or_else_refused(rng):
    X = pd.DataFrame({"month": pd.Categorical(np.arange(48) % 12 + 1), "x": rng.normal(size=48)})
    model = gh.HeterogeneousSVGP.from_data(X, rng.normal(size=48))
    codes = model.encode(X)
    for whole in (X.to_numpy(float), np.asarray(codes)):
        assert_array_equal(model.encode(whole), codes)
    for part in (codes[2:4], tf.constant(codes[2:4])):
        assert_array_equal(model.encode(part), codes[2:4])
    with pytest.raises(ValueError, match=r"'month'.*unclear whether an array holds"):
        model.encode(X[2:4].to_numpy(float))


def test_nan_in_an_arrow_column_is_a_gap(rng):
    model = gh.HeterogeneousSVGP.from_data(
        pd.DataFrame({"x": rng.normal(size=20)}), rng.normal(size=20)
    )
    rows = pa.table({"x": np.array([1.0, np.nan])}).to_pandas(types_mapper=pd.ArrowDtype)
    assert_array_equal(model.encode(rows), [[1.0], [np.nan]])


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_each_fold_is_a_table_of_the_callers_kind_with_every_label(rng, kind):
    X, seen = kind({"town": ["York", *["Leeds", "Hull"] * 10]}), []

    def build(X, Y):
        seen.append(
            (
                type(X),
                (model := gh.HeterogeneousSVGP.from_data(X, Y))
                .as_sparse_gp()
                .schema.columns[0]
                .labels,
            )
        )
        return model

    gh.cross_validate(build, (X, rng.normal(size=21)), 2, progress=False, max_steps=1)
    assert seen == [(type(X), ("Hull", "Leeds", "York"))] * 3


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_the_estimator_collects_a_lazy_frame(rng):
    X, y = pl.DataFrame({"x": rng.normal(size=20)}), rng.normal(size=20)
    eager, lazy = (GPRegressor(max_steps=1).fit(each, y).predict(each) for each in (X, X.lazy()))
    assert_allclose(lazy, eager)


def test_the_limit_on_memory_can_be_raised(monkeypatch):
    assert not has_room(2**30)
    monkeypatch.setenv("GPFLOW_HETERO_MEMORY_GIB", "8.5")
    assert has_room(2**30)
