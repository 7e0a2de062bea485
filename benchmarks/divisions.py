"""Ensembles and streams beside one fit, on tables that are divided in hard ways."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import gpflow_hetero as gh

from . import divided, running
from .fitting import fitted, merged, merged_parts, modules_of, streamed

QUICK, MOST_GAP = ("penguins", "fuel", "visits"), 0.15


def one_noise(task, division):
    return fitted(task.pair(task.train), task.outputs, varying_noise=False)


def default_fit(task, division):
    return fitted(task.pair(task.train), task.outputs)


def ensemble(task, division):
    return merged_parts(task.parts(division), task.outputs)


def unpooled_ensemble(task, division):
    return merged_parts(task.parts(division), task.outputs, min_rows=1)


def ensemble_of_elevens(task, division):
    return merged_parts(task.parts(division), task.outputs, min_rows=11)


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
    """Gaps in test NLPD to one default fit. A star marks a large one that drew no warning."""
    pooled = measured(options, default_fit)["nlpd"].droplevel(1)
    rows, listings = {}, {}
    for method in ensemble, unpooled_ensemble, ensemble_of_elevens, stream, reversed_stream:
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


def telling_apart(name):
    """The AUC of each module's log density, for its own rows against fresh ones, by their rows."""
    task, found = divided.task(name), []
    parts, fresh = task.parts("random"), task.pair(task.test)
    for part, module in zip(parts, modules_of(parts, task.outputs), strict=True):
        model = merged([module])
        own, others = (model.predict_log_density(each).numpy() for each in (part, fresh))
        is_own = np.arange(len(own) + len(others)) < len(own)
        found.append(roc_auc_score(is_own, np.r_[own, others]))
    return np.average(found, weights=[len(X) for X, _ in parts])


def membership(options):
    cases = {name: (name,) for name in (QUICK if options.quick else divided.SOURCES)}
    found = running.in_parallel(options, telling_apart, cases)
    return pd.DataFrame([found], ["AUC"]).map("{:.2f}".format)


def varying_noise(options):
    """What one fit gains from it, on the tables where that is anything."""
    constant, varying = (measured(options, method)["nlpd"] for method in (one_noise, default_fit))
    gains = (constant - varying).droplevel(1).round(3)
    return gains[gains != 0].to_frame("Gain in NLPD").T
