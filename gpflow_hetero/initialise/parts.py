"""The starting kernels, inducing points, W and mean of a model."""

import math
from typing import Any, NamedTuple

import gpflow
import numpy as np
from gpflow import inducing_variables as giv
from gpflow.kernels import Kernel

from ..core.points import (
    distinct_rows,
    input_scales,
    kernel_columns,
    kernel_space,
    spread_rows,
    spread_sets,
)
from ..core.prior import latent_spreads
from ..kernels import CategoryMatern32
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..memory import require_room
from ..tables.data import sample_rows
from .default_kernel import (
    Metric,
    greatest_variance_rows,
    make_room_for_labels,
    search,
    starting_metric,
)
from .lengthscales import Search
from .table import Table

_MOST_DEFAULT_LATENTS = 12
_MATRICES_IN_TRAINING = 10
_ROWS_TO_START_FROM = 100_000
_FEWEST_POINTS, _MOST_POINTS = 32, 100
_MOST_FOR_ONE = 256
# Rounding up to a multiple of this lets tables of about one size share their compiled steps.
_POINTS_STEP = 16
# The points of all latents together, up to which a record over time has one at every row.
# A longer one with a trend gets as many, until its rows make them too slow.
_MOST_EXACT, _ROWS_FOR_MOST = 320, 1500
# Further points for the default kernel's terms. The linear one needs one for each coordinate.
_MOST_LINEAR, _POINTS_PER_SEASON = 400, 32
_CANDIDATES = 1500
# The most points are used if a quick regression gains this much from them: nats, and nats a value.
_WORTH_MORE_POINTS = 10.0, 0.05


class Parts(NamedTuple):
    kernel: gpflow.kernels.LinearCoregionalization
    inducing_variable: giv.InducingVariables
    mean_function: gpflow.functions.Constant
    q_sqrt: np.ndarray
    points_are_rows: bool


def starting_parts(
    table: Table,
    num_latent_gps: int | None,
    num_inducing: int | None,
    independent: bool,
    seed: int,
    most_points: float = math.inf,
    is_pilot: bool = False,
) -> Parts:
    """Starting values that follow the data's units, so that the fit does not depend on them.

    :param is_pilot: whether the rows only stand in for the data, and so have no finer structure.
    """
    if num_inducing is not None:
        require_count("num_inducing", num_inducing)
    X, Y = sample_rows(table.X, table.Y, _ROWS_TO_START_FROM)
    table = table._replace(X=X, Y=Y)
    likelihood, rng = table.likelihood, np.random.default_rng(seed)
    num_latents = count_latents(table, num_latent_gps, independent)

    columns = kernel_columns(table.schema, likelihood)
    if not (columns or table.kernels or table.schema.group_positions):
        raise ValueError(
            "X holds only exposures, trials or known variances. Add a column for the GP to vary "
            "over. A constant one gives a single pooled value."
        )
    points = kernel_space(X, table.schema, likelihood)

    metric = starting_metric(table, rng) if table.terms and columns else None
    if metric is not None:
        table, points = metric.rest, metric.points
    if num_inducing is None:
        num_inducing = _default_count(table, points, num_latents, most_points, rng)
        if metric and num_latents == 1 and most_points == math.inf and not is_pilot:
            num_inducing = _count_for_one(table, points, num_inducing)
    if max(num_inducing, num_latents) > _MOST_POINTS:
        require_model_room(num_latents, min(num_inducing, len(np.unique(points, axis=0))))

    home = home_latents(likelihood, num_latents)
    choices = spread_sets(points, num_inducing, num_latents, rng)
    kernels = table.kernels or [
        metric.kernel(lengthscale, independent)
        if metric
        else _plain_kernel(table, columns, lengthscale, independent)
        for lengthscale in _lengthscales(
            likelihood, search(table, points, choices[0]), home, num_latents, not independent
        )
    ]
    # Points at every distinct input make the approximation exact, so they stay there.
    frozen = len(choices[0]) < num_inducing
    if metric is not None and metric.features.axes and not frozen:
        choices, frozen = [_rows_over_time(metric, table, num_inducing, rng)] * num_latents, True
    sets, rows = [giv.InducingPoints(X[rows]) for rows in choices], choices[0]
    gpflow.set_trainable(sets, not frozen)

    location, scale = table.start
    W = np.eye(num_latents)[home]
    if not independent:
        W += rng.normal(size=W.shape) * 0.3 / np.sqrt(num_latents)
    try:
        make_room_for_labels(table.kernels or (), table)
        spreads, deviations = latent_spreads(kernels, X[rows].astype(gpflow.default_float()))
        for given in table.kernels or ():
            given(X[:1].astype(gpflow.default_float()))
    except Exception as error:
        raise ValueError(
            f"The kernels do not suit the {X.shape[1]} columns of X. Check their active_dims and "
            f"the number of their lengthscales. GPflow said: {error}"
        ) from error
    kernel = gpflow.kernels.LinearCoregionalization(kernels, W * scale[:, None] / spreads)
    if independent:
        gpflow.set_trainable(kernel.W, False)
    inducing_variable = giv.SeparateIndependentInducingVariables(sets)
    # q starts no wider than a function's spread, since a wider one can overflow an exp link.
    q_sqrt = np.eye(len(rows)) * (spreads / deviations)[:, None, None]
    return Parts(
        kernel,
        inducing_variable,
        gpflow.functions.Constant(location),
        q_sqrt,
        frozen,
    )


def require_count(name: str, count: object) -> None:
    if not isinstance(count, int | np.integer) or count is True or count < 1:
        raise ValueError(f"{name} must be a positive whole number, not {count!r}.")


def require_model_room(num_latents: int, num_inducing: int) -> None:
    require_room(
        f"Training {num_latents:,} latent(s) of {num_inducing:,} inducing points",
        _MATRICES_IN_TRAINING * int(num_latents) * int(num_inducing) ** 2,
        "Lower num_inducing or num_latent_gps.",
    )


def count_latents(table: Table, asked: int | None, independent: bool) -> int:
    num_functions = table.likelihood.latent_dim
    demands = {
        "num_latent_gps": asked,
        "the list of kernels": None if table.kernels is None else len(table.kernels),
        "independent=True": num_functions if independent else None,
    }
    counts = {source: count for source, count in demands.items() if count is not None}
    for source, count in counts.items():
        require_count(source, count)
    if len(set(counts.values())) > 1:
        clash = " and ".join(f"{source} asks for {count}" for source, count in counts.items())
        raise ValueError(f"The number of latents is unclear: {clash}.")
    return int(next(iter(counts.values()), min(num_functions, _MOST_DEFAULT_LATENTS)))


def home_latents(likelihood: HeterogeneousLikelihood, num_latents: int) -> np.ndarray:
    """The latent that each function starts on. Every output's first function is served first."""
    slots = sorted((k, j) for indices in likelihood.function_indices for k, j in enumerate(indices))
    order = list(dict.fromkeys(j for _, j in slots))
    return np.argsort(order) % num_latents


def is_exact(table: Table, num_latents: int) -> bool:
    """Whether a record over time is short enough to have an inducing point at every row."""
    if table.terms is None or not table.terms.axes:
        return False
    inputs = table.X[:, kernel_columns(table.schema, table.likelihood)]
    return len(distinct_rows(inputs)) * num_latents <= _MOST_EXACT


def points_for_terms(table: Table) -> int:
    """The further inducing points that the default kernel's linear term and seasons need."""
    if table.terms is None:
        return 0
    columns = kernel_columns(table.schema, table.likelihood)
    width = sum(table.schema.label_counts[d] or 1 for d in columns) * table.terms.linear
    seasons = sum(len(axis.periods) for axis in table.terms.axes)
    return min(width, _MOST_LINEAR) // _POINTS_STEP * _POINTS_STEP + _POINTS_PER_SEASON * seasons


def _default_count(
    table: Table, points: np.ndarray, num_latents: int, most: float, rng: np.random.Generator
) -> int:
    if is_exact(table, num_latents):
        return len(points) + 1
    count = int(min(_count_points(table, points, rng), most))
    if table.terms is None:
        return count
    count += points_for_terms(table)
    if most == math.inf and any(axis.trend for axis in table.terms.axes):
        # Unless local latents stand in for it, the rough walk needs many points. With few, the
        # bound shuns it, and forecasts come out overconfident.
        affordable = _MOST_EXACT * min(1.0, _ROWS_FOR_MOST / len(points)) ** 0.5 / num_latents
        count = max(count, affordable // _POINTS_STEP * _POINTS_STEP)
    return int(count)


def _count_for_one(table: Table, points: np.ndarray, usual: int) -> int:
    """A lone latent can afford more points, if they help. A record over time has its own rule."""
    if table.terms is None or table.terms.axes:
        return usual
    fewer, more = (count - points_for_terms(table) for count in (usual, _MOST_FOR_ONE))
    # They must be clearly more points, and still clearly fewer than the rows.
    has_use = 1.5 * fewer < more < len(distinct_rows(points)) / 2
    if has_use and _are_worth_it(table, points, fewer, more, np.random.default_rng(0)):
        return _MOST_FOR_ONE
    return usual


def _rows_over_time(
    metric: Metric, table: Table, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows that cover the seasons as well as the record, and hold both of its ends."""
    distinct = np.unique(metric.points, axis=0, return_index=True)[1]
    times = table.X[:, kernel_columns(table.schema, table.likelihood)][:, metric.features.trends]
    rows = np.union1d(
        rng.permutation(distinct)[:_CANDIDATES], [*times.argmin(0), *times.argmax(0)]
    ).astype(int)
    kernel = metric.kernel(np.sqrt(metric.points.shape[1]), False)
    return rows[greatest_variance_rows(kernel, table.X[rows], min(count, len(rows)))]


def _count_points(table: Table, points: np.ndarray, rng: np.random.Generator) -> int:
    """About 2√N points, within limits. Small tables get the most only if they have the detail."""
    modest = max(
        _POINTS_STEP * math.ceil(2 * math.sqrt(len(points)) / _POINTS_STEP), _FEWEST_POINTS
    )
    if modest > 0.7 * _MOST_POINTS or len(np.unique(points, axis=0)) < 1.5 * modest:
        return _MOST_POINTS
    return _MOST_POINTS if _are_worth_it(table, points, modest, _MOST_POINTS, rng) else modest


def _are_worth_it(
    table: Table, points: np.ndarray, fewer: int, more: int, rng: np.random.Generator
) -> bool:
    few, many = (search(table, points, spread_rows(points, count, rng)) for count in (fewer, more))
    at_least, for_each = _WORTH_MORE_POINTS
    return bool(np.any(many.bounds - few.bounds > at_least + for_each * many.counts))


def _lengthscales(
    likelihood: HeterogeneousLikelihood,
    found: Search,
    home: np.ndarray,
    num_latents: int,
    mixed: bool,
) -> np.ndarray:
    """For each latent, the lengthscale that suits the first output which starts on it."""
    best = found.lengthscales
    # Spare latents take longer scales, as do later functions, such as a noise level.
    lengthscales = np.median(best) * 2.0 ** (1 + np.arange(num_latents) % 3)
    for k in reversed(range(max(map(len, likelihood.function_indices)))):
        for own, indices in reversed(list(zip(best, likelihood.function_indices, strict=True))):
            if k < len(indices):
                lengthscales[home[indices[k]]] = own * (2.0 if k else 1.0)
    # Latents that start alike stay alike, and one isotropic lengthscale errs on the long side.
    ranks = np.argsort(np.argsort(lengthscales, kind="stable"))
    return lengthscales * (np.geomspace(1.0, 0.25, num_latents)[::-1][ranks] if mixed else 1.0)


def _plain_kernel(
    table: Table, columns: list[int], lengthscale: float, learn_variance: bool
) -> Kernel:
    if not columns:
        kernel: Any = gpflow.kernels.Constant()
        gpflow.set_trainable(kernel.variance, learn_variance)
        return kernel
    positions = table.schema.category_positions
    lengthscales = lengthscale * input_scales(table.X, positions)[columns]
    active_dims = None if len(columns) == table.X.shape[1] else columns
    categories = [i for i, column in enumerate(columns) if column in positions]
    if categories:
        # A short lengthscale here would start the categories uncorrelated.
        lengthscales[categories] = max(lengthscale, 1.0)
        kernel = CategoryMatern32(categories, lengthscales, active_dims=active_dims)
    else:
        kernel = (table.kernel_type or gpflow.kernels.Matern32)(
            lengthscales=lengthscales, active_dims=active_dims
        )
    gpflow.set_trainable(kernel.variance, learn_variance)
    return kernel
