"""The defaults' forecasts of real series and panels, clean and spoilt."""

import numpy as np
import pandas as pd
from scipy import stats

import gpflow_hetero as gh

from . import forecast_rivals, records, running, scoreboard_rivals, scoreboard_tables
from .fitting import fitted, timed_fit

ORIGINS = 4


def our_forecast(train, test):
    """The mean and the 90% interval."""
    predictive = fitted((train.drop(columns="y"), train[["y"]])).predict_outputs(test)["y"]
    return np.array([predictive.mean(), *predictive.quantile([0.05, 0.95])])


def splits(table, horizon, count=ORIGINS):
    """The rows before each origin, and those of the horizon after it."""
    rank = table["date"].rank(method="dense")
    for end in rank.max() - horizon * np.arange(count, 0, -1):
        yield table[rank <= end], table[rank.between(end + 1, end + horizon)]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def coverage(forecast, truth):
    return np.mean((forecast[1] <= truth) & (truth <= forecast[2]))


def measured(options, measure, cases):
    chosen = dict(list(cases.items())[: 4 if options.quick else None])
    return pd.DataFrame(running.in_parallel(options, measure, chosen)).T


def faults(y, horizon):
    """Spoilt copies of a series, whose future is as it was."""
    k, N = np.arange(len(y)), len(y)
    return {
        "A step": np.where(k < N - 2 * horizon, 0.7 * y, y),
        "A burst": np.where(abs(k - 2 * N // 3) <= max(N // 70, 1), 3 * y, y),
        "A bad last value": np.where(k == N - 1, 0.2 * y, y),
    }


def one_series(folder, name):
    """RMSEs as ratios to that of repeating the last season, and coverages."""
    table, season, horizon, _ = records.series(folder)[name]()
    found = {"Naive": [], "Ours": [], "ETS": []}
    for train, test in splits(table, horizon):
        y = train["y"].to_numpy(float)
        found["Naive"].append([forecast_rivals.naive(y, season, horizon)])
        found["Ours"].append(our_forecast(train, test))
        found["ETS"].append(forecast_rivals.ets(y, season, horizon))
    truth, scores = table["y"].to_numpy()[-ORIGINS * horizon :], {}
    naive = rms(np.hstack(found.pop("Naive"))[0] - truth)
    for who, forecast in ((who, np.hstack(each)) for who, each in found.items()):
        scores[f"{who}: RMSE ratio"] = rms(forecast[0] - truth) / naive
        scores[f"{who}: coverage"] = coverage(forecast, truth)
    return scores


def series(options):
    cases = {name: (options.data, name) for name in records.series(options.data)}
    table = measured(options, one_series, cases)
    table.loc["Mean"] = table.agg({n: stats.gmean if "ratio" in n else "mean" for n in table})
    return table


def one_spoilt_series(folder, name):
    """RMSEs as ratios to that on the clean series."""
    table, _, horizon, _ = records.series(folder)[name]()
    errors = {}
    for train, test in splits(table, horizon):
        spoilt = faults(train["y"].to_numpy(), horizon)
        if (train["y"] % 1 == 0).all():
            spoilt = {fault: y.round() for fault, y in spoilt.items()}
        for fault, y in ({"Clean": train["y"]} | spoilt).items():
            errors.setdefault(fault, []).append(
                our_forecast(train.assign(y=y), test)[0] - test["y"]
            )
    clean = rms(errors.pop("Clean"))
    return {fault: rms(each) / clean for fault, each in errors.items()}


def spoilt_series(options):
    cases = {name: (options.data, name) for name in records.series(options.data)}
    table = measured(options, one_spoilt_series, cases)
    summary = {"Geometric mean": table.apply(stats.gmean), "Worst": table.max()}
    return {"spoilt_series": pd.DataFrame(summary).T, "each_spoilt_series": table}


def widened(table):
    """A column for each series, and a row for every date that the record's rhythm has."""
    labels = [name for name in table if name not in ("date", "y")] or np.zeros(len(table))
    wide = table.pivot_table("y", "date", labels, observed=True).astype(float)
    if (step := wide.index.diff().min()) > pd.Timedelta("1D"):
        return wide
    every = pd.date_range(wide.index[0], wide.index[-1], freq=step)
    is_open = np.isin(*(24 * each.dayofweek + each.hour for each in (every, wide.index)))
    return wide.reindex(every[is_open])


def one_record(name):
    """RMSEs as ratios to the naive forecast's, in the geometric mean over the series."""
    table, season, _, others = record = records.FURTHER[name]()
    wide, found, inside = widened(table), {}, []
    for train, test in splits(table, record.horizon, ORIGINS if wide.shape[1] == 1 else 2):
        ours = our_forecast(train, test)
        inside.append(coverage(ours, test["y"]))
        past = wide[: train["date"].max()]
        truth = wide[len(past) :][: test["date"].max()]
        # The rivals take no gaps, so they get the season before.
        past, horizon = past.fillna(past.shift(season)).ffill().bfill().to_numpy().T, len(truth)
        forecasts = {
            "Naive": [forecast_rivals.naive(y, season, horizon) for y in past],
            "Ours": widened(test.assign(y=ours[0])).reindex_like(truth).T,
            "ETS": [forecast_rivals.ets(y, season, horizon)[0] for y in past],
            "MSTL": [forecast_rivals.mstl(y, [season, *others], horizon) for y in past],
        }
        for who, forecast in forecasts.items():
            found.setdefault(who, []).append(truth - np.transpose(np.asarray(forecast)))
    errors = pd.DataFrame(
        {who: pd.concat(each).pow(2).mean() ** 0.5 for who, each in found.items()}
    )
    ratios = errors.div(errors["Naive"], axis=0).dropna().apply(stats.gmean)
    return {"Series": wide.shape[1], **ratios, "Our coverage": np.mean(inside)}


def further_records(options):
    table = measured(options, one_record, {name: (name,) for name in records.FURTHER})
    ratios = table[["Naive", "Ours", "ETS", "MSTL"]]
    table["Series"] = table["Series"].map("{:.0f}".format)
    table.loc["Geometric mean"] = ratios.apply(stats.gmean)
    table.loc["Mean rank"] = ratios.rank(axis=1).mean()
    return table


def house_sales(options):
    train, test = next(splits(records.house_sales(), 12, 1))
    past, truth, ours = widened(train), widened(test), our_forecast(train, test)
    forecasts = {
        "Ours": widened(test.assign(y=ours[0])),
        "Seasonal naive": past.to_numpy()[-12:],
        "LightGBM": forecast_rivals.lightgbm(past, 12),
    }
    errors = pd.DataFrame({who: np.ravel(abs(f / truth - 1)) for who, f in forecasts.items()})
    table = pd.DataFrame({"Mean error": errors.mean(), "Median error": errors.median()})
    return table.assign(Coverage=pd.Series({"Ours": coverage(ours, test["y"])}))


def with_holidays(X):
    """The name of the nearest public holiday, and the days since it."""
    import holidays

    listed = pd.Series(holidays.US(years=range(2000, 2018))).sort_index()
    days = pd.DatetimeIndex(listed.index)
    nearest = days.get_indexer(X["date"], "nearest")
    names = pd.Categorical(listed)[nearest]
    return X.assign(holiday=names, since=(X["date"] - days[nearest]).dt.days)


def trains(options):
    (train, test), rows = *scoreboard_tables.splits(scoreboard_tables.SOURCES["Chicago trains"]), {}
    for title, place, inputs in (("", None, lambda X: X), (", with holidays", "US", with_holidays)):
        rows["Ours" + title] = gh.evaluate(fitted(train, holidays=place), test).iloc[0]
        given = ((inputs(X), Y["ridership"]) for X, Y in (train, test))
        rows["LightGBM" + title] = scoreboard_rivals.scores(
            scoreboard_rivals.lightgbm, "value", *given
        )
    titles = {"nlpd": "NLPD", "rmse": "RMSE", "coverage90": "Coverage"}
    return pd.DataFrame(
        {title: {who: row[n] for who, row in rows.items()} for n, title in titles.items()}
    )


def shops(count):
    """The seconds and the error of a fit to 200 days of shops, each with its own week and trend."""
    rng, days = np.random.default_rng(0), np.arange(214)
    weeks = rng.normal(size=7) + 0.7 * rng.normal(size=(count, 7))
    means = (
        rng.normal(20, 3, (count, 1)) + weeks[:, days % 7] + rng.normal(0, 0.01, (count, 1)) * days
    )
    shop, day = np.indices(means.shape).reshape(2, -1)
    X = pd.DataFrame({"shop": [f"shop {s}" for s in shop], "date": pd.to_datetime(day, unit="D")})
    y, is_past = rng.normal(means.ravel(), 0.5), day < 200
    model, _, seconds = timed_fit((X[is_past], y[is_past, None]))
    errors = model.predict_outputs(X[~is_past])["y0"].mean() - y[~is_past]
    return {"Seconds": seconds, "RMSE over the noise": rms(errors) / 0.5}


def many_series(options):
    counts = (10, 100) if options.quick else (100, 1000)
    table = pd.DataFrame({f"{n:,} series": running.in_a_process(shops, n) for n in counts}).T
    return table.assign(**{"Time over the first's": table["Seconds"] / table["Seconds"].iloc[0]})


def long_forecast(name):
    """Beside least squares on a polynomial and three yearly harmonics."""
    train, test, degree = records.LONG[name]()

    def design(table):
        years = (table["date"] - train["date"].mean()).to_numpy() / pd.Timedelta("365.25D")
        angles = 2 * np.pi * np.outer(years, [1, 2, 3])
        return np.hstack([np.vander(years, degree + 1), np.cos(angles), np.sin(angles)])

    simple = design(test) @ np.linalg.lstsq(design(train), train["y"], rcond=None)[0]
    ours, truth = our_forecast(train[["date", "y"]], test), test["y"].to_numpy()
    return {
        "Our RMSE": rms(ours[0] - truth),
        "Our coverage": coverage(ours, truth),
        "Harmonics' RMSE": rms(simple - truth),
    }


def years_ahead(options):
    return measured(options, long_forecast, {name: (name,) for name in records.LONG})
