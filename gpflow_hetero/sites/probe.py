"""Whether a site, which is a quadratic about the fit of its day, still holds at another fit."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..core.natural import positive_part
from ..core.nugget import root_of, with_nugget
from ..likelihoods import OutputLikelihood
from ..likelihoods.arrays import as_tensor

# In nats for each row: an error that calls for a new site, and one that is worth a warning.
TOLERANCE, GROSS = 0.05, 0.15
DRAWS = 400
_SLACK = 0.5  # A site that objects strongly need not be exact about how strongly.
_LEAST_INFORMATION = 0.5


class Probe(NamedTuple):
    """Rows that are drawn from a fit, and each one's log density with its derivatives there.

    :ivar fit: the output's functions at the rows, [N, K].
    """

    X: np.ndarray
    y: np.ndarray
    fit: np.ndarray
    log_density: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray

    @classmethod
    def of(
        cls, likelihood: OutputLikelihood, nugget: np.ndarray, X: np.ndarray, fit: np.ndarray
    ) -> "Probe":
        """:param nugget: the covariance [K, K] of the functions about the fit."""
        y, at_fit = drawn_about(likelihood, nugget, X, fit), [tf.constant(fit), _certain(fit)]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(at_fit)
            log_density = _expected(likelihood, nugget, X, y, *at_fit)
        slope, by_cov = tape.gradient(log_density, at_fit, unconnected_gradients="zero")
        curvature = positive_part(-2.0 * by_cov).numpy()
        return cls(X, y, fit, log_density.numpy(), slope.numpy(), curvature)

    def is_empty(self, likelihood: OutputLikelihood, rows: float) -> bool:
        """Whether the site of so many rows has less curvature, in some direction, than one gives.

        That happens where all the labels are alike. It shows only in a function without units.
        """
        information = rows * np.linalg.eigvalsh(self.curvature.mean(axis=0))[0]
        return bool(likelihood.link != "identity" and information < _LEAST_INFORMATION)

    def loss_by_site(self, f: np.ndarray) -> float:
        """The nats that a row loses when the functions move to f, as its site has it."""
        move = f - self.fit
        pull = np.einsum("nkl,nl->nk", self.curvature, move)
        return float(np.sum(move * (0.5 * pull - self.slope)) / len(f))

    def true_loss(self, likelihood: OutputLikelihood, nugget: np.ndarray, f: np.ndarray) -> float:
        after = _expected(likelihood, nugget, self.X, self.y, f, _certain(f))
        return float(np.mean(self.log_density - after))


def holds(loss_by_site: float, true_loss: float, tolerance: float = TOLERANCE) -> bool:
    return abs(true_loss - loss_by_site) <= tolerance + _SLACK * abs(loss_by_site)


def drawn_about(
    likelihood: OutputLikelihood, nugget: np.ndarray, X: np.ndarray, fit: np.ndarray
) -> np.ndarray:
    """A value of y for each row, from functions that are scattered about the fit."""
    rng = np.random.default_rng(0)
    F = fit + rng.normal(size=fit.shape) @ root_of(nugget).T
    return likelihood.sample(X, F.astype(fit.dtype), rng)


def _certain(mean: np.ndarray) -> tf.Tensor:
    """Covariances that are negligible, but in which a gradient can still be taken."""
    sizes = np.clip(np.abs(mean).max(axis=0), 1e-12, 1.0)
    return tf.linalg.diag(np.broadcast_to(np.square(1e-3 * sizes), mean.shape))


def _expected(
    likelihood: OutputLikelihood, nugget: np.ndarray, X: np.ndarray, y: np.ndarray, *f: Any
) -> tf.Tensor:
    def plain(mean: Any, cov: Any) -> tf.Tensor:
        return likelihood.expected_log_prob(X, mean, cov, y)

    if not nugget.any():
        return plain(*f)
    return with_nugget(plain, *map(as_tensor, (*f, root_of(nugget))))
