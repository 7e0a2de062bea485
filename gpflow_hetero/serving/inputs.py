"""`InputSchema.encode` as a graph."""

import keyword
import re
from collections import Counter
from collections.abc import Mapping

import gpflow
import numpy as np
import tensorflow as tf

from ..core.tensors import checked
from ..core.view import SparseGP
from ..tables import InputColumn
from ..tables.columns import quote
from ..tables.inputs import WITHHELD, input_title
from ..tables.longitudes import east_of

_SECONDS_IN_A_DAY = 86_400


class InputEncoder:
    """:ivar specs: those of the columns that it reads, by name.
    :ivar tables: the codes of their labels, which a SavedModel must hold.
    """

    def __init__(self, gp: SparseGP) -> None:
        self._schema, self._wild, self._gaps = gp.schema, gp.wild.inputs, gp.inputs_with_gaps()
        self._amounts = {d for output in gp.outputs for d in output.amount_columns}
        read = [column for column in gp.schema.given.columns if not column.ignored]
        self.tables = {each.name: _table_of(each) for each in read if each.kind == "category"}
        self.specs = {
            name: tf.TensorSpec([None], tf.string if name in self.tables else tf.float64, key)
            for name, key in _keys([column.name for column in read]).items()
        }

    def __call__(self, given: Mapping[str, tf.Tensor]) -> tf.Tensor:
        found = {}
        for d, column in enumerate(self._schema.given.columns):
            name = column.name
            if name in given:
                x = (self._codes if name in self.tables else self._numbers)(column, given[name])
                if d not in self._gaps:
                    problem = f"{input_title(name)} must be complete, and finite."
                    x = checked(x, ~tf.math.is_finite(x), problem)
                if d in self._amounts:
                    x = checked(x, x < 0, f"{input_title(name)} must be zero or more.")
                found[name] = x
        zeros = tf.zeros_like(next(iter(found.values())))
        for column in self._schema.columns:
            if column.flags is not None:
                found[column.name] = tf.cast(tf.math.is_nan(found[column.flags]), tf.float64)
        X = tf.stack([found.get(name, zeros) for name in self._schema.names], 1)
        return tf.cast(X, gpflow.default_float())

    def _codes(self, column: InputColumn, labels: tf.Tensor) -> tf.Tensor:
        codes = self.tables[column.name].lookup(labels)
        if not (column.group or column.series):
            problem = f"{input_title(column.name)} has a label that the model does not know."
            codes = checked(codes, codes < 0, problem)
        return codes

    def _numbers(self, column: InputColumn, x: tf.Tensor) -> tf.Tensor:
        x = checked(x, tf.math.is_inf(x), f"{input_title(column.name)} has an infinite value.")
        x = x / _SECONDS_IN_A_DAY if column.kind == "datetime" else x
        x = x if column.west is None else east_of(x, column.west, tf.where)
        wild = np.asarray(self._wild.get(column.name, ()), float)
        # Days that come from seconds are rounded twice, and otherwise than a table's are.
        is_wild = tf.abs(x[:, None] - wild) <= 2 * np.spacing(np.abs(wild))
        return tf.where(tf.reduce_any(is_wild, 1), np.float64(np.nan), x)


def _keys(names: list[str]) -> dict[str, str]:
    """What a signature calls each column. TensorFlow ignores case."""
    keys = {name: _identifier(name) for name in names}
    counts = Counter(key.lower() for key in keys.values())
    if alike := [name for name, key in keys.items() if counts[key.lower()] > 1]:
        raise ValueError(
            f"The inputs {quote(alike)} would share a name in a SavedModel, which keeps only the "
            "letters A to Z, digits and underscores. Rename them, and build the model again."
        )
    return keys


def _identifier(name: str) -> str:
    """TensorFlow passes a signature's inputs as the keyword arguments of a method."""
    key = re.sub(r"\W", "_", name, flags=re.A)
    return key if key[:1].isalpha() and not keyword.iskeyword(key) and key != "self" else f"x{key}"


def _table_of(column: InputColumn) -> tf.lookup.StaticHashTable:
    texts = list(map(str, column.labels))
    if len(set(texts)) < len(texts):
        raise ValueError(f"{input_title(column.name)} has two labels that are the same as text.")
    codes = {"": np.nan} | {text: float(code) for code, text in enumerate(texts)}
    unknown = -1.0 if column.group else codes.get(WITHHELD, -1.0)
    pairs = tf.lookup.KeyValueTensorInitializer(list(codes), np.array(list(codes.values())))
    return tf.lookup.StaticHashTable(pairs, unknown)
