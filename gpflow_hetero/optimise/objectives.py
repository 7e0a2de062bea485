"""What the loops climb: a model's bound plus its log priors, as a function of θ and q."""

import abc
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.bound import Bound
from ..core.marginals import Conditional
from ..core.minibatch import minibatch_step
from ..core.optimal_q import optimal_q, optimal_q_for_sites
from ..core.view import SparseGP
from .coordinates import Coordinates, flattened
from .priors import DefaultPriors, Shrinkage, default_log_prior, deviations_log_prior
from .scales import parameter_scales


class Iterate(NamedTuple):
    """All that training changes. `q` is empty where θ holds the variational parameters too."""

    theta: tf.Tensor
    q: Any


class Frame(NamedTuple):
    """What one run holds constant. As an argument, it lets one compiled step serve every run."""

    axes: tf.Tensor
    shrinkage: tf.Tensor
    strength: tf.Tensor
    function_scales: tf.Tensor


class Evaluation(NamedTuple):
    """The objective, its gradient in θ, an improved q, and the objective without the shrinkage."""

    value: tf.Tensor
    gradient: tf.Tensor
    q: Any
    bound: tf.Tensor


class Objective:
    """A model's θ and its priors. Evaluating θ overwrites the model, so always end with `commit`.

    :param fixed: parameters to leave alone even if they are trainable.
    """

    def __init__(self, gp: SparseGP, fixed: Sequence[gpflow.Parameter] = ()) -> None:
        self.gp = gp
        parameters = {p.unconstrained_variable.ref(): p for p in gp.model.trainable_parameters}
        left_out = {parameter.unconstrained_variable.ref() for parameter in fixed}
        free = [v for v in gp.model.trainable_variables if v.ref() not in left_out]
        self.coordinates = Coordinates([parameters.get(v.ref(), v) for v in free])
        self._with_priors = [p for p in parameters.values() if p.prior is not None]
        self._shrinkage = Shrinkage(gp.model.kernel if gp.uses_shrinkage else None)

    def start(self, X: np.ndarray, Y: np.ndarray, shrinkage: float) -> tuple[Frame, Iterate]:
        """A frame that suits the data, and the model's present state in it."""
        priors = DefaultPriors.of(self.gp, X, Y, shrinkage)
        if self.gp.keeps_priors:
            self.gp.model.default_priors = priors
        scales = parameter_scales(self.gp, priors.units)
        axes = self.coordinates.axes(scales)
        constants = self._shrinkage.constants(scales, shrinkage, priors.rows)
        strength, spreads = (
            tf.constant(a, axes.dtype) for a in (shrinkage, priors.units.functions)
        )
        return Frame(axes, constants, strength, spreads), Iterate(tf.zeros_like(axes[0]), ())

    def commit(self, frame: Frame, iterate: Iterate) -> None:
        """Write an iterate into the model."""
        self.coordinates.assign(frame.axes, iterate.theta)

    def log_prior(self) -> Any:
        """As the model's `log_prior_density`, without its `default_priors`."""
        return self.user_log_prior() + deviations_log_prior(self.gp)

    def user_log_prior(self) -> Any:
        """That of the priors which the user has set."""
        return sum(parameter.log_prior_density() for parameter in self._with_priors)

    def log_priors(self, frame: Frame) -> tf.Tensor:
        return self.log_prior() + self.shrinkage_log_prior(frame)

    def shrinkage_log_prior(self, frame: Frame) -> tf.Tensor:
        """That of the `DefaultPriors`, with what they take from the data in the frame."""
        uses = self.gp.uses_shrinkage
        default = default_log_prior(self.gp, frame.function_scales) if uses else 0.0
        return self._shrinkage.log_density(frame.shrinkage) + frame.strength * default


class BoundObjective(Objective, abc.ABC):
    """One that evaluates the model's bound, and may improve q as it does."""

    @abc.abstractmethod
    def on_all(self, frame: Frame, iterate: Iterate, batch: Batch | None) -> Evaluation:
        """Evaluate θ on the whole data, at the best q for that θ."""

    @abc.abstractmethod
    def on_batch(
        self, frame: Frame, iterate: Iterate, weight: tf.Tensor, size: tf.Tensor, batch: Batch
    ) -> Evaluation:
        """Evaluate an iterate on rows that each count `weight` times, and step q by `size`."""

    def evaluation(
        self, frame: Frame, jacobian: tf.Tensor, value: tf.Tensor, gradients: Any, q: Any
    ) -> Evaluation:
        bound = value - self.shrinkage_log_prior(frame)
        return Evaluation(value, jacobian * flattened(gradients), q, bound)


class NaturalObjective(BoundObjective):
    """Keeps q out of θ, and moves it by its natural gradient."""

    def __init__(self, gp: SparseGP, fixed: Sequence[gpflow.Parameter] = ()) -> None:
        super().__init__(gp, [*gp.variational_parameters(), *fixed])

    def start(self, X: np.ndarray, Y: np.ndarray, shrinkage: float) -> tuple[Frame, Iterate]:
        frame, iterate = super().start(X, Y, shrinkage)
        return frame, iterate._replace(q=self.gp.all_q(self.gp.prior()))

    def commit(self, frame: Frame, iterate: Iterate) -> None:
        super().commit(frame, iterate)
        self.gp.assign_all_q(iterate.q)

    def on_all(self, frame: Frame, iterate: Iterate, batch: Batch | None) -> Evaluation:
        jacobian = self.coordinates.assign(frame.axes, iterate.theta)
        with tf.GradientTape() as tape:
            bound = Bound(self.gp, batch)
            # At the best q, the gradient in θ has no part that passes through q.
            if batch is None:
                with tape.stop_recording():
                    q = optimal_q_for_sites(bound)
                value = bound(q)
            else:
                conditional = Conditional.at(bound.prior, batch.X)
                with tape.stop_recording():
                    q = optimal_q(bound, conditional, *iterate.q)
                value = bound(q, conditional(q).blocks(self.gp.function_indices))
            value += self.log_priors(frame)
        gradients = tape.gradient(value, self.coordinates.variables, unconnected_gradients="zero")
        return self.evaluation(frame, jacobian, value, gradients, (q,))

    def on_batch(
        self, frame: Frame, iterate: Iterate, weight: tf.Tensor, size: tf.Tensor, batch: Batch
    ) -> Evaluation:
        jacobian = self.coordinates.assign(frame.axes, iterate.theta)
        log_prior, rows = functools.partial(self.log_priors, frame), batch.scaled(weight)
        variables = self.coordinates.variables
        step = minibatch_step(self.gp, log_prior, variables, iterate.q, rows, weight, size)
        return self.evaluation(frame, jacobian, *step)


class PlainObjective(BoundObjective):
    """Climbs the model's own `training_loss` by ordinary gradients, which serves any SVGP.

    That loss takes no weights, so the rows must have none of their own.
    """

    def on_batch(
        self, frame: Frame, iterate: Iterate, weight: tf.Tensor, size: tf.Tensor, batch: Batch
    ) -> Evaluation:
        rows = tf.cast(tf.shape(batch.X)[0], weight.dtype)
        return self.on_all(frame, iterate, batch, num_data=weight * rows)

    def on_all(
        self, frame: Frame, iterate: Iterate, batch: Batch | None, num_data: tf.Tensor | None = None
    ) -> Evaluation:
        jacobian, model = self.coordinates.assign(frame.axes, iterate.theta), self.gp.model
        declared, model.num_data = model.num_data, num_data
        # A graph must take those from its frame, as it may serve another model.
        if (priors := getattr(model, "default_priors", None)) is not None:
            model.default_priors = None
        try:
            with tf.GradientTape() as tape:
                loss = model.training_loss(batch and (batch.X, batch.Y))
                value = self.shrinkage_log_prior(frame) - loss
        finally:
            model.num_data = declared
            if priors is not None:
                model.default_priors = priors
        gradients = tape.gradient(value, self.coordinates.variables, unconnected_gradients="zero")
        return self.evaluation(frame, jacobian, value, gradients, ())


def has_natural_gradients(gp: SparseGP) -> bool:
    """It has them unless q is restricted, or the bound is not one that they know."""
    return gp.has_standard_bound() and all(p.trainable for p in gp.variational_parameters())


def objective_of(gp: SparseGP) -> BoundObjective:
    return NaturalObjective(gp) if has_natural_gradients(gp) else PlainObjective(gp)
