"""TensorBoard tasks for a `gpflow.monitor.Monitor`. They need the extra "tensorboard"."""

import abc
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.monitor import Monitor, MonitorTaskGroup, ToTensorBoard

from .extras import require_extra
from .metrics import score_outputs
from .models.heterogeneous import HeterogeneousSVGP
from .models.sources import as_sparse
from .tables.data import sample_rows, split_pair

__all__ = [
    "FiguresToTensorBoard",
    "HyperparametersToTensorBoard",
    "ProgressToTensorBoard",
    "ScoresToTensorBoard",
    "tensorboard_monitor",
]

LogDir = str | os.PathLike[str]

_MOST_ELEMENTS, _MOST_ROWS, _MOST_FIGURES = 36, 1000, 12


class _Task(ToTensorBoard):
    def __init__(self, log_dir: LogDir) -> None:
        require_extra("tensorboard", "tensorboard", "matplotlib")
        path = os.path.abspath(log_dir)
        if not os.path.isdir(path):
            # GPflow keeps a folder's writer for ever, and it would write to the deleted file.
            self.writers.pop(path, None)
        super().__init__(path)


class _EagerTask(_Task):
    """A task that needs NumPy, and so steps out of any `tf.function` that calls it."""

    def run(self, **unused: Any) -> None:
        if tf.executing_eagerly():
            self._write(self.current_step)
        else:
            tf.py_function(self._write, [self.current_step], [])

    def _write(self, step: tf.Tensor) -> None:
        with self.file_writer.as_default():
            for tag, value in self._values():
                write = tf.summary.image if np.ndim(value) else tf.summary.scalar
                write(tag, value, step=step)

    @abc.abstractmethod
    def _values(self) -> Iterator[tuple[str, Any]]:
        """Each tag, with a number or an image [1, H, W, C]."""


class ProgressToTensorBoard(_Task):
    """Logs what the loop passes on: `monitor(step, elbo=..., scalars={"step_size/adam": ...})`."""

    def run(
        self, elbo: Any = None, scalars: Mapping[str, Any] | None = None, **unused: Any
    ) -> None:
        # Inside `tf.function` the enclosing scope's name would prefix the tags.
        with tf.name_scope(""):
            for tag, value in {"bound/elbo": elbo, **(scalars or {})}.items():
                if value is not None:
                    tf.summary.scalar(tag, value, step=self.current_step)


class HyperparametersToTensorBoard(_EagerTask):
    """Logs the trainable parameters of the kernel, likelihood and mean, to 36 elements of each."""

    def __init__(self, log_dir: LogDir, model: gpflow.models.GPModel) -> None:
        super().__init__(log_dir)
        self._parameters = {
            f"{part}/{path.lstrip('.')}": parameter
            for part in ("kernel", "likelihood", "mean_function")
            for path, parameter in gpflow.utilities.parameter_dict(getattr(model, part)).items()
            if parameter.trainable
        }

    def _values(self) -> Iterator[tuple[str, Any]]:
        for name, parameter in self._parameters.items():
            for index, value in list(np.ndenumerate(parameter.numpy()))[:_MOST_ELEMENTS]:
                yield f"{name}{list(index) or ''}", value


class ScoresToTensorBoard(_EagerTask):
    """Logs the scores of `evaluate` on `data`, as "name/score/output", all but the coverage."""

    def __init__(
        self, log_dir: LogDir, model: gpflow.models.SVGP, data: Any, name: str = "held_out"
    ) -> None:
        super().__init__(log_dir)
        self._model, self._name = as_sparse(model, every_row=False), name
        self._data = self._model.encode(*split_pair(data, "The data to score"))

    def _values(self) -> Iterator[tuple[str, Any]]:
        X, Y = self._data
        for output, scores in score_outputs(self._model, X, Y, coverage=False).items():
            for score, value in scores.items():
                if score != "n":
                    yield f"{self._name}/{score}/{output}", value


class FiguresToTensorBoard(_EagerTask):
    """Logs a plot of each output, up to twelve, beside any `data`, and one of their correlation."""

    def __init__(self, log_dir: LogDir, model: gpflow.models.SVGP, data: Any = None) -> None:
        super().__init__(log_dir)
        self._model = as_sparse(model, every_row=False)
        self._data = None if data is None else self._model.encode(*split_pair(data, "The data"))

    def _values(self) -> Iterator[tuple[str, Any]]:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        from .plotting import plot_correlation, plot_output

        def image(plot: Any, *arguments: Any) -> np.ndarray:
            canvas = FigureCanvasAgg(Figure((6, 4), layout="constrained"))
            plot(self._model, *arguments, ax=canvas.figure.subplots())
            canvas.draw()
            return np.asarray(canvas.buffer_rgba())[None]

        for name in self._model.output_names[:_MOST_FIGURES]:
            with suppress(NotImplementedError):  # A likelihood may have no mean to draw.
                yield f"outputs/{name}", image(plot_output, name, self._data)
        if len(self._model.output_names) > 1:
            with suppress(NotImplementedError):
                yield "correlation", image(plot_correlation)


def tensorboard_monitor(
    log_dir: LogDir,
    model: gpflow.models.SVGP,
    data: Any = None,
    validation: Any = None,
    *,
    scores_every: int = 50,
    figures_every: int = 500,
) -> Monitor:
    """All the tasks, for a loop that calls `monitor(step, elbo=...)`. With `fit`, use `log_dir=`.

    A stock SVGP that is not made of latents at inducing points gets no scores or figures.

    :param data: the training `(X, Y)`, of which about 1,000 rows are scored and drawn.
    :param validation: held-out `(X, Y)`, all of which is scored.
    :param scores_every: the steps between records of the scores and hyperparameters.
    """
    slow: list[ToTensorBoard] = [HyperparametersToTensorBoard(log_dir, model)]
    slowest = []
    if validation is not None:
        slow.append(ScoresToTensorBoard(log_dir, model, validation))
    if (view := _view(model)) is not None:
        if data is not None:
            X, Y = view.encode(*split_pair(data, "The data"))
            data = sample_rows(X, Y, _MOST_ROWS)
            slow.append(ScoresToTensorBoard(log_dir, view, data, "training"))
        slowest.append(FiguresToTensorBoard(log_dir, view, data))
    return Monitor(
        MonitorTaskGroup(ProgressToTensorBoard(log_dir)),
        MonitorTaskGroup(slow, scores_every),
        MonitorTaskGroup(slowest, figures_every),
    )


def _view(model: gpflow.models.SVGP) -> HeterogeneousSVGP | None:
    try:
        return as_sparse(model, every_row=False)
    except (TypeError, ValueError):
        return None
