"""Detail, seasons and groups in ensembles and streams, beside one fit."""

import multiprocessing
import time

import numpy as np
import pandas as pd
import tasks
from defaults import write_tables

import gpflow_hetero as gh

GROUPS, LATE_VISITS = {"id": ["year"]}, 60


def fitted(data, outputs=None, **options):
    model = gh.HeterogeneousSVGP.from_data(*data, outputs, **options)
    gh.fit(model, data, progress=False)
    return model


def merged(parts, outputs):
    def build(X, Y):
        return gh.HeterogeneousSVGP.from_data(X, Y, outputs)

    ensemble = gh.EnsembleSVGP(gh.fit_modules(parts, build, progress=False))
    gh.fit(ensemble, progress=False)
    return ensemble


def streamed(parts, outputs, **options):
    stream = gh.ContinualSVGP.from_data(*parts[0], outputs, **options)
    for part in parts:
        stream.update(part)
    return stream


def pooled(parts, outputs):
    return fitted(tasks.pool(parts), outputs)


def divided(data, order, count):
    return [tasks.take(data, rows) for rows in np.array_split(order, count)]


def on_housing(data, method, cut, count):
    train, test, outputs = tasks.housing(data)
    order = np.argsort(train[0][:, 1]) if cut == "by latitude" else np.arange(len(train[0]))
    began = time.perf_counter()
    model = method(divided(train, order, count), outputs)
    return {"Seconds": time.perf_counter() - began, "NLPD": tasks.nlpd(model, test)}


def housing(options):
    """Each runs in a fresh process, so that it pays for its own tracing."""
    cases = {
        "One fit": (pooled, "shuffled", 1),
        "Streamed, ten shuffled": (streamed, "shuffled", 10),
    }
    for cut in () if options.quick else ("by latitude", "shuffled"):
        cases[f"Merged, four {cut}"] = merged, cut, 4
        cases[f"Streamed, four {cut}"] = streamed, cut, 4
    table = pd.DataFrame(
        {
            name: tasks.resumed(
                options.resume,
                name,
                lambda case=case: in_a_process(on_housing, options.data, *case),
            )
            for name, case in cases.items()
        }
    ).T
    table["Time over one fit's"] = table["Seconds"] / table["Seconds"].iloc[0]
    return table[["NLPD", "Time over one fit's"]].map("{:.2f}".format)


def in_a_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def bikes(options):
    """Each month of 2012 is forecast from all the days before it."""
    hours = pd.read_csv(options.data / "bike_sharing_hourly.csv", parse_dates=["dteday"])
    days = hours.groupby("dteday", as_index=False)["cnt"].sum()
    data, month = (days[["dteday"]], days[["cnt"]]), days["dteday"].dt.to_period("M")
    months = pd.period_range("2012-01", periods=2 if options.quick else 12, freq="M")

    def measure():
        stream, scores = streamed([tasks.take(data, month < months[0])], None), {}
        for each in months:
            ahead = tasks.take(data, month == each)
            models = {"A stream": stream, "Refitting": fitted(tasks.take(data, month < each))}
            for name, model in models.items():
                found = gh.evaluate(model, ahead).iloc[0]
                scores.setdefault(name, []).append([found.rmse**2, found.nlpd, found.coverage90])
            stream.update(ahead)
        return {name: np.mean(own, axis=0).tolist() for name, own in scores.items()}

    table = pd.DataFrame(
        tasks.resumed(options.resume, "bikes", measure), ["RMSE", "NLPD", "Coverage"]
    ).T
    table["RMSE"] = np.sqrt(table["RMSE"])
    return table.map("{:.4g}".format)


def visits(options):
    """The patients' last visits are predicted from their earlier ones."""
    train, last, new, outputs = tasks.visits()
    X = train[0]
    is_late = (X.groupby("id").cumcount(ascending=False) == 0) & X["id"].isin(
        last[0]["id"][:LATE_VISITS]
    )

    def scores(model):
        return [gh.evaluate(model, data)["nlpd"].sum() for data in (last, new)]

    def measure():
        order = np.argsort(X["year"].to_numpy(), kind="stable")
        parts = [tuple(part.iloc[rows] for part in train) for rows in np.array_split(order, 5)]
        found = {"One fit": scores(fitted(train, outputs, groups=GROUPS))}
        found["A stream of five batches"] = scores(streamed(parts, outputs, groups=GROUPS))
        early, seconds = tasks.take(train, ~is_late), []
        stream = gh.ContinualSVGP.from_model(fitted(early, outputs, groups=GROUPS), early)
        found["Before 60 of the visits"] = scores(stream)
        for row in np.flatnonzero(is_late):
            began = time.perf_counter()
            stream.update(tuple(part.iloc[[row]] for part in train), filtering=True)
            seconds.append(time.perf_counter() - began)
        began = time.perf_counter()
        fitted(train, outputs, groups=GROUPS)
        ratio = (time.perf_counter() - began) / np.median(seconds)
        print(f"A visit takes {np.median(seconds):.3f} s, and a refit {ratio:.0f} times as long.")
        return found | {"After filtering them one by one": scores(stream)}

    found = tasks.resumed(options.resume, "visits", measure)
    return pd.DataFrame(found, ["Last visits", "New patients"]).T.map("{:.2f}".format)


if __name__ == "__main__":
    write_tables(__doc__, (housing, bikes, visits), "division_figures.md", "fewer cases")
