"""Warnings about likelihoods that were proposed from a sample, as a stream cannot change them."""

from collections.abc import Iterator

import numpy as np

from ..initialise.proposal import proposal_for
from ..initialise.table import Table
from ..likelihoods import Gaussian
from ..warning import DataWarning, warn
from .past import drawn_from_sketch
from .view import StreamGP

_FEWEST_TO_PROPOSE, _ROWS_TO_JUDGE = 20, 1000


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
        better, reason = proposal_for(np.round(y) if sketch.whole[-1] else y)
        if type(better) is not Gaussian:
            yield (
                f"{name!r} got a Gaussian from the stream's sample, but its values are now {reason}"
                f", which would suit {better.family_name}. Build the stream again with outputs=."
            )
