"""One proposal of likelihoods for several partitions, each of which `from_data` sees alone."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import pandas as pd

from ..likelihoods import OutputLikelihood
from ..structure import copied
from .proposal import propose_likelihoods, summary_of
from .tallies import Tally

Columns = Mapping[str, pd.Series]
Summaries = Mapping[str, pd.Series | Tally]


class Agreement(NamedTuple):
    """:ivar summaries: enough to propose from, of each column for which nothing was agreed."""

    likelihoods: Mapping[str, OutputLikelihood]
    summaries: dict[str, pd.Series | Tally]


_agreement: ContextVar[Agreement | None] = ContextVar("agreement", default=None)


@contextlib.contextmanager
def agreeing_on(likelihoods: Mapping[str, OutputLikelihood]) -> Iterator[Summaries]:
    """Inside, these stand in for proposals. It yields summaries, which other proposals fill."""
    agreement = Agreement(likelihoods, {})
    token = _agreement.set(agreement)
    try:
        yield agreement.summaries
    finally:
        _agreement.reset(token)


def proposed(columns: Columns) -> dict[str, Any]:
    agreement = _agreement.get()
    if agreement is not None and columns.keys() <= agreement.likelihoods.keys():
        return copied({name: agreement.likelihoods[name] for name in columns})
    if agreement is not None:
        for name, column in columns.items():
            agreement.summaries[name] = summary_of(column, f"Output {name!r}")
    return propose_likelihoods(columns)


def propose_for_all(summaries: Iterable[Summaries]) -> dict[str, OutputLikelihood]:
    by_name = defaultdict(list)
    for columns in summaries:
        for name, column in columns.items():
            by_name[name].append(column)
    return propose_likelihoods({name: _joined(parts) for name, parts in by_name.items()})


def coarse(summaries: Summaries, min_rows: int) -> Summaries:
    """In a form that may leave the data's owner."""
    return {
        name: each.coarse(min_rows) if isinstance(each, Tally) and min_rows > 1 else each
        for name, each in summaries.items()
    }


def _joined(parts: list[Any]) -> pd.Series | Tally:
    parts = [part for part in parts if len(part)] or parts
    if tallies := [part for part in parts if isinstance(part, Tally)]:
        return Tally.joined(tallies)
    joined = pd.concat(parts, ignore_index=True)
    # Categories that differ between the parts would otherwise come back as plain values.
    was_category = any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts)
    return joined.astype("category") if was_category else joined
