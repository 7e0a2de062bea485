"""Which outputs get a `NoiseProfile`, for `fit` to fill in."""

from collections.abc import Sequence

from ..initialise.table import Table
from ..kernels import TimeAxis
from ..likelihoods import Gaussian
from ..likelihoods.noise_profile import NoiseProfile

_RAMPS = 6


def add_noise_profiles(table: Table, axes: Sequence[TimeAxis]) -> None:
    # A forecast must not take a calm last stretch of the record to go on for ever.
    columns = table.kernel_columns
    trends = {columns[axis.column] for axis in axes if axis.trend}
    counts = [
        0 if each.group or each.kind == "datetime" or d in trends else len(each.labels) or _RAMPS
        for d, each in enumerate(table.schema.columns)
    ]
    for output in table.likelihood.outputs.values():
        if isinstance(output, Gaussian) and output.gaussian_noise() is not None:
            output.learnt_noise_profile = NoiseProfile(counts)
