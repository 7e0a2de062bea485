"""A model without its local latents, for the sites on global ones that every module has."""

import gpflow
import numpy as np
import tensorflow as tf

from ..core.points import kernel_columns
from ..core.scatter import root_of
from ..core.view import SparseGP
from ..initialise.table import Table
from ..kernels import CategoryMatern32, TableKernel
from ..likelihoods import Gaussian
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..structure import copied
from .detail import without_groups
from .pilot import pilot_fit
from .terms import terms_for

_POINTS = 100


class _Imitation(SparseGP):
    """Without the real data, rows drawn from the model make better sites than q alone does."""

    rows: tuple[np.ndarray, np.ndarray] | None = None

    def held_data(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.rows


def flattened(gp: SparseGP) -> SparseGP:
    """A view with no levels, whose scatter stands for the groups and for any lost detail."""
    if not gp.levels:
        return gp
    flat, J = without_groups(gp), gp.likelihood.latent_dim
    covariance = np.zeros((J, J)) if flat.scatter is None else np.inner(flat.scatter, flat.scatter)
    if flat.levels:
        flat.scatter = None
        flat, missed = _imitation(flat, flat.levels[0].sample.numpy())  # type: ignore[attr-defined]
        covariance += missed
    flat.copula = gp.copula
    flat.levels, flat.scatter = (), tf.constant(root_of(covariance), gpflow.default_float())
    return flat


def _imitation(gp: SparseGP, X: np.ndarray) -> tuple[SparseGP, np.ndarray]:
    """Global latents fitted to draws of a model's functions, and the covariance that they miss.

    The model's own global latents would not do, as they leave to the cells what they could resolve.
    """
    rng, f = np.random.default_rng(0), gp.predictor().marginals(tf.constant(X))
    noise = np.sqrt(f.latent_variance) * rng.normal(size=f.latent_variance.shape)
    F = (f.mean.numpy() + noise @ f.W.numpy().T).astype(X.dtype)
    outputs = [Gaussian() for _ in F.T]
    for output, values in zip(outputs, F.T, strict=True):
        output.adapt(X, values)
    likelihood = HeterogeneousLikelihood(outputs)

    # Like a group's column, one of exposures or trials is kept from the kernel.
    others = {*range(X.shape[1])} - {*kernel_columns(gp.schema, gp.likelihood)}
    kernels, independent = list(gp.model.kernel.kernels), not gp.model.kernel.W.trainable
    kinds = {type(kernel) for kernel in kernels}
    start = likelihood.function_start(X, F)
    table = Table(X, F, len(X), gp.schema.with_groups(others), likelihood, None, start)
    if kinds == {TableKernel}:
        table = table._replace(terms=terms_for(table, [(gp.schema, gp.model.kernel)]))
    elif not kinds <= {gpflow.kernels.Matern32, CategoryMatern32}:
        table = table._replace(kernels=copied(kernels))
    count = max(_POINTS, gp.model.q_mu.shape[0])
    independent &= len(kernels) == len(outputs)
    view = pilot_fit(table, F, None, (), len(kernels), count, independent)

    model = view.model
    missed = F - view.predictor().marginals(tf.constant(X)).mean.numpy()
    model.likelihood, model.num_data = gp.model.likelihood, gp.model.num_data
    flat, pairs = _Imitation(model, gp.schema, view.points_are_rows), gp.likelihood.outputs.items()
    if all(output.has_samples for _, output in pairs):
        draws = [o.sample(X, F[:, gp.likelihood.functions[name]], rng) for name, o in pairs]
        flat.rows = X, gp.likelihood.uncensored(np.column_stack(draws))
    return flat, missed.T @ missed / len(X)
