"""Where `fit` and a stream's `update` report their progress. `monitor` subscribes to it."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

LogDir = str | os.PathLike[str]
Sizes = dict[str, float] | None


class Log:
    """The events of training. This class ignores them."""

    def start(self, model: Any, X: np.ndarray, Y: np.ndarray) -> None:
        """Training is about to begin on these encoded rows."""

    def step(self, number: int, bound: float, sizes: Sizes, commit: Callable[[], None]) -> None:
        """`fit` took a step, which `commit` writes into the model."""

    def end(self, steps: int) -> None:
        """`fit` has finished."""

    def update(self, number: int, bound: float, sizes: Sizes, scalars: dict[str, float]) -> None:
        """A stream has absorbed a batch."""


_subscribers: list[Callable[[LogDir, Any], Log]] = []


def subscribe(make_log: Callable[[LogDir, Any], Log]) -> None:
    """Say what `log_dir=` and `validation=` open."""
    _subscribers[:] = [make_log]


def open_log(log_dir: LogDir | None, validation: Any) -> Log:
    if log_dir is None and validation is not None:
        raise ValueError("validation= is only scored for TensorBoard. Give log_dir= too.")
    return Log() if log_dir is None else _subscribers[0](log_dir, validation)
