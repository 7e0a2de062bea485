"""The average effect of an input on each output's mean."""

from numbers import Real
from typing import Any

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse, stats

from ..core.correlation import names_with_classes
from ..core.level import groupings_of
from ..core.sources import view_of
from ..core.view import SparseGP
from ..tables.columns import listed_names
from ..tables.frames import collected
from ..warning import FitWarning, UsageWarning, warn
from .correction import correction
from .means import require_means

_USUAL_VALUES, _MOST_VALUES, _FEWEST_IN_A_CYCLE = 25, 400, 6
_DRAWS, _FEWEST_ROWS = 1000, 4
# The points at which the means are predicted, and the rows that stand for the training data.
_MOST_POINTS, _MOST_ROWS = 10_000, 50_000
# The numbers in the latents' joint covariances, which decides at how many points they are drawn.
_JOINT_NUMBERS, _MOST_JOINT_POINTS = 5e6, 1000


def effect(
    model: gpflow.models.GPModel,
    X: Any,
    input: str | int,
    *,
    values: Any = None,
    reference: Any = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """How each output's mean changes with one input, on average over the rows of X.

    The input is set to each value in turn, in every row, and the other inputs stay as they are.
    The result has a row for each value, and for each output these columns, in the output's units:

    - `mean`: the output's mean, averaged over the rows. For a yes/no, that is a probability.
    - `effect`: that mean, less the one at the reference value.
    - `unshrunk`: the effect if the priors did not pull it towards zero. It differs
      where the evidence is weak, and is then the one to compare with a linear or mixed model.
    - `lower`, `upper`: an interval around that, which always holds `effect` too. It leaves out the
      noise of a new observation.

    So `effects["price"]` is the table of one output. A `Categorical` has one for each class, called
    "species=Adelie" and so on.

    :param X: the rows to average over. With groups or detail, these must be the training rows.
    :param input: its name or position.
    :param values: by default the labels that X holds, or up to 25 numbers that span its values, and
        more for an input that has seasons.
    :param reference: by default the first label, the lower of two numbers, or else the median.
    :param level: the probability inside the interval.
    """
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be a probability, such as 0.9, not {level!r}.")
    gp, rng = view_of(model), np.random.default_rng(0)
    require_means(gp.likelihood, "effect")
    (d,), X = gp.schema.positions([input], "effect"), gp.encode_inputs(*collected(X))
    grid, base = _grid(gp, X[:, d], d, values, reference)
    rows = gp.filled(X[rng.permutation(len(X))[:_MOST_ROWS]])
    _warn_of_absent_groups(gp, rows)

    points = _crossed(rows, d, grid, _MOST_POINTS)
    means = _predicted_means(gp, points)
    changes = means - means[base]
    centre = changes.mean(axis=1)
    # The rows that were left out of the average might have moved it.
    variance = changes.var(axis=1) * (1 / changes.shape[1] - 1 / len(X))

    joint = (_JOINT_NUMBERS / gp.predictor().joint_matrices()) ** 0.5
    points = _crossed(rows, d, grid, int(min(joint, _MOST_JOINT_POINTS)))
    errors = _drawn_errors(gp, points, base, len(X), rng)
    unshrunk = centre
    if gp.uses_shrinkage:
        differences = np.eye(len(grid)) - np.eye(len(grid))[base]
        contrasts = sparse.kron(differences, np.full(points.shape[1], 1 / points.shape[1]))
        shift, added = correction(gp, rows, d, np.concatenate(points), contrasts)
        unshrunk, variance = centre + shift, variance + added
    normal = stats.norm.ppf((np.arange(_DRAWS) + 0.5) / _DRAWS)
    errors += normal[:, None, None] * np.sqrt(variance)
    lower, upper = unshrunk + np.quantile(errors, [(1 - level) / 2, (1 + level) / 2], axis=0)

    parts = {"mean": means.mean(axis=1), "effect": centre, "unshrunk": unshrunk}
    parts |= {"lower": np.minimum(lower, centre), "upper": np.maximum(upper, centre)}
    column, index = gp.schema.columns[d], gp.schema.columns[d].decode(grid)
    table = pd.DataFrame(
        np.stack(list(parts.values()), axis=-1).reshape(len(grid), -1),
        pd.CategoricalIndex(index, index) if column.kind == "category" else index,
        pd.MultiIndex.from_product([names_with_classes(gp.likelihood), list(parts)]),
    )
    outputs = gp.likelihood.outputs.items()
    positives = {name: o.labels[1] for name, o in outputs if o.kind == "binary" and o.labels}
    table.attrs = {"level": level, "probability of": positives}
    return table


def _grid(
    gp: SparseGP, x: np.ndarray, d: int, values: Any, reference: Any
) -> tuple[np.ndarray, int]:
    """The encoded values, in order, and the position of the reference among them."""
    column, x = gp.schema.columns[d], x[~np.isnan(x)]
    if column.group:
        raise ValueError(
            f"{column.name!r} says which group a row is in. For each group's own departure, call "
            "model.group_effects. To have its effect as well as a group such as (block, variety), "
            "give that group a column of its own."
        )
    if not len(x):
        raise ValueError(f"X has no value of {column.name!r}. Pass the training rows.")
    distinct = np.unique(x)
    if values is not None and pd.isna(listed_names(values)).any():
        raise ValueError("values has a missing value. Leave it out.")
    if values is not None:
        grid = column.encode(values)
    elif column.kind == "category" or len(distinct) <= _USUAL_VALUES:
        grid = distinct
    elif (axis := gp.time_axes().get(d)) is not None and axis.periods:
        grid = _through_seasons(distinct, min(axis.periods), column.name)
    else:
        # Half lie where the rows are dense, and half are even, so that a long tail is followed too.
        usual = np.quantile(x, np.linspace(0.01, 0.99, _USUAL_VALUES // 2 + 1), method="nearest")
        grid = np.append(usual, np.linspace(usual[0], usual[-1], _USUAL_VALUES // 2 + 2)[1:-1])
    if reference is not None:
        (base,) = column.encode([reference])
    elif column.kind == "category" or len(distinct) == 2:
        base = distinct[0]
    else:
        base = np.quantile(x, 0.5, method="nearest")
    base = x.dtype.type(base)
    grid = np.union1d(grid.astype(x.dtype), base)
    if len(grid) > _MOST_VALUES + 1:
        raise ValueError(
            f"That is {len(grid):,} values of {column.name!r}, and effect takes {_MOST_VALUES} at "
            "a time. Choose some with values=."
        )
    return grid, int(np.searchsorted(grid, base))


def _through_seasons(distinct: np.ndarray, period: float, name: str) -> np.ndarray:
    """Enough values to follow the shortest season, as fewer would show a false one."""
    cycles = np.ptp(distinct) / period
    if min(_FEWEST_IN_A_CYCLE * cycles, len(distinct)) > _MOST_VALUES:
        warn(
            f"{name!r} has more cycles than {_MOST_VALUES} values can follow, so the curve skips "
            "some. Choose a shorter span with values=, or use plotting.plot_components.",
            UsageWarning,
        )
    count = min(int(_USUAL_VALUES * max(cycles, 1)), _MOST_VALUES)
    return np.quantile(distinct, np.linspace(0, 1, count), method="nearest")


def _crossed(rows: np.ndarray, d: int, grid: np.ndarray, most: int) -> np.ndarray:
    """[G, N, D]: the first rows, with each value in turn. There are about `most` in all."""
    points = np.tile(rows[: max(most // len(grid), _FEWEST_ROWS)], (len(grid), 1, 1))
    points[..., d] = grid[:, None]
    return points


def _predicted_means(gp: SparseGP, points: np.ndarray) -> np.ndarray:
    """[G, N, C]."""
    X = tf.constant(np.concatenate(points))
    means = gp.likelihood.predictive_moments(X, gp.predict_blocks(X))[0]
    return np.reshape(means, (*points.shape[:2], -1)).astype(float)


def _drawn_errors(
    gp: SparseGP, points: np.ndarray, base: int, total: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws [S, G, C] of the error in the effect, as an average over `total` such rows has it."""
    X, count = np.concatenate(points), points.shape[1]
    F, found = gp.draw_functions(X, _DRAWS, rng), []
    for output, own in gp.outputs_and_functions():
        means = output.conditional_mean(X, F[..., own]).numpy()
        means = means.reshape(_DRAWS, *points.shape[:2], -1)
        errors = means - means[:, [base]]
        errors -= errors.mean(axis=0)
        # Of an average's variance, the part that rows do not share falls with their number.
        average, each = errors.mean(axis=2), errors.var(axis=0).mean(axis=1)
        variance = average.var(axis=0)
        wanted = variance - (each - variance) * (1 - count / total) / max(count - 1, 1)
        found.append(average * np.sqrt(wanted.clip(0) / np.where(variance > 0, variance, 1.0)))
    return np.concatenate(found, axis=-1)


def _warn_of_absent_groups(gp: SparseGP, X: np.ndarray) -> None:
    if gp.schema.group_positions and not groupings_of(gp.levels):
        warn(
            "This model keeps only the variance between its groups. For an input that is the same "
            "in all of a group's rows, such as a treatment, the interval is too narrow.",
            FitWarning,
        )
    for grouping in groupings_of(() if gp.held else gp.levels):
        groups, known = (np.ravel(each) for each in grouping.locate(tf.constant(X)))
        if 2 * (present := len(set(groups[known > 0]))) < grouping.count:
            warn(
                f"X holds only {present:,} of the model's {grouping.count:,} groups, so the "
                "interval may be too narrow. Pass the training rows.",
                UsageWarning,
            )
