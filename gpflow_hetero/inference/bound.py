"""The evidence lower bound, in the pieces that natural gradients need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gpflow
import tensorflow as tf

from .conditional import Marginals, Whitened, latent_moments, mix
from .prior import LatentPrior, inducing_sets, latent_kernels
from .sites import Sites, SiteTerm

# The mean [N, K] and covariance [N, K, K] of each group of functions.
Blocks = Sequence[tuple[tf.Tensor, tf.Tensor]]


class Rows(NamedTuple):
    """A batch of data, with all that the prior says about it."""

    X: tf.Tensor
    Y: tf.Tensor
    A: tf.Tensor
    prior_variance: tf.Tensor
    offset: tf.Tensor
    W: tf.Tensor

    @classmethod
    def under(cls, prior: LatentPrior, X: tf.Tensor, Y: tf.Tensor) -> "Rows":
        variance = prior.kernels.diagonal(X)
        return cls(X, Y, prior.project(X), variance, prior.mean_function(X), prior.W)

    def marginals(self, q: Whitened) -> Marginals:
        return mix(self.W, self.offset, *latent_moments(self.A, self.prior_variance, q))


class Expectation(NamedTuple):
    """The expected log likelihood of some rows, with the steps on the way to differentiate by."""

    value: tf.Tensor
    latent_variance: tf.Tensor
    blocks: Blocks


@dataclass(frozen=True)
class Bound:
    """One model's bound, Σₙ E_q[log p(yₙ | f(xₙ))] + E_q[log sites] - KL[q ‖ p].

    :param groups: the sets of functions whose joint covariance the likelihood needs.
    :param expected_log_likelihood: maps X, the groups' blocks and Y to the terms of the sum.
    :param constant: what the sites add that does not depend on f.
    :param on_latents: whether the sites are on the latents u in place of the functions f.
    """

    prior: Callable[[], LatentPrior]
    groups: Sequence[Sequence[int]]
    expected_log_likelihood: Callable[[tf.Tensor, Blocks, tf.Tensor], tf.Tensor]
    sites: Callable[[], Sequence[Sites]] | None = None
    constant: Callable[[], Any] = float
    on_latents: bool = False

    def blocks(self, marginals: Marginals) -> Blocks:
        return [marginals.block(group) for group in self.groups]

    def expectation(self, rows: Rows, q: Whitened) -> Expectation:
        marginals = rows.marginals(q)
        blocks = self.blocks(marginals)
        value = tf.reduce_sum(self.expected_log_likelihood(rows.X, blocks, rows.Y))
        return Expectation(value, marginals.latent_variance, blocks)

    def site_term(self, prior: LatentPrior) -> SiteTerm | None:
        if self.sites is None:
            return None
        seen = prior.on_latents() if self.on_latents else prior
        return SiteTerm(seen, self.sites(), self.constant())

    def carried(self, prior: LatentPrior, q: Whitened) -> tf.Tensor:
        """The part of the bound that stands for data which is no longer at hand."""
        sites = self.site_term(prior)
        return tf.zeros((), q.mean.dtype) if sites is None else sites.value(q)


def stock_bound(model: gpflow.models.SVGP, likelihood: gpflow.likelihoods.Likelihood) -> Bound:
    """The bound of GPflow's SVGP, whose likelihood sees each function's variance alone.

    :raises TypeError: if the kernel or the inducing variable has no form as latents at points.
    """
    inducing_sets(model.inducing_variable)
    num_functions = len(latent_kernels(model.kernel, model.num_latent_gps))
    if isinstance(model.kernel, gpflow.kernels.LinearCoregionalization):
        num_functions = model.kernel.W.shape[0]

    def expected_log_likelihood(X: tf.Tensor, blocks: Blocks, Y: tf.Tensor) -> tf.Tensor:
        mean = tf.concat([mean for mean, _ in blocks], 1)
        variance = tf.concat([cov[:, 0] for _, cov in blocks], 1)
        return likelihood.variational_expectations(X, mean, variance, Y)

    groups = [(function,) for function in range(num_functions)]
    return Bound(lambda: LatentPrior(model), groups, expected_log_likelihood)
