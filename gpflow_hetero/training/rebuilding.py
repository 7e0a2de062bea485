"""Building a model again for rows other than those that `from_data` saw."""

import contextlib
import dataclasses
import logging
from typing import Any

import gpflow
import numpy as np
import pandas as pd

from ..core.prior import latent_kernels
from ..core.view import SparseGP
from ..kernels import CategoryMatern32
from ..likelihoods import OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..planning.request import Request, settings_of, totals_of
from ..storage.declarations import fields_of
from ..structure import structure, variable_of
from ..tables import InputColumn, InputSchema, output_columns, row_index
from ..tables.columns import is_array_like, pick_columns, require_same_rows
from ..tables.flags import flag_names
from ..warning import UsageWarning, warn

logger = logging.getLogger(__name__)


def rebuild_for(model: Any, data: Any) -> None:
    """Make it what `from_data` would for these rows, unless its Parameters have other settings."""
    request: Request | None = getattr(model, "request", None)
    if request is None or request.parameters != settings_of(model):
        return
    gp = model.as_sparse_gp()
    # New labels, or values outside a proposed likelihood, are changes too.
    with contextlib.suppress(ValueError):
        if np.allclose(totals_of(gp, data), request.totals, rtol=1e-6, atol=0):
            return
    logger.info("These are not the rows that the model was built on, so it is built again.")
    X, Y = _own_columns(gp.schema, gp.likelihood, *data)
    arguments = _arguments(gp, request, Y)
    fresh = type(model).from_data(X, Y, **arguments)
    # Its likelihoods are copies, which still hold what was learnt from the old rows.
    X, Y = fresh.encode(X, Y)
    for output, y in zip(fresh.as_sparse_gp().outputs, Y.T, strict=False):
        output.restart(X, y)
    fresh.take_names_of(model)
    fresh.request = dataclasses.replace(fresh.request, proposed=request.proposed)
    _become(model, fresh)


def _own_columns(
    schema: InputSchema, likelihood: HeterogeneousLikelihood, X: Any, Y: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A model's own columns of any table that it takes. Its labels keep their codes."""
    require_same_rows({"X": X, "Y": Y})
    index, given = row_index(X), schema.given
    if is_array_like(X):
        encoded = schema.encode(X, gaps=range(len(schema.names)))
        for flag, d in enumerate(schema.flagged_positions, len(given.columns)):
            encoded[encoded[:, flag] == 1, d] = np.nan
        X = {c.name: _decoded(c, x) for c, x in zip(given.columns, encoded.T, strict=False)}
    inputs = pick_columns(X, given.names, schema.named, "X")
    for column in (each for each in given.columns if each.kind == "category"):
        values = inputs[column.name].astype(object)
        labels = dict.fromkeys([*column.labels, *values.dropna().unique()])
        inputs[column.name] = pd.Series(pd.Categorical(values, list(labels)))
    flags = flag_names(likelihood.outputs.values())
    outputs = output_columns(Y, list(likelihood.outputs), likelihood.named, flags)
    X, Y = (
        pd.DataFrame({n: c.array for n, c in each.items()}, index) for each in (inputs, outputs)
    )
    return X, Y


def _decoded(column: InputColumn, x: np.ndarray) -> pd.Series:
    (rows,) = np.nonzero(x >= 0 if column.kind == "category" else ~np.isnan(x))
    values = pd.Series(column.decode(x[rows]), rows)
    return (values.astype(object) if column.labels else values).reindex(range(len(x)))


def _arguments(gp: SparseGP, request: Request, Y: pd.DataFrame) -> dict[str, Any]:
    """A proposed likelihood stays on fewer rows that it suits, as the others may be a test's."""
    outputs: dict[str, Any] = dict(gp.likelihood.outputs)
    has_grown = len(Y.dropna(how="all")) > request.totals[0]
    for name in request.proposed:
        if (has_grown and outputs[name].labels is None) or not _suits(outputs[name], Y[name]):
            outputs[name] = None
    arguments = {**request.arguments, "outputs": outputs}
    kernels = list(latent_kernels(gp.model.kernel, gp.model.num_latent_gps))
    kind = gpflow.kernels.Matern32 if type(kernels[0]) is CategoryMatern32 else type(kernels[0])
    arguments["kernels"] = {None: None, "class": kind, "objects": kernels}[arguments["kernels"]]
    return arguments


def _suits(output: OutputLikelihood, column: pd.Series) -> bool:
    with contextlib.suppress(ValueError):
        return bool(output.possible(output.encode(column.dropna())).all())
    return False


def _become(model: Any, fresh: Any) -> None:
    """Its Variables stay if they can, since a traced function or an optimiser may hold them."""
    old, new = structure(model, training=True), structure(fresh, training=True)
    names = list(fields_of(model.__class__))
    if old.form == new.form:
        for leaf, start in zip(old.leaves, new.leaves, strict=True):
            variable_of(leaf).assign(variable_of(start))
        names = [*model.__metadata__, "num_data"]
    elif model.input_gradients is not None:
        warn(
            "The model is built again to suit these rows, with new Variables. Trace any "
            "tf.function of it again, and keep it with gh.save, as checkpoints hold no structure.",
            UsageWarning,
        )
    for name in names:
        setattr(model, name, getattr(fresh, name))
