"""Checks for likely mistakes in a table. Each check yields the messages of its warnings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .columns import first_bad, quote
from .contents import as_numbers

# Fewer distinct values than this can be all different, or equal another column's, by chance.
_MANY = 10
_ROWS_TO_COMPARE = 1000
_MISSING_WORDS = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "-999", "-9999"}
_AMOUNT = re.compile(r"\s*[-+−]?\d[\d.,]*\s*[^\d.,]+")


def label_warnings(column: pd.Series, title: str) -> Iterator[str]:
    """Warnings about a column whose distinct values are taken for labels."""
    counts = column.value_counts(sort=False)
    labels = [label for label in counts.index[counts > 0] if isinstance(label, str)]
    is_text = len(labels) > 0 and not isinstance(column.dtype, pd.CategoricalDtype)
    amounts = [label for label in labels if _AMOUNT.fullmatch(label)]
    if is_identifier(column):
        yield (
            f"{title} is text whose values are nearly all distinct, {len(counts)} in "
            f"{counts.sum()} rows, such as {quote(labels[:3])}. That is no set of labels, yet each "
            "value is taken for one. Convert it with pd.to_datetime or pd.to_numeric if it holds "
            "dates or amounts, leave it out if it identifies rows, or use .astype('category') if "
            "these are labels."
        )
    elif is_text and len(amounts) >= max(_MANY, len(labels) / 2):
        yield (
            f"{title} is text that looks like amounts with a unit, such as {quote(amounts[:3])}, "
            "yet each is taken for a label. Convert it to numbers, or use .astype('category') if "
            "these are labels."
        )
    if spellings := name_spellings(labels):
        yield f"{title} has labels that count as different.{spellings}"
    # "Na" is sodium.
    if blanks := [label for label in labels if _folded(label) in _MISSING_WORDS and label != "Na"]:
        yield (
            f"{title} has {first_bad(column, column.isin(blanks))}, which is taken for a label. "
            "If it marks a missing value, replace it with NaN."
        )


def is_identifier(column: pd.Series) -> bool:
    """Whether a column is text, and a new row would most likely have a new value in it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    counts = column.value_counts(sort=False)
    # The share of rows that have a label of their own estimates that chance (Good, 1953).
    alone, is_text = int((counts == 1).sum()), any(isinstance(x, str) for x in counts.index)
    return bool(is_text and alone >= _MANY and 2 * alone > counts.sum())


def name_spellings(labels: Iterable[Any]) -> str:
    """Sentences to add to a message if some labels look like spellings of one, or else ""."""
    groups = defaultdict(list)
    for label in dict.fromkeys(str(label) for label in labels if isinstance(label, str)):
        groups[_folded(label)].append(label)
    named = [" and ".join(map(_spelt_out, group)) for group in groups.values() if len(group) > 1]
    if not named:
        return ""
    more = f"; and {len(named) - 5} more" if len(named) > 5 else ""
    return (
        f" These differ only in case, spaces, Unicode form or a final stop: "
        f"{'; '.join(named[:5])}{more}. If they mean the same, give them one spelling."
    )


def lookalike(known: Iterable[Any], new: Iterable[Any]) -> tuple[Any, Any] | None:
    """Any new label and known one that differ only in type, leading zeros or spelling."""

    def plain(label: Any) -> str:
        return _folded(str(label)).removesuffix(".0").lstrip("0")

    spellings = {plain(label): label for label in known}
    return next(((each, spellings[plain(each)]) for each in new if plain(each) in spellings), None)


def leak_warnings(
    inputs: Mapping[str, pd.Series], outputs: Mapping[str, pd.Series]
) -> Iterator[str]:
    """Warnings about outputs that are also inputs, under the same name or another."""
    heads = {name: as_numbers(x.iloc[:_ROWS_TO_COMPARE]) for name, x in inputs.items()}
    for output, y in outputs.items():
        head = as_numbers(y.iloc[:_ROWS_TO_COMPARE])
        varies = len(np.unique(head)) >= _MANY
        for name, x in inputs.items():
            if (varies and np.array_equal(heads[name], head, equal_nan=True)) or (
                name == output and x.set_axis(range(len(x))).equals(y.set_axis(range(len(y))))
            ):
                yield (
                    f"Output {output!r} is also the column {name!r} of X, so the model would "
                    "predict it from itself. Leave it out of X."
                )


def _folded(label: str) -> str:
    """`label` without case, spaces, invisible characters, a final stop or its Unicode form."""
    letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", label).casefold())
    visible = (c for c in letters if not c.isspace() and unicodedata.category(c) != "Cf")
    return "".join(visible).removesuffix(".")


def _spelt_out(label: str) -> str:
    """Escapes a decomposed accent, which would otherwise print just as the composed one does."""
    return repr(label) if unicodedata.is_normalized("NFC", label) else ascii(label)
