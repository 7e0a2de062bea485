"""Turning a column as the user holds it into floats, and finding its class labels."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..tables.contents import as_days, as_numbers, is_number, non_numbers
from ..tables.data_checks import name_spellings
from .arrays import Array

Labels = tuple[Any, ...]


def parse_classes(classes: int | Iterable[Any], owner: str) -> tuple[int, Labels | None]:
    """The number of classes and their labels, from either of the two."""
    if isinstance(classes, Integral):
        count, labels = int(classes), None
    elif isinstance(classes, Iterable) and not isinstance(classes, str | set | frozenset):
        labels = tuple(_plain(label) for label in classes)
        count = len(labels)
        if len(set(labels)) < count or any(pd.isna(label) for label in labels):
            raise ValueError(f"{owner} needs distinct labels, none missing, but got {labels}.")
    else:
        raise ValueError(f"{owner} takes a count or a list of labels, but got {classes!r}.")
    if count < 2:
        raise ValueError(f"{owner} needs at least two classes, but got {classes!r}.")
    return count, labels


def class_codes(count: int, labels: Labels | None) -> Array:
    """The float that stands for each class: a numeric label itself, or else its position."""
    if labels is not None and _all_numbers(labels):
        return np.array(labels, dtype=float)
    return np.arange(count, dtype=float)


def encode_numbers(series: pd.Series, remedy: str) -> Array:
    """Floats, with NaN where a value is missing. Durations are in days, as they are in X."""
    if series.dtype.kind == "m":
        return as_days(series)
    if (wrong := non_numbers(series)).any():
        raise ValueError(f"{_cell(series, wrong)}, but a number was expected. {remedy}")
    return as_numbers(series)


def encode_labels(series: pd.Series, labels: Labels) -> Array:
    """The code of each value's class, with NaN where a value is missing."""
    codes = class_codes(len(labels), labels)
    known = dict(zip(labels, codes, strict=True))
    # Codes pass through, unless they could be mistaken for some of the labels.
    if series.dtype.kind == "f" or not any(is_number(label) for label in labels):
        known.update(zip(codes, codes, strict=True))
    if series.dtype.kind == "f" and series.dtype.itemsize == 4:
        known.update(zip(codes.astype(np.float32).tolist(), codes, strict=True))
    positions, values = pd.factorize(series)
    for position, value in enumerate(values):
        if _plain(value) not in known:
            raise ValueError(
                f"{_cell(series, positions == position)}, which is not among the "
                f"labels {list(labels)}. Correct it, mark it as missing, or add it to the labels."
                + name_spellings([*labels, value])
            )
    return np.array([*(known[_plain(value)] for value in values), np.nan])[positions]


def find_labels(series: pd.Series, count: int, ordered: bool) -> Labels | None:
    """The `count` labels of a text or category column, or None if it holds codes already."""
    used = [_plain(value) for value in series.dropna().unique()]
    is_category = isinstance(series.dtype, pd.CategoricalDtype)
    has_order = is_category and series.cat.ordered
    if is_category:
        levels = [_plain(level) for level in series.cat.categories]
        if _all_numbers(levels) and not has_order:
            levels.sort()
        if levels == sorted(set(levels) & set(range(count))):
            return None
    elif _all_numbers(used):
        return None
    else:
        levels = sorted(used, key=lambda label: (str(label).lower(), str(label)))

    if len(used) > count:
        # The rarest label is the likeliest to be the stray one.
        rarest = min(reversed(used), key=series.value_counts().get)
        raise ValueError(
            f"{_cell(series, series.isin([rarest]))}, which makes more than the {count} classes "
            f"expected: the column has {len(used)}. Correct it, set it to NaN, or use "
            f"Categorical({len(used)}).{name_spellings(used)}"
        )
    if ordered and not has_order and not _all_numbers(levels):
        raise ValueError(
            f"the order of the labels {levels} is not known, and an Ordinal depends on it. "
            "List them from lowest to highest, as in Ordinal(['low', 'high']), or make the "
            "column an ordered pandas Categorical."
        )
    surplus = [level for level in levels if level not in used][count - len(used) :]
    levels = [level for level in levels if level not in surplus]
    if len(levels) < count and (ordered or _all_numbers(levels)):
        raise ValueError(
            f"the column has the {len(levels)} levels {levels}, but {count} were expected, and "
            "the others cannot be guessed. Give the likelihood the full list of labels."
        )
    unseen = [f"<unseen {i + 1}>" for i in range(count - len(levels))]
    if count == 2 and unseen and str(levels[0]).lower() in ("yes", "y", "true", "t"):
        return (*unseen, *levels)
    return (*levels, *unseen)


def is_unseen(label: Any) -> bool:
    """Whether `find_labels` made it up, for a class that had no rows."""
    return isinstance(label, str) and label.startswith("<unseen ")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _all_numbers(values: Iterable[Any]) -> bool:
    return all(is_number(value) for value in values)


def _cell(series: pd.Series, wrong: Any) -> str:
    row = int(np.argmax(np.asarray(wrong)))
    index = _plain(series.index[row])
    where = f"row {row}" if str(index) == str(row) else f"row {row} (index {index})"
    return f"{where} has the value {_plain(series.iloc[row])!r}"
