"""Ensembles and streams beside one fit, on tables that are divided in hard ways."""

import warnings

import pandas as pd

import gpflow_hetero as gh
from gpflow_hetero.planning.options import planning_sparse_models

from . import divided, running
from .fitting import fitted, merged_parts, streamed

QUICK, MOST_GAP = ("penguins", "visits"), 0.15


def one_fit(task, division):
    with planning_sparse_models():
        return default_fit(task, division)


def one_noise(task, division):
    return fitted(task.pair(task.train), task.outputs, varying_noise=False)


def default_fit(task, division):
    return fitted(task.pair(task.train), task.outputs)


def ensemble(task, division):
    return merged_parts(task.parts(division), task.outputs)


def reversed_ensemble(task, division):
    return merged_parts(task.parts(division)[::-1], task.outputs)


def stream(task, division):
    return streamed(task.parts(division), task.outputs)


def reversed_stream(task, division):
    return streamed(task.parts(division)[::-1], task.outputs)


def attempt(method, name, division):
    task = divided.task(name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            nlpd = gh.evaluate(method(task, division), task.pair(task.test))["nlpd"].mean()
        except ValueError as refusal:
            return {"nlpd": None, "warned": True, "refusal": str(refusal)}
    return {"nlpd": nlpd, "warned": any(issubclass(each.category, UserWarning) for each in caught)}


def measured(options, method, divisions=("",)):
    """The test NLPD of each source and division, and whether it drew a warning."""
    index = pd.MultiIndex.from_product([QUICK if options.quick else divided.SOURCES, divisions])
    cases = {" ".join([method.__name__, *case]): (method, *case) for case in index}
    runs = running.in_parallel(options, attempt, cases).values()
    return pd.DataFrame(runs, index).astype({"nlpd": float})


def divisions(options):
    """Gaps in test NLPD to one fit. A star marks a large one that drew no warning."""
    pooled, rows, listings = measured(options, one_fit)["nlpd"].droplevel(1), {}, {}
    for method in ensemble, reversed_ensemble, stream, reversed_stream:
        runs = measured(options, method, divided.DIVISIONS)
        gap = runs["nlpd"].sub(pooled, level=0)
        is_silent = (gap > MOST_GAP) & ~runs["warned"]
        rows[method.__name__.replace("_", " ")] = {
            "Median gap": gap.median(),
            "Worst gap": gap.max(),
            f"Over {MOST_GAP}": (gap > MOST_GAP).sum(),
            "Of those, without a warning": is_silent.sum(),
            "Refused": gap.isna().sum(),
        }
        cells = gap.map("{:.3f}".format) + is_silent.map({True: " *", False: ""})
        table = cells.mask(gap.isna(), "refused").unstack()
        listings[method] = table.loc[pooled.index, list(divided.DIVISIONS)]
    return {
        "divisions": pd.DataFrame(rows).T,
        "each_ensemble": listings[ensemble],
        "each_stream": listings[stream],
    }


def varying_noise(options):
    """What one fit gains from it, on the tables where that is anything."""
    constant, varying = (measured(options, method)["nlpd"] for method in (one_noise, default_fit))
    gains = (constant - varying).droplevel(1).round(3)
    return gains[gains != 0].to_frame("Gain in NLPD").T
