"""The smallest changes that a watch can find, in the features' own units."""

import numpy as np
import pandas as pd

from .monitor import Watch
from .records.measures import ASPECTS
from .records.slots import WEEK

_LEVEL_UNITS = {"count": "share lost", "binary": "share of the day", "real": "its own"}


def smallest_changes(watch: Watch) -> pd.DataFrame:
    """A row for each feature's level and timing. See `RoutineResult.smallest_change`."""
    latest = watch.days.take(np.flatnonzero(watch.days.observed)[-WEEK:])
    table, baseline = [], watch.baseline(latest)
    for feature, (name, kind) in enumerate(watch.days.kinds.items()):
        for measure, aspect in enumerate(ASPECTS[:2], feature * len(ASPECTS)):
            if not watch.watched[measure]:
                continue
            size, unit = np.nan, "hours" if aspect == "timing" else _LEVEL_UNITS[kind]
            if baseline is not None and np.isfinite(baseline.unit[measure]):
                score, usual = int(watch.watched[:measure].sum()), baseline.usual[name]
                shift = watch.bootstrap().smallest_shift(score, watch.threshold)
                size = shift * baseline.unit[measure]
                size = usual.hours_late(size) if aspect == "timing" else usual.fall(size)
            table.append((name, aspect, size, unit))
    return pd.DataFrame(table, columns=["feature", "aspect", "size", "unit"])
