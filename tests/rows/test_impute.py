"""`impute`: what it keeps, how well it fills, and whether its draws can be pooled."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import gpflow_hetero as gh


def hidden(table, share=0.2, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(400, 1)) + 0.3 * rng.normal(size=(400, 9))
    grades = pd.Categorical.from_codes(np.digitize(z[:, 5], [-1, 1]), ["low", "mid", "high"], True)
    columns = {
        "income": np.exp(z[:, 0]).astype("float32"),
        "children": pd.array(np.round(np.exp(z[:, 1] / 2)), "Int64"),
        "visits": np.round(10 + 3 * z[:, 2]),
        "owner": pd.array(z[:, 3] > 0, "boolean"),
        "town": np.array(["b", "c", "a"])[np.digitize(z[:, 4], [-0.5, 0.5])],
        "grade": grades,
        "joined": pd.Timestamp("2020", tz="Asia/Tokyo")
        + pd.to_timedelta(np.round(99 * z[:, 6]), "D"),
        "waited": pd.to_timedelta(np.round(60 + 9 * z[:, 7]), "min"),
        7: pd.array(z[:, 8], "double[pyarrow]"),
    }
    return pd.DataFrame(columns, index=np.tile(np.arange(200)[::-1], 2))


@pytest.fixture(scope="module")
def filled(people):
    return gh.impute(hidden(people))


def test_the_index_the_types_and_the_observed_cells_are_kept(people, filled):
    table = hidden(people)
    for each in (filled, *gh.impute(table, draws=1)):
        pd.testing.assert_frame_equal(each.mask(table.isna().to_numpy()), hidden(people))
        assert each.notna().all().all()
        assert (each["visits"] % 1 == 0).all()
        assert (each["income"] > 0).all()
        assert set(each["town"]) == {"a", "b", "c"}
    pd.testing.assert_frame_equal(table, hidden(people))


def test_every_type_is_filled_from_the_rest_of_its_row(people, filled):
    gaps = hidden(people).isna()
    for name in ("owner", "town", "grade"):
        assert (filled[name] == people[name])[gaps[name]].mean() > 0.75
    for name in ("income", "visits", "joined", "waited", 7):
        errors = (filled[name] - people[name])[gaps[name]]
        assert errors.abs().mean() < 0.4 * people[name].std()


def test_gaussian_columns_get_their_conditional_mean():
    z = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000)
    table = hidden(pd.DataFrame(z)).to_numpy()
    rows = np.isnan(table[:, 0]) & (np.abs(table[:, 1]) < 2)
    np.testing.assert_allclose(gh.impute(table)[rows, 0], 0.8 * z[rows, 1], atol=0.1)


def test_a_complete_column_gives_curves_that_a_copula_would_miss():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 12, 400)
    truth = pd.DataFrame({"y": np.sin(x) + 0.1 * rng.normal(size=400), "up": np.cos(x) > 0})
    table = hidden(truth).assign(x=x, name=[f"person {n}" for n in range(400)])
    filled, gaps = gh.impute(table), table.isna()
    assert (filled["y"] - truth["y"])[gaps["y"]].std() < 0.15
    assert (filled["up"] == truth["up"])[gaps["up"]].mean() > 0.9
    draws = gh.impute(table[["x", "y"]], draws=3)
    errors = [(each["y"] - truth["y"])[gaps["y"]] for each in draws]
    assert 0.1 < np.std(errors) < 0.22  # Draws that ignored x would be off by 1.


def test_a_curve_between_columns_that_both_have_gaps_is_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 600)
    table = hidden(pd.DataFrame({"x": x, "y": x**2 + 0.2 * rng.normal(size=600)}), seed=1)
    one, both = (table["y"].isna() & (table["x"].isna() == lost) for lost in (False, True))
    filled = gh.impute(table)["y"]
    assert np.sqrt(np.mean((filled - x**2)[one] ** 2)) < 0.1
    # An unknown x is not an average one, at which y would be zero.
    assert filled[both].mean() == pytest.approx(4 / 3, abs=0.3)
    draws = np.array([each["y"] for each in gh.impute(table, draws=5)])
    assert 0.15 < np.std((draws - x**2)[:, one]) < 0.4
    assert np.std(draws[:, both]) == pytest.approx(np.std(x**2), rel=0.3)


def test_draws_differ_as_much_as_the_gaps_are_uncertain():
    """y is missing where x is large, so its observed values alone would mislead."""
    rng = np.random.default_rng(3)
    x, y = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 600).T
    gaps = rng.random(600) < np.where(x > 0, 0.6, 0.1)
    table = np.column_stack([x, np.where(gaps, np.nan, y)])
    table[np.flatnonzero(~gaps)[0], 0] = np.nan
    errors = np.array(gh.impute(table, draws=5))[:, gaps, 1] - 0.7 * x[gaps]
    assert abs(errors.mean()) < 0.15
    assert errors.var(axis=0, ddof=1).mean() == pytest.approx(1 - 0.7**2, rel=0.2)


def test_the_same_seed_gives_the_same_draws(people):
    table = hidden(people[["income", "town"]])
    first, again = (gh.impute(table, draws=2, seed=4) for _ in range(2))
    assert first[1].equals(again[1])
    assert not first[0].equals(first[1])


def test_another_librarys_table_comes_back_as_it_came(people):
    table = hidden(people.drop(columns=7)).reset_index(drop=True)
    expected = gh.impute(table)
    for given in (pl.from_pandas(table), pa.Table.from_pandas(table)):
        filled = gh.impute(given)
        assert (type(filled), filled.schema) == (type(given), given.schema)
        assert filled.to_pandas().notna().all().all()
        np.testing.assert_allclose(filled.to_pandas()["income"], expected["income"], rtol=0.1)


def test_what_cannot_be_filled_is_named(people):
    table = hidden(people[["income", "visits"]])
    with pytest.raises(ValueError, match="Column 'blank' is empty"):
        gh.impute(table.assign(blank=np.nan))
    with pytest.raises(ValueError, match="Column 'ratio' has inf"):
        gh.impute(table.assign(ratio=np.inf))
    with pytest.raises(ValueError, match="draws must be a positive"):
        gh.impute(table, draws=0)
    with pytest.raises(ValueError, match="the limit is 500"):
        gh.impute(hidden(pd.DataFrame(np.eye(40, 501))))
    with pytest.warns(UserWarning, match="'name' is text whose values are nearly all distinct"):
        filled = gh.impute(table.assign(name=[None, *(f"n{k}" for k in range(399))]))
    assert filled.isna().sum().tolist() == [0, 0, 1]


def test_a_slope_is_unbiased_where_the_gaps_hide_a_tail():
    rng, errors = np.random.default_rng(0), []
    for seed in range(6):
        x, y = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 1500).T
        table = np.column_stack([x, np.where(rng.logistic(size=1500) < 2 * x - 0.5, np.nan, y)])
        table[0, 0] = np.nan
        slopes = [stats.linregress(*t.T).slope for t in gh.impute(table, draws=4, seed=seed)]
        errors.append(np.mean(slopes) - stats.linregress(x, y).slope)
    assert abs(np.mean(errors)) < 0.018  # The observed values' own margin gives 0.03.


def test_many_labels_inform_the_others_although_one_is_missing():
    rng = np.random.default_rng(0)
    codes = rng.integers(30, size=400)
    y = 2 * rng.normal(size=30)[codes] + 0.1 * rng.normal(size=400)
    table = pd.DataFrame({"site": [f"s{code}" for code in codes], "y": y})
    table.loc[::6, "y"], table.loc[1, "site"] = np.nan, None
    assert np.std((gh.impute(table)["y"] - y)[::6]) < 0.2


def test_a_sparse_column_stays_sparse():
    table = pd.DataFrame({"a": [1.5, np.nan, 3.5, 4.5], "b": [np.nan, 2, 3, 4]})
    sparse = table.astype({"a": pd.SparseDtype(float)})
    filled = gh.impute(sparse)
    assert filled.dtypes.equals(sparse.dtypes)
    np.testing.assert_array_equal(filled.to_numpy(), gh.impute(table).to_numpy())
