"""One proposal of likelihoods for several partitions, each of which `from_data` sees alone."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..likelihoods import OutputLikelihood
from ..structure import copied
from .proposal import propose_likelihoods

Columns = Mapping[str, pd.Series]

_SAMPLE, _DISTINCT = 1000, 100


class Agreement(NamedTuple):
    """:ivar samples: enough to propose from, of each column for which nothing was agreed."""

    likelihoods: Mapping[str, OutputLikelihood]
    samples: dict[str, pd.Series]


_agreement: ContextVar[Agreement | None] = ContextVar("agreement", default=None)


@contextlib.contextmanager
def agreeing_on(likelihoods: Mapping[str, OutputLikelihood]) -> Iterator[Columns]:
    """Inside, these stand in for proposals. It yields the samples, which other proposals fill."""
    agreement = Agreement(likelihoods, {})
    token = _agreement.set(agreement)
    try:
        yield agreement.samples
    finally:
        _agreement.reset(token)


def proposed(columns: Columns) -> dict[str, Any]:
    agreement = _agreement.get()
    if agreement is not None and columns.keys() <= agreement.likelihoods.keys():
        return copied({name: agreement.likelihoods[name] for name in columns})
    if agreement is not None:
        agreement.samples.update({name: _sample(column) for name, column in columns.items()})
    return propose_likelihoods(columns)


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
