"""`fit`, which trains any of our models or a stock SVGP."""

import time
import warnings
from typing import Any

import gpflow
import numpy as np
from tqdm.auto import tqdm

from ..logs import TrainingLog, refuse_unused
from ..models.heterogeneous import HeterogeneousSVGP
from ..monitor import LogDir
from ..optimisers.optimiser import Optimiser, Settings
from ..optimisers.steps import Step
from .capacity import warn_if_limited
from .history import History
from .preparation import check_shapes, objective_of, prepare, scales_of


def fit(
    model: gpflow.models.SVGP,
    data: Any = None,
    *,
    max_steps: int = Settings.max_steps,
    batch_size: int | None = None,
    learning_rate: float = Settings.learning_rate,
    tolerance: float = Settings.tolerance,
    shrinkage: float = Settings.shrinkage,
    seed: int = Settings.seed,
    monitor: gpflow.monitor.Monitor | None = None,
    log_dir: LogDir | None = None,
    validation: Any = None,
    progress: bool = True,
    jit_compile: bool = False,
) -> History:
    """Train a model in place, until its bound stops rising.

    Natural gradients move q. Adam moves the rest, on minibatches, and its steps shrink once the
    bound levels off. Small jobs use L-BFGS on all the rows instead, with the best q at every
    step. Frozen parameters stay as they are, and priors count. After an error or Ctrl-C, the
    model holds its last good state.

    :param data: the whole data set `(X, Y)`, or a finite `tf.data.Dataset` of such rows or batches.
        NaN in Y means not observed. An ensemble needs none.
    :param max_steps: a warning says so if this ends the training.
    :param batch_size: the rows in a minibatch; about 500 by default.
    :param learning_rate: Adam's step, as a fraction of each parameter's natural scale.
    :param tolerance: the bound has levelled off when 100 steps of Adam gain less than this many
        nats for each observed value. L-BFGS is far stricter. Lower it for a finer fit.
    :param shrinkage: the weight of a penalty that drops weak links between outputs, and inputs
        that hardly matter. Zero maximises the plain bound. A stock SVGP has no penalty.
    :param seed: orders the minibatches. The same seed gives the same result.
    :param monitor: called with the number of each step, while the model holds that step's state.
    :param log_dir: a folder for TensorBoard's logs. See `gpflow_hetero.monitor`.
    :param validation: held-out `(X, Y)` to score in those logs. It does not affect the fit.
    :param progress: whether to show a progress bar.
    :param jit_compile: whether to compile the step with XLA, which is slower on most CPUs.
    :raises TrainingError: if no step, however small, keeps the bound finite.
    """
    began = time.perf_counter()
    settings = Settings(max_steps, batch_size, learning_rate, tolerance, seed, shrinkage)
    refuse_unused(log_dir, validation)
    X, Y = prepare(model, data)
    check_shapes(model, X, Y)
    scales = scales_of(model, X, Y, shrinkage)
    optimiser = Optimiser(objective_of(model, use_rows=len(X) > 0), jit_compile, one_job=True)
    log = None if log_dir is None else TrainingLog(log_dir, model, X, Y, validation)
    records: list[tuple[float, float, int]] = []

    with tqdm(desc="fit", unit=" steps", disable=not progress) as bar:

        def observe(step: Step) -> None:
            records.append((step.value, time.perf_counter() - began, step.retries))
            bar.set_postfix_str(f"elbo={step.value:.6g}", refresh=False)
            bar.update()
            count = len(records) - 1
            # Most of a fit's change comes early, so the records thin out.
            due = log is not None and count % (10 if count < 50 else 50) == 0
            if due or monitor is not None:
                optimiser.objective.commit(step.state)
            if log is not None:
                log.progress(count, step.value, step.sizes)
                if due:
                    log.model(count, figures=count % 500 == 50)
            if monitor is not None:
                monitor(count)

        converged = optimiser.run(X, Y, scales, settings, observe).converged

    if log is not None:
        log.model(len(records), figures=True)
    if not converged:
        warnings.warn(
            f"fit stopped at max_steps={max_steps} before the bound had levelled off. "
            "Call it again to go on, or raise max_steps.",
            stacklevel=2,
        )
    elif isinstance(model, HeterogeneousSVGP):
        warn_if_limited(model, X, Y)
    elbo, seconds, retries = np.transpose(records)
    return History(elbo, seconds, int(retries.sum()), converged)
