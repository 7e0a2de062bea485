"""The defaults on awkward problems: no crash, no NaN, and no worse than a constant predictor."""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import problems
import tasks

import gpflow_hetero as gh

PROBLEMS, ALLOWED_EXCESS, FEWEST_ROWS = 200, 0.05, 200
# With the default of 100, the ensembles and streams would take several hours.
POINTS = 25


def batch(problem):
    model = gh.HeterogeneousSVGP.from_data(*problem.train, problem.outputs())
    gh.fit(model, problem.train, progress=False)
    return model


def portions(problem, count):
    parts = [tasks.take(problem.train, slice(k, None, count)) for k in range(count)]
    return [part for part in parts if not np.isnan(part[1]).all()]


def ensemble(problem):
    """Two owners, who each model the outputs that they have seen."""
    names = [f"y{p}" for p in range(len(problem.families))]

    def build(X, Y):
        outputs = dict(zip(names, problem.outputs(), strict=True))
        return gh.HeterogeneousSVGP.from_data(
            X, Y, {n: outputs[n] for n in Y if Y[n].notna().any()}, num_inducing=POINTS
        )

    parts = [(X, pd.DataFrame(Y, columns=names)) for X, Y in portions(problem, 2)]
    model = gh.EnsembleSVGP(gh.fit_modules(parts, build, progress=False), num_inducing=POINTS)
    gh.fit(model, progress=False)
    return model


def stream(problem):
    batches = portions(problem, 2)
    model = gh.ContinualSVGP.from_data(*batches[0], problem.outputs(), num_inducing=POINTS)
    for each in batches:
        model.update(each)
    return model


BUILDS = (batch, ensemble, stream)


def attempt(job):
    build, seed = job
    problem, began = problems.generate(seed), time.perf_counter()
    (X, Y), (X_test, Y_test) = problem.train, problem.test
    record = {"model": build.__name__, "seed": seed, "rows": len(X), "inputs": X.shape[1]}
    warnings.simplefilter("ignore")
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


def resumed_attempt(job):
    folder, build, seed = job
    return tasks.resumed(folder, f"{build.__name__} {seed}", lambda: attempt((build, seed)))


def run(builds, seeds, folder=None):
    with tasks.one_thread_each() as pool:
        records = pool.map(resumed_attempt, [(folder, b, s) for s in seeds for b in builds], 1)
    columns = ["model", "failure", "excess", "gain"]
    runs = pd.DataFrame(records).reindex(columns=columns).groupby("model")
    return pd.DataFrame(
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


def awkward(options):
    return run(BUILDS, range(PROBLEMS)).T


def main():
    builds = {build.__name__: build for build in BUILDS}
    parser = tasks.arguments(__doc__, needs_data=False, seeds=PROBLEMS)
    parser.add_argument("--only", nargs="+", choices=builds, default=list(builds))
    parser.add_argument("--problems", nargs="+", type=int, help="run these seeds alone")
    parser.add_argument("--resume", type=Path, help="a folder that keeps each measurement")
    options = parser.parse_args()
    seeds = options.problems or range(options.seeds)
    print(run([builds[name] for name in options.only], seeds, options.resume).T)


if __name__ == "__main__":
    main()
