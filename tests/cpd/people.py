"""Hourly steps for the tests of routines."""

import numpy as np
import pandas as pd
from scipy import signal

START = pd.Timestamp("2024-01-01")


def day(number):
    return START + pd.Timedelta(days=number)


def walker(days=50, seed=0, level=1.0, late=0, size=2.0):
    """Up from 7 to 22 with two longer walks. `level` and `late` may differ by day."""
    hour = (np.arange(24) - np.reshape(late, (-1, 1))) % 24
    rate = 0.2 + 300 * ((hour >= 7) & (hour < 22)) + 600 * np.isin(hour, [8, 18])
    rate = np.broadcast_to(rate * np.reshape(level, (-1, 1)), (days, 24))
    steps = np.random.default_rng(seed).negative_binomial(size, size / (size + rate))
    return pd.DataFrame({"steps": steps.ravel()}, pd.date_range(START, periods=rate.size, freq="h"))


def after(change, before, then, days=50):
    return np.where(np.arange(days) < change, before, then)


def raised(result):
    return [(alarm.raised_at.tz_localize(None) - START).days for alarm in result.alarms]


def autoregressive(shape, kept, rng):
    """AR(1) along the first axis, with a variance of one."""
    shocks = rng.normal(0, np.sqrt(1 - kept**2), (shape[0] + 50, *shape[1:]))
    return signal.lfilter([1], [1, -kept], shocks, axis=0)[50:]
