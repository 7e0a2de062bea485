"""The prior of a sparse GP, seen as independent latents that a matrix W mixes."""

import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow import covariances
from gpflow import inducing_variables as giv
from gpflow import kernels as gk

from ..structure import is_library_code
from ..transforms import value_of
from .gram import KernelBank


class LatentPrior:
    """The tensors that describe a model's prior at its present parameters.

    Build one inside each computation, so that gradients reach the parameters.

    :param active: ones and zeros in the shape [sets, M] of the inducing points. A point with a zero
        takes no part in anything.
    :param adapt_jitter: whether K(Z, Z) gets more than GPflow's jitter where rounding would swallow
        that. A stock model predicts without, so it must be trained without.
    :ivar dispatched: see `dispatched_pairs`.
    :ivar Z: [sets, M, D]. It is zero for inducing variables that are not points.
    """

    def __init__(
        self, model: gpflow.models.SVGP, active: tf.Tensor | None = None, adapt_jitter: bool = True
    ) -> None:
        kernels = latent_kernels(model.kernel, model.num_latent_gps)
        sets = inducing_variables(model.inducing_variable)
        sets = sets[:1] if all(points is sets[0] for points in sets) else sets
        self.dispatched = dispatched_pairs(model)
        if all(map(are_points, sets)):
            self.Z = tf.stack([value_of(points.Z) for points in sets])
        else:
            shape = [len(sets), model.q_mu.shape[0], count_inputs(model)]
            self.Z = tf.zeros(shape, gpflow.default_float())
        self.kernels = KernelBank.of(kernels, origin=self.Z[0, 0])
        self.mean_function: Any = model.mean_function
        self.active, self._adapt_jitter = active, adapt_jitter
        if isinstance(model.kernel, gk.LinearCoregionalization):
            self.W = value_of(model.kernel.W)
        else:
            self.W = tf.eye(len(kernels), dtype=self.Z.dtype)

    @functools.cached_property
    def chol(self) -> tf.Tensor:
        """L [Q, M, M], the factor of K(Z, Z). It is computed on first use, unless it was set."""
        return tf.linalg.cholesky(self.covariance())

    def covariance(self) -> tf.Tensor:
        """K(Z, Z) [Q, M, M] with its jitter. It is the identity at the points not in use."""
        Kuu = self._dispatch(covariances.Kuu) if self.dispatched else self.kernels.matrix(self.Z)
        if self.active is not None:
            Kuu = self.masked(Kuu) * self.active[:, None] + tf.linalg.diag(1.0 - self.active)
        return _jittered(Kuu, self._adapt_jitter)

    def masked(self, Kuf: tf.Tensor) -> tf.Tensor:
        """Kuf [Q, M, N] with zeros for the points not in use."""
        return Kuf if self.active is None else Kuf * self.active[:, :, None]

    def scaled_cross(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A scale [Q, 1, 1] and a matrix [Q, M, N] whose product is K(Z, X)."""
        if not self.dispatched:
            return self.kernels.scaled_matrix(self.Z, X)
        return tf.ones([self.W.shape[1], 1, 1], X.dtype), self._dispatch(covariances.Kuf, X)

    def project(self, X: tf.Tensor) -> tf.Tensor:
        """A = L⁻¹ K(Z, X) [Q, M, N], which maps whitened inducing values to u(X)."""
        Kuf = self.scaled_cross(X)[1] if self.dispatched else self.kernels.matrix(self.Z, X)
        return tf.linalg.triangular_solve(self.chol, self.masked(Kuf))

    def mean_variances(self, X: Any) -> np.ndarray:
        """Each latent's prior variance [Q], averaged over some inputs."""
        return np.mean(self.kernels.diagonal(tf.convert_to_tensor(X)), axis=1)

    def on_latents(self) -> "LatentPrior":
        """The same prior, with the latents themselves as its functions."""
        unmixed = copy.copy(self)
        unmixed.chol, unmixed.W = self.chol, tf.eye(self.W.shape[1], dtype=self.W.dtype)
        unmixed.mean_function = lambda X: tf.zeros_like(X[:, :1])
        return unmixed

    def _dispatch(self, function: Any, *X: tf.Tensor) -> tf.Tensor:
        found = [function(*pair, *X) for pair in self.dispatched]
        found = tf.concat([K if K.shape.rank == 3 else K[None] for K in found], 0)
        return tf.ensure_shape(
            found, [self.W.shape[1], self.Z.shape[1], None if X else self.Z.shape[1]]
        )


def jittered_cholesky(K: tf.Tensor) -> tf.Tensor:
    """Factorise K [..., M, M] plus GPflow's jitter, or more where rounding would swallow that."""
    return tf.linalg.cholesky(_jittered(K))


def _jittered(K: tf.Tensor, adapt: bool = True) -> tf.Tensor:
    diagonal = tf.linalg.diag_part(K)
    trace = tf.stop_gradient(tf.reduce_sum(diagonal, -1, keepdims=True))
    rounding = 4.0 * adapt * np.finfo(K.dtype.as_numpy_dtype).eps * trace
    return tf.linalg.set_diag(K, diagonal + tf.maximum(rounding, gpflow.default_jitter()))


def latent_spreads(kernels: Sequence[gk.Kernel], X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much each latent varies over some inputs X, and its prior standard deviation there.

    The two differ for a linear kernel far from zero, which is nearly all offset.
    """
    deviations = np.sqrt([np.mean(kernel(X, full_cov=False)) for kernel in kernels])
    spreads = deviations.copy()
    for q, kernel in enumerate(kernels):
        if any(isinstance(part, gk.Linear) for part in (kernel, *kernel.submodules)):
            varying = deviations[q] ** 2 - np.mean(kernel(X))
            spreads[q] = np.sqrt(varying) if varying > 1e-12 * deviations[q] ** 2 else spreads[q]
    return np.where(spreads > 0, spreads, 1.0), np.where(spreads > 0, deviations, 1.0)


def latent_kernels(kernel: gk.Kernel, num_latent_gps: int) -> list[gk.Kernel]:
    """One kernel for each latent. The same object may appear more than once."""
    if type(kernel) in (gk.LinearCoregionalization, gk.SeparateIndependent):
        return list(kernel.kernels)
    if type(kernel) is gk.SharedIndependent:
        return [kernel.kernel] * kernel.output_dim
    if isinstance(kernel, gk.MultioutputKernel):
        raise TypeError(
            f"A {type(kernel).__name__} kernel is not supported. Use a single-output kernel, "
            "LinearCoregionalization, SharedIndependent or SeparateIndependent."
        )
    return [kernel] * num_latent_gps


def columns_read(kernels: Any, width: int) -> set[int]:
    """Those of X's columns that a list of kernels may read. A class, or None, reads none yet."""
    found: set[int] = set()
    for kernel in kernels if isinstance(kernels, Sequence) else ():
        if type(kernel) in (gk.Sum, gk.Product):
            found |= columns_read(list(kernel.kernels), width)
        elif isinstance(dims := kernel.active_dims, slice):
            found |= {*range(width)[dims]}
        else:
            found |= {int(d) % width for d in dims}
    return found


def count_functions(model: gpflow.models.SVGP) -> int:
    if isinstance(model.kernel, gk.LinearCoregionalization):
        return int(model.kernel.W.shape[0])
    if isinstance(model.kernel, gk.MultioutputKernel):
        return int(model.kernel.num_latent_gps)
    return int(model.num_latent_gps)


def count_inputs(model: gpflow.models.SVGP) -> int:
    for kernel in (model.kernel, *model.kernel.submodules):
        if isinstance(kernel, gk.Convolutional):
            return int(np.prod(kernel.image_shape) * kernel.colour_channels)
    shape = inducing_variables(model.inducing_variable)[0].shape
    return 1 if shape is None else int(shape[1] or 1)


def inducing_variables(whole: giv.InducingVariables) -> list[Any]:
    """One set that all latents share, or one set for each."""
    if isinstance(whole, giv.FallbackSeparateIndependentInducingVariables):
        return list(whole.inducing_variable_list)
    if isinstance(whole, giv.FallbackSharedIndependentInducingVariables):
        return [whole.inducing_variable]
    return [whole]


def inducing_sets(whole: giv.InducingVariables) -> list[giv.InducingPoints]:
    """As `inducing_variables`, for what needs points."""
    sets = inducing_variables(whole)
    for other in (each for each in sets if not are_points(each)):
        raise TypeError(f"{type(other).__name__} is not supported here. Use InducingPoints.")
    return sets


def require_points(prior: LatentPrior) -> None:
    if prior.dispatched:
        raise TypeError(
            "Modules and streams need inducing points, with GPflow's own Kuu and Kuf. This model "
            "has other inducing variables, or a covariance that you have registered."
        )


def are_points(inducing: giv.InducingVariables) -> bool:
    is_other = isinstance(inducing, giv.InducingPatches | giv.Multiscale)
    return isinstance(inducing, giv.InducingPoints) and not is_other


def dispatched_pairs(model: gpflow.models.SVGP) -> list[tuple[Any, gk.Kernel]]:
    """The arguments of GPflow's `Kuu` and `Kuf`, or none if those would only call the kernels."""
    whole, kernel = model.inducing_variable, model.kernel
    if isinstance(kernel, gk.MultioutputKernel) and _is_registered(whole, kernel):
        return [(whole, kernel)]
    kernels, sets = latent_kernels(kernel, model.num_latent_gps), inducing_variables(whole)
    pairs = list(zip(itertools.cycle(sets), kernels))
    is_plain = all(are_points(u) and not _is_registered(u, k) for u, k in pairs)
    return [] if is_plain else pairs


def _is_registered(inducing: giv.InducingVariables, kernel: gk.Kernel) -> bool:
    """Whether a user has given this pair a covariance of their own."""
    types = type(inducing), type(kernel)
    found = covariances.Kuu.dispatch(*types), covariances.Kuf.dispatch(*types, tf.Tensor)
    return not all(each is None or is_library_code(each) for each in found)
