"""What a model learns from its rows once its parameters are trained."""

from typing import Any

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.dependence import learn_copula
from ..core.gaps import InputDistribution
from ..core.view import SparseGP
from ..optimise.exact import ExactOptimiser, claim_cells
from ..sites.gradients import input_gradients
from ..tables.data import sample_rows
from ..tables.weights import counted_rows
from ..threads import one_blas_thread
from .preparation import prepare

_ROWS_OF_INPUTS = 2000


def finish(model: Any, data: Any = None, *, weights: Any = None) -> None:
    """After your own training loop, learn all else that `fit` would have.

    That is the exact cells with their q, the dependence within a row, and what `effect` needs.

    :param data: the whole data set that the loop has trained on, as for `fit`, like `weights`.
    """
    if not hasattr(model, "as_sparse_gp"):
        raise TypeError(f"finish is for this package's models, not a {type(model).__name__}.")
    with one_blas_thread():
        gp, batch, *_ = prepare(model, *counted_rows(data, weights))
        if claim_cells(gp, len(batch.X), after_loop=True):
            ExactOptimiser(gp, Compiler(gp)).solve(batch)
        finish_view(gp, batch, converged=True)


def finish_view(gp: SparseGP, batch: Batch, converged: bool) -> None:
    gp.keep_copula(learn_copula(gp, *batch.rows, gp.copula_of_sites()))
    gp.model.input_gradients = input_gradients(gp, batch, converged)
    if gp.needs_rows and gp.model.input_distribution is None:
        sample = sample_rows(*batch.rows, _ROWS_OF_INPUTS)[0]
        gp.model.input_distribution = InputDistribution.of(sample, gp.schema)
