"""What `impute` must keep: cells, types, sums and a person's constants."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def with_gaps(table, rng, share=0.12):
    return table.mask(rng.random(table.shape) < share)


def test_a_wild_cell_stays_and_misleads_nothing(rng):
    x = rng.uniform(0, 6, 100)
    table = with_gaps(pd.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.3, 100)}), rng)
    cells = table.index[table.notna().all(axis=1)][:2]
    clean, table.loc[cells, "y"] = table.copy(), [-999, 1e6]
    clean.loc[cells, "y"] = np.nan
    with pytest.warns(gh.DataWarning, match="stays as it is"):
        filled = gh.impute(table)
    assert filled.loc[cells, "y"].tolist() == [-999, 1e6]
    assert_allclose(filled.drop(cells), gh.impute(clean).drop(cells))


@pytest.mark.parametrize("decimals", [0, 2])
def test_a_total_and_its_parts_add_up(rng, decimals):
    truth = pd.DataFrame(rng.lognormal(3, 1, (200, 3))).round(decimals)
    truth["total"], truth["other"] = truth.sum(axis=1), rng.normal(size=200)
    table = with_gaps(truth, rng)
    table.iloc[0] = [1, 2, 3, 60, 0]
    is_settled = table.iloc[1:, :4].isna().sum(axis=1) == 1
    for filled in (gh.impute(table)[1:], gh.impute(table, draws=1)[0][1:]):
        assert_allclose(filled[[0, 1, 2]].sum(axis=1), filled["total"], atol=1e-6)
        assert_allclose(
            filled[is_settled].iloc[:, :4], truth[1:][is_settled].iloc[:, :4], atol=1e-6
        )
        assert filled.iloc[:, :4].min().min() >= 0


def test_a_rounded_line_is_followed_beyond_the_range(rng):
    celsius = np.sort(rng.normal(15, 8, 100)).round(1)
    truth = pd.DataFrame({"c": celsius, "f": (32 + 1.8 * celsius).round(1)})
    table = truth.copy()
    table.loc[90:, "f"] = table.loc[:9, "c"] = np.nan
    assert_allclose(gh.impute(table), truth, atol=0.1)


@pytest.mark.parametrize("in_index", [False, True])
def test_a_person_has_one_sex_and_one_height(rng, in_index):
    person = np.repeat(np.arange(30), 4)
    truth = pd.DataFrame({"sex": rng.choice(["f", "m"], 30), "height": rng.normal(170, 9, 30)}).loc[
        person
    ]
    table = with_gaps(truth.reset_index(drop=True), rng, 0.3).assign(person=person)
    table.loc[person < 5, ["sex", "height"]] = np.nan
    known = table.groupby("person")["height"].transform("count").to_numpy() > 0
    table = table.set_index("person") if in_index else table
    for filled in (gh.impute(table), *gh.impute(table, draws=1)):
        assert (filled.groupby("person")[["sex", "height"]].nunique() == 1).all().all()
        assert_allclose(filled["height"][known], truth["height"][known])


def test_dates_in_the_index_are_used(rng):
    days = pd.period_range("2024", periods=120, freq="D")
    truth = pd.Series(5 * (days.dayofweek < 5) + rng.normal(0, 0.2, 120), days)
    table = with_gaps(truth, rng)
    assert (gh.impute(table) - truth)[table.isna()].std() < truth.std() / 3


@pytest.mark.parametrize("library", [pl.from_arrow, pa.table])
def test_no_observed_cell_or_type_changes(rng, library):
    def gapped(values, kind):
        return pa.array([*values[:-1], None], kind)

    grades = pa.DictionaryArray.from_arrays(
        gapped([2, 0, 1] * 10, pa.int8()), ["low", "mid", "high"], ordered=True
    )
    table = library(
        pa.table(
            {
                "id": gapped([2**62 + 3 * n for n in range(30)], pa.uint64()),
                "grade": grades,
                "time": gapped(
                    [1_700_000_000_123_456_789 + n * 10**14 for n in range(30)],
                    pa.timestamp("ns", "Asia/Tokyo"),
                ),
                "small": gapped(rng.normal(size=30).astype(np.float32), pa.float32()),
                "yes": gapped([True, False] * 15, pa.bool_()),
            }
        )
    )
    filled = gh.impute(table)
    assert filled.schema == table.schema and filled[:29].equals(table[:29])
    assert not any(
        column.null_count
        for column in pa.table(filled.to_arrow() if library is pl.from_arrow else filled)
    )
