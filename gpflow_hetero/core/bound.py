"""The evidence lower bound, which every model and every optimiser shares."""

from typing import Any

import tensorflow as tf

from ..memory import in_chunks
from .marginals import Blocks
from .variational import Whitened
from .view import SparseGP

Data = tuple[tf.Tensor, tf.Tensor]

ROWS_AT_ONCE = 20_000


class Bound:
    """A model's bound on some rows, as a function of q, at the present hyperparameters.

    Build one inside each computation, so that gradients reach the parameters.

    :param data: X [N, D] and Y [N, P], or None for the bound of the sites alone.
    :param weight: how many times each row counts.
    """

    def __init__(self, gp: SparseGP, data: Data | None = None, weight: Any = 1.0) -> None:
        self.gp, self.data, self.weight = gp, data, weight
        self.prior = gp.prior()
        self.sites = gp.site_term(self.prior)

    def __call__(self, q: Whitened, blocks: Blocks = (), kl: tf.Tensor | None = None) -> tf.Tensor:
        """Σₙ E_q[log p(yₙ | f(xₙ))] + E_q[log sites] - KL[q ‖ p]: Eq. 2.25, with sites.

        :param blocks: q's marginals at the rows, for each output's functions.
        :param kl: a subclass's own KL term.
        """
        kl = q.kl() if kl is None else kl
        return self.weight * self.expected_log_likelihood(blocks) + self.sites.value(q) - kl

    def expected_log_likelihood(self, blocks: Blocks) -> Any:
        if self.data is None:
            return 0.0
        X, Y = self.data
        if (X.shape[0] or 0) <= ROWS_AT_ONCE:
            return tf.reduce_sum(self.gp.expected_log_likelihood(X, blocks, Y))

        def of_chunk(X: tf.Tensor, Y: tf.Tensor, *flat: tf.Tensor) -> tf.Tensor:
            return self.gp.expected_log_likelihood(X, tf.nest.pack_sequence_as(blocks, flat), Y)

        return tf.reduce_sum(in_chunks(of_chunk, ROWS_AT_ONCE, X, Y, *tf.nest.flatten(blocks)))
