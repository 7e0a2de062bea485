"""Reads the columns of Y that say which values are censored."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from .columns import first_bad
from .contents import as_numbers

# Names that usually mark the values which are exact, and so the opposite of a flag.
_EVENT = re.compile(
    r"(is_?|has_?)?(event|status|dead|death|died|fail(ed|ure)?|observed|detected)s?"
)


class Flagged(Protocol):
    """An output, with the side of the limit that each of its flags marks."""

    @property
    def censoring_flags(self) -> Mapping[str, int]: ...

    @property
    def censoring_columns(self) -> Sequence[str]: ...


def flag_names(outputs: Iterable[Flagged]) -> list[str]:
    """The flags and times, each once, in the order in which they follow the outputs in Y."""
    return list(dict.fromkeys(name for output in outputs for name in output.censoring_columns))


def encode_flag(column: pd.Series, needed: np.ndarray) -> np.ndarray:
    """Zeros and ones on the rows that need a flag, and NaN on the others."""
    values, present = as_numbers(column), column.notna().to_numpy()
    if (wrong := present & ~np.isin(values, (0, 1))).any():
        raise ValueError(
            f"The censoring flag {column.name!r} holds {first_bad(column, wrong)}, so it is "
            "unclear which rows are censored. Make it true or 1 on those and false or 0 on the "
            "others, as in table['status'] == 1."
        )
    if (absent := needed & ~present).any():
        raise ValueError(
            f"The censoring flag {column.name!r} holds {first_bad(column, absent)}, where a value "
            "was observed, so it is unclear whether that is exact. Fill in the flag, or set the "
            "value to NaN."
        )
    return np.where(needed, values, np.nan)


def since_warnings(column: pd.Series, output: str, seen: np.ndarray) -> Iterator[str]:
    if count := np.sum(column.notna().to_numpy() & ~seen):
        yield (
            f"{output!r} is missing on {count:,} row(s) that have {column.name!r}, so those say "
            "nothing about it. If the event had not happened by then, put that time in as their "
            "value, and mark them with right=."
        )


def flag_warnings(
    column: pd.Series, flag: str, side: int, output: str, seen: np.ndarray
) -> Iterator[str]:
    """:param seen: the rows on which the output has a value."""
    marked, limit = as_numbers(column) == 1, "at least" if side > 0 else "at most"
    if seen.any() and marked[seen].all():
        yield (
            f"Every value of {output!r} is censored, so nothing bounds it on one side. "
            f"{flag!r} should be true only where the value is a limit."
        )
    if marked.any() and seen.any() and not marked[seen].any():
        yield (
            f"{output!r} is missing wherever {flag!r} is true, so those rows say nothing about it. "
            "Put the limit there as their value."
        )
    if _EVENT.fullmatch(flag.casefold()):
        yield (
            f'The flag {flag!r} must be true where {output!r} is censored, and means "{limit} this '
            'much". Its name suggests the opposite. If so, negate it. If not, give it a name such '
            'as "censored".'
        )
