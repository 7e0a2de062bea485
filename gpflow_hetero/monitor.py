"""TensorBoard tasks for a `gpflow.monitor.Monitor`. They need the extra "tensorboard"."""

import abc
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.monitor import Monitor, MonitorTaskGroup, ToTensorBoard

from . import logs
from .analysis.learnt import LearntInput, learnt_inputs
from .core.batch import Batch
from .core.sources import view_for_predictions
from .core.unfinished import while_training
from .core.view import SparseGP
from .extras import require_extra
from .logs import LogDir, Sizes
from .metrics import score_outputs
from .models.heterogeneous import HeterogeneousSVGP
from .tables.data import sample_rows

__all__ = [
    "FiguresToTensorBoard",
    "HyperparametersToTensorBoard",
    "InputsToTensorBoard",
    "ProgressToTensorBoard",
    "ScoresToTensorBoard",
    "tensorboard_monitor",
]

_MOST_ELEMENTS, _MOST_ROWS, _MOST_FIGURES = 36, 1000, 12


def _folder(log_dir: str) -> str:
    """An absolute path, or else a URL that TensorFlow can write to, such as gs://bucket/logs."""
    if os.path.isfile(log_dir):
        raise NotADirectoryError(f"log_dir must be a folder, but {log_dir!r} is a file.")
    return log_dir if "://" in log_dir else os.path.abspath(log_dir)


class _Task(ToTensorBoard):
    def __init__(self, log_dir: LogDir) -> None:
        require_extra("tensorboard", "tensorboard", "matplotlib")
        path = _folder(os.fspath(log_dir))
        if not tf.io.gfile.isdir(path):
            # GPflow keeps a folder's writer for ever, and it would write to the deleted file.
            self.writers.pop(path, None)
        super().__init__(path)


class _EagerTask(_Task):
    """A task that needs NumPy, and so steps out of any `tf.function` that calls it."""

    def __init__(self, log_dir: LogDir, model: gpflow.models.GPModel) -> None:
        super().__init__(log_dir)
        self._variables = model.variables

    def run(self, **unused: Any) -> None:
        if tf.executing_eagerly():
            self._write(self.current_step)
            return
        # A graph orders the task among the model's updates only through reads of its variables.
        with tf.control_dependencies([variable.read_value() for variable in self._variables]):
            done = tf.py_function(self._write, [self.current_step], [])
        with tf.control_dependencies([done]):
            for variable in self._variables:
                variable.read_value()

    def _write(self, step: tf.Tensor) -> None:
        with self.file_writer.as_default(), while_training():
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
    """Logs the trainable parameters of the kernels, likelihood and mean, to 36 elements of each."""

    def __init__(self, log_dir: LogDir, model: gpflow.models.GPModel) -> None:
        super().__init__(log_dir, model)
        parts = {name: getattr(model, name) for name in ("kernel", "likelihood", "mean_function")}
        if isinstance(model, HeterogeneousSVGP):
            parts |= {f"levels[{number}]": level for number, level in enumerate(model.levels)}
        self._parameters = {
            f"{name}/{path.lstrip('.')}": parameter
            for name, part in parts.items()
            for path, parameter in gpflow.utilities.parameter_dict(part).items()
            if parameter.trainable and path not in (".q_mu", ".q_sqrt")
        }

    def _values(self) -> Iterator[tuple[str, Any]]:
        for name, parameter in self._parameters.items():
            for index, value in list(np.ndenumerate(parameter.numpy()))[:_MOST_ELEMENTS]:
                yield f"{name}{list(index) or ''}", value


class _TaskOnRows(_EagerTask):
    """A task that describes the model on `data`, or else on the inputs that the model knows."""

    def __init__(self, log_dir: LogDir, model: gpflow.models.SVGP, data: Any = None) -> None:
        super().__init__(log_dir, model)
        self._gp = view_for_predictions(model)
        self._data = None if data is None else self._gp.encode(data)

    def _learnt_inputs(self) -> dict[str, LearntInput]:
        X = self._gp.known_inputs() if self._data is None else np.asarray(self._data[0])
        return learnt_inputs(self._gp, X)


class InputsToTensorBoard(_TaskOnRows):
    """Logs "relevance/input" under the default kernel, and "noise/output", on the rows of `data`.

    A relevance is the input's spread in lengthscales. A noise is a typical row's standard
    deviation, on the scale of the link.
    """

    def _values(self) -> Iterator[tuple[str, Any]]:
        for name, learnt in self._learnt_inputs().items():
            yield f"relevance/{name}", learnt.relevance
        for name, output in self._gp.likelihood.outputs.items():
            if (variance := output.noise_in_function_units()) is not None:
                yield f"noise/{name}", np.mean(variance) ** 0.5


class ScoresToTensorBoard(_EagerTask):
    """Logs the scores of `evaluate` on `data`, as "name/score/output", all but the coverage."""

    def __init__(
        self, log_dir: LogDir, model: gpflow.models.SVGP, data: Any, name: str = "held_out"
    ) -> None:
        super().__init__(log_dir, model)
        self._gp, self._name = view_for_predictions(model), name
        self._data = self._gp.encode(data, "The data to score", fill=False)

    def _values(self) -> Iterator[tuple[str, Any]]:
        X, Y = self._data
        for output, scores in score_outputs(self._gp, Batch.of(X, Y), coverage=False).items():
            for score, value in scores.items():
                if score != "n":
                    yield f"{self._name}/{score}/{output}", value


class FiguresToTensorBoard(_TaskOnRows):
    """Logs plots of the outputs beside any `data`, of their correlation, and of the inputs' warps.

    Up to twelve outputs and twelve inputs are drawn.
    """

    def _values(self) -> Iterator[tuple[str, Any]]:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        from .plotting import plot_correlation, plot_output
        from .plotting.diagnostics import plot_warp

        def image(plot: Any, *arguments: Any) -> np.ndarray:
            canvas = FigureCanvasAgg(Figure((6, 4), layout="constrained"))
            plot(self._gp.source, *arguments, ax=canvas.figure.subplots())
            canvas.draw()
            return np.asarray(canvas.buffer_rgba())[None]

        outputs = self._gp.likelihood.outputs
        for name in list(outputs)[:_MOST_FIGURES]:
            if outputs[name].has_mean:
                yield f"outputs/{name}", image(plot_output, name, self._data)
        if len(outputs) > 1 and all(output.has_mean for output in outputs.values()):
            yield "correlation", image(plot_correlation)
        learnt = self._learnt_inputs()
        numbers = [name for name, each in learnt.items() if each.warp is not None]
        for name in sorted(numbers, key=lambda name: -learnt[name].relevance)[:_MOST_FIGURES]:
            yield f"warps/{name}", image(plot_warp, name, learnt[name].warp)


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
    if (gp := _view_if_scorable(model)) is not None:
        if data is not None:
            data = sample_rows(*gp.encode(data), _MOST_ROWS)
            slow.append(ScoresToTensorBoard(log_dir, model, data, "training"))
        slow.append(InputsToTensorBoard(log_dir, model, data))
        slowest.append(FiguresToTensorBoard(log_dir, model, data))
    return Monitor(
        MonitorTaskGroup(ProgressToTensorBoard(log_dir)),
        MonitorTaskGroup(slow, scores_every),
        MonitorTaskGroup(slowest, figures_every),
    )


class _TensorBoardLog(logs.Log):
    """What `log_dir=` writes: the tasks of `tensorboard_monitor`, at intervals that grow."""

    def __init__(self, log_dir: LogDir, validation: Any) -> None:
        self._log_dir, self._validation = log_dir, validation

    def start(self, model: Any, X: np.ndarray, Y: np.ndarray) -> None:
        data = sample_rows(X, Y, _MOST_ROWS) if len(X) else None
        monitor = tensorboard_monitor(self._log_dir, model, data, self._validation)
        (self._progress,), self._scores, self._figures = (g.tasks for g in monitor.task_groups)

    def step(self, number: int, bound: float, sizes: Sizes, commit: Callable[[], None]) -> None:
        self._progress(number, elbo=bound, scalars=_size_tags(sizes))
        if number % (10 if number < 50 else 50) == 0:
            commit()
            self._describe_model(number, figures=number % 500 == 50)

    def end(self, steps: int) -> None:
        self._describe_model(steps, figures=True)

    def update(self, number: int, bound: float, sizes: Sizes, scalars: dict[str, float]) -> None:
        self._progress(number, elbo=bound, scalars=_size_tags(sizes) | scalars)
        self._describe_model(number, figures=number < 10 or number % 50 == 0)

    def _describe_model(self, number: int, figures: bool) -> None:
        for task in (*self._scores, *(self._figures if figures else ())):
            task(number)


logs.subscribe(_TensorBoardLog)


def _size_tags(sizes: Sizes) -> dict[str, float]:
    return {f"step_size/{name}": size for name, size in (sizes or {}).items()}


def _view_if_scorable(model: gpflow.models.SVGP) -> SparseGP | None:
    try:
        gp = view_for_predictions(model)
        gp.likelihood  # noqa: B018 (it is refused unless each column of Y is an output)
    except (TypeError, ValueError):
        return None
    return gp
