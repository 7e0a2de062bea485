"""Fitting a model to each of many partitions, here or on a Dask cluster."""

import dataclasses
import functools
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import gpflow
from tqdm.auto import tqdm

from ..core.compiled import Compiler
from ..core.dependence import learn_copula
from ..extras import require_extra
from ..initialise.agreement import ProposalNeeded, agreeing_on, propose_for_all
from ..likelihoods import OutputLikelihood
from ..merging.detail import detail_of
from ..merging.flattening import flattened
from ..merging.module import GPModule, from_rows, require_standard_predictions
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import objective_of
from ..sites.from_rows import row_sites
from ..tables.data import split_pair
from .gaps import train_with_gaps
from .preparation import prepare

Build = Callable[[Any, Any], gpflow.models.SVGP]


class Job(NamedTuple):
    """What the partitions of one call share.

    :ivar agreed: the likelihoods that have been proposed for all of them.
    """

    build: Build
    settings: Settings
    num_points: int | None
    num_pseudo_rows: int | None
    name: str
    agreed: Mapping[str, OutputLikelihood]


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
    num_pseudo_rows: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Fit `build(X, Y)` to each partition, and return their modules in a list, or by name.

    Models that differ only in their values share their compiled steps.

    :param partitions: each is `(X, Y)`, or a function that loads it. With a client it may also be
        a Dask `Delayed` or `Future` of the pair, so that the rows never come here.
    :param build: returns a new `HeterogeneousSVGP` or stock `SVGP`. If it leaves the likelihoods
        to `from_data`, it is stopped there, and called again once they have been proposed from
        about 1,000 values of each partition's outputs.
    :param client: a `distributed.Client`, whose workers must have this package installed. They
        use the caller's GPflow settings, and their warnings are raised here.
    :param num_points: see `GPModule.from_model`, also for `num_pseudo_rows`.
    :param settings: `max_steps`, `batch_size`, `learning_rate`, `tolerance`, `shrinkage` and
        `seed` of `fit`.
    :raises PartitionError: after trying all the partitions, if any failed. After Ctrl-C, the
        `KeyboardInterrupt` has the same `.modules`.
    """
    if client is not None:
        require_extra("dask", "dask", "distributed")
    job = Job(build, Settings(**settings), num_points, num_pseudo_rows, uuid.uuid4().hex, {})
    by_name, given = isinstance(partitions, Mapping), {}
    keys: list[Any] = []

    def listed() -> Iterator[tuple[Any, Any]]:
        for key, part in partitions.items() if by_name else enumerate(partitions):  # type: ignore[union-attr]
            keys.append(key)
            given[key] = part
            yield key, part

    def results() -> Iterator[tuple[Any, Any]]:
        run = _here if client is None else functools.partial(_on_cluster, client)
        samples = {}
        for key, result in run(listed(), job):
            if isinstance(result, ProposalNeeded):
                samples[key] = result.samples
            else:
                del given[key]
                yield key, result
        if samples:
            yield from run(given.items(), job._replace(agreed=propose_for_all(samples.values())))

    modules, failures = {}, {}
    total = len(partitions) if hasattr(partitions, "__len__") else None  # type: ignore[arg-type]
    try:
        for key, result in tqdm(results(), "fit_modules", total, disable=not progress):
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


def _here(partitions: Iterable[tuple[Any, Any]], job: Job) -> Iterator[tuple[Any, Any]]:
    for key, partition in partitions:
        try:
            yield key, _fit_one(repr(key), partition, job)
        except Exception as error:
            yield key, error


def _on_cluster(
    client: Any, partitions: Iterable[tuple[Any, Any]], job: Job
) -> Iterator[tuple[Any, Any]]:
    from dask.delayed import Delayed
    from distributed import as_completed

    keys = {}
    for key, partition in partitions:
        if isinstance(partition, Delayed):
            partition = client.compute(partition)
        config = gpflow.config.config()
        keys[client.submit(_fit_on_worker, config, repr(key), partition, job, pure=False)] = key
    try:
        for future in as_completed(list(keys)):
            key = keys.pop(future)
            try:
                module, messages = future.result()
                for message in messages:
                    warnings.warn(message, stacklevel=4)
                yield key, module
            except Exception as error:
                yield key, error
    finally:
        client.cancel(list(keys))


# A worker's threads take turns, as GPflow's settings, the warning filters and the cache of TFP's
# bijectors belong to the whole process.
_worker_lock = threading.Lock()


def _fit_on_worker(
    config: gpflow.config.Config, name: str, partition: Any, job: Job
) -> tuple[GPModule | ProposalNeeded, list[Warning | str]]:
    """A module that was fitted under the caller's settings, and the warnings for the caller."""
    with (
        _worker_lock,
        gpflow.config.as_context(config),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        return _fit_one(name, partition, job), [each.message for each in caught]


def _fit_one(name: str, partition: Any, job: Job) -> GPModule | ProposalNeeded:
    data = split_pair(partition() if callable(partition) else partition, "A partition")
    try:
        with agreeing_on(job.agreed):
            model = job.build(*data)
    except ProposalNeeded as need:
        return need.with_traceback(None)
    (gp, X, Y, gaps), settings = prepare(model, data), job.settings
    if obstacle := gp.obstacle():
        raise TypeError(obstacle)
    compiler = Compiler(gp, job=job.name)
    compiler.once((X.shape[1], Y.shape[1]), lambda: gp.check_shapes(X, Y))
    # The model is left as it was built, since it may share a kernel with the next.
    with compiler.undoing():
        X, last = train_with_gaps(gp, Optimiser(objective_of(gp), compiler), (X, Y), gaps, settings)
        gp.copula = learn_copula(gp, X, Y, gp.copula_of_sites())
        compiled = None if gp.levels else lambda rows: compiler.run(row_sites, gp, data=rows)
        require_standard_predictions(gp)
        module = from_rows(flattened(gp), X, Y, job.num_points, compiled)
        detail = detail_of(gp, (X, Y), job.num_pseudo_rows)
    if not last.converged:
        warnings.warn(
            f"A partition's fit stopped at max_steps={settings.max_steps} (partition {name}).",
            stacklevel=2,
        )
    return dataclasses.replace(module, elbo=last.value, detail=detail)
