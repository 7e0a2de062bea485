"""The smallest changes that a monitor can find, in the features' own units."""

import numpy as np
import pandas as pd

from .monitor import RoutineMonitor
from .records.measures import ASPECTS
from .records.slots import WEEK


def smallest_changes(monitor: RoutineMonitor) -> pd.DataFrame:
    """A row for each feature's level and timing. See `RoutineResult.smallest_change`."""
    units = {"count": "share lost", "binary": "share of the day", "real": "its own"}
    latest = monitor.days.take(np.flatnonzero(monitor.days.observed)[-WEEK:])
    table, baseline = [], monitor.baseline(latest)
    for feature, (name, kind) in enumerate(monitor.days.kinds.items()):
        for measure, aspect in enumerate(ASPECTS[:2], feature * len(ASPECTS)):
            if not monitor.watched[measure]:
                continue
            size, unit = np.nan, "hours" if aspect == "timing" else units[kind]
            if baseline is not None and np.isfinite(baseline.unit[measure]):
                score, usual = int(monitor.watched[:measure].sum()), baseline.usual[name]
                shift = monitor.bootstrap().smallest_shift(score, monitor.threshold)
                size = shift * baseline.unit[measure]
                size = usual.hours_late(size) if aspect == "timing" else usual.fall(size)
            table.append((name, aspect, size, unit))
    return pd.DataFrame(table, columns=["feature", "aspect", "size", "unit"])
