"""A saved period does not depend on the version of pandas."""

import pandas as pd
import pytest

from gpflow_hetero.storage.labels import CODECS

PERIOD = CODECS["pd.Period"]


@pytest.mark.parametrize(
    ("old", "portable", "start"),
    [
        ("A-DEC", "Y-DEC", "1973-01-01"),
        ("2A-AUG", "2Y-AUG", "1972-09-01"),
        ("Q-SEP", "Q-SEP", "1970-07-01"),
        ("M", "M", "1970-04-01"),
        ("W-SAT", "W-SAT", "1970-01-18"),
        ("D", "D", "1970-01-04"),
        ("H", "h", "1970-01-01 03:00"),
        ("15T", "15min", "1970-01-01 00:03"),
        ("S", "s", "1970-01-01 00:00:03"),
        ("L", "ms", "1970-01-01 00:00:00.003"),
        ("U", "us", "1970-01-01 00:00:00.000003"),
        ("N", "ns", "1970-01-01 00:00:00.000000003"),
    ],
)
def test_the_names_of_every_pandas_are_read(old, portable, start):
    period = PERIOD.join(3, old)
    assert period.start_time == pd.Timestamp(start)
    assert PERIOD.split(period) == (3, portable)
    assert PERIOD.join(3, portable) == period
