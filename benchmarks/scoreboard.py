"""The defaults on 46 real tables, beside a regularised GLM, LightGBM and CatBoost."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

import gpflow_hetero as gh

from . import running, scoreboard_rivals
from . import scoreboard_tables as tables
from .fitting import fitted

QUICK = "diabetes", "sleep", "hillside", "tips", "earthquakes"  # Each set needs one.
SETS = {"tuned on": tables.TUNED_ON, "kept aside": tables.KEPT_ASIDE, "unseen": tables.UNSEEN}
METHODS = {
    "Ours": None,
    "GLM": scoreboard_rivals.glm,
    "LightGBM": scoreboard_rivals.lightgbm,
    "CatBoost": scoreboard_rivals.catboost,
}


def scores_and_seconds(method, source, train, test):
    began, learner = time.perf_counter(), METHODS[method]
    if learner is None:
        model = fitted(train)
        return time.perf_counter() - began, gh.evaluate(model, test)
    found = {
        name: scoreboard_rivals.scores(learner, kind, *((X, Y[name]) for X, Y in (train, test)))
        for name, kind in tables.kinds_of(source).items()
    }
    return time.perf_counter() - began, pd.DataFrame(found).T


def measure(method, name):
    """Means over the outputs and the splits. The time is the first fit's, with its tracing."""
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


def measured_once(options, method, name):
    """Each runs in a fresh process, so that ours pays for its own tracing."""
    return running.resumed(options, f"{method} {name}", running.in_a_process, measure, method, name)


def measured(options, names):
    """A row for each table, and columns by score and method. Two run at once, on a thread each."""
    names, found = [name for name in names if name in QUICK or not options.quick], {}
    running.use_one_thread()
    with ThreadPoolExecutor(2) as pool:
        for method in METHODS:
            rows = pool.map(functools.partial(measured_once, options, method), names)
            found[method] = pd.DataFrame(rows, names)
    return pd.concat(found, axis=1).swaplevel(axis=1)


def by_table(title, found):
    table = pd.DataFrame({"Set": title}, found.index)
    table["Kind"] = [tables.SOURCES[name].kind for name in found.index]
    table["Size"] = [
        "{:,} × {}".format(*tables.load(tables.SOURCES[n])[0].shape) for n in found.index
    ]
    for score, form in {"NLPD": ".3f", "Error": ".2f", "Coverage": ".2f", "Seconds": ".1f"}.items():
        cells = found[score].map(f"{{:{form}}}".format, na_action="ignore")
        table = table.join(cells.add_prefix(f"{score}: "))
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


def scoreboard(options):
    found = {title: measured(options, names) for title, names in SETS.items()}
    brief = [in_brief(each).add_suffix(f", {title}", axis=0) for title, each in found.items()]
    listing = [by_table(title, each) for title, each in found.items()]
    return {"scoreboard": pd.concat(brief), "each_table": pd.concat(listing)}


def new_strong_tables(options):
    found = measured(options, tables.STRONG)
    table = found["NLPD"].map("{:.3f}".format).add_prefix("NLPD: ")
    table["Our coverage"] = found["Coverage", "Ours"].map("{:.2f}".format, na_action="ignore")
    return table.join(found["Seconds"].drop(columns="GLM").round().add_prefix("Seconds: "))


def wide_table_seconds(with_gaps):
    X, Y = (part[:2000] for part in tables.load(tables.SOURCES["Ames homes"]))
    # Two columns have the label "None", which pandas reads as a gap.
    for name in [] if with_gaps else X.columns[X.isna().any()]:
        X = X.assign(**{name: X[name].cat.add_categories("None").fillna("None")})
    began = time.process_time(), time.perf_counter()
    fitted((X, Y))
    return np.subtract((time.process_time(), time.perf_counter()), began).tolist()


def wide_table(options):
    found = {
        name: running.in_a_process(wide_table_seconds, with_gaps)
        for name, with_gaps in {"Complete": False, "With gaps in two inputs": True}.items()
    }
    return pd.DataFrame(found, ["Processor seconds", "Seconds"]).T.map("{:.1f}".format)
