"""Variables that hold what a model has learnt outside its parameters."""

from typing import Any

import gpflow
import numpy as np

from .internals import NeverTrainable


class State(NeverTrainable):
    """A Variable that no optimiser touches, even after `set_trainable(model, True)`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return state_variable, (self.numpy(), self.dtype.as_numpy_dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> "State":
        return state_variable(*self.__reduce__()[1])


def state_variable(value: Any, dtype: Any = None) -> State:
    """:param dtype: GPflow's default float, unless given."""
    return State(np.asarray(value, dtype or gpflow.default_float()), trainable=False, name="state")
