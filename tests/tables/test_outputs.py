import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from gpflow_hetero.tables import has_column_names, output_columns

FRAME = pd.DataFrame({"a": [1, 2], "b": [3, 4]})


def values(Y, names, by_name=True):
    return [(name, c.tolist()) for name, c in output_columns(Y, names, by_name).items()]


def test_which_tables_have_names():
    assert all(map(has_column_names, [FRAME, FRAME["a"], {"a": [1]}, pd.Series([1], name=0)]))
    assert not any(map(has_column_names, [np.ones(2), [1], pd.Series([1]), tf.ones(2)]))


@pytest.mark.parametrize("Y", [FRAME.assign(c="x"), FRAME.to_dict("list"), dict(FRAME.items())])
def test_names_match_in_any_order(Y):
    assert values(Y, ["b", "a"]) == [("b", [3, 4]), ("a", [1, 2])]


@pytest.mark.parametrize("convert", [np.array, tf.constant, pd.DataFrame, list])
def test_tables_without_names_go_by_position(convert):
    assert values(convert([[1, 3], [2, 4]]), ["b", "a"]) == [("b", [1, 2]), ("a", [3, 4])]


def test_names_can_be_ignored():
    assert values(FRAME, ["b", "a"], by_name=False) == [("b", [1, 2]), ("a", [3, 4])]


def test_default_names():
    assert list(output_columns(FRAME, None, True)) == ["a", "b"]
    assert list(output_columns(np.ones((3, 2)), None, True)) == ["y0", "y1"]
    assert values([1, 2], None) == [("y0", [1, 2])]


def test_a_list_keeps_its_numbers_and_its_text():
    assert values([[1.5, "01"], [2, "no"]], None) == [("y0", [1.5, 2]), ("y1", ["01", "no"])]


def test_a_mapping_keeps_categories():
    grade = pd.Categorical(["low", "low"], ["low", "high"], ordered=True)
    columns = output_columns({"grade": grade, "a": pd.Series([1, 2], [7, 7])}, None, True)
    assert columns["grade"].dtype == grade.dtype
    assert columns["grade"].tolist() == ["low", "low"]


@pytest.mark.parametrize("data", [[1, 2], [1.0, 2.0], [True, False], ["a", "b"]])
def test_masked_cells_are_missing(data):
    (column,) = output_columns(np.ma.array(data, mask=[False, True]), None, True).values()
    assert column[0] == data[0]
    assert pd.isna(column[1])


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        (FRAME[["a"]], "no column 'b'"),
        (FRAME[["a", "b", "b"]], "more than one column named 'b'"),
        (np.ones((5, 3)), "has 3 column.*2 are expected"),
        ({"a": [1], "b": [1, 2]}, r"Y\['a'\] has 1 rows and Y\['b'\] has 2"),
        ({"a": FRAME["a"], "b": FRAME["b"][::-1]}, "different indexes"),
        ({"a": FRAME, "b": [1, 2]}, "must be one column"),
    ],
)
def test_mismatches_are_refused(Y, message):
    with pytest.raises(ValueError, match=message):
        output_columns(Y, ["a", "b"], True)
