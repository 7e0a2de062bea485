"""What `Predictive` gives of one output, as a graph."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ..likelihoods import OutputLikelihood
from ..likelihoods.arrays import as_tensor

# A quantile is sought between minus and plus the first, on a scale that is about logarithmic.
_REACH, _HALVINGS = 60.0, 40


def summaries_of(
    output: OutputLikelihood, levels: Sequence[float]
) -> Callable[..., dict[str, tf.Tensor]]:
    """A function of X, and of the mean and the covariance of the output's functions."""
    is_number = output.kind in ("continuous", "count")
    has_mean = output.has_mean and output.kind != "categorical"
    has_quantiles = bool(is_number and levels and output.has_tails)

    def summarise(*rows: tf.Tensor) -> dict[str, tf.Tensor]:
        found = {} if is_number else _classes(output, *rows)
        if has_mean:
            mean, variance = output.predictive_moments(*rows)
            found |= {"mean": mean[:, 0], "stddev": tf.sqrt(variance[:, 0])}
        if has_quantiles:
            values = tf.unstack(_quantiles(output, levels, *rows), len(levels))
            found |= {f"q{level!r}": each for level, each in zip(levels, values, strict=True)}
        return found

    return summarise


def _classes(output: OutputLikelihood, *rows: tf.Tensor) -> dict[str, tf.Tensor]:
    codes = np.asarray(getattr(output, "codes", [0.0, 1.0]), float)
    if output.kind == "categorical":
        masses = output.predictive_moments(*rows)[0]
    else:
        y = tf.repeat(as_tensor(codes), tf.shape(rows[0])[0])
        X, mean, cov = _tiled(rows, len(codes))
        logs = output.predictive_log_prob(X, mean, cov, y)
        masses = tf.transpose(tf.reshape(tf.exp(logs), [len(codes), -1]))
    labels = codes.astype(int) if output.labels is None else output.decode(codes)
    return {
        "probs": masses / tf.reduce_sum(masses, 1, keepdims=True),
        "label": tf.gather(list(map(str, labels)), tf.argmax(masses, 1)),
    }


def _quantiles(output: OutputLikelihood, levels: Sequence[float], *rows: tf.Tensor) -> tf.Tensor:
    """[levels, N], by bisection."""
    log_p = tf.repeat(as_tensor(np.log(levels)), tf.shape(rows[0])[0])
    X, mean, cov = _tiled(rows, len(levels))
    low, high = output.support

    def value_at(t: tf.Tensor) -> tf.Tensor:
        if output.kind == "count":
            return low + tf.floor(tf.exp(t))
        if np.isfinite(low) and np.isfinite(high):
            return low + (high - low) * tf.sigmoid(t)
        if np.isfinite(low) or np.isfinite(high):
            return low + tf.exp(t) if np.isfinite(low) else high - tf.exp(-t)
        return mean[:, 0] + tf.sqrt(cov[:, 0, 0] + 1e-30) * tf.sinh(t)

    def halved(t: tf.Tensor, width: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The answer is at most `width` below t. A count beyond its trials may give NaN."""
        middle = t - width / 2
        is_short = output.predictive_log_tail(X, mean, cov, value_at(middle), False) < log_p
        return tf.ensure_shape(tf.where(is_short, t, middle), t.shape), width / 2

    start = tf.zeros_like(log_p) + _REACH, as_tensor(2 * _REACH)
    t, _ = tf.while_loop(lambda *_: True, halved, start, maximum_iterations=_HALVINGS)
    # The search cannot reach a point mass at the lower end.
    found = tf.where(t < 1 - _REACH, as_tensor(low), value_at(t))
    return tf.reshape(found, [len(levels), -1])


def _tiled(rows: Sequence[tf.Tensor], count: int) -> list[tf.Tensor]:
    return [tf.concat([each] * count, 0) for each in rows]
