"""A model as sites can carry it: with one noise, and without its local latents."""

import copy
import dataclasses

import gpflow
import numpy as np
import tensorflow as tf

from ..core.batch import Rows
from ..core.nugget import root_of
from ..core.points import kernel_columns
from ..core.view import SparseGP
from ..initialise.table import Table
from ..kernels import CategoryMatern32, TableKernel
from ..likelihoods import Gaussian
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..likelihoods.varying import VaryingGaussian
from ..planning.inherit import like_model
from ..planning.points import USUAL_POINTS
from ..structure import copied
from .detail import without_groups
from .pilot import pilot_fit


class StandIn(SparseGP):
    """A model that was fitted in another's place, with rows that were drawn from that."""

    rows: Rows | None = None

    def held_data(self) -> Rows | None:
        return self.rows


def with_constant_noise(gp: SparseGP) -> SparseGP:
    """A view whose noise is even and normal, as sites need."""
    if not any(isinstance(output, VaryingGaussian) for output in gp.outputs):
        return gp
    likelihood, X = copied(gp.likelihood), gp.known_inputs()
    varying = {id(o): o for o in likelihood.outputs.values() if isinstance(o, VaryingGaussian)}
    even = {key: output.averaged(X) for key, output in varying.items()}
    likelihood.outputs = {n: even.get(id(o), o) for n, o in likelihood.outputs.items()}
    plain = copy.copy(gp)
    plain.model = copy.copy(gp.model)
    plain.model.likelihood = plain.likelihood = likelihood
    return plain


def flattened(gp: SparseGP) -> SparseGP:
    """A view with no levels, whose nugget stands for the groups and for any lost detail."""
    if not gp.levels:
        return gp
    flat, J = without_groups(gp), gp.likelihood.latent_dim
    covariance = np.zeros((J, J)) if flat.nugget is None else np.inner(flat.nugget, flat.nugget)
    if flat.levels:
        flat.nugget = None
        flat, missed = _imitation(flat, flat.levels[0].sample.numpy())
        covariance += missed
    flat.copula = gp.copula
    flat.levels, flat.nugget = (), tf.constant(root_of(covariance), gpflow.default_float())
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
    table = Table.of(X, F, gp.schema.replacing(others, group=True), likelihood)
    kernel = gp.model.kernel
    kinds = set(map(type, kernel.kernels))
    is_ours = kinds == {TableKernel} or kinds <= {gpflow.kernels.Matern32, CategoryMatern32}
    options = dataclasses.replace(
        like_model(gp, table, keep_kernels=not is_ours),
        num_inducing=max(USUAL_POINTS, gp.model.q_mu.shape[0]),
        independent=not kernel.W.trainable and len(kernel.kernels) == len(outputs),
    )
    view = pilot_fit(table, F, options)

    model, missed = view.model, F - view.mean_at(X)
    model.likelihood, model.num_data = gp.model.likelihood, gp.model.num_data
    flat = StandIn(model, gp.schema, view.points_are_rows)
    # Without the real data, rows drawn from the model make better sites than q alone does.
    if all(output.has_samples for output in gp.outputs):
        flat.rows = X, gp.draw_values(X, F, rng)
    return flat, missed.T @ missed / len(X)
