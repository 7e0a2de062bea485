"""One proposal of likelihoods for several partitions, each of which `from_data` sees alone."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar

import numpy as np
import pandas as pd

from ..likelihoods import OutputLikelihood
from .proposal import propose_likelihoods

Columns = Mapping[str, pd.Series]

_SAMPLE, _DISTINCT = 1000, 100
_agreed: ContextVar[Mapping[str, OutputLikelihood] | None] = ContextVar("agreed", default=None)


class ProposalNeeded(BaseException):
    """Stops a caller's builder, whose own `except Exception` must not catch it.

    :ivar samples: enough of each column to propose from.
    """

    def __init__(self, samples: Columns) -> None:
        super().__init__(samples)
        self.samples = samples


@contextlib.contextmanager
def agreeing_on(likelihoods: Mapping[str, OutputLikelihood]) -> Iterator[None]:
    """Inside, these stand in for proposals, and the want of any other raises `ProposalNeeded`."""
    token = _agreed.set(likelihoods)
    try:
        yield
    finally:
        _agreed.reset(token)


def proposed(columns: Columns) -> dict[str, OutputLikelihood]:
    agreed = _agreed.get()
    if agreed is None:
        return propose_likelihoods(columns)
    if columns.keys() - agreed.keys():
        raise ProposalNeeded({name: _sample(column) for name, column in columns.items()})
    return {name: agreed[name] for name in columns}


def propose_for_all(samples: Iterable[Columns]) -> dict[str, OutputLikelihood]:
    by_name = defaultdict(list)
    for columns in samples:
        for name, column in columns.items():
            by_name[name].append(column)
    return propose_likelihoods({name: _joined(parts) for name, parts in by_name.items()})


def _sample(column: pd.Series) -> pd.Series:
    """Values at random, with the rare ones that decide a support: labels, ends and fractions."""
    column = column.dropna().reset_index(drop=True)
    rows = [np.random.default_rng(0).permutation(len(column))[:_SAMPLE]]
    rows.append(np.flatnonzero(~column.duplicated())[:_DISTINCT])
    if column.dtype.kind in "iuf" and len(column):
        values = column.to_numpy(float)
        rows.append(np.array([values.argmin(), values.argmax(), np.argmax(values % 1)]))
    return column[np.unique(np.concatenate(rows))]


def _joined(parts: list[pd.Series]) -> pd.Series:
    parts = [part for part in parts if len(part)] or parts
    joined = pd.concat(parts, ignore_index=True)
    # Categories that differ between the parts would otherwise come back as plain values.
    was_category = any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts)
    return joined.astype("category") if was_category else joined
