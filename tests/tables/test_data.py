import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpflow_hetero import likelihoods as lk
from gpflow_hetero.tables import InputSchema, encode_data, require_observations

TABLE = pd.DataFrame(
    {
        "t": [0.0, 1.0, 2.0],
        "sky": ["sun", None, "rain"],
        "visits": pd.array([3, 0, None], dtype="Int64"),
        "open": [True, False, np.nan],
    },
    index=[10, 20, 30],
)


def encode(data):
    outputs = {
        "open": lk.Bernoulli(),
        "visits": lk.Poisson(),
        "sky": lk.Categorical(["rain", "sun"]),
    }
    return encode_data(data, InputSchema.from_data(TABLE["t"]), outputs, by_name=True)


def test_the_whole_frame_can_be_both_x_and_y():
    X, Y = encode((TABLE, TABLE))
    assert X.dtype == Y.dtype == np.float64
    assert_array_equal(X, [[0], [1], [2]])
    assert_array_equal(Y, [[1, 3, 1], [0, 0, np.nan], [np.nan, np.nan, 0]])


def test_encoding_twice_changes_nothing():
    once = encode((TABLE, TABLE))
    for first, second in zip(once, encode(once), strict=True):
        assert_array_equal(first, second)


def test_an_array_or_an_index_pairs_with_a_frame_by_position():
    for X in [np.arange(3), pd.Index([5, 6, 7])]:
        assert_array_equal(encode((X, TABLE))[1], encode((TABLE, TABLE))[1])


def test_no_rows_can_be_encoded():
    X, Y = encode((TABLE.iloc[:0], TABLE.iloc[:0]))
    assert (X.shape, Y.shape) == ((0, 1), (0, 3))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 3)), "pair.*ndarray"),
        ((TABLE, TABLE, TABLE), "pair.*3 item"),
        ((TABLE.iloc[:2], TABLE), "X has 2 rows and Y has 3"),
        ((TABLE, TABLE.iloc[[0, 2, 1]]), r"indexes, first at row 1 \(20 against 30\).*reset_index"),
        ((TABLE, TABLE.assign(visits=[1, -1, 2])), "Output 'visits'.*row 1"),
        ((TABLE, TABLE.assign(visits=[1, 1, np.inf])), "Output 'visits'.*row 2"),
        ((TABLE, TABLE.assign(sky="fog")), "Output 'sky'.*fog"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        encode(data)


def test_every_output_must_be_observed():
    require_observations(np.array([[1, np.nan], [np.nan, 0]]), ["a", "b"])
    with pytest.raises(ValueError, match="'b' is never observed"):
        require_observations(np.array([[1, np.nan]]), ["a", "b"])
    with pytest.raises(ValueError, match="no rows"):
        require_observations(np.empty((0, 2)), ["a", "b"])
