"""Ensembles and streams beside one fit, on tables that are divided in hard ways."""

import warnings

import divided
import pandas as pd
import tasks
from defaults import write_tables

import gpflow_hetero as gh

QUICK, MOST_GAP = ("penguins", "visits"), 0.15


def build(task):
    return lambda X, Y: gh.HeterogeneousSVGP.from_data(X, Y, task.outputs)


def one_fit(task, division):
    data = task.pair(task.train)
    model = build(task)(*data)
    gh.fit(model, data, progress=False)
    return model


def ensemble(task, division):
    model = gh.EnsembleSVGP(gh.fit_modules(task.parts(division), build(task), progress=False))
    gh.fit(model, progress=False)
    return model


def stream(task, division, order=1):
    parts = task.parts(division)[::order]
    model = gh.ContinualSVGP.from_data(*parts[0], task.outputs)
    for part in parts:
        model.update(part)
    return model


def reversed_stream(task, division):
    return stream(task, division, order=-1)


def attempt(job):
    folder, method, name, division = job

    def measure():
        task = divided.task(name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                nlpd = gh.evaluate(method(task, division), task.pair(task.test))["nlpd"].mean()
            except ValueError as refusal:
                return {"nlpd": None, "warned": True, "refusal": str(refusal)}
        return {"nlpd": nlpd, "warned": any(each.category is UserWarning for each in caught)}

    return tasks.resumed(folder, f"{method.__name__} {name} {division}", measure)


def gaps(options, method):
    """Test NLPD for each output, less that of one fit. A star marks a miss without a warning."""
    names = QUICK if options.quick else list(divided.SOURCES)
    cases = [(name, division) for name in names for division in divided.DIVISIONS]
    with tasks.one_thread_each() as pool:
        pooled = pool.map(attempt, [(options.resume, one_fit, name, "") for name in names], 1)
        found = pool.map(attempt, [(options.resume, method, *case) for case in cases], 1)
    runs = pd.DataFrame(found, pd.MultiIndex.from_tuples(cases)).astype({"nlpd": float})
    gap = runs["nlpd"].sub(pd.DataFrame(pooled, names)["nlpd"], level=0)
    marks = ((gap > MOST_GAP) & ~runs["warned"]).map({True: r" \*", False: ""})
    cells = (gap.map("{:.3f}".format) + marks).mask(gap.isna(), "refused")
    table = cells.unstack().loc[list(names), list(divided.DIVISIONS)]
    table.loc["**Median**"] = gap.unstack().median().map("{:.3f}".format)
    print(f"{method.__name__}: the median gap is {gap.median():.3f}, and the worst {gap.max():.3f}")
    return table


def ensembles(options):
    return gaps(options, ensemble)


def streams(options):
    return gaps(options, stream)


def reversed_streams(options):
    return gaps(options, reversed_stream)


if __name__ == "__main__":
    tables = ensembles, streams, reversed_streams
    write_tables(__doc__, tables, "division_figures.md", "two tables")
