"""The variational distribution q."""

from typing import NamedTuple

import tensorflow as tf


class Whitened(NamedTuple):
    """Each latent's q(v) = N(mean, root rootᵀ): mean [Q, M], lower triangular root [Q, M, M].

    A level's q has a leading axis for its cells.
    """

    mean: tf.Tensor
    root: tf.Tensor

    def kl(self) -> tf.Tensor:
        """KL[q ‖ N(0, I)] = ½ (|m|² + tr S - QM - log |S|)."""
        log_variances = tf.math.log(tf.square(tf.linalg.diag_part(self.root)))
        trace = tf.reduce_sum(tf.square(self.root))
        return 0.5 * (tf.reduce_sum(tf.square(self.mean) - 1.0 - log_variances) + trace)

    def covariance(self) -> tf.Tensor:
        return tf.matmul(self.root, self.root, transpose_b=True)

    def precision_times(self, vector: tf.Tensor) -> tf.Tensor:
        return tf.linalg.cholesky_solve(self.root, vector[..., None])[..., 0]

    def excess(self) -> tf.Tensor:
        """S - I, by which q's covariance exceeds the prior's."""
        return self.covariance() - tf.eye(self.mean.shape[-1], dtype=self.mean.dtype)
