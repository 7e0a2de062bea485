"""The one cache of compiled steps, which models of the same form share.

A traced graph reads its variables through handles that are passed at each call. So the graph of one
model serves another of the same form, given that model's handles.

A graph also holds what no form shows: the globals that a user's code read, and the seeds of random
operations. Such a graph serves only one job: a `fit`, a call of `fit_modules`, or a stream.
"""

import contextlib
import itertools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import gpflow
import tensorflow as tf

from ..fork import refuse_if_forked
from ..internals import release_graph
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
    :param job: names a series of models that may share all their graphs.
    :ivar variables: all the model's Variables.
    """

    def __init__(
        self,
        gp: SparseGP,
        variant: Hashable = None,
        jit_compile: bool = False,
        keep: bool = False,
        job: str | None = None,
    ) -> None:
        refuse_if_forked()
        form, leaves, self.has_user_code = structure(gp.model, training=True)
        self.variables = list(map(variable_of, leaves))
        self.jit_compile, self._job = jit_compile, job or object()
        alone = self.has_user_code and job is None
        # A user's code may read `X.shape[0]`. The rows of one fit are fixed, so it can be told.
        self._static_rows = alone and not keep
        key = form, variant, jit_compile, gpflow.default_float(), gpflow.default_jitter()
        self._shared = {} if alone else _traces_of(key)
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
        :param data: None, or tensors, perhaps nested, that have any number of rows.
        """
        if tf.config.functions_run_eagerly():
            return function(owner, *arguments, data)
        rows = tf.nest.flatten(data or ())
        tensors = tf.nest.flatten(arguments) + rows
        key = function, *((self._shape(part), part.dtype) for part in rows)
        if key not in self._own:
            job, trace = self._shared.get(key, (None, None))
            if trace is None or job not in (None, self._job):
                specs = tf.nest.map_structure(
                    lambda part: tf.TensorSpec(self._shape(part), part.dtype), data or ()
                )
                trace = _Trace(self, function, owner, arguments, specs)
                if trace.is_shareable:
                    for_one_job = self.has_user_code or trace.is_random
                    self._shared[key] = self._job if for_one_job else None, trace
            self._own[key] = trace.bind(self.variables)
        return self._own[key](tensors)

    def once(self, key: Hashable, check: Callable[[], None]) -> None:
        """Run a check, unless a model of this form has passed it in this job."""
        if self._shared.get(key) != self._job:
            check()
            self._shared[key] = self._job

    def snapshot(self) -> list[tf.Tensor]:
        return [variable.read_value() for variable in self.variables]

    def restore(self, snapshot: list[tf.Tensor]) -> None:
        for variable, value in zip(self.variables, snapshot, strict=True):
            variable.assign(value)

    def _shape(self, part: tf.Tensor) -> tuple[int | None, ...]:
        """A matrix keeps its columns. In other data the rows may run along any axis."""
        if self._static_rows:
            return tuple(part.shape)
        return (None, part.shape[1]) if part.shape.rank == 2 else (None,) * part.shape.rank

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        """A block whose changes to the model's variables are undone."""
        before = self.snapshot()
        try:
            yield
        finally:
            self.restore(before)


def _traces_of(form: Hashable) -> Traces:
    """The shared graphs of a form, which becomes the last to be evicted."""
    with _lock:
        traces = _by_form[form] = _by_form.pop(form, {})
        if len(_by_form) > MOST_FORMS:
            _by_form.popitem(last=False)
    return traces


class _Trace:
    """A graph, and the places in it of the variables of the model that it was traced for."""

    def __init__(
        self, compiler: Compiler, function: Callable, owner: Any, arguments: Any, data_specs: Any
    ) -> None:
        specs = [tf.TensorSpec(t.shape, t.dtype) for t in tf.nest.flatten(arguments)]
        count = len(specs)

        # Nested arguments would take TensorFlow's slow path, which costs more than a small step.
        def flat(*tensors: tf.Tensor) -> Any:
            nested = tf.nest.pack_sequence_as(arguments, tensors[:count])
            data = tf.nest.pack_sequence_as(data_specs, tensors[count:])
            return function(owner, *nested, data or None)

        traced = tf.function(flat, jit_compile=compiler.jit_compile, autograph=False)
        concrete = traced.get_concrete_function(*specs, *tf.nest.flatten(data_specs))
        graph = concrete.graph.as_graph_def()
        bodies = {body.signature.name: body.node_def for body in graph.library.function}
        self.is_random = any(
            "seed2" in node.attr for node in itertools.chain(graph.node, *bodies.values())
        )
        release_graph(list(graph.node), bodies)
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
