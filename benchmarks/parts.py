"""Detail, seasons and groups in ensembles and streams, beside one fit."""

import functools

import numpy as np
import pandas as pd
from numpy.random import default_rng

import gpflow_hetero as gh

from . import running, tasks
from .fitting import PLAIN, fitted, merged, modules_of, streamed

GROUPS, LATE_VISITS = {"id": ["year"]}, 60


def pooled(parts, outputs, **options):
    return fitted(tasks.pool(parts), outputs, **options)


def on_housing(data, method, cut, count, options):
    """:param cut: "by latitude", or the seed of a shuffle."""
    train, test, outputs = tasks.housing(data)
    latitudes = train[0][:, 1]
    order = np.argsort(
        latitudes if cut == "by latitude" else default_rng(cut).random(len(latitudes))
    )
    parts, before = tasks.divide(train, order, count), 0.0
    if method is merged:
        before, modules = running.timed(modules_of, parts, outputs)
        seconds, model = running.timed(merged, modules)
    else:
        seconds, model = running.timed(functools.partial(method, **options), parts, outputs)
    return {"Seconds": seconds, "Before": before, "NLPD": tasks.nlpd(model, test)}


def housing_in_parts(options):
    """Each runs in a fresh process, so that it pays for its own tracing."""
    cases = {"One fit": (pooled, 0, 1, {})}
    for seed in options.seeds(3):
        cases[f"Streamed, ten shuffled, order {seed + 1}"] = streamed, seed, 10, {}
    if not options.quick:
        plain = PLAIN | {"num_latent_gps": 3, "num_inducing": 100}
        cases["Merged, four by latitude"] = merged, "by latitude", 4, {}
        cases["Merged, four shuffled"] = merged, 0, 4, {}
        cases["Plain: one fit"] = pooled, 0, 1, plain
        for seed in range(3):
            cases[f"Plain: streamed, order {seed + 1}"] = streamed, seed, 10, plain
    found = {
        name: running.resumed(options, name, running.in_a_process, on_housing, options.data, *case)
        for name, case in cases.items()
    }
    table = pd.DataFrame(found).T
    one = table["Seconds"].groupby(table.index.str.startswith("Plain")).transform("first")
    table["Time over one fit's"] = table["Seconds"] / one
    table["With fitting the modules"] = (table["Seconds"] + table["Before"]) / one
    return table.drop(columns=["Seconds", "Before"]).map("{:.2f}".format)


def bikes_by_month(options):
    """Daily bike rentals are forecast from the date, a month at a time through 2012.

    The stream starts with 2011, and absorbs each month after forecasting it.
    """
    hours = pd.read_csv(options.data / "bike_sharing_hourly.csv", parse_dates=["dteday"])
    days = hours.groupby("dteday", as_index=False)["cnt"].sum()
    data, month = (days[["dteday"]], days[["cnt"]]), days["dteday"].dt.to_period("M")
    months = pd.period_range("2012-01", periods=2 if options.quick else 12, freq="M")

    stream, scores = streamed([tasks.take(data, month < months[0])], None), {}
    for each in months:
        ahead = tasks.take(data, month == each)
        models = {"A stream": stream, "Refitting": fitted(tasks.take(data, month < each))}
        for name, model in models.items():
            found = gh.evaluate(model, ahead).iloc[0]
            scores.setdefault(name, []).append([found.rmse**2, found.nlpd, found.coverage90])
        stream.update(ahead)
    means = {name: np.mean(own, axis=0) for name, own in scores.items()}
    table = pd.DataFrame(means, ["RMSE", "NLPD", "Coverage"]).T
    table["RMSE"] = np.sqrt(table["RMSE"])
    return table.map("{:.4g}".format)


def streamed_visits(options):
    """The NLPD of five outputs of the liver patients, who each have a curve over time.

    The batches come in the order of the years since entry. That stream warns that its early rows of
    the ordinal output are remembered poorly. The last two rows start from a fit that lacks 60
    patients' latest training visits.
    """
    train, last, new, outputs = tasks.visits()
    X = train[0]
    is_latest = X.groupby("id").cumcount(ascending=False) == 0
    is_late = is_latest & X["id"].isin(last[0]["id"][:LATE_VISITS])
    # A stream with curves has one noise for all its rows.
    fit = functools.partial(fitted, outputs=outputs, groups=GROUPS, varying_noise=False)

    def scores(model):
        return [gh.evaluate(model, data)["nlpd"].sum() for data in (last, new)]

    order = np.argsort(X["year"].to_numpy(), kind="stable")
    parts = [tuple(part.iloc[rows] for part in train) for rows in np.array_split(order, 5)]
    found = {"One fit": scores(fit(train))}
    found["A stream of five batches"] = scores(streamed(parts, outputs, groups=GROUPS))
    early = tasks.take(train, ~is_late)
    stream = gh.ContinualSVGP.from_model(fit(early), early)
    found["Before 60 of the visits"] = scores(stream)
    update = functools.partial(stream.update, filtering=True)
    visits = [tuple(part.iloc[[row]] for part in train) for row in np.flatnonzero(is_late)]
    seconds = np.median([running.timed(update, visit)[0] for visit in visits])
    found["After filtering them one by one"] = scores(stream)
    times = {"Seconds": seconds, "A refit's over that": running.timed(fit, train)[0] / seconds}
    table = pd.DataFrame(found, ["Last visits", "New patients"]).T.map("{:.2f}".format)
    return {"streamed_visits": table, "filtering_a_visit": pd.DataFrame([times], ["One visit"])}
