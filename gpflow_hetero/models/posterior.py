"""What `model.posterior()` returns."""

from typing import Any

import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.posteriors import AbstractPosterior, PrecomputedValue

from ..autograph import converted_only_for_user_code
from ..core.cell_posterior import CellPosterior
from ..core.marginals import Precomputed
from ..core.predict import Predictor
from ..core.variational import Whitened


class LatentPosterior(AbstractPosterior):
    """A predictor of f that can keep the factorised prior."""

    def __init__(self, model: Any) -> None:
        super().__init__(model.kernel, model.inducing_variable, mean_function=model.mean_function)
        self.model = model

    # The mean is part of `Predictor`, and X may be a table, so these two skip GPflow's.
    @converted_only_for_user_code
    def fused_predict_f(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        gp = self.model.as_sparse_gp()
        X = gp.input_tensor(Xnew)
        return gp.predictor_at(X).moments(X, full_cov, full_output_cov)

    _conditional_fused = fused_predict_f

    @converted_only_for_user_code
    def predict_f(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        if self.cache is None:
            raise ValueError("There is no cache. Call update_cache first, or use fused_predict_f.")
        X = self.model.as_sparse_gp().input_tensor(Xnew)
        return self._conditional_with_precompute(self.cache, X, full_cov, full_output_cov)

    def _precompute(self) -> tuple[PrecomputedValue, ...]:
        gp = self.model.as_sparse_gp()
        gp.warn_of_stale_cells()
        prior = gp.prior()
        qs = gp.all_q(prior)
        values = (prior.chol, *Precomputed.of(prior, qs[0]), *tf.nest.flatten(qs))
        found = [PrecomputedValue(value, (False,) * value.shape.rank) for value in values]
        for each in () if gp.cells is None else gp.cells.arrays:
            found.append(PrecomputedValue(each.value(), tuple(n is None for n in each.shape)))
        return tuple(found)

    def _conditional_with_precompute(
        self,
        cache: tuple[tf.Tensor, ...],
        Xnew: TensorType,
        full_cov: bool = False,
        full_output_cov: bool = False,
    ) -> MeanAndVariance:
        gp = self.model.as_sparse_gp()
        prior = gp.prior()
        prior.chol, alpha, B, G, spectrum, *rest = map(tf.convert_to_tensor, cache)
        count = 2 + 2 * len(gp.levels)
        rest, of_cells = rest[:count], rest[count:]
        qs = list(map(Whitened, rest[::2], rest[1::2]))
        cells = None if gp.cells is None else CellPosterior(gp.cells.basis, *of_cells)
        precomputed = Precomputed(alpha, B, G, spectrum)
        predictor = Predictor(prior, gp.levels, qs, gp.nugget, cells, precomputed)
        return gp.predictor_at(Xnew, predictor).moments(Xnew, full_cov, full_output_cov)
