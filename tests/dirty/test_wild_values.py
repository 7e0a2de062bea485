"""Markers, typing errors and totals rows, in inputs and in outputs."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.tables.wild import wild_columns
from tests.fitting import fit, fitted

pytestmark = pytest.mark.filterwarnings("ignore::gpflow_hetero.DataWarning")

N = 200
COLUMNS = {
    "Gaussian": lambda r: r.normal(10, 2, N),
    "LogNormal": lambda r: r.lognormal(1, 0.7, N),
    "Gamma": lambda r: r.gamma(0.5, 2, N),
    "NegativeBinomial": lambda r: r.negative_binomial(2, 0.3, N),
    "Bernoulli": lambda r: r.integers(2, size=N),
    "Hurdle(LogNormal)": lambda r: r.lognormal(1, 0.5, N) * r.integers(2, size=N),
    "Bounded(Gaussian)": lambda r: r.normal(0.7, 0.3, N).clip(0, 1),
}


@pytest.mark.parametrize("wild", [[-999], [1e7, 3e8], [-999, 1e7, -4e7]])
@pytest.mark.parametrize("family", COLUMNS)
def test_they_do_not_change_the_proposal_or_the_start(family, wild):
    rng = np.random.default_rng(1)
    x, y = rng.uniform(size=N), COLUMNS[family](rng).astype(float)
    dirty, clean = (
        gh.plan(x, np.r_[first, y[len(wild) :]]).table for first in (wild, np.nan * np.array(wild))
    )
    assert dirty.likelihood.outputs["y0"].family_name == family
    assert_allclose(dirty.start, clean.start, rtol=0.05)


@pytest.mark.parametrize(
    ("family", "slips"),
    [
        ("Bernoulli", [9] * 4),
        ("NegativeBinomial", [-1] * 4),
        ("NegativeBinomial", [99] * 12),
        ("Bounded(Gaussian)", [1.1]),
        ("LogNormal", [3e3, 4e3, 2e3]),
    ],
)
def test_a_slip_near_the_range_is_left_out_too(family, slips):
    rng = np.random.default_rng(1)
    table = gh.plan(rng.uniform(size=N), np.r_[slips, COLUMNS[family](rng)[len(slips) :]]).table
    assert table.likelihood.outputs["y0"].family_name == family
    assert len(table.Y) == N - len(slips)


def test_a_zero_does_not_make_counts_of_prices():
    rng = np.random.default_rng(0)
    plan = gh.plan(rng.uniform(size=N), np.r_[0, rng.lognormal(11, 0.5, N - 1).round(-2)])
    assert plan.table.likelihood.outputs["y0"].family_name == "Hurdle(LogNormal)"


@pytest.mark.parametrize(
    "column",
    [
        [9, 1, 6, 3, 12, 7, 0, 34, 4, 3, 0, 10],
        [0] * 15 + [1, 1, 1, 1, 12],
        [0] * 50 + [1] * 6 + [2, 2, 4, 40],
    ],
)
def test_a_short_skewed_column_keeps_its_largest_value_but_not_a_slip(column):
    assert not wild_columns(np.c_[column] * 1.0, ["number"]).any()
    assert np.flatnonzero(wild_columns(np.c_[[1e6, *column]], ["number"])).tolist() == [0]


@pytest.mark.parametrize("rows", [12, 20, 50])
def test_clean_amounts_are_seldom_taken_for_wild(rows):
    columns = np.random.default_rng(0).lognormal(size=(500, rows, 1))
    assert np.mean([wild_columns(each, ["number"]).any() for each in columns]) <= 0.01


def test_the_least_float_and_a_placeholder_among_a_few_years_are_wild():
    years, least = np.arange(2005.0, 2025), np.finfo(float).min
    table = np.c_[[least, *(years - 2004) / 1000], [*years, 1970]]
    assert np.argwhere(wild_columns(table, ["number", "datetime"])).tolist() == [[0, 0], [20, 1]]


def test_a_short_table_still_loses_its_row_of_totals():
    column = np.random.default_rng(0).uniform(1, 10, 9)
    assert np.flatnonzero(wild_columns(np.c_[[*column, column.sum()]], ["number"])).tolist() == [9]


def test_a_far_cluster_is_real_if_its_rows_are_alike():
    rng = np.random.default_rng(0)
    x, other = np.r_[rng.normal(size=N), 500 + rng.normal(size=8)], rng.normal(size=(N + 8, 1))
    assert np.flatnonzero(wild_columns(np.c_[x, other], ["number"])[:, 0]).tolist() == list(
        range(N, N + 8)
    )
    other[N:] += 5
    assert not wild_columns(np.c_[x, other], ["number"]).any()


def test_a_giant_is_real_but_a_row_of_totals_is_not():
    table = np.random.default_rng(0).uniform(1, 10, (60, 1)) * [1, 2]
    assert not wild_columns(np.r_[table, [[80, 160], [120, 240]]], ["number"] * 2).any()
    assert wild_columns(np.r_[table, [table.sum(axis=0)]], ["number"] * 2).sum(axis=1).tolist() == [
        0
    ] * 60 + [2]


def test_a_wild_input_is_a_gap_in_later_tables_too():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=N), "day": pd.date_range("2024", periods=N)})
    X.loc[3, "a"], X.loc[5, "day"] = -999, pd.Timestamp("1900")
    with pytest.warns(gh.DataWarning, match=r"'a' of X has -999.0 at row 3.*keep_wild=True"):
        model = gh.HeterogeneousSVGP.from_data(X, y := rng.normal(size=N))
    assert np.argwhere(np.isnan(model.encode(X[:9]))).tolist() == [[3, 0], [5, 1]]
    kept = gh.HeterogeneousSVGP.from_data(X, y, keep_wild=True)
    assert kept.encode(X)[3, 0] == -999


def test_counts_are_fitted_as_if_clean_and_the_summary_names_the_rows(tmp_path):
    rng, grid = np.random.default_rng(0), pd.DataFrame({"x": np.linspace(0.1, 0.9, 5)})
    table = pd.DataFrame({"x": rng.uniform(size=N)}, [f"shop {n}" for n in range(N)])
    table["sold"] = rng.negative_binomial(8, 8 / (8 + 5 + 10 * table["x"]))
    table.loc[["shop 4", "shop 9"], "sold"] = -999, 90
    model = fitted(table[["x"]], table[["sold"]])
    gh.save(model, tmp_path / "model")
    summary = gh.load(tmp_path / "model").summary()
    assert summary.discounted.values.tolist() == [["shop 4", "sold", -999], ["shop 9", "sold", 90]]
    assert "sold in row shop 4 and sold in row shop 9" in summary.notes[-1]
    clean = table.drop(["shop 4", "shop 9"])
    theirs = fitted(clean[["x"]], clean[["sold"]]).predict_outputs(grid)["sold"]
    ours = model.predict_outputs(grid)["sold"]
    assert_allclose([ours.mean(), ours.stddev()], [theirs.mean(), theirs.stddev()], rtol=0.03)
    assert gh.evaluate(model, (table, table))["n"].item() == N - 1


def test_a_real_far_count_comes_back():
    rng = np.random.default_rng(2)
    x, y = rng.uniform(size=N), rng.negative_binomial(0.15, 0.01, N)
    assert y.max() > 5 * np.quantile(y[y > 0], 0.5)
    y[0] = 650
    model = fitted(x, y, [lk.NegativeBinomial()])
    assert not model.outliers and np.nanmax(model.cells.Y) == 650


def test_the_summary_names_what_a_gaussian_discounts():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, N)
    y = 3 * np.sin(x) + rng.normal(0, 0.2, N)
    y[[7, 11]] += 1e5, 9
    assert fitted(x, y).summary().discounted["row"].tolist() == [7, 11]


def test_a_stream_reads_them_as_gaps():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(60, 2)), rng.poisson(4, 60).astype(float)
    X[2, 1], y[5] = 1e8, -999
    stream = gh.ContinualSVGP.from_data(X, y)
    stream.update((X, y), max_steps=1)
    stream.update(([[-999, 0.5]], [3]), filtering=True)
    assert stream.as_sparse_gp().outputs[0].family_name == "NegativeBinomial"
    held = stream.held_rows.X.numpy()
    assert len(held) == 60 and held.min() >= 0 and held.max() <= 1


def test_a_stream_keeps_an_input_that_is_far_only_from_its_own_batch():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 100, 90), rng.normal(size=90)
    x[60:] = 80, 1e6, *rng.uniform(size=28)
    stream = gh.ContinualSVGP.from_data(x[:60], y[:60])
    stream.update((x[:60], y[:60]), max_steps=1)
    stream.update((x[60:], y[60:]), filtering=True)
    held = stream.held_rows.X.numpy()
    assert 80 in held and held.max() <= 100


def test_a_stream_keeps_a_late_row_but_not_a_placeholder_date():
    dates = pd.date_range("2000", periods=270, freq="MS").to_series()
    dates.iloc[-2:] = pd.to_datetime(["2001-02-01", "1970-01-01"])
    X, y = pd.DataFrame({"date": dates.to_numpy()}), np.random.default_rng(0).normal(size=270)
    stream = gh.ContinualSVGP.from_data(X[:240], y[:240])
    with pytest.warns(gh.DataWarning, match="'date' of X has 0.0 at row 29, far outside"):
        stream.update((X[240:], y[240:]), filtering=True)
    held = stream.held_rows.X.numpy()
    assert stream.encode(X[-2:-1]).item() in held and 0 not in held


def test_a_marker_in_the_held_out_fold_is_not_scored():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(size=60), np.r_[-999, rng.negative_binomial(2, 0.3, 59)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gh.FitWarning)
        scores = gh.cross_validate(
            gh.HeterogeneousSVGP.from_data, (x, y), 2, progress=False, max_steps=2
        )
    assert scores["n"].item() == 59 and scores["rmse"].item() < 1.2 * y[1:].std()


def test_no_module_holds_one(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(N, 2)), rng.poisson(4, N).astype(float)
    X[2, 1], y[5] = 123456789.0, 987654321.0
    model = gh.HeterogeneousSVGP.from_data(X, y)
    fit(model, (X, y))
    (table,) = (module := gh.GPModule.from_model(model, (X, y))).tables
    assert table.num_rows == N - 1 and np.abs(module.landmarks.points).max() <= 1
