"""A stream's compiled functions. They are traced on first use, and never saved or copied."""

from typing import TYPE_CHECKING, Any, NamedTuple

import tensorflow as tf

from ...inference.bound import Rows
from ...inference.compress import RowSites, row_statistics
from ...inference.conditional import assign_q, whitened_q
from ...inference.prior import inducing_sets
from ...inference.settle import settle
from ...optimisers.objectives import NaturalObjective
from ...optimisers.optimiser import Optimiser
from ...optimisers.steps import Compiled
from ...structure import anatomy, variable_of

if TYPE_CHECKING:
    from ..continual import ContinualSVGP

# Each step pays for the sites whatever its batch, so full steps are worth it on larger jobs.
SETTLE_LIMIT = 4e8


class Digest(NamedTuple):
    """A batch at the best q. `cost` is what the bound loses to the inducing points' gaps."""

    bound: tf.Tensor
    cost: tf.Tensor
    rows: list[RowSites]


class Workshop:
    """Valid while the model keeps its objects, priors and trainable flags."""

    def __init__(self, model: "ContinualSVGP", key: Any, variables: list[tf.Variable]) -> None:
        self._model, self._key, self.variables = model, key, variables
        self._bound = model._bound()
        # The thesis's site sits at the new inducing points, so they stay where they were put.
        fixed = [points.Z for points in inducing_sets(model.inducing_variable)]
        fixed = fixed if model.carry == "thesis" else []
        self.optimiser = Optimiser(
            NaturalObjective(model, self._bound, fixed=fixed), settle_limit=SETTLE_LIMIT
        )
        self.preview = Compiled(self._preview)
        self.digest = Compiled(self._digest)
        self.recall = Compiled(self._recall)
        self.expected = Compiled(self._expected)

    @classmethod
    def of(cls, model: "ContinualSVGP") -> "Workshop":
        form, leaves = anatomy(model, training=True)
        key, workshop = (form, tuple(map(id, leaves))), getattr(model, "_workshop", None)
        if workshop is None or workshop._key != key:
            workshop = model._workshop = cls(model, key, list(map(variable_of, leaves)))
        return workshop

    def __reduce__(self) -> tuple[Any, tuple]:
        return _nothing, ()

    def snapshot(self) -> list[tf.Tensor]:
        return [variable.read_value() for variable in self.variables]

    def restore(self, snapshot: list[tf.Tensor]) -> None:
        for variable, value in zip(self.variables, snapshot, strict=True):
            variable.assign(value)

    def _preview(self, X: tf.Tensor, Y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Log densities [N, P], and each latent's share of variance that its points miss.

        That share is given at its worst over the rows, and on average over the old data.
        """
        prior = self._bound.prior()
        rows = Rows.under(prior, X, Y)
        blocks = self._bound.blocks(rows.marginals(whitened_q(self._model, prior)))
        old = Rows.under(prior, tf.concat([m.points[0] for m in self._model.memories], 0), Y)
        mass = tf.concat([memory.mass for memory in self._model.memories], 0)
        new_gaps, old_gaps = (
            tf.math.divide_no_nan(_gaps(r), r.prior_variance) for r in (rows, old)
        )
        return (
            self._model._outputs().predictive_log_probs(X, blocks, Y),
            tf.reduce_max(new_gaps, 1),
            tf.math.divide_no_nan(tf.linalg.matvec(old_gaps, mass), tf.reduce_sum(mass)),
        )

    def _digest(self, X: tf.Tensor, Y: tf.Tensor) -> Digest:
        """Make q the best for the sites and these rows."""
        prior = self._bound.prior()
        rows, sites = Rows.under(prior, X, Y), self._bound.site_term(prior)
        assert sites is not None
        q = settle(self._bound, rows, sites, whitened_q(self._model, prior))
        assign_q(self._model, q)
        value, statistics = row_statistics(self._bound, rows, q)
        cost = sites.cost
        for group, each in zip(self._bound.groups, statistics, strict=True):
            W = tf.gather(rows.W, group)
            cost += 0.5 * tf.einsum("nkl,kq,lq,qn->", each.precision, W, W, _gaps(rows))
        return Digest(value + sites.value(q) - q.kl(), cost, statistics)

    def _recall(self, X: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
        """Make q the best for the sites alone, and return the cost of the points' gaps."""
        prior = self._bound.prior()
        sites = self._bound.site_term(prior)
        assert sites is not None
        assign_q(self._model, settle(self._bound, None, sites, whitened_q(self._model, prior)))
        return sites.cost

    def _expected(self, X: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
        prior = self._bound.prior()
        q = whitened_q(self._model, prior)
        return self._bound.expectation(Rows.under(prior, X, Y), q).value


def _gaps(rows: Rows) -> tf.Tensor:
    return rows.prior_variance - tf.reduce_sum(tf.square(rows.A), 1)


def _nothing() -> None:
    return None
