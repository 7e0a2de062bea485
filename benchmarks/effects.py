"""Whether `effect` is unbiased, and its 90% intervals hold the truth, in generated studies."""

import numpy as np
import pandas as pd
from scipy import stats

import gpflow_hetero as gh

from . import running
from .fitting import fitted
from .studies import SETTINGS

STUDIES, QUICK_STUDIES = 100, 2
# A study across sites takes five fits.
OTHER_COUNTS = {"Four sites, curved": 24, "Four sites, yes or no": 24}
Z90 = stats.norm.ppf(0.95)


def model_of(study):
    """One fit, or an ensemble of default modules."""
    outputs = study.likelihood and {"y": study.likelihood}

    def fit(table):
        data = table[study.inputs.columns], table.filter(["y", "alive"])
        return fitted(data, outputs, groups=study.groups)

    if study.sites is None:
        return fit(study.table)
    parts = (table for _, table in study.table.groupby(study.sites))
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(fit(table)) for table in parts])
    gh.fit(ensemble, progress=False)
    return ensemble


def ours(study, model):
    """The estimate and its standard error. With subgroups, those of the last."""
    X = None if study.sites else study.inputs
    found = gh.effect(model, X, "treated", scale=study.scale, by=study.by)["y"].iloc[-1]
    effect, upper = found[["effect", "upper"]]
    if study.scale != "difference":
        effect, upper = np.log([effect, upper])
    return effect, (upper - effect) / Z90


def theirs(study):
    table, terms = study.table, list(study.inputs.columns)
    if study.by:
        table = table.assign(others=table.treated * (1 - table[study.by]))
        table, terms = table.assign(treated=table.treated * table[study.by]), [*terms, "others"]
    model = study.peer("y ~ " + " + ".join(terms), table)
    result, k = model.fit(disp=False), model.exog_names.index("treated")
    return np.asarray(result.params)[k], np.asarray(result.bse)[k]


def trial(setting, seed):
    study = SETTINGS[setting](np.random.default_rng(seed))
    found = ours(study, model_of(study)), theirs(study)
    return [[float(estimate - study.truth), float(error)] for estimate, error in found]


def scores(trials):
    """From each study's miss and standard error, for us and for the regression."""
    misses, errors = np.moveaxis(trials, 2, 0)
    coverage = np.mean(np.abs(misses) < Z90 * errors, axis=0)
    bias = misses.mean(axis=0) / errors.mean(axis=0)
    return {
        "Coverage": coverage[0],
        "Bias / SE": bias[0],
        "Width / regression's": np.divide(*errors.mean(axis=0)),
        "Regression: coverage": coverage[1],
        "Regression: bias / SE": bias[1],
    }


def effects(options):
    counts = {n: QUICK_STUDIES if options.quick else OTHER_COUNTS.get(n, STUDIES) for n in SETTINGS}
    cases = {f"{name} {seed}": (name, seed) for name in SETTINGS for seed in range(counts[name])}
    found = running.in_parallel(options, trial, cases)
    rows = {
        name: scores([found[f"{name} {seed}"] for seed in range(n)]) for name, n in counts.items()
    }
    table = pd.DataFrame(rows).T.map("{:.2f}".format)
    return pd.concat([pd.Series(counts, name="Studies"), table], axis=1)
