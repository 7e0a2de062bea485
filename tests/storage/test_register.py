import functools
from dataclasses import dataclass
from typing import NamedTuple

import gpflow
import numpy as np
import pytest
import tensorflow as tf

from gpflow_hetero.storage import load, register, registry, save


class Scaled(gpflow.kernels.Matern32):
    built = 0

    def __init__(self, factor):
        super().__init__(name="mine")
        Scaled.built += 1
        self.parts = {"factor": gpflow.Parameter(factor)}

    @functools.cached_property
    def compiled(self):
        return tf.function(self.K)


@dataclass(frozen=True, slots=True)
class Settings:
    width: int = 3


class Pair(NamedTuple):
    left: Settings
    right: float


def test_a_class_is_restored_without_its_constructor_or_caches(round_trip):
    assert register(Scaled) is Scaled
    kernel = Scaled(2.0)
    assert kernel.compiled
    built = Scaled.built
    loaded = round_trip(kernel)
    assert (type(loaded), loaded.name, Scaled.built) == (Scaled, "mine", built)
    assert loaded.parts["factor"].numpy() == 2.0
    assert len(loaded.trainable_variables) == 3


def test_dataclasses_and_named_tuples(round_trip):
    register(Settings)
    register(Pair, "lab.Pair")
    holder = gpflow.kernels.White()
    holder.pair = Pair(Settings(5), 0.5)
    assert round_trip(holder).pair.left == Settings(5)


def test_a_function_by_decorator(round_trip):
    @register(name="lab.link")
    def link(f):
        return f**2

    assert round_trip(gpflow.likelihoods.Poisson(link)).invlink is link


def test_the_reader_must_register_too(path):
    save(register(Settings)(), path)
    del registry._by_name["Settings"]
    with pytest.raises(ValueError, match="'Settings' is not registered.*register"):
        load(path)


def test_a_name_is_taken_over_only_by_a_new_definition(path):
    def define():
        @register
        @dataclass
        class Cell:
            value: int

        return Cell

    first, second = define(), define()
    save(first(1), path)
    assert load(path) == second(1)
    with pytest.raises(ValueError, match="already stands for"):
        register(Settings, "Cell")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lambda f: f,), ValueError, "needs a name"),
        ((Settings, "gpflow.Settings"), ValueError, "reserved"),
        (("name",), TypeError, "class or a function"),
        ((gpflow.kernels.White(),), TypeError, "instance of White"),
        ((np.ndarray,), TypeError, "outside its attributes"),
    ],
)
def test_bad_registrations(arguments, error, message):
    with pytest.raises(error, match=message):
        register(*arguments)
