"""polars and Arrow tables are read as the pandas table of the same values is."""

import datetime as dt
import importlib
from decimal import Decimal
from zoneinfo import ZoneInfo

import gpflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import gpflow_hetero as gh
from gpflow_hetero import cpd
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.tables import InputSchema

NAN = np.nan
NEW_YEAR = 18262  # 1 January 2020, in days since 1970
TOKYO = ZoneInfo("Asia/Tokyo")
INPUTS = {
    "size": [3, 1, 2],
    "price": [Decimal("1.5"), Decimal("2.0"), Decimal("0.5")],
    "open": [True, False, True],
    "day": [dt.date(2020, 1, day) for day in (1, 2, 3)],
    "time": [dt.datetime(2020, 1, 1, hour, tzinfo=TOKYO) for hour in (9, 15, 21)],
    "wait": [dt.timedelta(hours=hours) for hours in (12, 24, 0)],
    "town": ["Vigo", "Lugo", "Vigo"],
}
ENCODED = np.transpose(
    [
        [3, 1, 2],
        [1.5, 2, 0.5],
        [1, 0, 1],
        np.add(NEW_YEAR, [0, 1, 2]),
        np.add(NEW_YEAR, [0, 0.25, 0.5]),
        [0.5, 1, 0],
        [1, 0, 1],
    ]
)
OUTPUTS = {"n": [1, None, 4], "sold": [None, True, False], "sky": ["sun", "fog", None]}


def arrow():
    return importlib.import_module("pyarrow")


FRAMES = {
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "arrow": lambda columns: arrow().table(columns),
    "arrow batch": lambda columns: arrow().record_batch(columns),
}
COLUMNS = {
    "polars series": lambda columns: {name: pl.Series(v) for name, v in columns.items()},
    "arrow arrays": lambda columns: {name: arrow().array(v) for name, v in columns.items()},
    "arrow in pandas": lambda c: arrow().table(c).to_pandas(types_mapper=pd.ArrowDtype),
}
any_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


@pytest.mark.parametrize("frame", (FRAMES | COLUMNS).values(), ids=FRAMES | COLUMNS)
def test_columns_are_read_by_name(frame):
    model = gh.HeterogeneousSVGP.from_data(frame(INPUTS), frame(OUTPUTS))
    assert (model.input_names, model.output_names) == (list(INPUTS), list(OUTPUTS))
    whole = frame(dict(reversed({**INPUTS, **OUTPUTS, "unused": [[1], [], [2, 3]]}.items())))
    X, Y = model.encode(whole, whole)
    assert_array_equal(X, ENCODED)
    assert_array_equal(Y, [[1, NAN, 1], [NAN, 1, 0], [4, 0, NAN]])
    gappy = model.encode(frame({**INPUTS, "day": [dt.date(2020, 1, 1), None, None]}))
    assert_array_equal(np.isnan(gappy).sum(axis=1), [0, 1, 1])
    with pytest.raises(ValueError, match="no column 'price'"):
        model.encode(frame({"size": [1]}))


def test_polars_categories():
    grade = pl.Series("grade", ["high", None, "low"], pl.Enum(["low", "mid", "high"]))
    other = pl.Series(["another column's label"], dtype=pl.Categorical)
    zone = pl.Series("zone", ["02", "01", "02"], other.dtype)
    model = gh.HeterogeneousSVGP.from_data(zone, grade)
    assert type(model.likelihood.outputs["grade"]) is lk.Ordinal
    assert_array_equal(np.hstack(model.encode(zone, grade)), [[1, 2], [0, NAN], [1, 0]])


def test_arrow_dictionaries_keep_their_levels():
    grades = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    table = arrow().Table.from_pandas(pd.DataFrame({"grade": grades}, ["a", "b"]))
    assert_array_equal(InputSchema.from_data(table).encode(table), [[2], [0]])


def test_other_names_are_refused():
    schema = InputSchema.from_data({"a": [1], "b": [2]})
    for columns in ({"a": [1], "c": [2]}, {"c": [2], "a": [1]}, np.eye(3, 2)):
        with pytest.raises(ValueError, match="no column .*'b'.*pass an array"):
            schema.encode(pl.DataFrame(columns))


def test_rows_pair_by_position_with_an_indexed_table():
    X, y = pl.DataFrame({"x": [1.0, 2.0]}), pd.Series([3.5, 4.5], [9, 7])
    assert_array_equal(gh.HeterogeneousSVGP.from_data(X, y).encode(X, y)[1], [[3.5], [4.5]])


def test_one_lazy_query_is_run_once():
    runs = []
    query = pl.LazyFrame({"x": [1.0, 2.0], "y": [3.5, 4.5]})
    model = gh.HeterogeneousSVGP.from_data(query.select("x"), query.select("y"))
    counted = query.map_batches(lambda frame: runs.append(1) or frame)
    model.encode(counted, counted)
    assert len(runs) == 1


@any_frame
def test_stacking(frame):
    first = frame({"a": [1], "b": [2]}), frame({"y": [5.0]})
    X, Y = gh.stack_outputs([first, (frame({"b": [4], "a": [3]}), frame({"z": [6.0]}))])
    assert X.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert list(Y) == ["y", "z"]
    assert_array_equal(Y, [[5, NAN], [NAN, 6]])


def test_a_stock_model_is_scored_on_polars(curve):
    X, y = curve
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), X[:5])
    frames = pl.LazyFrame({"x": X[:, 0]}), pl.Series("y", y[:, 0])
    assert gh.evaluate(model, frames).equals(gh.evaluate(model, curve))


@any_frame
def test_change_points(frame):
    assert cpd.detect(frame({"on": [True] * 30 + [None] + [False] * 30})).changepoints[0] in (
        30,
        31,
    )
    detector = cpd.Detector(cpd.Real())
    detector.extend(frame({"a": [1.0], "b": [2.0]}))
    with pytest.raises(ValueError, match="same order"):
        detector.extend(frame({"b": [2.0], "a": [1.0]}))
    chances = {"a": [1.0, 0.5], "b": [0.0, 0.5]}
    results = [cpd.detect_from_classes(make(chances)) for make in (frame, pd.DataFrame)]
    assert_array_equal(results[0].log_density, results[1].log_density)


@any_frame
def test_records_take_their_times_from_a_column(frame):
    times = [dt.datetime(2024, 1, day, 7, tzinfo=TOKYO) for day in (1, 2)]
    records = frame({"steps": [5, 8], "time": times})
    assert cpd.to_days(records, counts=["steps"]).values["steps"][:, 7].tolist() == [5, 8]
    detector = cpd.RoutineDetector.from_data(records, counts=["steps"], num_classes=1)
    assert detector.open_day == pd.Timestamp("2024-01-02", tz=TOKYO)
    with pytest.raises(ValueError, match="exactly one column of datetimes"):
        detector.update(frame({"steps": [5, 8], "start": times, "end": times}))
