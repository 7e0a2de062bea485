"""Doubts about a batch whose values are nothing like those before it."""

import math
from collections.abc import Iterator

import numpy as np

from .view import StreamGP

_FEWEST_BEFORE, _FEWEST_IN_BATCH = 50, 3
_ASTONISHING = 20.0  # In nats. A normal value is that unlikely at about six standard deviations.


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
