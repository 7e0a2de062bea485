"""Letting the noise of Gaussian and log-normal outputs vary between rows."""

from collections.abc import Sequence

import numpy as np

from ..initialise.metric import ROWS_FOR_KNOTS
from ..initialise.table import Table
from ..kernels import TimeAxis
from ..likelihoods import Gaussian
from ..likelihoods.noise_profile import NoiseProfile
from ..likelihoods.varying import VaryingGaussian, with_varying_noise
from ..state import State
from ..structure import structure


def vary_noise(table: Table, axes: Sequence[TimeAxis]) -> Table:
    """The table, with those of its own likelihoods replaced. A frozen noise stays as it is."""
    outputs = table.likelihood.outputs
    for plain in list(outputs.values()):
        is_constant = isinstance(plain, Gaussian) and plain.gaussian_noise() is not None
        served = [output is plain for output in outputs.values()]
        if is_constant and plain.trainable_parameters and any(served):
            rows, which = np.nonzero(~np.isnan(table.Y) & served)
            X = table.X[rows]
            profile = _profile(table, axes, X if len(X) else table.X)
            varying = with_varying_noise(plain, profile)  # type: ignore[arg-type]
            varying.restart(X, table.Y[rows, which])
            outputs.update({name: varying for name, each in outputs.items() if each is plain})
    return table._replace(start=table.likelihood.function_start(table.X, table.Y))


def restart_noise(table: Table, axes: Sequence[TimeAxis]) -> None:
    """Start each profile again in place, with ramps that suit these rows. A frozen one stays."""
    for output, y in zip(table.likelihood.outputs.values(), table.Y.T, strict=True):
        seen = ~np.isnan(y)
        if isinstance(output, VaryingGaussian) and output.profile.rises.trainable and seen.any():
            old, new = map(structure, (output.profile, _profile(table, axes, table.X[seen])))
            if old.form != new.form:
                continue
            for leaf, start in zip(old.leaves, new.leaves, strict=True):
                if leaf.trainable or isinstance(leaf, State):
                    leaf.assign(start)


def _profile(table: Table, axes: Sequence[TimeAxis], X: np.ndarray) -> NoiseProfile:
    # A forecast must not take a calm last stretch of the record to go on for ever.
    trends = {table.kernel_columns[axis.column] for axis in axes if axis.trend}
    labels = [
        None if each.group or each.kind == "datetime" or d in trends else len(each.labels)
        for d, each in enumerate(table.schema.columns)
    ]
    seasons = {table.kernel_columns[axis.column]: axis.periods for axis in axes if not axis.cyclic}
    return NoiseProfile(X[:: 1 + len(X) // ROWS_FOR_KNOTS], labels, seasons)
