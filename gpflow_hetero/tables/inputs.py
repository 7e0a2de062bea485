"""The schema of a model's inputs, which encodes every later X as it did the first."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import tensorflow as tf

from ..storage import FLAG, OPTIONAL, saved
from ..warning import DataWarning, warn
from .clocks import ends_of_months, zone_of
from .columns import (
    bare_values,
    default_names,
    first_bad,
    has_column_names,
    is_array_like,
    listed_names,
    own_columns,
    pick_columns,
    quote,
    require_width,
)
from .contents import as_days, as_numbers, content_of, is_missing, is_number, labels_of, non_numbers
from .data_checks import lookalike, name_spellings
from .longitudes import east_of, western_edge
from .wild import blanked

# In a module, and so in an ensemble, this label stands for any that the module keeps back.
WITHHELD = "(withheld)"


class Encoded(np.ndarray):
    """An array that is known to hold codes, and not labels that happen to be numbers."""


@saved(
    name=str,
    kind=str,
    labels=tuple,
    zoned=FLAG,
    group=FLAG,
    ignored=FLAG,
    west=OPTIONAL,
    flags=str | None,
    series=FLAG,
    stamps=str | None,
)
@dataclass(frozen=True)
class InputColumn:
    """One column of X.

    A "number" is used as it is, with bools as 0 and 1 and durations in days. A "datetime" becomes
    days since 1970 in UTC. A "category" becomes the position of its value in `labels`.

    :ivar zoned: whether its times had a zone.
    :ivar group: whether it says which group a row is in. Its unknown labels get negative codes.
    :ivar ignored: whether it only numbers the rows, and so is read as zero.
    :ivar west: for a longitude whose seam has been moved, the least value.
    :ivar flags: if the user does not give this column, the one whose gaps it marks.
    :ivar series: whether it names the series of a panel. An unknown label is then a new series.
    :ivar stamps: "start" or "end", if every date was at that end of its month.
    """

    name: str
    kind: Literal["number", "datetime", "category"] = "number"
    labels: tuple[Any, ...] = ()
    zoned: bool = field(default=False, compare=False)
    group: bool = False
    ignored: bool = False
    west: float | None = None
    flags: str | None = None
    series: bool = field(default=False, compare=False)
    stamps: str | None = field(default=None, compare=False)

    def encode(self, values: Any) -> np.ndarray:
        """Some values that a user named, such as labels or dates."""
        series = pd.Series(listed_names(values))
        if self.kind == "datetime" and content_of(series, input_title(self.name)) == "text":
            series = pd.to_datetime(series, format="ISO8601")
        return self.adjusted(_encode(self, series, np.zeros(len(series), bool)))

    def adjusted(self, x: np.ndarray) -> np.ndarray:
        if self.ignored:
            return np.zeros_like(x)
        return x if self.west is None else east_of(x, self.west)

    def decode(self, values: np.ndarray) -> pd.Index:
        """Encoded values, as they were given."""
        if self.kind == "category":
            return pd.Index([self.labels[int(code)] for code in values], name=self.name)
        if self.kind == "datetime":
            times = pd.to_datetime(values, unit="D", utc=self.zoned)
            return times.round("ms").rename(self.name)
        whole = np.array_equal(values, np.round(values))
        return pd.Index(values.astype(np.int64) if whole else values, name=self.name)


@saved(columns=[InputColumn], named=FLAG)
@dataclass(frozen=True)
class InputSchema:
    """The columns of X, in the order that kernels see them.

    If `named`, the names are the user's own, and tables that have names are matched by them.
    """

    columns: tuple[InputColumn, ...]
    named: bool

    @classmethod
    def from_data(cls, X: Any, labelled: Collection[str] = ()) -> "InputSchema":
        """Takes the names, kinds and labels from X. `encode` checks its values.

        :param labelled: columns whose text is labels, even if it looks like numbers or dates.
        """
        columns = own_columns(X, "X")
        for name in (name for name in labelled if name in columns):
            if content_of(columns[name], input_title(name)) == "text":
                columns[name] = columns[name].astype("category")
        described = tuple(_describe(name, values, columns) for name, values in columns.items())
        return cls(described, named=has_column_names(X))

    @classmethod
    def unnamed(cls, width: int) -> "InputSchema":
        """A schema of `width` numbers, called "x0", "x1", ..."""
        return cls(tuple(InputColumn(name) for name in default_names("X", width)), named=False)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def given(self) -> "InputSchema":
        """Without the flags of gaps, which come last."""
        return replace(self, columns=tuple(c for c in self.columns if c.flags is None))

    @property
    def flagged_positions(self) -> list[int]:
        """The column whose gaps each flag marks."""
        return [self.names.index(c.flags) for c in self.columns if c.flags is not None]

    @property
    def category_positions(self) -> tuple[int, ...]:
        return tuple(d for d, column in enumerate(self.columns) if column.kind == "category")

    @property
    def has_numbers_for_labels(self) -> bool:
        return any(c.labels and all(map(is_number, c.labels)) for c in self.columns)

    @property
    def label_counts(self) -> list[int]:
        """The number of each column's labels. It is zero for numbers, and for groups."""
        return [0 if column.group else len(column.labels) for column in self.columns]

    @property
    def group_positions(self) -> tuple[int, ...]:
        return tuple(d for d, column in enumerate(self.columns) if column.group)

    def anonymous(self, X: np.ndarray) -> np.ndarray:
        """Encoded rows, with zero for the label of every group."""
        return np.where(np.isin(np.arange(X.shape[1]), self.group_positions), 0, X)

    def replacing(self, positions: Collection[int], **fields: Any) -> "InputSchema":
        columns = (
            replace(c, **fields) if d in positions else c for d, c in enumerate(self.columns)
        )
        return replace(self, columns=tuple(columns))

    def closed(self) -> "InputSchema":
        """For a stream, which could not learn a new series whose label is not a group's."""
        return self.replacing(range(len(self.columns)), series=False)

    def flagging(self, names: Iterable[str]) -> "InputSchema":
        flags = (InputColumn(flag_name(name), flags=name) for name in names)
        return replace(self, columns=(*self.columns, *flags))

    def adjusted(self, X: np.ndarray) -> np.ndarray:
        """Move the longitudes of rows [..., D] about their seam, and clear what is ignored."""
        for d, column in enumerate(self.columns):
            if column.ignored or column.west is not None:
                X[..., d] = column.adjusted(X[..., d])
        return X

    def admitting(self, X: Any) -> "InputSchema":
        """With any new labels that a table has in the columns of groups."""
        growing = [d for d in self.group_positions if d in self.category_positions]
        if not growing or (is_array_like(X) and bare_values(X, "X").dtype.kind in "iuf"):
            return self
        given, columns = pick_columns(X, self.given.names, self.named, "X"), list(self.columns)
        for d in growing:
            values, title = given[self.names[d]], input_title(self.names[d])
            new = values[_encode_labels(values, columns[d], title) < 0].unique().tolist()
            columns[d] = replace(columns[d], labels=(*columns[d].labels, *new))
        return replace(self, columns=tuple(columns))

    def positions(self, given: Iterable[Any], title: str) -> tuple[int, ...]:
        """The columns that the argument `title` gives, by name or position."""
        found = []
        for name in given:
            if str(name) in self.names:
                found.append(self.names.index(str(name)))
            elif type(name) is not bool and name in range(len(self.names)):
                found.append(int(name))
            else:
                raise ValueError(
                    f"{title} names {name!r}, which is not a column of X. Those are "
                    f"{quote(self.names)}."
                )
        return tuple(dict.fromkeys(found))

    def encode(
        self,
        X: Any,
        unobserved: Any = False,
        gaps: Collection[int] = (),
        wild: Mapping[str, np.ndarray] = {},
    ) -> np.ndarray:
        """X as a new array of floats, [N, D].

        A numeric array or tensor holds days for datetimes and codes for categories, and may have
        the flags of gaps already. So encoding twice gives the same result as encoding once.

        :param unobserved: [N], the rows that observe no output. Those whose inputs are all missing
            too get the inputs of another row, so that they are valid and add nothing.
        :param gaps: the columns that may have missing values, which become NaN.
        :param wild: the values that become NaN too, by column.
        """
        given, is_coded = self.given, isinstance(X, Encoded) or tf.is_tensor(X)
        if is_array_like(X):
            X = bare_values(X, "X")
        if isinstance(X, np.ndarray) and X.dtype.kind in "iuf":
            are_flags = np.isin(np.nan_to_num(X[:, len(given.columns) :]), (0, 1)).all()
            if X.shape[1] != len(self.columns) or not are_flags:
                require_width(X.shape, given.names, "X")
            encoded = np.pad(X.astype(np.float64), ((0, 0), (0, len(self.columns) - X.shape[1])))
            empty = unobserved & np.isnan(X).all(axis=1)
            for d in () if is_coded else self.category_positions:
                encoded[:, d] = _as_codes(encoded[:, d], self.columns[d])
            self._check_encoded(encoded, empty, gaps)
        else:
            columns = pick_columns(X, given.names, self.named, "X")
            empty = np.full(len(columns[given.names[0]]), unobserved)
            if empty.any():
                empty &= np.all(list(map(is_missing, columns.values())), axis=0)
            encoded = np.zeros((len(empty), len(self.columns)))
            for d, column in enumerate(given.columns):
                encoded[:, d] = _encode(column, columns[column.name], empty | (d in gaps))
        blanked(self.adjusted(encoded), self.names, wild)
        flags = encoded[:, len(given.columns) :]
        flags[np.isnan(encoded[:, self.flagged_positions])] = 1.0
        encoded[empty] = 0.0 if empty.all() else encoded[empty.argmin()]
        return encoded

    def _check_encoded(self, X: np.ndarray, empty: np.ndarray, gaps: Collection[int]) -> None:
        if not np.isfinite(X).all():
            # The slow path raises the error that names the column and the row.
            for d, name in enumerate(self.names):
                _encode(InputColumn(name), pd.Series(X[:, d]), empty | (d in gaps))
        for d in self.category_positions:
            column = self.columns[d]
            bad = ~(np.isnan(X[:, d]) | np.isin(X[:, d], np.arange(len(column.labels))))
            bad &= ~((column.group or column.series) & (X[:, d] < 0))
            if bad.any() and not (column.group and WITHHELD in column.labels):
                raise ValueError(
                    f"{input_title(column.name)} has {first_bad(pd.Series(X[:, d]), bad)}. In a "
                    f"numeric array it must hold the codes 0 to {len(column.labels) - 1}, which "
                    f"stand for {quote(column.labels)}. Pass a DataFrame to use the labels."
                )


def flag_name(name: str) -> str:
    return f"{name} is missing"


def input_title(name: str) -> str:
    """How messages name an input."""
    return f"Column {name!r} of X"


def _describe(name: str, values: pd.Series, names: Collection[str]) -> InputColumn:
    content = content_of(values, input_title(name))
    if content in ("text", "category"):
        return InputColumn(name, "category", labels_of(values, input_title(name)))
    if content == "datetime":
        ends = ends_of_months(values)
        stamps = ends.pop() if len(ends) == 1 and values.nunique() > 2 else None
        return InputColumn(name, "datetime", zoned=zone_of(values) is not None, stamps=stamps)
    return InputColumn(name, west=western_edge(name, as_numbers(values), names))


def _as_codes(x: np.ndarray, column: InputColumn) -> np.ndarray:
    """A column of an array, which may hold the codes or else labels that are numbers."""
    values, labels = x[~np.isnan(x)], column.labels
    if not (all(map(is_number, labels)) and np.isin(values, labels).all()):
        return x
    codes = np.where(np.isnan(x), np.nan, pd.Index(labels, float).get_indexer(x))
    if np.isin(values, range(len(labels))).all() and not np.array_equal(codes, x, equal_nan=True):
        raise ValueError(
            f"{input_title(column.name)} has the labels {quote(column.labels)}, so it is unclear "
            "whether an array holds those or their positions. Pass a DataFrame, or the result of "
            "model.encode."
        )
    return codes


def _encode(column: InputColumn, values: pd.Series, may_lack: np.ndarray) -> np.ndarray:
    missing, title = is_missing(values), input_title(column.name)
    if (refused := missing & ~may_lack).any():
        raise ValueError(
            f"{title} has a missing value: {first_bad(values, refused)}. Drop such rows or fill "
            "them in. An input that a likelihood reads, such as an exposure, must be complete, and "
            "so must those of GPflow's own models."
        )
    if missing.all():
        return np.full(len(values), np.nan)
    if column.kind == "category":
        return _encode_labels(values, column, title)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if column.kind == "datetime":
        return _encode_datetimes(values, column, title)
    return _encode_numbers(values, title)


def _encode_labels(values: pd.Series, column: InputColumn, title: str) -> np.ndarray:
    labels = column.labels
    code_of = {label: code for code, label in enumerate(labels)}
    positions, distinct = pd.factorize(values)
    codes = [code_of.get(label, -1 - number) for number, label in enumerate(distinct)]
    codes = np.array([*codes, np.nan])[positions]
    if (unknown := codes < 0).any() and WITHHELD in code_of and not column.group:
        warn(
            f"{title} has the label {first_bad(values, unknown)}, which no module lists. It is "
            "taken for one that had too few rows or people to be named.",
            DataWarning,
        )
        return np.where(unknown, code_of[WITHHELD], codes)
    if unknown.any() and not (column.group or column.series):
        raise ValueError(
            f"{title} has the unknown label {first_bad(values, unknown)}. The model knows "
            f"{quote(labels)}. Correct or drop such rows, or build the model from a category "
            "column that lists every label. If these are ids, name the column in groups=."
            f"{name_spellings([*labels, values[unknown].iloc[0]])}"
        )
    if unknown.any() and (pair := lookalike(labels, values[unknown].unique())):
        warn(
            f"{title} has the label {pair[0]!r}, which is taken for a new group, but the model "
            f"knows {pair[1]!r}. If they are the same, give them the same type and spelling.",
            DataWarning,
        )
    return codes


def _encode_datetimes(values: pd.Series, column: InputColumn, title: str) -> np.ndarray:
    if content_of(values, title) != "datetime":
        times = pd.to_datetime(values.astype(str), errors="coerce", format="mixed", utc=True)
        raise ValueError(
            f"{title} must hold datetimes, as it did when the model was built, but it has "
            f"{_likeliest_stray(values, times.isna())}. Convert it with pd.to_datetime."
        )
    zone = zone_of(values)
    if column.zoned != (zone is not None) and str(zone) != "UTC":
        now, then = ("no", "one") if column.zoned else ("a", "none")
        raise ValueError(
            f"{title} has {now} time zone, but had {then} when the model was built, so it is "
            "unclear what moments it means. Set or drop the zone with .dt.tz_localize."
        )
    if column.stamps and (others := ends_of_months(values) - {column.stamps}):
        given = others.pop()
        moved = "- pd.offsets.MonthBegin()" if given == "end" else "+ pd.offsets.MonthEnd()"
        raise ValueError(
            f"{title} has dates at the {given} of each month, but the model learnt from dates "
            f"at the {column.stamps}. So each would be taken for the month next to its own. Date "
            f"them alike. For monthly rows that is: column {moved}"
        )
    return as_days(values)


def _encode_numbers(values: pd.Series, title: str) -> np.ndarray:
    content = content_of(values, title)
    if content == "timedelta":
        return as_days(values)
    if content not in ("number", "bool"):
        raise ValueError(
            f"{title} must hold numbers, but it has the {content} value "
            f"{_likeliest_stray(values, non_numbers(values))}. Convert it to the units that the "
            "model was built with, or build the model from a column of this type with from_data."
        )
    encoded = as_numbers(values)
    if (bad := np.isinf(encoded)).any():
        raise ValueError(
            f"{title} has {first_bad(values, bad)}, but inputs must be finite. "
            "Drop such rows or replace the infinite values."
        )
    return encoded


def _likeliest_stray(values: pd.Series, unreadable: Any) -> str:
    """One cell that cannot be read makes a whole column text, so it is the one to quote."""
    stray = values.notna() & unreadable
    return first_bad(values, stray if stray.any() else values.notna())
