"""The record of one update."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(eq=False)
class UpdateReport:
    """What an update did.

    :ivar log_density: [N, P], each value's log predictive density before the batch was absorbed.
        It is NaN where nothing was observed, and throughout a skipped batch.
    :ivar skipped: whether the batch changed nothing, as it was empty or its id was known.
    :ivar steps: the steps taken on the hyperparameters.
    :ivar num_inducing: the most inducing points that any latent has in use.
    :ivar approximation_cost: the nats for each value so far that the bound loses to the gaps
        between the inducing points.
    """

    log_density: np.ndarray
    skipped: bool
    steps: int = 0
    num_inducing: int = 0
    approximation_cost: float = math.nan
