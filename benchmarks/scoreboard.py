"""The defaults on 46 real tables, beside a regularised GLM and LightGBM."""

import functools
import time
import warnings

import numpy as np
import pandas as pd
import scoreboard_rivals
import scoreboard_tables as tables
import tasks
from defaults import write_tables
from parts import in_a_process

import gpflow_hetero as gh

QUICK = "diabetes", "sleep", "hillside", "tips"  # Each set needs one.
METHODS = {"Ours": None, "GLM": scoreboard_rivals.glm, "LightGBM": scoreboard_rivals.lightgbm}


def scores_and_seconds(method, source, train, test):
    began, learner = time.perf_counter(), METHODS[method]
    if learner is None:
        model = gh.HeterogeneousSVGP.from_data(*train)
        gh.fit(model, train, progress=False)
        return time.perf_counter() - began, gh.evaluate(model, test)
    found = {
        name: scoreboard_rivals.scores(learner, kind, *((X, Y[name]) for X, Y in (train, test)))
        for name, kind in tables.kinds_of(source).items()
    }
    return time.perf_counter() - began, pd.DataFrame(found).T


def measure(method, name):
    """Means over the outputs and the splits. The time is the first fit's, with its tracing."""
    warnings.simplefilter("ignore")
    source = tables.SOURCES[name]
    runs = [scores_and_seconds(method, source, *split) for split in tables.splits(source)]
    found = pd.concat([scores for _, scores in runs])
    found = found.reindex(columns=["nlpd", "rmse", "accuracy", "coverage90"])
    spreads = tables.load(source)[1].select_dtypes("number").std().reindex(found.index)
    errors = (found["rmse"] / spreads).fillna(1 - found["accuracy"])
    return {
        "NLPD": found["nlpd"].mean(skipna=False),
        "Error": errors.mean(),
        "Coverage": found["coverage90"].mean(),
        "Seconds": runs[0][0],
    }


@functools.cache
def measured_once(folder, method, name):
    """Ours runs in a fresh process, so that it pays for its own tracing."""
    run = functools.partial(in_a_process, measure) if method == "Ours" else measure
    return tasks.resumed(folder, f"{method} {name}", lambda: run(method, name))


def measured(options, names):
    """A row for each table, and columns by score and method."""
    names = [name for name in names if name in QUICK or not options.quick]
    found = {
        method: pd.DataFrame([measured_once(options.resume, method, n) for n in names], names)
        for method in METHODS
    }
    return pd.concat(found, axis=1).swaplevel(axis=1)


def by_table(found):
    table = pd.DataFrame(index=found.index)
    table["Kind"] = [tables.SOURCES[name].kind for name in found.index]
    table["Size"] = [
        "{:,} × {}".format(*tables.load(tables.SOURCES[n])[0].shape) for n in found.index
    ]
    for score, form in {"NLPD": ".3f", "Error": ".2f", "Coverage": ".2f", "Seconds": ".1f"}.items():
        cells = found[score].map(lambda value, form=form: format(value, form))
        if score == "NLPD":
            is_best = found[score].eq(found[score].min(axis=1), axis=0)
            table[list(METHODS)] = cells.mask(is_best, "**" + cells + "**")
        else:
            table[score] = cells.agg(" / ".join, axis=1).mask(found[score].isna().all(axis=1), "")
    return table


def in_brief(found):
    nlpd = found["NLPD"]
    behind = pd.DataFrame({m: nlpd[m] - nlpd.drop(columns=m).min(axis=1) for m in METHODS})
    rows = {
        "Mean rank in NLPD": nlpd.rank(axis=1).mean().map("{:.2f}".format),
        "Tables won": (behind < 0).sum(),
        "Over 0.1 nats behind the best": (behind > 0.1).sum(),
        "Furthest behind": behind.max().map("{:.3f}".format),
        "Mean rank in error": found["Error"].rank(axis=1).mean().map("{:.2f}".format),
        "Median coverage": found["Coverage"].median().map("{:.2f}".format),
        "Median seconds": found["Seconds"].median().map("{:.1f}".format),
    }
    return pd.DataFrame(rows)


def tuned_on(options):
    return by_table(measured(options, tables.TUNED_ON))


def kept_aside(options):
    return by_table(measured(options, tables.KEPT_ASIDE))


def unseen(options):
    return by_table(measured(options, tables.UNSEEN))


def headline(options):
    sets = {"tuned on": tables.TUNED_ON, "kept aside": tables.KEPT_ASIDE, "unseen": tables.UNSEEN}
    parts = [
        in_brief(measured(options, names)).rename(lambda method, title=title: f"{method}, {title}")
        for title, names in sets.items()
    ]
    return pd.concat(parts)


def wide_table_seconds(with_gaps):
    X, Y = (part[:2000] for part in tables.load(tables.SOURCES["Ames homes"]))
    # Two columns have the label "None", which pandas reads as a gap.
    for name in [] if with_gaps else X.columns[X.isna().any()]:
        X = X.assign(**{name: X[name].cat.add_categories("None").fillna("None")})
    began = time.process_time(), time.perf_counter()
    gh.fit(gh.HeterogeneousSVGP.from_data(X, Y), (X, Y), progress=False)
    return np.subtract((time.process_time(), time.perf_counter()), began).tolist()


def wide_table(options):
    found = {
        name: tasks.resumed(
            options.resume, name, functools.partial(in_a_process, wide_table_seconds, with_gaps)
        )
        for name, with_gaps in {"Complete": False, "With gaps in two inputs": True}.items()
    }
    return pd.DataFrame(found, ["Processor seconds", "Seconds"]).T.map("{:.1f}".format)


if __name__ == "__main__":
    parts = tuned_on, kept_aside, unseen, headline, wide_table
    write_tables(__doc__, parts, "scoreboard.md", "four small tables", needs_data=False)
