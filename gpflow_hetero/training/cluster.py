"""Running many fits, here or on a Dask cluster."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gpflow

from ..extras import require_extra
from ..warning import warn

Keyed = Iterable[tuple[Any, Any]]

# A worker's threads take turns, as GPflow's settings, the warning filters and the cache of TFP's
# bijectors belong to the whole process.
_worker_lock = threading.Lock()


def run_each(
    function: Callable[..., Any], items: Keyed, common: Any, client: Any
) -> Iterator[tuple[Any, Any]]:
    """Each key with `function(repr(key), item, common)`, or with the exception that it raised.

    :param client: None, or a `distributed.Client`. Its results come as they finish.
    """
    if client is not None:
        require_extra("dask", "dask", "distributed")
        yield from _on_cluster(function, items, common, client)
        return
    for key, item in items:
        try:
            yield key, function(repr(key), item, common)
        except Exception as error:
            yield key, error


def _on_cluster(
    function: Callable[..., Any], items: Keyed, common: Any, client: Any
) -> Iterator[tuple[Any, Any]]:
    from dask.delayed import Delayed
    from distributed import as_completed

    keys, config = {}, gpflow.config.config()
    for key, item in items:
        arguments = repr(key), client.compute(item) if isinstance(item, Delayed) else item, common
        keys[client.submit(_on_worker, config, function, *arguments, pure=False)] = key
    try:
        for future in as_completed(list(keys)):
            key = keys.pop(future)
            try:
                result, caught = future.result()
                for message, category in caught:
                    warn(message, category)
                yield key, result
            except Exception as error:
                yield key, error
    finally:
        client.cancel(list(keys))


def _on_worker(
    config: gpflow.config.Config, function: Callable[..., Any], *arguments: Any
) -> tuple[Any, list[tuple[str, type[Warning]]]]:
    """The result under the caller's settings, and the warnings for the caller."""
    with (
        _worker_lock,
        gpflow.config.as_context(config),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        return function(*arguments), [(str(each.message), each.category) for each in caught]
