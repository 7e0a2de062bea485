"""Variables that hold what a model has learnt outside its parameters."""

from typing import Any

import gpflow
import numpy as np

from .internals import NeverTrainable


class State(NeverTrainable):
    """A Variable that no optimiser touches, even after `set_trainable(model, True)`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return state_variable, (self.numpy(), self.dtype.as_numpy_dtype, self.shape.as_list())

    def __deepcopy__(self, memo: dict[int, Any]) -> "State":
        return state_variable(*self.__reduce__()[1])


def state_variable(value: Any, dtype: Any = None, shape: Any = None) -> State:
    """:param dtype: GPflow's default float, unless given.
    :param shape: with None for any axis whose length may change.
    """
    value = np.asarray(value, dtype or gpflow.default_float())
    return State(value, trainable=False, name="state", shape=shape)
