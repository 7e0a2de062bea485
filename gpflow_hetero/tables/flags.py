"""Reads the columns of Y that say which values are censored."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np
import pandas as pd

from .columns import first_bad
from .contents import as_numbers


class Flagged(Protocol):
    """An output, with the side of the limit that each of its flags marks."""

    @property
    def censoring_flags(self) -> Mapping[str, int]: ...


def flag_names(outputs: Iterable[Flagged]) -> list[str]:
    """The flags, each once, in the order in which they follow the outputs in an encoded Y."""
    return list(dict.fromkeys(name for output in outputs for name in output.censoring_flags))


def encode_flag(column: pd.Series, needed: np.ndarray) -> np.ndarray:
    """Zeros and ones on the rows that need a flag, and NaN on the others."""
    values, present = as_numbers(column), column.notna().to_numpy()
    if (wrong := present & ~np.isin(values, (0, 1))).any():
        raise ValueError(
            f"The censoring flag {column.name!r} holds {first_bad(column, wrong)}, so it is "
            "unclear which rows are censored. Make it true or 1 on those and false or 0 on the "
            "others, as in table['status'] == 'alive'."
        )
    if (absent := needed & ~present).any():
        raise ValueError(
            f"The censoring flag {column.name!r} holds {first_bad(column, absent)}, where a value "
            "was observed, so it is unclear whether that is exact. Fill in the flag, or set the "
            "value to NaN."
        )
    return np.where(needed, values, np.nan)
