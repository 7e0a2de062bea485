"""The starting kernels, inducing points, W and mean of the model that a plan describes."""

import contextlib
import copy
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from gpflow import inducing_variables as giv
from gpflow.kernels import Kernel

from ..core.points import input_scales, spread_sets
from ..core.prior import latent_spreads
from ..initialise.metric import Metric, default_metric, plain_metric, search
from ..initialise.table import Table
from ..kernels import CategoryMatern32, TableKernel
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..memory import require_room
from ..structure import is_library_code
from .loadings import home_latents, starting_loadings, with_spreads_apart
from .plan import Plan
from .points import USUAL_POINTS

_MATRICES_IN_TRAINING = 10
_CANDIDATES = 1500
_CLASS_VARIANCE = 4.0


class Parts(NamedTuple):
    """The arguments of an SVGP, and whether its points are frozen at rows."""

    kernel: gpflow.kernels.LinearCoregionalization
    likelihood: HeterogeneousLikelihood
    inducing_variable: giv.InducingVariables
    mean_function: gpflow.functions.Constant
    q_sqrt: np.ndarray | None
    points_are_rows: bool

    def arguments(self, **replaced: Any) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self._fields[:-1]}
        return own | {"num_latent_gps": len(self.kernel.kernels)} | replaced


def build(plan: Plan) -> Parts:
    """Starting values that follow the data's units, so that the fit does not depend on them.

    They use the plan's own likelihood and kernels. Give it `plan.copy()` to leave those alone.
    """
    Q, M, rng = plan.num_latent_gps, plan.num_inducing, copy.deepcopy(plan.rng)
    metric = _metric(plan, rng)
    X, points, likelihood = metric.rest.X, metric.points, plan.table.likelihood
    if max(M, Q) > USUAL_POINTS:
        require_model_room(Q, min(M, len(np.unique(points, axis=0))))
    choices = spread_sets(points, M, 1 if plan.exact else Q, rng)
    kernels = _kernels(plan, metric, choices[0])
    # Points at every distinct input make the approximation exact, so they stay there.
    frozen = len(choices[0]) < M
    if plan.axes and not frozen:
        choices, frozen = [_rows_over_time(plan, metric, rng)] * len(choices), True
    sets, rows = [giv.InducingPoints(X[rows]) for rows in choices], choices[0]
    gpflow.set_trainable(sets, not frozen)

    location, scale = plan.table.start
    W = starting_loadings(likelihood, scale, Q, None if plan.independent else rng, mixing=0.3)
    if plan.independent:
        W = W[:, None] * np.eye(Q)[home_latents(likelihood, Q)]
    elif plan.exact:
        W = with_spreads_apart(W, likelihood)
    spreads, deviations = _spreads(kernels, X[rows].astype(gpflow.default_float()))
    # Each function is a class's latent less the last class's.
    W = np.c_[np.eye(Q - 1), -np.ones(Q - 1)] if plan.has_alike_classes else W / spreads
    kernel = gpflow.kernels.LinearCoregionalization(kernels, W)
    gpflow.set_trainable(kernel.W, not (plan.independent or plan.has_alike_classes))
    for level in (level for level in plan.levels if not is_library_code(type(level))):
        level.check(tf.constant(X[:: 1 + len(X) // 100], gpflow.default_float()))
    return Parts(
        kernel,
        likelihood,
        giv.SeparateIndependentInducingVariables(sets * (Q // len(sets))),
        gpflow.functions.Constant(location),
        # q starts no wider than a function's spread, since a wider one can overflow an exp link.
        np.eye(len(rows)) * (spreads / deviations)[:, None, None],
        frozen,
    )


def require_model_room(num_latents: int, num_inducing: int) -> None:
    require_room(
        f"Training {num_latents:,} latent(s) of {num_inducing:,} inducing points",
        _MATRICES_IN_TRAINING * int(num_latents) * int(num_inducing) ** 2,
        "Lower num_inducing or num_latent_gps.",
    )


def _metric(plan: Plan, rng: np.random.Generator) -> Metric:
    if plan.kernels is not None:
        return plain_metric(plan.table)
    if plan.metric and plan.metric.features and plan.exact == bool(plan.metric.features.learnt):
        return plan.metric
    return default_metric(plan.table, plan.axes, plan.terms, plan.exact, rng)


def _kernels(plan: Plan, metric: Metric, rows: np.ndarray) -> list[Kernel]:
    """:param rows: those of the first latent's inducing points."""
    if not (plan.kernels is None or isinstance(plan.kernels, type)):
        _make_room_for_labels(list(plan.kernels), metric.rest)
        return list(plan.kernels)
    likelihood, Q = plan.table.likelihood, plan.num_latent_gps
    if plan.exact:
        best = np.full(len(likelihood.outputs), len(metric.relevance) ** 0.5)
    else:
        best = search(metric.rest, metric.points, rows).lengthscales
    lengthscales = _lengthscales(likelihood, best, Q, not plan.independent)
    if plan.has_alike_classes:
        return [_default_kernel(plan, metric, lengthscales.max(), _CLASS_VARIANCE)] * Q
    make = _default_kernel if plan.kernels is None else _plain_kernel
    kernels: list[Any] = [make(plan, metric, lengthscale) for lengthscale in lengthscales]
    # W carries the scale, unless it is frozen.
    gpflow.set_trainable([kernel.variance for kernel in kernels], plan.independent)
    return kernels


def _default_kernel(
    plan: Plan, metric: Metric, lengthscale: float, variance: float = 1.0
) -> Kernel:
    features, names = metric.features, plan.kernel_inputs
    assert features is not None
    # A short lengthscale would start the categories uncorrelated.
    steps = np.where(features.labels, max(lengthscale, 1.0), lengthscale)
    kernel = TableKernel(
        features,
        steps * features.scales.numpy() / metric.relevance,
        [term.weight for term in plan.terms],
        variance,
        terms=[term.renamed(names.index) for term in plan.terms],
        active_dims=_active_dims(plan.table),
    )
    gpflow.set_trainable(kernel.weights, len(plan.terms) > 1)
    kernel.check_terms(metric.rest.X[0, kernel.active_dims])
    return kernel


def _plain_kernel(plan: Plan, metric: Metric, lengthscale: float) -> Kernel:
    kind: Any = plan.kernels
    if kind is gpflow.kernels.Constant:
        return gpflow.kernels.Constant()
    schema, columns = plan.table.schema, plan.table.kernel_columns
    lengthscales = lengthscale * input_scales(metric.rest.X, schema.category_positions)[columns]
    categories = [i for i, column in enumerate(columns) if column in schema.category_positions]
    if not categories:
        return kind(lengthscales=lengthscales, active_dims=_active_dims(plan.table))  # type: ignore[no-any-return]
    if kind is not gpflow.kernels.Matern32:
        raise ValueError(
            f"{schema.names[columns[categories[0]]]!r} holds labels, which a {kind.__name__} "
            "cannot compare. Use kernels=gpflow.kernels.Matern32, or make it a group."
        )
    lengthscales[categories] = max(lengthscale, 1.0)
    return CategoryMatern32(categories, lengthscales, active_dims=_active_dims(plan.table))


def _active_dims(table: Table) -> list[int] | None:
    return None if len(table.kernel_columns) == table.X.shape[1] else table.kernel_columns


def _make_room_for_labels(kernels: list[Kernel], table: Table) -> None:
    """A default kernel that was made for another table may know fewer labels than this one has."""
    counts = np.maximum(table.schema.label_counts, table.X.max(axis=0) + 1)
    for kernel in (each for given in kernels for each in (given, *given.submodules)):
        if isinstance(kernel, TableKernel):
            with contextlib.suppress(IndexError):  # `_spreads` explains columns that X lacks.
                if len(own := counts[kernel.active_dims]) == len(kernel.features.labels):
                    kernel.features.make_room(own.tolist())


def _spreads(kernels: list[Kernel], Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        for kernel in kernels:
            kernel(Z[:1])
        return latent_spreads(kernels, Z)
    except Exception as error:
        raise ValueError(
            f"The kernels do not suit the {Z.shape[1]} columns of X. Check their active_dims and "
            f"the number of their lengthscales. GPflow said: {error}"
        ) from error


def _rows_over_time(plan: Plan, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """Rows that cover the seasons as well as the record, and hold its events and both its ends."""
    X, distinct = metric.rest.X, np.unique(metric.points, axis=0, return_index=True)[1]
    columns = plan.table.kernel_columns
    times = X[:, [columns[axis.column] for axis in plan.axes if axis.trend]]
    kernel: Any = _default_kernel(plan, metric, np.sqrt(metric.points.shape[1]))
    wanted = [*times.argmin(0), *times.argmax(0), *kernel.rows_of_events(X)]
    rows = np.union1d(rng.permutation(distinct)[:_CANDIDATES], wanted).astype(int)
    return rows[pivots(kernel, X[rows], min(plan.num_inducing, len(rows)))]


def pivots(kernel: Kernel, X: np.ndarray, count: int) -> np.ndarray:
    """Rows in turn, each the one that those before explain least.

    They are the pivots of a Cholesky factor. LAPACK's could not stop after `count` of them.
    """
    K = kernel(X.astype(gpflow.default_float())).numpy().astype(float)
    factor, left, chosen = np.zeros((count, len(K))), K.diagonal().copy(), []
    for k in range(count):
        chosen.append(row := int(left.argmax()))
        factor[k] = (K[row] - factor[:k, row] @ factor[:k]) / np.sqrt(max(left[row], 1e-9))
        left -= np.square(factor[k])
        left[row] = -np.inf
    return np.array(chosen)


def _lengthscales(
    likelihood: HeterogeneousLikelihood, best: np.ndarray, num_latents: int, mixed: bool
) -> np.ndarray:
    """For each latent, the `best` lengthscale of the first output which starts on it."""
    home = home_latents(likelihood, num_latents)
    # Spare latents take longer scales, as do later functions, such as a noise level.
    lengthscales = np.median(best) * 2.0 ** (1 + np.arange(num_latents) % 3)
    for k in reversed(range(max(map(len, likelihood.function_indices)))):
        for own, indices in reversed(list(zip(best, likelihood.function_indices, strict=True))):
            if k < len(indices):
                lengthscales[home[indices[k]]] = own * (2.0 if k else 1.0)
    # Latents that start alike stay alike, and one isotropic lengthscale errs on the long side.
    ranks = np.argsort(np.argsort(lengthscales, kind="stable"))
    return lengthscales * (np.geomspace(1.0, 0.25, num_latents)[::-1][ranks] if mixed else 1.0)
