"""Values that lie far beyond all the usual ones, such as codes, overflows and totals."""

import numpy as np

# A wild value is this many times the usual range beyond that range.
_RANGES = 10


def wild_cells(values: np.ndarray, count: bool) -> np.ndarray:
    """Which cells [T, S] lie far outside the range that the rows' extremes usually span.

    Extremes are used, because a day's one busy hour may be far above its other hours.
    """
    top, bottom = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
    rows = top > 0 if count else ~np.isnan(top)
    if not rows.any():
        return np.zeros(values.shape, bool)
    high, low = _usual_peak(top[rows]), 0.0 if count else -_usual_peak(-bottom[rows])
    reach = _RANGES * (high - low if high > low else max(abs(high), 1.0))
    return (values > high + reach) | (values < low - reach)


def _usual_peak(peaks: np.ndarray) -> float:
    """The highest below the top tenth. A code counts once there, however often it was written."""
    distinct = np.unique(peaks)
    below_top = distinct[max(len(distinct) - 2 - len(peaks) // 10, 0)]
    return float(max(below_top, np.sort(peaks)[(len(peaks) - 1) // 2]))
