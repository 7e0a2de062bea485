"""The defaults beside both boosters on strong signals, each on one thread."""

import time

import matplotlib.pyplot as plt
import pandas as pd
from scipy import stats

import gpflow_hetero as gh

from . import running, scoreboard_rivals
from .fitting import fitted
from .strong_tables import UCI, uci_splits

SMALL, SPLITS_OF_SMALL = UCI[:3], 3
BOOSTERS = {"LightGBM": scoreboard_rivals.lightgbm, "CatBoost": scoreboard_rivals.catboost}
METHODS = "Ours", *BOOSTERS


def one_split(method, train, test):
    if method in BOOSTERS:
        pairs = ((X, Y["y"]) for X, Y in (train, test))
        return scoreboard_rivals.scores(BOOSTERS[method], "value", *pairs)
    began = time.process_time()
    scores = gh.evaluate(fitted(train), test).loc["y", ["nlpd", "rmse", "coverage90"]]
    return {"seconds": time.process_time() - began, **scores}


def measure(method, folder, name):
    """The seconds are the first split's, so that ours include the tracing."""
    splits = uci_splits(folder, name)[: SPLITS_OF_SMALL if name in SMALL else 1]
    runs = pd.DataFrame([one_split(method, *split) for split in splits])
    return {**runs.mean(), "seconds": runs["seconds"][0]}


def strong_signals(options):
    running.use_one_thread()
    names, found = SMALL if options.quick else UCI, {}
    for method in METHODS:
        jobs = (
            (f"{method} {n}", running.in_a_process, measure, method, options.data, n) for n in names
        )
        found[method] = pd.DataFrame([running.resumed(options, *job) for job in jobs], names)
    found = pd.concat(found, axis=1).swaplevel(axis=1)
    draw(found, options.figures / "strong_signals.png")

    ratios = found["seconds", "Ours"] / found["seconds", "CatBoost"]
    table = found["nlpd"].map("{:.2f}".format).add_prefix("NLPD: ")
    table["Our coverage"] = found["coverage90", "Ours"].map("{:.2f}".format)
    table["Our RMSE over the better booster's"] = found["rmse", "Ours"] / found["rmse"][
        [*BOOSTERS]
    ].min(axis=1)
    table = table.join(found["seconds"].map("{:.1f}".format).add_prefix("Seconds: "))
    table["Our time over CatBoost's"] = ratios
    table.loc["Geometric mean", "Our time over CatBoost's"] = stats.gmean(ratios)
    return table


def our_splits(folder, name, count):
    return [one_split("Ours", *split) for split in uci_splits(folder, name)[:count]]


def every_split(options):
    """Means over all the published splits, with their standard errors."""
    cases = {name: (options.data, name, 2 if options.quick else None) for name in UCI[::-1]}
    found, rows = running.in_parallel(options, our_splits, cases), {}
    for name in UCI:
        runs = pd.DataFrame(found[name])
        mean, error = runs.mean(), runs.sem()
        rows[name] = {
            "Splits": len(runs),
            "NLPD": f"{mean['nlpd']:.2f} ± {error['nlpd']:.2f}",
            "RMSE": f"{mean['rmse']:.3g} ± {error['rmse']:.1g}",
            "Coverage": f"{mean['coverage90']:.2f}",
        }
    return pd.DataFrame(rows).T


def draw(found, path):
    figure, axes = plt.subplots(2, 4, figsize=(10, 4.8), layout="constrained", sharex=True)
    for ax, (name, row) in zip(axes.flat, found.iterrows(), strict=False):
        for method, marker in zip(METHODS, "os^", strict=True):
            ax.scatter(row["seconds", method], row["nlpd", method], marker=marker, label=method)
        ax.set(title=name, xscale="log")
        ax.margins(0.15)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(labelbottom=True)
        ax.spines[["top", "right"]].set_visible(False)
    for ax in axes.flat[len(found) :]:
        ax.axis("off")
    axes[-1, -1].legend(*axes[0, 0].get_legend_handles_labels(), frameon=False, loc="center")
    figure.supxlabel("processor seconds")
    figure.supylabel("test NLPD (lower is better)")
    figure.savefig(path, dpi=100)
