"""What `log_dir=` writes, for `fit` and for a stream's `update`."""

from typing import Any

import gpflow
import numpy as np

from .monitor import LogDir, tensorboard_monitor
from .tables.data import sample_rows

_MOST_ROWS = 1000


class TrainingLog:
    """The tasks of `tensorboard_monitor`, run when the caller says."""

    def __init__(
        self,
        log_dir: LogDir,
        model: gpflow.models.SVGP,
        X: np.ndarray,
        Y: np.ndarray,
        validation: Any,
    ) -> None:
        data = sample_rows(X, Y, _MOST_ROWS) if len(X) else None
        monitor = tensorboard_monitor(log_dir, model, data, validation)
        self._progress, self._scores, self._figures = (g.tasks for g in monitor.task_groups)

    def progress(
        self, step: int, elbo: float, sizes: dict[str, float] | None, others: Any = ()
    ) -> None:
        scalars = {f"step_size/{name}": size for name, size in (sizes or {}).items()} | dict(others)
        for task in self._progress:
            task(step, elbo=elbo, scalars=scalars)

    def model(self, step: int, figures: bool) -> None:
        """Log the scores and hyperparameters that the model has now."""
        for task in (*self._scores, *(self._figures if figures else ())):
            task(step)


def refuse_unused(log_dir: LogDir | None, validation: Any) -> None:
    if log_dir is None and validation is not None:
        raise ValueError("validation= is only scored for TensorBoard. Give log_dir= too.")
