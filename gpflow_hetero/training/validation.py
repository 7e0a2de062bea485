"""Cross-validation."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ..initialise.agreement import agreeing_on, propose_for_all
from ..likelihoods import OutputLikelihood
from ..metrics import scores_with_weight
from ..optimise.driver import Settings
from ..tables.columns import (
    as_frame,
    default_names,
    has_column_names,
    listed_names,
    quote,
    require_same_rows,
    take_rows,
)
from ..tables.data import split_pair
from ..tables.frames import as_foreign, with_categories
from ..tables.weights import counted_rows, read_weights, without_weights
from ..tables.wild import Wild
from .cluster import run_each
from .fit import fit
from .folds import Fold, forward_folds, group_folds, random_folds
from .modules import Build


class Trial(NamedTuple):
    """What the folds share. The likelihoods in `agreed` were proposed from all the rows.

    :ivar wild: the outputs' values that a model of all the rows reads as gaps, and are not scored.
    """

    build: Build
    settings: Settings
    agreed: Mapping[str, OutputLikelihood]
    wild: Mapping[str, np.ndarray] = {}


def cross_validate(
    build: Build,
    data: Any,
    folds: int = 5,
    *,
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    by_fold: bool = False,
    client: Any = None,
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Fit `build(X, Y)` to all but one fold of `data = (X, Y)` in turn, and score that fold.

    The result is that of `evaluate`, over all the held-out rows, and `nlpd_se`, the standard error
    of the NLPD between the folds. The folds are random unless `groups` or `time` is given.

    :param build: returns a new model, as for `fit_modules`. It is first called with all the rows,
        to check them and to have any likelihoods proposed. Text columns reach it as categories that
        list every label, so a label that only the held-out rows have is a new one.
    :param groups: a column of X or Y, a list of them, or a label for each row. A group's rows are
        held out together, which scores predictions for new groups.
    :param time: a column, or a date or number for each row. The record is cut into `folds` + 1
        spans, and each but the first is forecast from all those before it.
    :param weights: as for `fit`. They weigh the scores too. `build` does not get their column.
    :param by_fold: give each fold's own scores, indexed by fold and output.
    :param client: a `distributed.Client`, which fits the folds side by side.
    :param settings: those of `fit`, as for `fit_modules`. `seed` also chooses the folds.
    """
    if not callable(build) or hasattr(build, "trainable_variables"):
        raise TypeError(
            "build must make a new model for each fold, as HeterogeneousSVGP.from_data does. It is "
            f"a {type(build).__name__}."
        )
    given, trial = split_pair(data, "The data"), Trial(build, Settings(**settings), {})
    require_same_rows(dict(zip("XY", given, strict=True)))
    chosen = _folds(given, folds, groups, time, trial.settings.seed)
    weight = read_weights(weights, dict(zip("XY", given, strict=True)))
    given = without_weights(given[0], weights), without_weights(given[1], weights)
    trial = _checked(trial, given if weights is None else counted_rows(given, weight)[0])
    tables = [_listing_labels(table, role) for table, role in zip(given, "XY", strict=True)]

    def part(rows: np.ndarray) -> tuple[list[Any], np.ndarray | None]:
        rows = rows[weight[rows] > 0]
        return [take_rows(t, rows) for t in tables], None if weights is None else weight[rows]

    splits = (list(map(part, fold)) for fold in chosen)
    results, scores = run_each(_score_fold, enumerate(splits), trial, client), {}
    for number, result in tqdm(results, "cross_validate", folds, disable=not progress):
        if isinstance(result, ValueError):
            raise ValueError(f"In fold {number}: {result}") from result
        if isinstance(result, Exception):
            raise result
        scores[number] = result
    table = pd.concat(dict(sorted(scores.items())), names=["fold"])
    if by_fold:
        return table.drop(columns="weight")
    return table.groupby("output", sort=False).apply(_pooled).astype({"n": int})


def _folds(data: tuple[Any, Any], count: int, groups: Any, time: Any, seed: int) -> list[Fold]:
    if not isinstance(count, int | np.integer) or count < 2:
        raise ValueError(f"folds must be a whole number, 2 or more, not {count!r}.")
    if groups is not None and time is not None:
        raise ValueError("Give groups= to score new groups, or time= to score forecasts, not both.")
    if groups is not None:
        return group_folds(_columns(groups, data, "groups"), count, seed)
    if time is None:
        return random_folds(len(as_frame(data[0], "X")), count, seed)
    if (times := _columns(time, data, "time")).shape[1] != 1:
        raise ValueError(f"time must be one column, but it is {times.shape[1]}.")
    return forward_folds(times.iloc[:, 0], count)


def _columns(given: Any, data: tuple[Any, Any], title: str) -> pd.DataFrame:
    """Those of the data that `given` names, or else its own values."""
    known = {**as_frame(data[1], "Y"), **as_frame(data[0], "X")}
    if np.isscalar(given) or isinstance(given, list | tuple):
        names = listed_names(given)
        # Labels for each row may happen to be names of columns too, but they repeat.
        if names and len(set(names)) == len(names) and all(name in known for name in names):
            return pd.DataFrame({name: known[name].array for name in names})
        if len(names) != len(as_frame(data[0], "X")):
            raise ValueError(
                f"{title} must name columns, or hold a value for each row, but it is "
                f"{quote(names)}. The columns are {quote(list(known))}."
            )
    require_same_rows({"X": data[0], title: given})
    return as_frame(given, title)


def _checked(trial: Trial, data: tuple[Any, Any]) -> Trial:
    """With any likelihoods that a model of all the rows needs proposed, once that can be built."""
    with agreeing_on({}) as summaries:
        wild = getattr(trial.build(*data), "wild", None) or Wild()
    return trial._replace(agreed=propose_for_all([summaries]), wild=wild.outputs)


def _listing_labels(table: Any, role: str) -> Any:
    """A table whose rows can be taken, and whose text keeps all its labels in any of them."""
    if isinstance(foreign := as_foreign(table), nw.DataFrame):
        return with_categories(foreign)
    frame = as_frame(table, role)
    if not has_column_names(table):
        if all(dtype.kind in "biuf" for dtype in frame.dtypes):
            return frame.to_numpy()
        frame = frame.set_axis(default_names(role, frame.shape[1]), axis=1)
    texts = [name for name, values in frame.items() if pd.api.types.infer_dtype(values) == "string"]
    return frame.astype(dict.fromkeys(texts, "category"))


def _score_fold(name: str, split: Any, trial: Trial) -> pd.DataFrame:
    (train, weight), test = split
    with agreeing_on(trial.agreed):
        model = trial.build(*train)
    fit(model, train, weights=weight, progress=False, **dataclasses.asdict(trial.settings))
    if trial.wild:
        model.wild = dataclasses.replace(model.wild, outputs=trial.wild)
    return scores_with_weight(model, *test)


def _pooled(folds: pd.DataFrame) -> pd.Series:
    """One output's scores over all its held-out values."""
    folds = folds[folds["n"] > 0]
    weights = folds["weight"] / folds["weight"].sum()
    squared = folds.drop(columns="weight").assign(rmse=folds["rmse"] ** 2)
    scores = squared.mul(weights, axis=0).sum(skipna=False, min_count=1)
    scores["n"], scores["rmse"] = folds["n"].sum(), np.sqrt(scores["rmse"])
    spread = weights @ np.square(folds["nlpd"] - scores["nlpd"])
    scores["nlpd_se"] = np.sqrt(spread / (len(folds) - 1)) if len(folds) > 1 else np.nan
    return scores
