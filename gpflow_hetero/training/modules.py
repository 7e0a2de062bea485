"""Fitting a model to each of many partitions, here or on a Dask cluster."""

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import gpflow
from tqdm.auto import tqdm

from ..core.compiled import Compiler
from ..core.dependence import learn_copula
from ..initialise.agreement import Summaries, agreeing_on, coarse, propose_for_all
from ..likelihoods import OutputLikelihood
from ..merging.making import make_module, require_standard_predictions
from ..merging.module import GPModule
from ..merging.sizes import MIN_ROWS, Sizes
from ..optimise.driver import Settings
from ..sites.from_rows import row_sites
from ..tables.data import split_pair
from ..tables.weights import counted_rows, without_weights
from ..warning import FitWarning, warn
from .cluster import run_each
from .outliers import train_robustly
from .preparation import prepare

Build = Callable[[Any, Any], gpflow.models.SVGP]


class Job(NamedTuple):
    """What the partitions of one call share.

    :ivar agreed: the likelihoods that have been proposed for all of them.
    """

    build: Build
    settings: Settings
    sizes: Sizes
    name: str
    agreed: Mapping[str, OutputLikelihood]
    weights: str | None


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
    weights: str | None = None,
    client: Any = None,
    min_rows: int = MIN_ROWS,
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
        to `from_data`, its first model is dropped. It is called again once they are proposed from
        rounded summaries of each partition's outputs.
    :param weights: the column of each partition that holds them. `build` does not get it.
    :param client: a `distributed.Client`, whose workers must have this package installed. They
        use the caller's GPflow settings, and their warnings are raised here.
    :param min_rows: see `GPModule.from_model`, also for `num_points` and `num_pseudo_rows`.
    :param settings: `max_steps`, `batch_size`, `learning_rate`, `tolerance`, `shrinkage` and
        `seed` of `fit`.
    :raises PartitionError: after trying all the partitions, if any failed. After Ctrl-C, the
        `KeyboardInterrupt` has the same `.modules`.
    """
    if not isinstance(weights, str | None):
        raise TypeError("weights must be the name of a column that every partition has.")
    sizes = Sizes(min_rows, num_points, num_pseudo_rows)
    job = Job(build, Settings(**settings), sizes, uuid.uuid4().hex, {}, weights)
    by_name, given = isinstance(partitions, Mapping), {}
    keys: list[Any] = []

    def listed() -> Iterator[tuple[Any, Any]]:
        for key, part in partitions.items() if by_name else enumerate(partitions):  # type: ignore[union-attr]
            keys.append(key)
            given[key] = part
            yield key, part

    def results() -> Iterator[tuple[Any, Any]]:
        summaries = {}
        for key, result in run_each(_fit_one, listed(), job, client):
            if isinstance(result, Mapping):
                summaries[key] = result
            else:
                del given[key]
                yield key, result
        if summaries:
            agreed = job._replace(agreed=propose_for_all(summaries.values()))
            yield from run_each(_fit_one, given.items(), agreed, client)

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


def _fit_one(name: str, partition: Any, job: Job) -> GPModule | Summaries:
    """A partition's module, or summaries of its outputs if they still need a proposal."""
    data = split_pair(partition() if callable(partition) else partition, "A partition")
    data, weight = counted_rows(data, job.weights)
    data = tuple(without_weights(table, job.weights) for table in data)
    with agreeing_on(job.agreed) as summaries:
        try:
            model = job.build(*data)
        except Exception:
            # A partition alone may allow no proposal, as when it has only one class.
            if not summaries:
                raise
    if summaries:
        return coarse(summaries, job.sizes.min_rows)
    (gp, batch, gaps, _), settings = prepare(model, data, weight), job.settings
    X, Y = batch.rows
    if obstacle := gp.obstacle():
        raise TypeError(obstacle)
    compiler = Compiler(gp, job=job.name)
    compiler.once((X.shape[1], Y.shape[1]), lambda: gp.check_shapes(X, Y))
    # The model is left as it was built, since it may share a kernel with the next.
    with compiler.undoing():
        batch, last = train_robustly(gp, compiler, batch, gaps, settings)
        gp.copula = learn_copula(gp, *batch.rows, gp.copula_of_sites())
        require_standard_predictions(gp)
        module = make_module(
            gp, batch, job.sizes, compiled=lambda rows: compiler.run(row_sites, gp, data=rows)
        )
    if not last.converged:
        stopped = f"A partition's fit stopped at max_steps={settings.max_steps}"
        warn(f"{stopped} (partition {name}).", FitWarning)
    return GPModule(**vars(dataclasses.replace(module, elbo=last.value)))
