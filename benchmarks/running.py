"""Where a measurement runs, and how an interrupted run goes on."""

import json
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

SPAWN = multiprocessing.get_context("spawn")


class Options(NamedTuple):
    """What the command line tells a benchmark. `resume` is a folder for this benchmark alone."""

    data: Path
    quick: bool
    resume: Path | None
    figures: Path

    def seeds(self, count):
        return range(1 if self.quick else count)


def resumed(options, name, measure, *arguments):
    """A measurement that an interrupted run has left, or else a new one."""
    path = options.resume and options.resume / f"{name}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    result = measure(*arguments)
    print("Measured", name, flush=True)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return result


def quietly(function, *arguments):
    warnings.simplefilter("ignore")
    return function(*arguments)


def timed(function, *arguments):
    """The seconds that a call takes, and its result."""
    began = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - began, result


def in_a_process(function, *arguments):
    """Call a function in a fresh process, so that it pays for its own tracing."""
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(quietly, function, *arguments).result()


def use_one_thread():
    """In the processes that this one starts."""
    for name in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
        os.environ[name] = "1"


def in_parallel(options, measure, cases):
    """The results of `measure` by name, for `cases` that map each name to its arguments.

    Each core gets a process of one thread, which is faster than threads on small jobs.
    """
    use_one_thread()
    jobs = [(resumed, options, name, measure, *arguments) for name, arguments in cases.items()]
    with SPAWN.Pool(len(os.sched_getaffinity(0)), maxtasksperchild=60) as pool:
        return dict(zip(cases, pool.starmap(quietly, jobs, 1), strict=True))


def peak_gigabytes():
    """The most memory that this process has held. `ru_maxrss` would start at its parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20
