"""What the optimisers' loops have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from .objectives import State


class Step(NamedTuple):
    """A state that was evaluated and found good. The loops are generators of these."""

    state: State
    value: float
    retries: int = 0
    converged: bool = False
    sizes: dict[str, float] | None = None


class TrainingError(RuntimeError):
    """Training could not go on. The model holds its last good state."""


def bad_start() -> TrainingError:
    return TrainingError(
        "The bound or its gradient is not finite at the model's present parameters. Check that "
        "the priors allow the starting values, and that the kernel, mean and likelihood suit the "
        "scale of the data. HeterogeneousSVGP.from_data chooses starting values that do."
    )


def stuck() -> TrainingError:
    return TrainingError(
        "No step, however small, keeps the bound finite. The model holds its last good state. "
        "Look for extreme values in the data, or choose a likelihood with heavier tails."
    )


class Compiled:
    """A function of tensors that is traced once, whatever the number of rows it is given.

    Its last two arguments are X and Y.

    :param same_rows: a promise that their number never changes, which makes for a leaner graph.
    """

    def __init__(
        self, function: Callable[..., Any], jit_compile: bool = False, same_rows: bool = False
    ) -> None:
        self._function, self._jit_compile, self._same_rows = function, jit_compile, same_rows
        self._concrete: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if tf.config.functions_run_eagerly():
            return self._function(*arguments)
        # Nested arguments would take TensorFlow's slow path, which costs more than a small step.
        tensors = tf.nest.flatten(arguments)
        if self._concrete is None:
            shapes = [tensor.shape for tensor in tensors]
            if not self._same_rows:
                shapes[-2:] = [[None, *shape[1:]] for shape in shapes[-2:]]
            nesting = tf.nest.map_structure(lambda _: 0, arguments)
            self._concrete = tf.function(
                lambda *flat: self._function(*tf.nest.pack_sequence_as(nesting, flat)),
                jit_compile=self._jit_compile,
                autograph=False,
            ).get_concrete_function(*map(tf.TensorSpec, shapes, (t.dtype for t in tensors)))
        return self._concrete(*tensors)
