"""Warnings about a stream's batches, and about the likelihoods that its sample proposed."""

import math
from collections.abc import Iterator

import numpy as np

from ..initialise.proposal import proposal_for
from ..initialise.table import Table
from ..initialise.tallies import Tally
from ..likelihoods import Gaussian
from ..warning import DataWarning, warn
from .past import drawn_from_sketch
from .view import StreamGP

_FEWEST_TO_PROPOSE, _ROWS_TO_JUDGE = 20, 1000
_FEWEST_BEFORE, _FEWEST_IN_BATCH = 50, 3
_ASTONISHING = 20.0  # In nats. A normal value is that unlikely at about six standard deviations.


def warn_of_blind_proposals(table: Table) -> None:
    for (name, output), y in zip(table.likelihood.outputs.items(), table.Y.T, strict=True):
        seen = y[~np.isnan(y)]
        if len(seen) < _FEWEST_TO_PROPOSE or not np.ptp(seen):
            warn(
                f"The sample says little about {name!r}, and the likelihood that was proposed for "
                f"it, {output.family_name}, can never be changed. Choose the likelihoods with "
                "outputs=.",
                DataWarning,
            )


def outgrown_proposals(gp: StreamGP) -> Iterator[str]:
    """For each output that got a Gaussian, if all its values so far would get something else."""
    if gp.first_options is None or not gp.first_options.proposed:
        return
    for p, (name, output) in enumerate(gp.likelihood.outputs.items()):
        sketch = gp.model.memories[p].sketch.read()
        if type(output) is not Gaussian or (count := sketch.mass.sum()) < _FEWEST_TO_PROPOSE:
            continue
        y = drawn_from_sketch(gp, p, min(1.0, _ROWS_TO_JUDGE / count))[1][:, p]
        # Drawn values spill over the ends that the real ones have.
        y = np.maximum(y, sketch.means_of(len(gp.schema.names)).min())
        better, reason = proposal_for(Tally.of(np.round(y) if sketch.whole[-1] else y))
        if type(better) is not Gaussian:
            yield (
                f"{name!r} got a Gaussian from the stream's sample, but its values are now {reason}"
                f", which would suit {better.family_name}. Build the stream again with outputs=."
            )


def surprises(gp: StreamGP, log_density: np.ndarray) -> Iterator[str]:
    """For each output whose typical new value is far less likely than its past values' spread says.

    :param log_density: of the batch's values [N, P], which the stream has not counted yet.
    """
    each = zip(gp.output_names, log_density.T, gp.moments().T, strict=True)
    for name, densities, (count, _, variance) in each:
        densities = densities[~np.isnan(densities)]
        if count < _FEWEST_BEFORE or len(densities) < _FEWEST_IN_BATCH or not variance:
            continue
        usual = -0.5 * np.log(2 * math.pi * math.e * variance)
        if np.median(densities) < usual - _ASTONISHING:
            yield (
                f"Most of this batch's values of {name!r} are far outside what the stream "
                "predicted. If their units have changed, go back to a saved copy, since what is "
                "absorbed cannot be taken out."
            )
