"""The evidence lower bound, which every model and every optimiser shares."""

from typing import Any

import tensorflow as tf

from ..memory import in_chunks
from .batch import Batch
from .marginals import Blocks
from .variational import Whitened
from .view import SparseGP

ROWS_AT_ONCE = 20_000


class Bound:
    """A model's bound on some rows, as a function of q, at the present hyperparameters.

    Build one inside each computation, so that gradients reach the parameters.

    :param batch: None for the bound of the sites alone.
    """

    def __init__(self, gp: SparseGP, batch: Batch | None = None) -> None:
        self.gp, self.batch = gp, batch
        self.prior = gp.prior()
        self.sites = gp.site_term(self.prior)

    def __call__(self, q: Whitened, blocks: Blocks = (), kl: tf.Tensor | None = None) -> tf.Tensor:
        """Σₙ E_q[log p(yₙ | f(xₙ))] + E_q[log sites] - KL[q ‖ p]: Eq. 2.25, with sites.

        :param blocks: q's marginals at the rows, for each output's functions.
        :param kl: a subclass's own KL term.
        """
        kl = q.kl() if kl is None else kl
        return self.expected_log_likelihood(blocks) + self.sites.value(q) - kl

    def expected_log_likelihood(self, blocks: Blocks) -> Any:
        batch = self.batch
        if batch is None:
            return 0.0
        if (batch.X.shape[0] or 0) <= ROWS_AT_ONCE:
            return tf.reduce_sum(self.gp.expected_log_likelihood(batch, blocks))

        def of_chunk(*flat: tf.Tensor) -> tf.Tensor:
            return self.gp.expected_log_likelihood(*tf.nest.pack_sequence_as((batch, blocks), flat))

        return tf.reduce_sum(in_chunks(of_chunk, ROWS_AT_ONCE, *tf.nest.flatten((batch, blocks))))
