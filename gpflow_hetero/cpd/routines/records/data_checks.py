"""Warnings about records that may not mean what they are taken to mean."""

import re

import numpy as np
import pandas as pd

from ....warning import DataWarning, warn
from .days import Days

_PERSON = re.compile(
    r"(person|people|user|subject|participant|patient|member|who)[\W_]*(id|name|no|number|code)?"
    r"|(.*[\W_]|[pu])?id|name",
    re.IGNORECASE,
)
_MANY_SHARED_TIMES = 0.2


def warn_of_several_people(frame: pd.DataFrame, records: pd.DataFrame, remedy: str) -> None:
    """:param records: the frame's features, without exact repeats."""
    for name, column in frame.items():
        if name not in records and (count := _people_named(column)) > 1:
            warn(
                f"The column {name!r} seems to name {count} people or devices, whose rows are "
                f"mixed. {remedy} If it does not, drop it.",
                DataWarning,
            )
            return
    for name, column in records.items():
        shared = column.dropna().index.duplicated()
        if shared.sum() > max(_MANY_SHARED_TIMES * len(shared), 2):
            warn(
                f"{shared.sum()} values of {name!r} share their time with another, and all count. "
                f"Are these several people? {remedy} For rows that were sent again, see resent=.",
                DataWarning,
            )
            return


def _people_named(column: pd.Series) -> int:
    """How many, if the column is called as such or holds labels that run side by side in time."""
    called = _PERSON.fullmatch(str(column.name))
    if not called and pd.api.types.infer_dtype(column) not in ("string", "categorical"):
        return 0
    labels = column.dropna().astype(str)
    if not called:
        if not isinstance(labels.index, pd.DatetimeIndex):
            return 0
        hours = labels.index.tz_localize(None).floor("h")
        if not labels.groupby(hours).nunique().gt(1).mean() > _MANY_SHARED_TIMES:
            return 0
    # A label for nearly every row numbers the rows, and not the people.
    return labels.nunique() if labels.nunique() <= len(labels) / 2 else 0


def warn_of_running_totals(counts: pd.DataFrame) -> None:
    """:param counts: records in time order."""
    for name, column in counts.items():
        changes = np.diff(column.dropna().to_numpy())
        changes = changes[changes != 0]
        # Counts fall about as often as they rise. A running total falls only when it is reset.
        if len(changes) >= 30 and (falls := np.mean(changes < 0)) < 0.2:
            warn(
                f"{name!r} looks like a running total, as {1 - falls:.0%} of its changes are "
                "rises, but its rows are summed as counts. If it is one, pass its differences: "
                "total.diff().mask(lambda step: step < 0, total) allows for resets.",
                DataWarning,
            )


def warn_of_zero_days(days: Days) -> None:
    names = [name for name, kind in days.kinds.items() if kind == "count"] or list(days.kinds)
    values = np.hstack([days.values[name] for name in names])
    zero = ~np.nan_to_num(values).any(axis=1) & (np.mean(~np.isnan(values), axis=1) >= 0.5)
    if zero.any():
        warn(
            f"{zero.sum()} day(s) hold only zeros in {names}, starting with "
            f"{days.index[zero][0].date()}. If the device was off, drop those rows or pass worn=.",
            DataWarning,
        )
