"""`fit`, which trains any of our models or a stock SVGP."""

import time
from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
from tqdm.auto import tqdm

from ..core.compiled import Compiler
from ..core.stock import StockGP
from ..core.unfinished import while_training
from ..logs import LogDir, open_log
from ..optimise.driver import Settings
from ..optimise.steps import Step
from ..tables.data import split_pair
from ..tables.weights import counted_rows
from ..threads import one_blas_thread
from ..warning import FitWarning, warn
from .capacity import unlinked_outputs, warn_if_limited
from .finish import finish_view
from .history import History
from .outliers import outliers, train_robustly
from .preparation import prepare
from .rebuilding import rebuild_for


def fit(
    model: gpflow.models.SVGP,
    data: Any = None,
    *,
    weights: Any = None,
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
    """Train a model in place.

    A default model learns its parameters from blocks of rows, and then solves for its exact cells
    and q. Any other climbs its bound until that levels off, with natural gradients for q. Frozen
    parameters stay as they are, and priors count. After an error or Ctrl-C, the model holds its
    last good state.

    On other rows than `from_data` saw, the model is first built again, with the same arguments.
    That is left out once you have frozen a parameter, or given one a prior.

    :param data: the whole data set `(X, Y)`, or a finite `tf.data.Dataset` of such rows or batches.
        NaN in Y means not observed. An ensemble needs none.
    :param weights: a column of X or Y, or a number for each row, which multiplies its log
        likelihood. So a row of weight three counts as three rows.
    :param max_steps: a warning says so if this ends the training.
    :param batch_size: the rows in a block, 256 by default, or in a minibatch, about 500.
    :param learning_rate: Adam's step, as a fraction of each parameter's natural scale.
    :param tolerance: the bound has levelled off when 100 steps of Adam gain less than this many
        nats for each observed value. L-BFGS is far stricter. Lower it for a finer fit: a quarter
        of it gives twice as many blocks.
    :param shrinkage: the weight of the default priors, which keep a small table from being
        overfitted. Zero maximises the plain bound. A stock SVGP has no such priors.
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
    log = open_log(log_dir, validation)
    with one_blas_thread():
        data, weight = counted_rows(data, weights)
        if isinstance(data, tuple | list):
            data = split_pair(data, "The data")
            rebuild_for(model, data)
        gp, batch, gaps, rows = prepare(model, data, weight)
    X, Y = batch.rows
    gp.check_shapes(X, Y)
    compiler = Compiler(gp, jit_compile=jit_compile)
    unlinked = None if isinstance(gp, StockGP) else unlinked_outputs(gp)
    log.start(model, X, Y)
    records: list[tuple[float, float, int]] = []

    with one_blas_thread(), tqdm(desc="fit", unit=" steps", disable=not progress) as bar:

        def observe(step: Step, commit: Callable[[], None]) -> None:
            number = len(records)
            records.append((step.value, time.perf_counter() - began, step.retries))
            bar.set_postfix_str(f"elbo={step.value:.6g}", refresh=False)
            bar.update()
            log.step(number, step.value, step.sizes, commit)
            if monitor is not None:
                commit()
                with while_training():
                    monitor(number)

        kept, last = train_robustly(gp, compiler, batch, gaps, settings, observe)
        converged = last.converged
        if not isinstance(gp, StockGP):
            model.outliers = () if rows is None else outliers(gp, (kept.X, Y), kept.Y, rows)
            finish_view(gp, kept, converged)

    log.end(len(records))
    if not converged:
        warn(
            f"fit stopped at max_steps={max_steps} before the bound had levelled off. "
            "Call it again to go on, or raise max_steps.",
            FitWarning,
        )
    elif unlinked is not None:
        warn_if_limited(gp, *kept.rows, unlinked)
    elbo, seconds, retries = np.transpose(records)
    return History(elbo, seconds, int(retries.sum()), converged)
