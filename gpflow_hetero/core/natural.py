"""Natural-gradient steps for q, in whitened coordinates."""

import numpy as np
import tensorflow as tf

from .variational import Whitened


def weighted_gram(A: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """A diag(weights) Aᵀ [Q, M, M] for A [Q, M, N] and weights [N, Q]."""
    return tf.matmul(A * tf.transpose(weights)[:, None, :], A, transpose_b=True)


def natural_root(
    root: tf.Tensor, added: tf.Tensor, size: tf.Tensor, removed: tf.Tensor | None = None
) -> tf.Tensor:
    """The root of S after S⁻¹ ← (1 - size) S⁻¹ + size (I + added).

    The precisions [Q, M, M] are positive semi-definite. A likelihood that is not log-concave
    takes precision away. Subtracting `removed` could leave S indefinite, so it widens S by a factor
    instead. That agrees to first order, and has the same fixed point S⁻¹ = I + added - removed.
    """
    identity = tf.eye(root.shape[-1], dtype=root.dtype)

    def relative(precision: tf.Tensor) -> tf.Tensor:
        return size * tf.matmul(root, tf.matmul(precision, root), transpose_a=True)

    narrow = _upper_cholesky((1.0 - size) * identity + relative(identity + added))
    if removed is not None:
        root = tf.matmul(root, _upper_cholesky(identity + relative(removed)), transpose_b=True)
    transposed = tf.linalg.triangular_solve(narrow, tf.linalg.matrix_transpose(root), lower=False)
    return tf.linalg.matrix_transpose(transposed)


def root_of_inverse(added: tf.Tensor) -> tf.Tensor:
    """The lower root of (I + added)⁻¹."""
    identity = tf.eye(tf.shape(added)[-1], dtype=added.dtype)
    upper = _upper_cholesky(identity + added)
    return tf.linalg.matrix_transpose(tf.linalg.triangular_solve(upper, identity, lower=False))


def natural_step(q: Whitened, slope: tf.Tensor, added: tf.Tensor, size: tf.Tensor) -> Whitened:
    """One natural-gradient step, where `slope` [Q, M] is the bound's gradient in q's mean."""
    root = natural_root(q.root, added, size)
    move = tf.linalg.matvec(root, tf.linalg.matvec(root, slope, transpose_a=True))
    return Whitened(q.mean + size * move, root)


def positive_part(blocks: tf.Tensor) -> tf.Tensor:
    """Drop the negative eigenvalues of blocks [N, K, K], in a way that ignores their units."""
    if blocks.shape[-1] == 1:
        return tf.nn.relu(blocks)
    if blocks.shape[-1] == 2:
        return _positive_part_of_pairs(blocks)
    scale = tf.sqrt(tf.abs(tf.linalg.diag_part(blocks)))
    scale = scale[:, :, None] * scale[:, None, :]
    symmetric = 0.5 * (blocks + tf.linalg.matrix_transpose(blocks))
    # Beyond ±2 a scaled entry only reflects a diagonal that happens to pass through zero.
    scaled = tf.clip_by_value(tf.math.divide_no_nan(symmetric, scale), -2.0, 2.0)
    values, vectors = tf.linalg.eigh(scaled)
    return scale * tf.matmul(vectors * tf.nn.relu(values)[:, None, :], vectors, transpose_b=True)


def _positive_part_of_pairs(blocks: tf.Tensor) -> tf.Tensor:
    """The same for K = 2, in a closed form that is twenty times as fast."""
    a, b, c, d = tf.unstack(tf.reshape(blocks, [-1, 4]), axis=1)
    scale = tf.sqrt(tf.abs(a * d))
    cross = tf.clip_by_value(tf.math.divide_no_nan(0.5 * (b + c), scale), -2.0, 2.0)
    middle, half = 0.5 * (tf.sign(a) + tf.sign(d)), 0.5 * (tf.sign(a) - tf.sign(d))
    radius = tf.sqrt(tf.square(half) + tf.square(cross))
    upper, lower = tf.nn.relu(middle + radius), tf.nn.relu(middle - radius)
    middle, kept = 0.5 * (upper + lower), tf.math.divide_no_nan(0.5 * (upper - lower), radius)
    a, d = tf.abs(a) * (middle + kept * half), tf.abs(d) * (middle - kept * half)
    return tf.reshape(tf.stack([a, *[scale * kept * cross] * 2, d], 1), [-1, 2, 2])


def padded_cholesky(precision: tf.Tensor) -> tf.Tensor:
    """A factorisation that survives the rounding in a wild trial step, which is then rejected."""
    rounding = 4.0 * precision.shape[-1] * np.finfo(precision.dtype.as_numpy_dtype).eps
    padded = (1.0 + rounding) * tf.linalg.diag_part(precision)
    return tf.linalg.cholesky(tf.linalg.set_diag(precision, padded))


def _upper_cholesky(matrix: tf.Tensor) -> tf.Tensor:
    """Upper triangular U with U Uᵀ = matrix, so that U⁻ᵀ is a lower root of its inverse."""
    return tf.reverse(padded_cholesky(tf.reverse(matrix, [-2, -1])), [-2, -1])
