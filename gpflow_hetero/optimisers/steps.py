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
    """

    def __init__(self, function: Callable[..., Any], jit_compile: bool = False) -> None:
        self._function = tf.function(function, jit_compile=jit_compile, autograph=False)
        self._concrete: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if tf.config.functions_run_eagerly():
            return self._function(*arguments)
        if self._concrete is None:
            fixed = tf.nest.map_structure(tf.TensorSpec.from_tensor, arguments[:-2])
            data = [tf.TensorSpec([None, *t.shape[1:]], t.dtype) for t in arguments[-2:]]
            self._concrete = self._function.get_concrete_function(*fixed, *data)
        return self._concrete(*arguments)
