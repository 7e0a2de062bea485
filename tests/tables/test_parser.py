"""Inputs, outputs and change-point series read a cell alike."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpflow_hetero import cpd
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.cpd.validation import as_rows
from gpflow_hetero.tables import duration_in_days, row_index

READERS = [lk.Gaussian().encode, lambda column: as_rows(column)[:, 0]]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, np.nan, 0], dtype="Sparse[float]"),
        pd.Series([Decimal(1), pd.NA, Fraction(0)]),
        pd.Series([1, None, 0], dtype="category"),
        pd.Series(["1.0", None, " 0 "]),
    ],
)
def test_numbers_in_any_form(read, column):
    assert_array_equal(read(column), [1, np.nan, 0])


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("cell", ["?", "1,5", "2020_01", 1j, np.timedelta64(1, "ns"), dt.date.min])
def test_the_cell_that_is_no_number_is_named(read, cell):
    with pytest.raises(ValueError, match="row 2"):
        read(pd.Series(["3.8", 1.0, cell], dtype=object))


def test_only_pandas_tables_have_an_index():
    column = pd.Series([1, 2], ["a", "b"])
    for table in (column, column.to_frame(), {"x": [1, 2], "y": column}):
        assert row_index(table).tolist() == ["a", "b"]
    assert row_index(column.to_numpy()) is None


@pytest.mark.parametrize(
    "six_hours",
    [
        dt.timedelta(hours=6),
        np.timedelta64(360, "m"),
        pd.Timedelta("6h"),
        pd.offsets.Hour(6),
        pd.DateOffset(hours=5, minutes=60),
        2 * pd.DateOffset(hours=3),
    ],
)
def test_durations(six_hours):
    assert duration_in_days(six_hours) == 0.25
    frame = pd.DataFrame({"steps": 1}, pd.date_range("2024-01-01", periods=24, freq="h"))
    days = cpd.to_days(frame, counts=["steps"], slots=six_hours)
    assert_array_equal(days.values["steps"], [[6, 6, 6, 6]])


def test_days_weeks_and_numbers():
    values = [pd.offsets.Day(), pd.offsets.Week(-2), pd.DateOffset(3), 1.5, np.int8(2)]
    assert [duration_in_days(value) for value in values] == [1, -14, 3, 1.5, 2]


@pytest.mark.parametrize(
    "value",
    [
        pd.offsets.MonthEnd(),
        pd.offsets.BDay(),
        pd.offsets.Week(weekday=0),
        pd.DateOffset(months=1),
        pd.DateOffset(hour=1),
        np.timedelta64(1, "M"),
        pd.Timestamp("2020"),
    ],
)
def test_what_has_no_fixed_length_is_refused_by_name(value):
    with pytest.raises(ValueError, match="fixed length") as refusal:
        duration_in_days(value)
    assert repr(value) in str(refusal.value)
