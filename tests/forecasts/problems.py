"""Generated records, with their true values in the column `f`."""

import numpy as np
import pandas as pd


def record(f, noise=1.0, step="D", start="2021-01-04"):
    table = pd.DataFrame({"date": pd.date_range(start, periods=len(f), freq=step), "f": f})
    return table.assign(y=f + noise * np.random.default_rng(0).normal(size=len(f)))


def week(days):
    return 50 + 3 * np.sin(2 * np.pi * np.arange(days) / 7)


def shops(count, days):
    """Each has its own level, slope and week."""
    rng, (shop, day) = np.random.default_rng(0), np.indices((count, days)).reshape(2, -1)
    weeks = 3 * rng.normal(size=7) + 2 * rng.normal(size=(count, 7))
    levels, slopes = rng.normal(30, 3, count), rng.normal(0, 0.02, count)
    f = levels[shop] + weeks[shop, day % 7] + slopes[shop] * day
    table = pd.DataFrame(
        {"shop": [f"s{s}" for s in shop], "date": record(f)["date"].to_numpy()[day]}
    )
    table = table.assign(f=f, y=rng.normal(f, 0.5))
    return table.sort_values("date", kind="stable", ignore_index=True)


def error(model, table):
    return np.sqrt(np.mean(np.square(model.predict_outputs(table)["y"].mean() - table["f"])))
