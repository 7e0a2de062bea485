"""A likelihood from any scalar TensorFlow Probability distribution."""

from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..storage import NUMERIC, saved
from . import columns, starting, tfp_support
from .arrays import Array, as_array, as_tensor
from .base import Moments, OutputLikelihood, reject

_LINKS = {"identity": tf.identity, "exp": tf.exp, "softplus": tf.nn.softplus, "sigmoid": tf.sigmoid}


@saved(distribution=Callable, links=[tuple], arguments=dict, kind=str, support=[NUMERIC])
class FromDistribution(OutputLikelihood):
    """y ~ `distribution(**arguments)`, where some of the arguments are functions of the input.

    >>> weibull = FromDistribution(tfp.distributions.Weibull, scale="exp", concentration="exp")

    :param distribution: a TFP distribution class, or a function that returns a distribution.
    :param kind: "continuous", "count" or "binary". By default it is read off the distribution.
    :param support: the ends of the range of y. By default they are read off it too.
    :param arguments: a link gives that argument a function of its own, in the order written. It
        is "identity", "exp", "softplus", "sigmoid" or a callable. A `gpflow.Parameter` is learnt,
        a number is constant, and a `Column` is read from X. Put the location first.
    """

    def __init__(
        self,
        distribution: Callable[..., Any],
        *,
        kind: str | None = None,
        support: tuple[float, float] | None = None,
        **arguments: Any,
    ) -> None:
        links = tuple((k, v) for k, v in arguments.items() if isinstance(v, str) or callable(v))
        if not links:
            raise ValueError("At least one argument must be a link, as in loc='identity'.")
        for name, link in links:
            if isinstance(link, str) and link not in _LINKS:
                raise ValueError(
                    f"{name}={link!r} is not a link. Use one of {list(_LINKS)} or a callable, "
                    "or Column(i) for a column of X."
                )
        if kind not in (None, "continuous", "count", "binary"):
            raise ValueError(f"kind must be 'continuous', 'count' or 'binary', but got {kind!r}.")
        super().__init__(latent_dim=len(links))
        self.distribution = distribution
        self.links = links
        self.arguments = {k: v for k, v in arguments.items() if k not in dict(links)}

        X = as_tensor(np.ones((1, max(self.input_columns, default=0) + 1)))
        first, second = (self._given(X, as_tensor([[f] * len(links)])) for f in (0.3, 0.7))
        if first.event_shape.rank != 0:
            raise ValueError(
                f"The distribution must be over one number, but its events have the shape "
                f"{first.event_shape}. Give each column a likelihood of its own."
            )
        found_kind, found_support = tfp_support.describe(first, second)
        self.kind = kind or found_kind
        usual = {"count": (0.0, np.inf), "binary": (0.0, 1.0)}
        self.support = support or usual.get(self.kind, found_support)

    @property
    def input_columns(self) -> tuple[int, ...]:
        return tuple(v.position for v in self.arguments.values() if isinstance(v, columns.Column))

    def _given(self, X: tf.Tensor, F: tf.Tensor) -> Any:
        """The distribution, with the batch shape `[..., N]`."""
        values = {
            name: (_LINKS[link] if isinstance(link, str) else link)(F[..., j])
            for j, (name, link) in enumerate(self.links)
        }
        for name, value in self.arguments.items():
            if isinstance(value, columns.Column):
                values[name] = columns.read(value, X, name)
            elif isinstance(value, int | float | gpflow.Parameter) and not isinstance(value, bool):
                values[name] = as_tensor(value)
            else:
                values[name] = value
        return self.distribution(**values)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return self._given(X, F).log_prob(y)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        given, zeros = self._given(X, F), tf.zeros_like(F[..., :1])
        mean, variance = tfp_support.ask(given, "mean"), tfp_support.ask(given, "variance")
        return mean[..., None] + zeros, variance[..., None] + zeros

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return tfp_support.draw(self._given(as_tensor(X), as_tensor(F)), rng)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        given = self._given(as_tensor(X), as_tensor(F))
        return as_array(tfp_support.ask(given, "cdf", as_tensor(y)))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tfp_support.log_tail(self._given(X, F), y, upper, self.kind != "continuous")

    def _check(self, X: Array, y: Array) -> None:
        super()._check(X, y)
        if self.input_columns and len(y):
            F = as_tensor(np.full((len(y), self.latent_dim), 0.5))
            log_p = as_array(self._log_density(as_tensor(X), F, as_tensor(y)))
            expected = f"a value that columns {list(self.input_columns)} of X allow"
            remedy = "Correct it, set it to NaN, or choose another distribution."
            reject(~np.isnan(y) & ~np.isfinite(log_p), y, expected, remedy)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        in_units = [name == "loc" and link == "identity" for name, link in self.links]
        located = np.array(in_units) & bool(np.isinf(self.support).all())
        return starting.search_several(self, X, y, located)
