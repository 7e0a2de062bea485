"""The average effect of an input on each output."""

from numbers import Real
from typing import Any

import gpflow
import numpy as np
import pandas as pd

from ..core.correlation import names_with_classes
from ..core.sources import view_of
from ..core.view import SparseGP
from ..tables.columns import quote
from ..threads import one_blas_thread
from ..warning import DataWarning, warn
from .adjustment import adjusted, as_predicted
from .averages import Averages
from .confounding import free_terms
from .evidence import Evidence, evidence_of
from .grid import values_to_try
from .means import require_means
from .populations import Population, population_of
from .scales import NEEDS, Scale, require_scale, suits

_MOST_ROWS = 50_000  # That may stand in for the data.


def effect(
    model: gpflow.models.GPModel,
    X: Any,
    input: str | int,
    *,
    values: Any = None,
    reference: Any = None,
    by: Any = None,
    scale: Scale = "difference",
    weights: Any = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """How each output changes with one input, on average over the rows of X.

    The input is set to each value in turn, in every row, and the other inputs stay as they are.
    The estimate is adjusted for all of them, and is not shrunk as predictions are. The result has
    a row for each value, and for each output these columns:

    - `mean`: the output's mean, averaged over the rows. For a yes/no, that is a probability.
    - `effect`: the change from the reference value, on the `scale`.
    - `lower`, `upper`: an interval for the effect. It leaves out the noise of a new observation.

    So `effects["price"]` is the table of one output. A `Categorical` has one for each class, called
    "species=Adelie" and so on.

    :param X: the rows to average over, or None for those that the model has learnt from.
    :param input: its name or position.
    :param values: by default the labels that X holds, or up to 25 numbers that span its values, and
        more for an input that has seasons.
    :param reference: by default the first label, the lower of two numbers, or else the median.
    :param by: an input, or bands of one as a column of X or a label for each row. The result
        then has a row for each subgroup and value. `contrast`, `contrast_lower` and
        `contrast_upper` compare each subgroup's effect with the first's, on the same scale.
    :param scale: "difference" or "ratio" of the means. "odds" and "hazard" are exp of the average
        change in the log odds or the log hazard. Outputs that have no such scale are left out.
    :param weights: of the rows in the average, as a column of X or a number for each row.
    :param level: the probability inside the interval.
    """
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be a probability, such as 0.9, not {level!r}.")
    require_scale(scale)
    gp = view_of(model)
    require_means(gp.likelihood, "effect")
    (d,) = gp.schema.positions([input], "effect")
    population = population_of(gp, X, by, weights)
    grid, base = values_to_try(gp, population.X[:, d], d, values, reference)
    population = population._replace(X=gp.filled(population.X))
    averages = Averages.of(population, d, grid, base, max(map(len, gp.function_indices)))
    points = np.concatenate(averages.points)

    found, evidence = {}, None
    with one_blas_thread():
        if gp.uses_shrinkage and not gp.has_own_predictions():
            evidence = evidence_of(gp, population.X[:_MOST_ROWS])
            subgroups = [
                (population.X[own], population.weight[own]) for own in population.members()
            ]
            terms = free_terms(gp, evidence.X, evidence.weight, averages.points, d, subgroups)
            estimates = adjusted(gp, evidence, points, averages.rows, terms)
        else:
            estimates = as_predicted(gp, points)
        names = iter(names_with_classes(gp.likelihood))
        for p, (output, estimate) in enumerate(zip(gp.outputs, estimates, strict=True)):
            own = [next(names) for _ in range(output.moment_dim)]
            if suits(scale, output):
                times = _event_times(gp, p, evidence) if scale == "hazard" else None
                columns = averages.effects(output, estimate, scale, times, level)
                found |= dict(zip(own, columns, strict=False))
    if not found:
        raise ValueError(f"scale={scale!r} is for outputs {NEEDS[scale]}, and the model has none.")

    column, index = gp.schema.columns[d], gp.schema.columns[d].decode(grid)
    index = pd.CategoricalIndex(index, index) if column.kind == "category" else index
    if population.labels is not None:
        index = pd.MultiIndex.from_product([population.labels, index])
    wanted = slice(4 if by is None else None)
    table = pd.concat({n: own.set_axis(index).iloc[:, wanted] for n, own in found.items()}, axis=1)
    if by is not None and (column.labels or len(np.unique(population.X[:, d])) == 2):
        _blank_untried(table, population, population.X[:, [d]] == grid, base)
    outputs = gp.likelihood.outputs.items()
    positives = {name: o.labels[1] for name, o in outputs if o.kind == "binary" and o.labels}
    table.attrs = {"level": level, "scale": scale, "probability of": positives}
    return table


def _blank_untried(table: pd.DataFrame, population: Population, has: np.ndarray, base: int) -> None:
    """A subgroup without some treatment has no effect of it, but for the prior's.

    :param has: [N, G], which of the values each row has.
    """
    tried = np.array([has[own].any(axis=0) for own in population.members()])
    # Subgroups that are the treatments themselves ask for the effect on the treated.
    if tried.all() or tried.sum(axis=1).max() == 1:
        return
    lacking = ~(tried & tried[:, [base]])
    names = table.columns.get_level_values(1)
    table.loc[lacking.ravel(), names != "mean"] = np.nan
    table.loc[(lacking | lacking[0]).ravel(), names.str.startswith("contrast")] = np.nan
    table.loc[~tried.ravel()] = np.nan
    warn(
        f"No row has {quote(list(table.index[~tried.ravel()]))} of {quote(table.index.names)}, so "
        "the effects that need it are NaN.",
        DataWarning,
    )


def _event_times(gp: SparseGP, p: int, evidence: Evidence | None) -> np.ndarray | None:
    """In order. A hazard ratio that changes with time is averaged over them, as Cox's is."""
    if evidence is None or evidence.Y is None:
        return None
    y = evidence.Y[:, p][gp.likelihood.censoring(evidence.Y)[:, p] == 0]
    return np.sort(y[~np.isnan(y)]) if np.isfinite(y).any() else None
