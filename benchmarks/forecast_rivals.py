"""Forecasters of one evenly spaced series, and one LightGBM for a whole panel."""

import numpy as np
import pandas as pd
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.seasonal import MSTL

from . import scoreboard_rivals


def naive(y, season, horizon):
    return np.resize(y[-season:], horizon)


def ets(y, season, horizon):
    """The mean and the 90% interval of a damped trend, with the season that has the lower AICc."""
    forms = [("add", "add"), ("mul", "mul")][: 1 + (y.min() > 0)]
    start = "heuristic" if season > 24 else "estimated"
    models = [ETSModel(pd.Series(y), e, "add", True, s, season, start) for e, s in forms]
    best = min((model.fit(disp=False) for model in models), key=lambda fit: fit.aicc)
    found = best.get_prediction(len(y), len(y) + horizon - 1, rng=np.random.default_rng(0))
    return found.summary_frame(0.1)[["mean", "pi_lower", "pi_upper"]].to_numpy().T


def mstl(y, seasons, horizon):
    """Each season's last cycle is repeated, and the rest gets a damped trend."""
    seasons = sorted(season for season in seasons if season < len(y) / 2)
    waves = MSTL(y, periods=seasons).fit().seasonal.reshape(len(y), -1)
    rest = ETSModel(y - waves.sum(axis=1), trend="add", damped_trend=True).fit(disp=False)
    repeated = (naive(wave, s, horizon) for wave, s in zip(waves.T, seasons, strict=True))
    return rest.forecast(horizon) + sum(repeated)


def lightgbm(wide, horizon):
    """[horizon, series], from a monthly column for each series.

    Every past month is an origin. Logs are taken relative to their mean over its last year.
    """
    logs, parts = np.log1p(wide), []
    level = logs.rolling(12, 6).mean()
    for ahead in range(1, horizon + 1):
        lags = {f"lag {k}": k for k in range(12)} | {"a year": 12 - ahead, "two": 24 - ahead}
        columns = {name: logs.shift(k) - level for name, k in lags.items()}
        columns |= {"growth": level - level.shift(12), "y": logs.shift(-ahead) - level}
        rows = pd.DataFrame({name: each.to_numpy().ravel() for name, each in columns.items()})
        rows["origin"], rows["series"] = np.divmod(rows.index, wide.shape[1])
        parts.append(rows.assign(ahead=ahead, month=(rows["origin"] + ahead) % 12))
    rows = pd.concat(parts).astype({"series": "category"})
    is_last, y = rows.pop("origin") == len(wide) - 1, rows.pop("y")
    X, y = rows[y.notna()], y.dropna().to_numpy()
    found = scoreboard_rivals.lightgbm(X, y, rows[is_last], "l2")[1]
    return np.expm1(found.reshape(horizon, -1) + level.to_numpy()[-1])
