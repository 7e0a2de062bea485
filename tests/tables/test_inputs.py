import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_hetero.tables import InputColumn, InputSchema

NEW_YEAR = 18262  # 1 January 2020, in days since 1970
DAYS = pd.date_range("2020-01-01", periods=2)
ENCODED = [[1.5, 1, NEW_YEAR, 1], [2.5, 0, NEW_YEAR + 0.5, 0], [3.5, 1, NEW_YEAR + 2, 1]]


@pytest.fixture
def frame():
    text = """id,area,garden,sold,town
a,1.5,True,2020-01-01 00:00,Toledo
b,2.5,False,2020-01-01 12:00,Cádiz
c,3.5,True,2020-01-03 00:00,Toledo
"""
    return pd.read_csv(io.StringIO(text), index_col="id", parse_dates=["sold"])


@pytest.fixture
def schema(frame):
    return InputSchema.from_data(frame)


def encode(X):
    encoded = InputSchema.from_data(X).encode(X)
    assert encoded.dtype == np.float64
    return encoded


def test_a_csv_file_is_described_and_encoded(frame, schema):
    assert schema.columns == (
        InputColumn("area", "number", ()),
        InputColumn("garden", "number", ()),
        InputColumn("sold", "datetime", ()),
        InputColumn("town", "category", ("Cádiz", "Toledo")),
    )
    assert schema.named
    assert schema.category_positions == (3,)
    assert_array_equal(schema.encode(frame), ENCODED)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.iloc[:, ::-1],
        lambda f: f.assign(notes=[None, {}, "unused"]),
        lambda f: f.convert_dtypes(),
        lambda f: f.astype(object),
        lambda f: f.astype("category"),
        lambda f: f.astype({"town": pd.CategoricalDtype(["Toledo", "Vigo", "Cádiz"])}),
        lambda f: f.to_numpy(),
        lambda f: f.to_numpy().tolist(),
        lambda f: f.to_dict("list"),
        lambda f: f.to_records(),
        lambda f: pd.DataFrame(f.to_numpy()),
        lambda f: pd.MultiIndex.from_frame(f),
        lambda f: np.array(ENCODED),
        lambda f: tf.constant(ENCODED, tf.float64),
    ],
)
def test_other_forms_of_a_table_encode_alike(frame, schema, convert):
    assert_array_equal(schema.encode(convert(frame)), ENCODED)


@pytest.mark.parametrize(
    "X",
    [
        [1, 0],
        np.array([1, 0], np.float32),
        np.array([[1], [0]], np.uint8),
        np.array([True, False]),
        np.array([True, 0.0], object),
        tf.constant([1.0, 0.0]),
        tf.constant(["b", "a"]),
        np.array(["b", "a"]),
        pd.Index([1, 0]),
        pd.Series([1, 0], dtype="Int8"),
        pd.Series([1, 0], dtype="Sparse[float]"),
        pd.Series([Decimal(1), Decimal(0)]),
        pd.Categorical([20, 10]),
        pd.to_timedelta([24, 0], unit="h"),
        [dt.timedelta(days=1), dt.timedelta(0)],
    ],
)
def test_one_column(X):
    assert_array_equal(encode(X), [[1], [0]])


@pytest.mark.parametrize(
    "X",
    [
        *(DAYS.as_unit(unit) for unit in ["s", "ms", "us", "ns"]),
        DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        DAYS.to_period("D"),
        DAYS.to_numpy().astype("datetime64[D]"),
        DAYS.date,
        list(DAYS),
        [dt.datetime(2020, 1, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2))), DAYS[1]],
    ],
)
def test_datetimes_are_days_in_utc(X):
    assert InputSchema.from_data(X).columns[0].kind == "datetime"
    assert_array_equal(encode(X), [[NEW_YEAR], [NEW_YEAR + 1]])


def test_the_night_the_clocks_change_has_even_steps():
    hours = pd.date_range("2021-10-31", periods=6, freq="h", tz="Europe/Madrid")
    assert_allclose(np.diff(encode(hours)[:, 0]), 1 / 24)


def test_dates_beyond_the_range_of_nanoseconds():
    day = dt.date(1500, 3, 1)
    assert encode([day]).item() == (day - dt.date(1970, 1, 1)).days


def test_categories_keep_their_order_and_unused_levels():
    X = pd.Series(pd.Categorical(["01", "10"], categories=["10", "05", "01"]), name="zone")
    assert InputSchema.from_data(X).columns[0].labels == ("10", "05", "01")
    assert_array_equal(encode(X), [[2], [0]])


def test_intervals_and_an_odd_numeral_are_labels():
    assert_array_equal(encode(pd.cut(pd.Series([7, 1]), [0, 5, 10])), [[1], [0]])
    assert InputSchema.from_data(["B", "7", "A"]).columns[0].labels == ("7", "A", "B")


@pytest.mark.parametrize("names", [[0, 1], [2021, 2020], [("a", 1), ("a", 2)]])
def test_names_need_not_be_text(names):
    X = pd.DataFrame([[1.0, 2.0]], columns=names)
    assert_array_equal(InputSchema.from_data(X).encode(X.iloc[:, ::-1]), [[1, 2]])


def test_an_unnamed_schema_takes_frames_by_position():
    schema = InputSchema.from_data(np.ones((3, 2)))
    assert schema == InputSchema.unnamed(2)
    assert_array_equal(schema.encode(pd.DataFrame({"x1": [1], "x0": [2]})), [[1, 2]])


def test_no_rows(frame, schema):
    for X in [frame.iloc[:0], pd.DataFrame(columns=frame.columns), np.empty((0, 4))]:
        assert schema.encode(X).shape == (0, 4)


def test_the_result_shares_no_memory_with_the_input():
    X = np.ones((2, 2))
    assert not np.shares_memory(encode(X), X)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.assign(area=[1, np.nan, 2]), r"'area'.*nan at row 1 \(index 'b'\).*Drop"),
        (lambda f: f.assign(area=[1, 2, -np.inf]), "'area'.*-inf at row 2.*finite"),
        (lambda f: f.assign(garden=pd.array([True, None, True])), "'garden'.*missing.*row 1"),
        (lambda f: f.assign(sold=[DAYS[0], pd.NaT, pd.NaT]), "'sold'.*NaT at row 1"),
        (lambda f: f.assign(town=["Toledo", None, None]), "'town'.*missing.*row 1"),
        (lambda f: f.assign(town=["Toledo", "Vigo", "Lugo"]), "'Vigo' at row 1.*knows 'Cádiz'"),
        (lambda f: f.assign(sold=1.6e9), "'sold'.*datetimes.*pd.to_datetime"),
        (lambda f: f.assign(area=f["sold"]), "'area'.*must hold numbers"),
        (lambda f: f.assign(area="1.5"), "'area'.*text value '1.5' at row 0"),
        (lambda f: f.rename(columns={"area": "Area"}), "no column 'area'.*are 'Area'"),
        (lambda f: pd.concat([f, f["town"]], axis=1), "more than one column named 'town'"),
        (lambda f: np.ones((3, 2)), "has 2 column.*4 are expected: 'area'"),
        (lambda f: np.ones(4), r"single row has shape \[1, 4\]"),
        (lambda f: np.array([[1, 1, np.nan, 1]]), "'sold'.*nan at row 0"),
        (lambda f: np.ma.masked_equal([[1, 1, 1, 1], [1, -9, 1, 1]], -9), "'garden'.*row 1"),
        (lambda f: np.array([[1, 1, 1, 0.5]]), "'town'.*0.5 at row 0.*codes 0 to 1"),
    ],
)
def test_errors_say_where_and_what_to_do(frame, schema, spoil, message):
    with pytest.raises(ValueError, match=message):
        schema.encode(spoil(frame))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (["1.5", "2", "n/a"], "looks like numbers.*ambiguous.*to_numeric.*category"),
        (["$1,200", "$950"], "looks like numbers"),
        (["2020-01-01", "2020-01-02 10:00"], "looks like dates.*to_datetime"),
        (["31/01/2020", "01/02/2020"], "looks like dates"),
        ([1.5, "many"], "mixes number and text.*'many' at row 1.*ambiguous"),
        ([dt.time(9)], "unsupported type time"),
        (np.array([1j]), "unsupported type complex"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "more than one column"),
        ([[1, 2], [3]], "differ in length"),
        (np.ones((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.ones((2, 0)), "no columns"),
        (None, "NoneType"),
    ],
)
def test_unclear_tables_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        InputSchema.from_data(X)
