"""A pool of warm processes. Threads would share the interpreter lock; fresh processes would import afresh."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from multiprocessing.context import BaseContext
from pathlib import Path

_PRELOADED = ["landmarkflow.pipeline.session", "statsmodels.discrete.discrete_model", "duckdb", "jinja2"]
_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # nor a copy in the working directory
    "OPENBLAS_NUM_THREADS": "1",  # so that the server has no threads when it forks
    # glibc would otherwise return each large temporary array to the system, and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


def warm() -> BaseContext:
    """On Linux, starts a server that imports the libraries once, in the background, and forks the workers."""
    if sys.platform != "linux":  # forking is unsafe on macOS, and absent on Windows
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(_PRELOADED)
    outside = dict(os.environ)
    # The server does not take this process's sys.path, and must load this very copy of the package.
    search = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.getenv("PYTHONPATH")]))
    os.environ.update(_ENVIRONMENT, PYTHONPATH=search)
    try:
        forkserver.ensure_running()
    finally:  # a workflow that uses this one as a module keeps its own environment
        for name in (*_ENVIRONMENT, "PYTHONPATH"):
            del os.environ[name]
        os.environ.update(outside)
    return multiprocessing.get_context("forkserver")


def new_pool() -> ProcessPoolExecutor:
    """It grows as it is needed. Snakemake decides how many jobs run at once."""
    return ProcessPoolExecutor(mp_context=warm(), initializer=_prepare_worker)


def one_thread() -> AbstractContextManager[object]:
    """Jobs are the unit of parallelism, and sums then come out the same on any number of cores."""
    import numpy  # noqa: F401  (its thread pool must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def _prepare_worker() -> None:
    gc.freeze()  # by default, collecting takes a fifth of the time that importing does
    gc.set_threshold(100_000)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    one_thread()
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    """Even in the middle of a job."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
