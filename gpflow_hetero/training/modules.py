"""Fitting a model to each of many partitions, here or on a Dask cluster."""

import dataclasses
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import gpflow
from tqdm.auto import tqdm

from ..extras import require_extra
from ..models.heterogeneous import HeterogeneousSVGP
from ..models.module import GPModule
from ..models.sources import as_sparse
from ..optimisers.optimiser import Optimiser, Settings
from ..optimisers.steps import Compiled
from ..structure import anatomy, copied, variable_of
from ..tables.data import split_pair
from .preparation import check_shapes, objective_of, prepare, scales_of

Build = Callable[[Any, Any], gpflow.models.SVGP]

# For each form of model: its optimiser, and our view of the model that the optimiser trains.
Benches = OrderedDict[Hashable, tuple[Optimiser, HeterogeneousSVGP]]

_MOST_FORMS = 8


class PartitionError(RuntimeError):
    """Some partitions failed. The rest were fitted.

    :ivar modules: the finished modules, by their partition's position or name.
    :ivar failures: the exception of each partition that failed.
    """

    def __init__(self, modules: dict[Any, GPModule], failures: dict[Any, BaseException]) -> None:
        super().__init__(modules, failures)
        self.modules, self.failures = modules, failures

    def __str__(self) -> str:
        causes = [f"{k!r} ({type(e).__name__}: {e})" for k, e in list(self.failures.items())[:5]]
        return (
            f"{len(self.failures)} partition(s) failed: {'; '.join(causes)}. "
            f"The {len(self.modules)} finished modules are in this error's .modules."
        )


def fit_modules(
    partitions: Iterable[Any] | Mapping[Any, Any],
    build: Build,
    *,
    client: Any = None,
    num_points: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Fit `build(X, Y)` to each partition, and return their modules in a list, or by name.

    Models that differ only in their values share one compiled optimiser.

    :param partitions: each is `(X, Y)`, or a function that loads it. With a client it may also be
        a Dask `Delayed` or `Future` of the pair, so that the rows never come here.
    :param build: returns a new `HeterogeneousSVGP` or stock `SVGP`.
    :param client: a `distributed.Client`, whose workers must have this package installed.
    :param num_points: see `GPModule.from_model`.
    :param settings: `max_steps`, `batch_size`, `learning_rate`, `tolerance`, `shrinkage` and
        `seed` of `fit`.
    :raises PartitionError: after trying all the partitions, if any failed. After Ctrl-C, the
        `KeyboardInterrupt` has the same `.modules`.
    """
    if client is not None:
        require_extra("dask", "dask", "distributed")
    job = (build, Settings(**settings), num_points)
    keys: list[Any] = []

    def listed() -> Iterator[tuple[Any, Any]]:
        for key, part in partitions.items() if by_name else enumerate(partitions):  # type: ignore[union-attr]
            keys.append(key)
            yield key, part

    by_name = isinstance(partitions, Mapping)
    results = _here(listed(), job) if client is None else _on_cluster(client, listed(), job)
    modules, failures = {}, {}
    total = len(partitions) if hasattr(partitions, "__len__") else None  # type: ignore[arg-type]
    try:
        for key, result in tqdm(results, "fit_modules", total, disable=not progress):
            if isinstance(result, GPModule):
                modules[key] = result
            else:
                failures[key] = result
    except BaseException as error:
        error.modules = modules  # type: ignore[attr-defined]
        raise

    modules = {key: modules[key] for key in keys if key in modules}
    if failures:
        raise PartitionError(modules, failures) from next(iter(failures.values()))
    return modules if by_name else list(modules.values())


def _here(partitions: Iterable[tuple[Any, Any]], job: tuple) -> Iterator[tuple[Any, Any]]:
    benches: Benches = OrderedDict()
    for key, partition in partitions:
        try:
            yield key, _fit_one(benches, partition, *job)
        except Exception as error:
            yield key, error


def _on_cluster(
    client: Any, partitions: Iterable[tuple[Any, Any]], job: tuple
) -> Iterator[tuple[Any, Any]]:
    from dask.delayed import Delayed
    from distributed import as_completed

    keys = {}
    for key, partition in partitions:
        if isinstance(partition, Delayed):
            partition = client.compute(partition)
        keys[client.submit(_fit_on_worker, partition, *job, pure=False)] = key
    try:
        for future in as_completed(list(keys)):
            key = keys.pop(future)
            try:
                yield key, future.result()
            except Exception as error:
                yield key, error
    finally:
        client.cancel(list(keys))


# A worker keeps its optimisers from one task to the next. Its threads take turns, since TFP's
# bijectors share a cache that is not thread-safe.
_worker_benches: Benches = OrderedDict()
_worker_lock = threading.Lock()


def _fit_on_worker(partition: Any, *job: Any) -> GPModule:
    with _worker_lock:
        return _fit_one(_worker_benches, partition, *job)


def _fit_one(
    benches: Benches,
    partition: Any,
    build: Build,
    settings: Settings,
    num_points: int | None,
) -> GPModule:
    data = split_pair(partition() if callable(partition) else partition, "A partition")
    model = build(*data)
    X, Y = prepare(model, data)
    form, leaves = anatomy(model, training=True)
    key = (form, X.shape[1], Y.shape[1], gpflow.default_jitter())

    if key not in benches:
        check_shapes(model, X, Y)
        # The optimiser is compiled for a private stand-in, which takes each model's values in
        # turn. The model is left as it was built, since it may share a kernel with the next.
        stand_in = copied(model)
        view = as_sparse(stand_in, every_row=False)
        view._row_sites = Compiled(view._row_sites)  # type: ignore[assignment, method-assign]
        benches[key] = Optimiser(objective_of(stand_in)), view
    benches.move_to_end(key)
    if len(benches) > _MOST_FORMS:
        benches.popitem(last=False)
    optimiser, view = benches[key]
    stand_in = optimiser.objective.model
    for target, leaf in zip(anatomy(stand_in, training=True).leaves, leaves, strict=True):
        variable_of(target).assign(variable_of(leaf))
    view._schema = getattr(model, "_schema", view._schema)

    last = optimiser.run(X, Y, scales_of(stand_in, X, Y, settings.shrinkage), settings)
    if not last.converged:
        warnings.warn(f"A partition's fit stopped at max_steps={settings.max_steps}.", stacklevel=2)
    module = GPModule.from_model(view, (X, Y), num_points=num_points)
    return dataclasses.replace(module, elbo=last.value)
