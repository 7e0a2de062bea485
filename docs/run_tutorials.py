"""Run the tutorials two at a time, and cache their outputs for Sphinx."""

import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jupytext
import nbclient
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn

ROOT = Path(__file__).parents[1]
CACHE = ROOT / "build" / "tutorials"


def run(path):
    notebook, began = jupytext.read(path, fmt="py:percent"), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        # Timings would change the cells' metadata, and Sphinx would not find them in the cache.
        nbclient.execute(notebook, folder, timeout=600, record_timing=False)
    print(f"{path.name}: {time.perf_counter() - began:.0f} s", flush=True)
    return CacheBundleIn(notebook, str(path))


if __name__ == "__main__":
    shutil.rmtree(CACHE, ignore_errors=True)
    cache = get_cache(CACHE)
    with ThreadPoolExecutor(2) as pool:
        for bundle in pool.map(run, sorted(ROOT.glob("examples/[0-9]*.py"))):
            cache.cache_notebook_bundle(bundle, check_validity=False)
