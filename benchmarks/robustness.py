"""The defaults on awkward problems: no crash, no NaN, and no worse than a constant predictor."""

import time

import numpy as np
import pandas as pd

import gpflow_hetero as gh

from . import problems, running, tasks
from .fitting import PLAIN, PLAIN_STREAM, fitted, merged, streamed

PROBLEMS, ALLOWED_EXCESS, FEWEST_ROWS = 200, 0.05, 200
# With the default of 100, the ensembles and streams would take several hours.
POINTS = 25


def batch(problem):
    return fitted(problem.train, problem.outputs())


def portions(problem, count):
    parts = [tasks.take(problem.train, slice(k, None, count)) for k in range(count)]
    return [part for part in parts if not np.isnan(part[1]).all()]


def ensemble(problem):
    """Two owners, who each model the outputs that they have seen."""
    names = [f"y{p}" for p in range(len(problem.families))]

    def build(X, Y):
        outputs = dict(zip(names, problem.outputs(), strict=True))
        seen = {name: outputs[name] for name in Y if Y[name].notna().any()}
        return gh.HeterogeneousSVGP.from_data(X, Y, seen, num_inducing=POINTS, **PLAIN)

    parts = [(X, pd.DataFrame(Y, columns=names)) for X, Y in portions(problem, 2)]
    return merged(gh.fit_modules(parts, build, min_rows=1, progress=False), num_inducing=POINTS)


def stream(problem):
    return streamed(portions(problem, 2), problem.outputs(), num_inducing=POINTS, **PLAIN_STREAM)


BUILDS = (batch, ensemble, stream)


def attempt(build, seed):
    problem, began = problems.generate(seed), time.perf_counter()
    (X, Y), (X_test, Y_test) = problem.train, problem.test
    record = {"model": build.__name__, "seed": seed, "rows": len(X), "inputs": X.shape[1]}
    try:
        predictions = build(problem).predict_outputs(X_test)
        excesses, finite = {}, True
        for p, family in enumerate(problem.families):
            predictive, seen = predictions[f"y{p}"], Y[~np.isnan(Y[:, p]), p]
            nlpd = -predictive.log_prob(Y_test[:, p]).mean()
            finite &= not (np.isnan(nlpd) or np.isnan(predictive.mean()).any())
            if len(X) >= FEWEST_ROWS:
                constant = problems.constant_nlpd(family, seen, Y_test[:, p])
                excesses[f"{family} of {len(seen)} values"] = nlpd - constant
        record["failure"] = None if finite else "NaN"
        if excesses:
            worst = max(excesses, key=excesses.get)
            record |= {"worst": worst, "excess": excesses[worst]}
            record["gain"] = -np.mean(list(excesses.values()))
    except Exception as error:
        record["failure"] = f"{type(error).__name__}: {error}"[:200]
    return record | {"seconds": time.perf_counter() - began}


def awkward(options):
    seeds = range(6 if options.quick else PROBLEMS)
    cases = {f"{build.__name__} {seed}": (build, seed) for seed in seeds for build in BUILDS}
    records = pd.DataFrame(running.in_parallel(options, attempt, cases).values())
    records = records.reindex(columns=["model", "seed", "failure", "worst", "excess", "gain"])
    runs = records.groupby("model")
    table = pd.DataFrame(
        {
            "Problems": runs.size(),
            "Crashes or NaN": runs["failure"].count(),
            f"With {FEWEST_ROWS} rows or more": runs["excess"].count(),
            f"Of those, over {ALLOWED_EXCESS} behind": runs["excess"].agg(
                lambda excess: int((excess > ALLOWED_EXCESS).sum())
            ),
            "Furthest behind": runs["excess"].max().round(3),
            "Median gain": runs["gain"].median().round(3),
        }
    )
    missed = records[records["excess"] > ALLOWED_EXCESS].groupby("seed")["worst"].first()
    excesses = records.pivot(index="seed", columns="model", values="excess")
    return {"awkward": table.T, "awkward_misses": missed.to_frame("Output").join(excesses)}
