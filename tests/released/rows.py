"""The rows that the saved objects learnt from and are asked about.

Recorded results depend on them, so add columns and never change one. They use no random generator,
whose draws could change with NumPy's version.
"""

import numpy as np
import pandas as pd


def _scatter(index, prime):
    """Values that spread evenly over (0, 1), in an order that differs for each prime."""
    return (index + 1) * np.sqrt(prime) % 1


def table(start, stop):
    """Inputs, and outputs of every type that follow one curve."""
    index = np.arange(start, stop)
    x, u = 4 * _scatter(index, 2), _scatter(index, 3)
    f = np.sin(1.5 * x) + u - 0.5
    level = np.digitize(f + _scatter(index, 5) - 0.5, [-0.4, 0.4])
    hours, tries = 1.0 + index % 3, 4.0 + index % 2
    date = pd.Timestamp("2023-12-10") + pd.to_timedelta(index // 2, "D")
    month = np.datetime64("2015-01") + index
    special = 3 * (date.dayofweek == 5) + 9 * (date.day == 28) + 12 * (index >= 150)
    working_days = np.busday_count(month.astype("M8[D]"), (month + 1).astype("M8[D]"))
    return pd.DataFrame(
        {
            "x": x,
            "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(index % 9, "D"),
            "time": pd.Timestamp("2024-03-30", tz="Europe/Madrid") + pd.to_timedelta(index, "h"),
            "region": np.array(["north", "south"])[index % 2],
            "size": pd.Categorical.from_codes(index % 3, ["small", "medium", "large"]),
            "hours": hours,
            "tries": tries,
            "real": f,
            "gappy": np.where(index % 5 == 1, np.nan, 10 + 3 * f),
            "positive": np.exp(f),
            "share": 1 / (1 + np.exp(-f)),
            "count": np.floor(hours * np.exp(1 + f) * 2 * u),
            "successes": np.floor(tries / (1 + np.exp(-f))),
            "flag": level > 0,
            "answer": np.array(["no", "yes", "yes"])[level],
            "code": level,
            "stars": np.array([1, 3, 5])[level],
            "grade": np.array(["low", "mid", "high"])[level],
            "date": date,
            "sales": 20 + 2 * (index % 2) + special + u,
            "month": month.astype("M8[s]"),
            "output": 5 * working_days + 9 * np.sin(np.pi * index / 6) + u,
            "longitude": (178 + x + 180) % 360 - 180,
            "lab": np.where(f > 0.5, np.nan, np.where(index % 37 == 0, -999, _scatter(index, 7))),
            "capped": np.clip(f, -0.5, 1.0),
            "entered": np.exp(f) * u / 2,
            "checked": np.where(index % 3 == 0, 0.8 * np.exp(f), np.nan),
        }
    )


def diary(start, stop):
    """Four records a day, across a change to summer time. The routine changes on day 24."""
    index = np.arange(4 * start, 4 * stop).astype(int)
    day, slot = np.divmod(index, 4)
    clock = pd.Timestamp("2024-03-20") + pd.to_timedelta(6 * index, "h")
    busy = np.where(day < 24, (slot == 1 + day % 2), 8 * (slot == 0))
    columns = {
        "steps": np.floor((5 + 40 * busy) * (0.5 + _scatter(index, 2))),
        "home": _scatter(index, 3) > 0.2 + 0.6 * busy,
        "pulse": 60 + 10 * busy + 4 * _scatter(index, 5),
    }
    return pd.DataFrame(columns, clock.tz_localize("Europe/Madrid"))


def series(start, stop):
    """A series for each kind of segment model. Each changes every 20 steps, and has gaps."""
    index = np.arange(start, stop)
    high, u = index // 20 % 2, _scatter(index, 2)
    first = 0.05 + 0.7 * high + 0.2 * u
    columns = {
        "real": pd.DataFrame({"a": 4 * high + u, "b": _scatter(index, 3) - 2 * high}),
        "counts": np.floor((3 + 20 * high) * (0.5 + u)),
        "binary": 1.0 * (first > _scatter(index, 5)),
        "classes": np.column_stack([first, 0.8 * (1 - first), 0.2 * (1 - first)]),
    }
    for values in columns.values():
        values[index % 13 == 7] = np.nan
    return columns
