"""Hourly steps of a real person and of generated ones, as [days, 24], and changes to plant."""

import numpy as np
import pandas as pd

HOURS = np.arange(24)
# The negative binomial size of an hour, the standard deviations of a day's log level and of its
# timing in hours, and the correlation of both between neighbouring days.
GENERATED = {
    "regular": (3.0, 0.10, 0.3, 0.0),
    "ordinary": (1.0, 0.20, 0.7, 0.0),
    "irregular": (0.5, 0.30, 1.0, 0.0),
    "streaky": (1.0, 0.25, 0.7, 0.5),
}


def pedometer(folder):
    """331 days, from a Monday."""
    return pd.read_csv(folder / "pedometer_hourly.csv")["steps"].to_numpy().reshape(-1, 24)


def generated(name, rng, days=331):
    """Someone who walks to work on weekdays, and rises later at weekends. Day 0 is a Monday."""
    size, level, timing, correlation = GENERATED[name]
    wander = rng.normal(size=(days, 2))
    for day in range(1, days):
        wander[day] = correlation * wander[day - 1] + np.sqrt(1 - correlation**2) * wander[day]
    hour = (HOURS - timing * wander[:, 1:]) % 24

    def outing(at, length):
        return np.exp(-0.5 * ((hour - at) / length) ** 2)

    work = 200 * ((hour > 6.5) & (hour < 22.5)) + 1500 * (outing(8, 0.7) + outing(17.5, 0.7))
    rest = 200 * ((hour > 8.5) & (hour < 23.5)) + 600 * outing(14, 2)
    rate = 1 + np.where(np.arange(days)[:, None] % 7 < 5, work + 500 * outing(12.5, 0.7), rest)
    return rng.negative_binomial(size, size / (size + rate * np.exp(level * wander[:, :1])))


def shuffled(steps, rng):
    """The days in another order, each on its own weekday. No real change is left."""
    order = np.arange(len(steps))
    for weekday in range(7):
        order[weekday::7] = rng.permutation(order[weekday::7])
    return steps[order]


def at_home(steps, rng):
    """No outings: no hour has more steps than the median of those with any."""
    return np.minimum(steps, int(np.median(steps[steps > 0])))


CHANGES = {
    "falls by 80%": lambda steps, rng: rng.binomial(steps, 0.2),
    "stays at home": at_home,
    "falls by 40%": lambda steps, rng: rng.binomial(steps, 0.6),
    "two hours later": lambda steps, rng: np.roll(steps, 2),
}
