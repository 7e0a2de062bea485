"""What a model learns from its rows once its parameters are trained."""

from typing import Any

import numpy as np

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.dependence import learn_copula
from ..core.gaps import InputDistribution
from ..core.view import SparseGP
from ..optimise.exact import ExactOptimiser, optimiser_of
from ..sites.gradients import input_gradients
from ..tables.data import sample_rows
from ..threads import one_blas_thread
from .preparation import prepare

_ROWS_OF_INPUTS = 2000


def finish(model: Any, data: Any = None) -> None:
    """After your own training loop, learn all else that `fit` would have.

    That is the exact cells with their q, the dependence within a row, and what `effect` needs.

    :param data: the whole data set that the loop has trained on, as for `fit`.
    """
    if not hasattr(model, "as_sparse_gp"):
        raise TypeError(f"finish is for this package's models, not a {type(model).__name__}.")
    with one_blas_thread():
        gp, X, Y, *_ = prepare(model, data)
        if isinstance(optimiser := optimiser_of(gp, Compiler(gp), len(X)), ExactOptimiser):
            optimiser.solve(Batch.of(X, Y))
        finish_view(gp, X, Y, converged=True)


def finish_view(gp: SparseGP, X: np.ndarray, Y: np.ndarray, converged: bool) -> None:
    gp.keep_copula(learn_copula(gp, X, Y, gp.copula_of_sites()))
    gp.model.input_gradients = input_gradients(gp, X, Y, converged)
    if gp.needs_rows and gp.model.input_distribution is None:
        sample = sample_rows(X, Y, _ROWS_OF_INPUTS)[0]
        gp.model.input_distribution = InputDistribution.of(sample, gp.schema)
