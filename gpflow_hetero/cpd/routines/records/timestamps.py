"""How far a live record has got, when some of its timestamps may be wrong."""

import numpy as np
import pandas as pd

from .slots import DAY, WEEK

# Later rows confirm a timestamp if no gap between them is longer than this.
FOLLOWED_WITHIN = 30 * DAY


def latest_confirmed(open_date: pd.Timestamp, dates: pd.Index, times: pd.Index) -> pd.Timestamp:
    """The latest date that rows with these dates and times confirm.

    A closed day cannot be opened again, so a longer jump needs more proof: a jump of n days is
    accepted once there are rows in n different hours on or after the date that it reaches.
    Rows in 48 hours, or on seven days, confirm a jump of any length.
    """
    hours = pd.Series(times.asi8 // pd.Timedelta(hours=1).value).groupby(dates).nunique()
    runs = np.cumsum(hours.index.to_series().diff() > FOLLOWED_WITHIN)
    onward = hours[::-1].groupby(runs)
    confirmed = open_date
    hours_onward, days_after = onward.cumsum()[::-1], onward.cumcount()[::-1]
    for date, hours_on, later_days in zip(hours.index, hours_onward, days_after, strict=True):
        if hours_on >= min((date - confirmed).days, 48) or later_days + 1 >= WEEK:
            confirmed = max(confirmed, date)
    return confirmed
