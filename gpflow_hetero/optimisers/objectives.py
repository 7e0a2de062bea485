"""What the optimisers climb: a model's bound plus its log priors, as a function of θ and q."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import gpflow
import tensorflow as tf

from ..inference.bound import Bound, Rows
from ..inference.conditional import assign_whitened, whitened_q
from ..inference.minibatch import minibatch_step
from ..inference.settle import settle
from .coordinates import Coordinates, Scales


class State(NamedTuple):
    """All that training changes. `q` is empty where θ holds the variational parameters too."""

    theta: tf.Tensor
    q: Any


class Evaluation(NamedTuple):
    """The objective, its gradient in θ, and an improved q."""

    value: tf.Tensor
    gradient: tf.Tensor
    q: Any


class Objective(ABC):
    """Evaluating a state overwrites the model's variables, so always end with `commit`."""

    def __init__(self, model: gpflow.models.SVGP, coordinates: Coordinates) -> None:
        self.model = model
        self.coordinates = coordinates

    @abstractmethod
    def start(self, scales: Scales) -> State:
        """The model's present state."""

    @abstractmethod
    def commit(self, state: State) -> None:
        """Write a state into the model."""

    @abstractmethod
    def on_all(self, state: State, X: tf.Tensor, Y: tf.Tensor) -> Evaluation:
        """Evaluate θ on the whole data, at the best q for that θ."""

    @abstractmethod
    def on_batch(
        self, state: State, X: tf.Tensor, Y: tf.Tensor, weight: tf.Tensor, size: tf.Tensor
    ) -> Evaluation:
        """Evaluate a state on rows that each count `weight` times, and move q a step of `size`."""

    def log_prior(self) -> tf.Tensor:
        return sum(
            p.log_prior_density() for p in self.model.trainable_parameters if p.prior is not None
        )


class NaturalObjective(Objective):
    """Keeps q out of θ, and moves it by its natural gradient.

    :param use_rows: false for a bound of sites alone, whose best q has a closed form.
    :param fixed: parameters to leave alone even if they are trainable.
    """

    def __init__(
        self,
        model: gpflow.models.SVGP,
        bound: Bound,
        use_rows: bool = True,
        fixed: Sequence[gpflow.Parameter] = (),
    ) -> None:
        super().__init__(model, Coordinates(model, exclude=[model.q_mu, model.q_sqrt, *fixed]))
        self.bound = bound
        self.use_rows = use_rows

    def start(self, scales: Scales) -> State:
        return State(self.coordinates.reset(scales), whitened_q(self.model, self.bound.prior()))

    def commit(self, state: State) -> None:
        self.coordinates.assign(state.theta)
        assign_whitened(self.model, self.bound.prior, state.q)

    def on_all(self, state: State, X: tf.Tensor, Y: tf.Tensor) -> Evaluation:
        stretch = self.coordinates.assign(state.theta)
        with tf.GradientTape() as tape:
            prior = self.bound.prior()
            rows = Rows.under(prior, X, Y) if self.use_rows else None
            sites = self.bound.site_term(prior)
            # At the best q, the gradient in θ has no part that passes through q.
            with tape.stop_recording():
                q = settle(self.bound, rows, sites, state.q)
            value = self.log_prior() - q.kl()
            value += 0.0 if rows is None else self.bound.expectation(rows, q).value
            value += 0.0 if sites is None else sites.value(q)
        gradients = tape.gradient(value, self.coordinates.variables, unconnected_gradients="zero")
        return Evaluation(value, stretch * self.coordinates.flatten(gradients), q)

    def on_batch(
        self, state: State, X: tf.Tensor, Y: tf.Tensor, weight: tf.Tensor, size: tf.Tensor
    ) -> Evaluation:
        stretch = self.coordinates.assign(state.theta)
        value, gradients, q = minibatch_step(
            self.bound, self.log_prior, self.coordinates.variables, state.q, (X, Y), weight, size
        )
        return Evaluation(value, stretch * self.coordinates.flatten(gradients), q)


class PlainObjective(Objective):
    """Climbs the model's own `training_loss` by ordinary gradients, which serves any SVGP."""

    def __init__(self, model: gpflow.models.SVGP) -> None:
        super().__init__(model, Coordinates(model))

    def start(self, scales: Scales) -> State:
        return State(self.coordinates.reset(scales), ())

    def commit(self, state: State) -> None:
        self.coordinates.assign(state.theta)

    def on_all(self, state: State, X: tf.Tensor, Y: tf.Tensor) -> Evaluation:
        return self._evaluate(state, X, Y, num_data=None)

    def on_batch(
        self, state: State, X: tf.Tensor, Y: tf.Tensor, weight: tf.Tensor, size: tf.Tensor
    ) -> Evaluation:
        return self._evaluate(state, X, Y, weight * tf.cast(tf.shape(X)[0], weight.dtype))

    def _evaluate(
        self, state: State, X: tf.Tensor, Y: tf.Tensor, num_data: tf.Tensor | None
    ) -> Evaluation:
        stretch = self.coordinates.assign(state.theta)
        declared, self.model.num_data = self.model.num_data, num_data
        try:
            with tf.GradientTape() as tape:
                value = -self.model.training_loss((X, Y))
        finally:
            self.model.num_data = declared
        gradients = tape.gradient(value, self.coordinates.variables, unconnected_gradients="zero")
        return Evaluation(value, stretch * self.coordinates.flatten(gradients), ())
