"""The one cache of compiled steps, which models of the same form share.

A traced graph reads its variables through handles that are passed at each call. So the graph of one
model serves another of the same form, given that model's handles.
"""

import contextlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow.python.framework import ops

from ..fork import refuse_if_forked
from ..structure import structure, variable_of
from .view import SparseGP

T = TypeVar("T")
Traces = dict[Hashable, Any]

MOST_FORMS = 16

_by_form: OrderedDict[Hashable, Traces] = OrderedDict()
_kept: weakref.WeakKeyDictionary[Any, tuple[Hashable, Traces]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


class Compiler:
    """Runs functions of one model's variables as graphs, which are traced once for each form.

    It is valid while the model keeps its objects, priors and trainable flags.

    :param variant: whatever else, beside the model's form, decides what the functions compute.
    :param keep: whether the graphs must last as long as the model, as a stream's do.
    :ivar variables: all the model's Variables.
    """

    def __init__(
        self, gp: SparseGP, variant: Hashable = None, jit_compile: bool = False, keep: bool = False
    ) -> None:
        refuse_if_forked()
        form, leaves, self._has_user_code = structure(gp.model, training=True)
        self.variables = list(map(variable_of, leaves))
        self._jit_compile = jit_compile
        key = form, variant, jit_compile, gpflow.default_float(), gpflow.default_jitter()
        with _lock:
            self._shared = _by_form[key] = _by_form.pop(key, {})
            if len(_by_form) > MOST_FORMS:
                _by_form.popitem(last=False)
        # The calls that are ready for this model.
        self._own: Traces = {}
        if keep:
            owner = key, tuple(variable.ref() for variable in self.variables)
            if _kept.get(gp.model, (None,))[0] != owner:
                _kept[gp.model] = owner, self._own
            self._own = _kept[gp.model][1]

    def run(self, function: Callable[..., T], owner: Any, *arguments: Any, data: Any = None) -> T:
        """`function(owner, *arguments, data)`, where `owner` leads to this model's variables.

        :param arguments: tensors, perhaps nested, whose shapes the model's form fixes.
        :param data: None, or tensors that have any number of rows.
        """
        if tf.config.functions_run_eagerly():
            return function(owner, *arguments, data)
        tensors = tf.nest.flatten(arguments) + list(data or ())
        key = function, data and tuple(part.shape[1] for part in data)
        if key not in self._own:
            trace = self._shared.get(key)
            if trace is None or not self._is_current(trace, function, owner, arguments, data):
                trace = _Trace(self, function, owner, arguments, data, self._jit_compile)
                if trace.is_shareable:
                    self._shared[key] = trace
            self._own[key] = trace.bind(self.variables)
        return self._own[key](tensors)  # type: ignore[no-any-return]

    def once(self, key: Hashable, check: Callable[[], None]) -> None:
        """Run a check, unless a model of this form has passed it."""
        if key not in self._shared:
            check()
            self._shared[key] = True

    def snapshot(self) -> list[tf.Tensor]:
        return [variable.read_value() for variable in self.variables]

    def restore(self, snapshot: list[tf.Tensor]) -> None:
        for variable, value in zip(self.variables, snapshot, strict=True):
            variable.assign(value)

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        """A block whose changes to the model's variables are undone."""
        before = self.snapshot()
        try:
            yield
        finally:
            self.restore(before)

    def _is_current(
        self, trace: "_Trace", function: Callable[..., Any], owner: Any, arguments: Any, data: Any
    ) -> bool:
        """A user's code may read what no form shows, so its graph must still agree with it."""
        if not self._has_user_code:
            return True
        with self.undoing():
            traced = trace.bind(self.variables)(tf.nest.flatten(arguments) + list(data or ()))
        with self.undoing():
            eager = function(owner, *arguments, data)
        precision = np.finfo(gpflow.default_float()).eps ** 0.5
        pairs = zip(tf.nest.flatten(traced), tf.nest.flatten(eager), strict=True)
        return all(np.linalg.norm(a - b) <= precision * np.linalg.norm(b) for a, b in pairs)


class _Trace:
    """A graph, and the places in it of the variables of the model that it was traced for."""

    def __init__(
        self,
        compiler: Compiler,
        function: Callable[..., Any],
        owner: Any,
        arguments: Any,
        data: Any,
        jit_compile: bool,
    ) -> None:
        specs = [tf.TensorSpec(t.shape, t.dtype) for t in tf.nest.flatten(arguments)]
        count = len(specs)
        specs += [tf.TensorSpec([None, part.shape[1]], part.dtype) for part in data or ()]

        # Nested arguments would take TensorFlow's slow path, which costs more than a small step.
        def flat(*tensors: tf.Tensor) -> Any:
            nested = tf.nest.pack_sequence_as(arguments, tensors[:count])
            return function(owner, *nested, tensors[count:] or None)

        traced = tf.function(flat, jit_compile=jit_compile, autograph=False)
        concrete = traced.get_concrete_function(*specs)
        _release(concrete.graph)
        self._function = concrete.inference_fn
        position = {id(variable.handle): n for n, variable in enumerate(compiler.variables)}
        # Each is the position of one of the model's variables, or else the tensor itself.
        self._captures: list[Any] = [position.get(id(t), t) for t in concrete.captured_inputs]
        self.is_shareable = not any(
            tf.is_tensor(capture) and capture.dtype == tf.resource for capture in self._captures
        )

    def bind(self, variables: list[tf.Variable]) -> Callable[[list[tf.Tensor]], Any]:
        captures = [c if tf.is_tensor(c) else variables[c].handle for c in self._captures]
        return lambda tensors: self._function.call_preflattened(tensors + captures)


def _release(graph: tf.Graph) -> None:
    """Remove a graph from two global tables, which would keep it for ever. Neither has an API."""
    definition = graph.as_graph_def()
    for node in (*definition.node, *(n for f in definition.library.function for n in f.node_def)):
        if node.op == "IdentityN" and "_gradient_op_type" in node.attr:  # A tf.custom_gradient.
            name = node.attr["_gradient_op_type"].s.decode()
            ops.gradient_registry._registry.pop(name, None)  # noqa: SLF001
    tfp.bijectors.Bijector._cache.storage.clear()  # noqa: SLF001
