import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from gpflow_hetero.tables import InputSchema, stack_outputs


def test_arrays_give_float_arrays():
    X, Y = stack_outputs([([0, 1], np.array([True, False])), (tf.ones((1, 1)), [[7]])])
    assert X.dtype == Y.dtype == np.float64
    assert_array_equal(X, [[0], [1], [1]])
    assert_array_equal(Y, [[1, np.nan], [0, np.nan], [np.nan, 7]])


def test_arrays_keep_text_and_dates():
    days = np.array(["1970-01-02", "1970-01-03"], "datetime64[D]")
    X, Y = stack_outputs([(days[:1], ["01"]), (days[1:], [4])])
    assert_array_equal(X[:, 0], days)
    assert (Y[0, 0], Y[1, 1]) == ("01", 4)
    assert np.isnan([Y[0, 1], Y[1, 0]]).all()


def test_frames_keep_labels_and_types():
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    first = pd.DataFrame({"t": [0.0], "site": ["b"], "grade": pd.array(["mid"], grades)})
    second = pd.DataFrame({"site": ["a"], "t": [1.0], "open": [True], "visits": [3]}, index=[9])
    X, Y = stack_outputs(
        [
            (first[["t", "site"]], first["grade"]),
            (second[["site", "t"]], second["open"]),
            (second[["site", "t"]], second[["visits"]]),
        ]
    )
    assert X.to_dict("list") == {"t": [0, 1, 1], "site": ["b", "a", "a"]}
    assert X.index.equals(Y.index)
    assert Y.dtypes.to_dict() == {"grade": grades, "open": "boolean", "visits": "Int64"}
    assert_array_equal(Y.notna(), np.eye(3))
    assert np.diag(Y).tolist() == ["mid", True, 3]


def test_time_series_in_different_zones():
    noon = pd.DatetimeIndex(["1970-01-01 12:00"], tz="UTC")
    X, Y = stack_outputs({"a": (noon, [1.0]), "b": (noon.tz_convert("Asia/Tokyo"), ["wet"])})
    assert list(Y) == ["a", "b"]
    assert_array_equal(InputSchema.from_data(X).encode(X), [[0.5], [0.5]])


def test_different_categories_are_united():
    X, _ = stack_outputs([(pd.Series([label], dtype="category"), [1.0]) for label in [20, 10]])
    assert InputSchema.from_data(X).columns[0].labels == (20, 10)


def test_an_output_may_have_no_rows():
    X, Y = stack_outputs([([1.0], [2.0]), ([], [])])
    assert_array_equal(X, [[1]])
    assert_array_equal(Y, [[2, np.nan]])


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ([], "nothing to stack"),
        ((np.ones(2), np.ones(2)), "Item 0.*pair"),
        ({"a": ([1, 2], [1])}, "X of 'a' has 2 rows and y of 'a' has 1"),
        ({"a": ([1], [[1, 2]])}, "y of 'a' must be one column"),
        ([([[1, 2]], [1]), ([1], [1])], "X of 'y1' has 1 column"),
        ([({"t": [1]}, [1]), ({"t": [1], "u": [1]}, [1])], "X of 'y0' has no column 'u'"),
        ([([1], pd.Series([1], name="value"))] * 2, "names repeat.*mapping"),
        ([(pd.Series([1], [0]), pd.Series([1], [5]))], "different indexes"),
    ],
)
def test_mismatches_are_refused(datasets, message):
    with pytest.raises(ValueError, match=message):
        stack_outputs(datasets)
