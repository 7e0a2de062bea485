"""Ten of the scoreboard's tables, each spoilt in five ways, and scored on clean test rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from . import running
from . import scoreboard_tables as tables
from .scoreboard import scores_and_seconds

TABLES = (
    "Boston homes",
    "Sacramento",
    "car seats",
    "birth weight",
    "Saratoga homes",
    "biomass",
    "used cars",
    "test scores",
    "hospital stays",
    "absences",
)
METHODS = "Ours", "LightGBM", "CatBoost"
SHARE = 0.01


def made_wild(column, rng):
    """With a share of its cells as a marker, with a slipped decimal point, or as a stray number."""
    rows = rng.permutation(len(column))[: rng.binomial(len(column) - 1, SHARE) + 1]
    values = column.to_numpy(float, copy=True)
    kinds = [
        np.full(len(rows), -999),
        10 * values[rows],
        100 * values[rows],
        np.full(len(rows), 1e6),
    ]
    values[rows] = np.choose(rng.integers(len(kinds), size=len(rows)), kinds)
    return pd.Series(values, column.index)


def wild_outputs(train, test, rng):
    return (train[0], train[1].apply(made_wild, rng=rng)), test


def wild_inputs(train, test, rng):
    X = train[0].assign(
        **{n: made_wild(x, rng) for n, x in train[0].select_dtypes("number").items()}
    )
    return (X, train[1]), test


def doubled(train, test, rng):
    return tuple(pd.concat([part, part], ignore_index=True) for part in train), test


def with_index(train, test, rng):
    """The training file is sorted by its output, and both are saved with their row numbers."""
    order = np.argsort(train[1].iloc[:, 0].to_numpy(), kind="stable")
    parts = [part.iloc[order] for part in train], test
    return [(X.assign(**{"Unnamed: 0": np.arange(len(X))}), Y) for X, Y in parts]


def with_gaps(train, test, rng):
    """Two inputs go missing in up to 40% of the rows, the more often the larger the output."""
    X, chances = train[0].copy(), 0.4 * train[1].iloc[:, 0].rank(pct=True)
    for name in rng.permutation(X.columns)[:2]:
        X[name] = X[name].mask(rng.random(len(X)) < chances)
    return (X, train[1]), test


WAYS = {
    "Clean": lambda train, test, rng: (train, test),
    "Wild outputs": wild_outputs,
    "Wild inputs": wild_inputs,
    "Rows doubled": doubled,
    "An index column": with_index,
    "Telling gaps": with_gaps,
}


def measure(method, name, ways=WAYS):
    """The RMSE and the coverage for each way, on the first two of the scoreboard's splits."""
    source, found = tables.SOURCES[name], {}
    for way in ways:
        rng, runs = np.random.default_rng(0), []
        for split in tables.splits(source)[:2]:
            train, test = WAYS[way](*split, rng)
            if method != "Ours":
                # A log or a Poisson loss takes no negative value, so their user drops those rows.
                train = [part[train[1].iloc[:, 0] != -999] for part in train]
                # LightGBM takes no colon in a name.
                train, test = (
                    (X.rename(columns={"Unnamed: 0": "row"}), Y) for X, Y in (train, test)
                )
            runs.append(scores_and_seconds(method, source, train, test)[1].iloc[0])
        scores = pd.DataFrame(runs)
        found[way] = [np.sqrt(np.mean(scores["rmse"] ** 2)), scores["coverage90"].mean()]
    return found


def spoilt_tables(options):
    def once(job):
        return running.resumed(options, " ".join(job), running.in_a_process, measure, *job)

    jobs = [(method, name) for method in METHODS for name in TABLES[-1 if options.quick else 0 :]]
    running.use_one_thread()
    with ThreadPoolExecutor(2) as pool:
        found = {
            job: pd.DataFrame(each) for job, each in zip(jobs, pool.map(once, jobs), strict=True)
        }
    errors, coverages = (
        pd.DataFrame({job: each.iloc[k] for job, each in found.items()}).T for k in (0, 1)
    )
    ratios = errors.div(errors.pop("Clean"), axis=0)
    brief = {}
    for method in METHODS:
        brief[f"{method}: median error"] = ratios.loc[method].median()
        brief[f"{method}: worst error"] = ratios.loc[method].max()
    ours = coverages.loc["Ours"].drop(columns="Clean")
    brief |= {"Ours: least coverage": ours.min(), "Ours: most coverage": ours.max()}
    each = (
        ratios.loc["Ours"]
        .add_prefix("Error: ")
        .join(coverages.loc["Ours"].add_prefix("Coverage: "))
    )
    return {
        "spoilt_tables": pd.DataFrame(brief).T.map("{:.2f}".format),
        "each_spoilt_table": each.map("{:.2f}".format),
    }
