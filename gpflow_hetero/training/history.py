"""The record of one call to `fit`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class History:
    """What happened at each step of training.

    :ivar elbo: the bound plus any log priors. With minibatches, each value is an estimate.
    :ivar seconds: the time since `fit` was called, tracing included.
    :ivar retries: how many steps were undone and tried again smaller.
    :ivar converged: false if training ran out of steps first.
    """

    elbo: np.ndarray
    seconds: np.ndarray
    retries: int
    converged: bool

    @property
    def steps(self) -> int:
        return len(self.elbo)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"elbo": self.elbo, "seconds": self.seconds}).rename_axis("step")

    def __repr__(self) -> str:
        return (
            f"History(steps={self.steps}, seconds={self.seconds[-1]:.1f}, "
            f"elbo={self.elbo[-1]:.6g}, retries={self.retries}, converged={self.converged})"
        )
