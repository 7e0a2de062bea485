"""Ensembles and streams beside one fit, on tables that are divided in hard ways."""

import functools
import warnings

import divided
import pandas as pd
import tasks
from defaults import write_tables

import gpflow_hetero as gh

QUICK, MOST_GAP = ("penguins", "visits"), 0.15


def build(task):
    return lambda X, Y: gh.HeterogeneousSVGP.from_data(X, Y, task.outputs)


def one_fit(task, division, varying_noise=False):
    data = task.pair(task.train)
    model = gh.HeterogeneousSVGP.from_data(*data, task.outputs, varying_noise=varying_noise)
    gh.fit(model, data, progress=False)
    return model


def default_fit(task, division):
    return one_fit(task, division, "auto")


def ensemble(task, division, order=1):
    parts = task.parts(division)[::order]
    model = gh.EnsembleSVGP(gh.fit_modules(parts, build(task), progress=False))
    gh.fit(model, progress=False)
    return model


def reversed_ensemble(task, division):
    return ensemble(task, division, order=-1)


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


@functools.cache
def measured(method, folder, quick):
    """Each case's gap in test NLPD to one fit, and whether it is a miss without a warning."""
    names = QUICK if quick else list(divided.SOURCES)
    cases = [(name, division) for name in names for division in divided.DIVISIONS]
    with tasks.one_thread_each() as pool:
        pooled = pool.map(attempt, [(folder, one_fit, name, "") for name in names], 1)
        found = pool.map(attempt, [(folder, method, *case) for case in cases], 1)
    runs = pd.DataFrame(found, pd.MultiIndex.from_tuples(cases)).astype({"nlpd": float})
    gap = runs["nlpd"].sub(pd.DataFrame(pooled, names)["nlpd"], level=0)
    return gap, (gap > MOST_GAP) & ~runs["warned"]


def gaps(options, method):
    gap, is_silent = measured(method, options.resume, options.quick)
    cells = gap.map("{:.3f}".format) + is_silent.map({True: r" \*", False: ""})
    table = cells.mask(gap.isna(), "refused").unstack()
    return table.loc[gap.index.unique(0), list(divided.DIVISIONS)]


def ensembles(options):
    return gaps(options, ensemble)


def streams(options):
    return gaps(options, stream)


def both_orders(options):
    rows = {}
    for method in ensemble, reversed_ensemble, stream, reversed_stream:
        gap, is_silent = measured(method, options.resume, options.quick)
        rows[method.__name__.replace("_", " ")] = {
            "Median gap": gap.median(),
            "Worst gap": gap.max(),
            f"Over {MOST_GAP}": (gap > MOST_GAP).sum(),
            "Of those, without a warning": is_silent.sum(),
            "Refused": gap.isna().sum(),
        }
    return pd.DataFrame(rows).T


def varying_noise(options):
    """What one fit gains from it, on the tables where that is anything."""
    names = QUICK if options.quick else list(divided.SOURCES)
    constant, varying = (
        pd.DataFrame([attempt((options.resume, method, name, "")) for name in names], names)["nlpd"]
        for method in (one_fit, default_fit)
    )
    gains = (constant - varying).round(3)
    return gains[gains != 0].to_frame("Gain in NLPD").T


if __name__ == "__main__":
    parts = ensembles, streams, both_orders, varying_noise
    write_tables(__doc__, parts, "division_figures.md", "two tables")
