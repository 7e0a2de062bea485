"""Conditional prediction, imputation and missing inputs."""

import time

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from vega_datasets import data

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

from . import real_data, running
from .fitting import fitted


def rmse(found, truth):
    return float(np.sqrt(np.mean(np.square(np.asarray(found, float) - np.asarray(truth, float)))))


def seattle(options):
    """The demo's gap. Least squares gets the same row, and three yearly harmonics."""
    table = data.seattle_weather().assign(rain=lambda t: t["precipitation"] > 0)
    hidden = table["date"].between("2013-10-01", "2014-12-31")
    X, Y = table[["date"]], table.assign(temp_max=table["temp_max"].mask(hidden))
    outputs = {"temp_max": lk.HetGaussian(), "temp_min": lk.Gaussian()}
    model = fitted((X, Y), outputs | {"rain": lk.Bernoulli(), "wind": lk.Gamma()})
    found = {
        title: gh.evaluate(model, (X[hidden], table[hidden]), given=given).loc["temp_max"]
        for title, given in (("Ours, from the date", False), ("Ours, given the row", True))
    }
    found = {title: scores[["rmse", "nlpd", "coverage90"]] for title, scores in found.items()}
    angles = 2 * np.pi * np.outer(table["date"].dt.dayofyear / 365.25, [1, 2, 3])
    row = table[["temp_min", "rain", "wind"]].assign(one=1).to_numpy(float)
    for title, design in (
        ("Least squares on the row", row),
        ("Least squares, with seasons", np.hstack([row, np.cos(angles), np.sin(angles)])),
    ):
        weights = np.linalg.lstsq(design[~hidden], table["temp_max"][~hidden], rcond=None)[0]
        found[title] = pd.Series(
            {"rmse": rmse(design[hidden] @ weights, table["temp_max"][hidden])}
        )
    return (
        pd.DataFrame(found)
        .T[["rmse", "nlpd", "coverage90"]]
        .set_axis(["RMSE", "NLPD", "Coverage"], axis=1)
        .map("{:.3f}".format, na_action="ignore")
    )


def chained(table, estimator, rounds):
    """scikit-learn's imputer, on standardised numbers and an indicator for each label."""
    parts = {
        name: pd.get_dummies(column, dtype=float).mask(column.isna(), axis=0)
        if column.dtype == "category"
        else ((column - column.mean()) / column.std()).to_frame()
        for name, column in table.items()
    }
    imputer = IterativeImputer(estimator, max_iter=rounds, random_state=0)
    filled = imputer.fit_transform(np.hstack(list(parts.values())))
    blocks = np.split(filled, np.cumsum([part.shape[1] for part in parts.values()])[:-1], axis=1)
    return pd.DataFrame(
        {
            name: column.cat.categories[block.argmax(axis=1)]
            if column.dtype == "category"
            else column.mean() + column.std() * block[:, 0]
            for (name, column), block in zip(table.items(), blocks, strict=True)
        }
    )


def imputation_error(filled, truth, hidden):
    """The mean over columns of the RMSE in standard deviations, or of the share of wrong labels."""
    errors = []
    for name, column in truth.items():
        found, wanted = (np.asarray(each)[hidden[name]] for each in (filled[name], column))
        is_label = column.dtype == "category"
        errors.append(np.mean(found != wanted) if is_label else rmse(found, wanted) / column.std())
    return np.mean(errors)


def imputed(name, seeds):
    truth, rows = real_data.complete_rows(*real_data.MIXED[name]), []
    forest = ensemble.RandomForestRegressor(
        50, max_features="sqrt", min_samples_leaf=3, random_state=0
    )
    for seed in range(seeds):
        table, errors, seconds = real_data.with_gaps(truth, seed), {}, {}
        for who, fill in {
            "Ours": gh.impute,
            "Iterative": lambda table: chained(table, None, 10),
            "Forest": lambda table: chained(table, forest, 4),
        }.items():
            began = time.perf_counter()
            errors[who] = imputation_error(fill(table), truth, table.isna())
            seconds[who] = time.perf_counter() - began
        ratios = {
            f"{who} / Iterative": errors[who] / errors["Iterative"] for who in ("Ours", "Forest")
        }
        times = {"Our seconds": seconds["Ours"], "Forest's seconds": seconds["Forest"]}
        rows.append(
            {"Rows": len(truth), "Columns": truth.shape[1], "Our error": errors["Ours"]}
            | ratios
            | times
        )
    return pd.DataFrame(rows).mean().to_dict()


def regressed(name, seeds):
    package, item, output = real_data.REGRESSIONS[name]
    table, rows = real_data.complete_rows(package, item), []
    X, Y = real_data.with_gaps(table.drop(columns=output), 0), table[[output]]
    for train, test in real_data.folds(len(table))[: 1 if seeds == 1 else None]:
        ours = gh.evaluate(fitted((X[train], Y[train])), (X[test], Y[test])).iloc[0]
        trees = ensemble.HistGradientBoostingRegressor(
            categorical_features="from_dtype", random_state=0
        )
        theirs = rmse(trees.fit(X[train], Y[output][train]).predict(X[test]), Y[output][test])
        rows.append([ours["rmse"] ** 2, theirs**2, ours["coverage90"]])
    ours, theirs, coverage = np.mean(rows, axis=0)
    return {
        "Rows": len(table),
        "Our RMSE / boosting's": np.sqrt(ours / theirs),
        "Our coverage": coverage,
    }


def measured(options, task, names):
    cases = {name: (name, 1 if options.quick else 3) for name in names}
    table = pd.DataFrame(running.in_parallel(options, task, cases)).T
    sizes = [name for name in ("Rows", "Columns") if name in table]
    table.loc["Mean"] = table.drop(columns=sizes).mean()
    return table.astype(dict.fromkeys(sizes, "Int64"))


def imputation(options):
    return measured(options, imputed, real_data.MIXED)


def missing_inputs(options):
    return measured(options, regressed, real_data.REGRESSIONS)
