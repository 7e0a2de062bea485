"""The results of several people, and their pooled scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...storage import saved
from ..results import Alarm
from ..scores import DEFAULT_HORIZON, AlarmScores, Roc, pooled_roc, pooled_scores
from .results import RoutineResult


@saved("cpd.CohortResult", results={object: RoutineResult})
@dataclass(frozen=True, eq=False, repr=False)
class CohortResult(Mapping[Any, RoutineResult]):
    """Each person's `RoutineResult`, as in a dict.

    Known events are a dict from a person to their dates, or a Series of dates indexed by person.
    Someone who is left out of them had none.

    :ivar by: the column that named the people.
    """

    results: dict[Any, RoutineResult]
    by: Any

    def __getitem__(self, person: Any) -> RoutineResult:
        return self.results[person]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def alarms(self) -> pd.DataFrame:
        """Everyone's alarms, a row each."""
        rows = [(person, *alarm) for person, result in self.items() for alarm in result.alarms]
        return pd.DataFrame(rows, columns=[self.by, *Alarm._fields])

    @property
    def silences(self) -> pd.DataFrame:
        """Everyone's silences, a row each."""
        tables = {person: result.silences for person, result in self.items()}
        return pd.concat(tables, names=[self.by]).reset_index(level=0).reset_index(drop=True)

    def score(self, events: Any, max_delay: float = DEFAULT_HORIZON) -> AlarmScores:
        """`score_alarms`, over all the events and alarms."""
        return pooled_scores(((r.alarms, own) for r, own in self._with(events)), max_delay)

    def roc(self, events: Any, window: float = 7, within: int = 7) -> Roc:
        """`warning_roc` of everyone's `change_probability(within)`, at common thresholds."""
        records = ((result.change_probability(within), own) for result, own in self._with(events))
        return pooled_roc(records, window)

    def _with(self, events: Any) -> list[tuple[RoutineResult, list[Any]]]:
        if not isinstance(events, Mapping | pd.Series):
            raise TypeError("events must be a dict of each person's dates, or a Series by person.")
        own: dict[Any, list[Any]] = {person: [] for person in self}
        for person, dates in events.items():
            if person not in own:
                raise ValueError(f"There are events for {person!r}, who is not in {list(self)}.")
            own[person].extend(dates if pd.api.types.is_list_like(dates) else [dates])
        return [(self[person], dates) for person, dates in own.items()]

    def __repr__(self) -> str:
        return f"CohortResult({len(self)} people, {len(self.alarms)} alarms)"


def people_in(frame: Any, by: Any) -> dict[Any, pd.DataFrame]:
    """Each person's rows, named by a column or by a level of the index."""
    if isinstance(frame, pd.DataFrame) and frame.index.nlevels > 1 and by in frame.index.names:
        frame = frame.reset_index(level=by)
    if not isinstance(frame, pd.DataFrame) or list(frame.columns).count(by) != 1:
        columns = list(getattr(frame, "columns", []))
        raise ValueError(f"by must name one of the columns {columns}, not {by!r}.")
    if (unnamed := frame[by].isna()).any():
        raise ValueError(f"Row {unnamed.argmax()} names nobody in {by!r}. Drop it.")
    if frame.empty:
        raise ValueError("There are no records.")
    return dict(iter(frame.groupby(by, observed=True, sort=False)))
