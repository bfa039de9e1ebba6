"""Where tasks run: threads, processes or a Dask cluster, each behind the same executor interface."""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe, active_children, current_process, get_context
from multiprocessing.connection import Connection
from pathlib import Path

from threadpoolctl import threadpool_limits

from nnexp.errors import InputError, Notify, RunsFailed
from nnexp.plugins.sources import PluginSource
from nnexp.store.files import list_names

# Estimated seconds of work from which it pays to fork workers, and to start new interpreters.
MIN_SECONDS_FOR_FORK, MIN_SECONDS_FOR_SPAWN = 0.15, 3.0

IDLE_WORKER_TIMEOUT = 300  # seconds after which a spawned worker without a task exits

CAN_FORK = sys.platform == "linux"  # on macOS, the system's libraries start threads

# The spawned pool of each thread's last call.
_idle = threading.local()


@dataclass(frozen=True)
class Pool:
    executor: Executor
    get_worker_count: Callable[[], int]  # a cluster's may change
    worker_death_error: type[Exception] = BrokenExecutor  # what a task raises when its worker dies


type PoolFactory = Callable[[], AbstractContextManager[Pool]]


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def open_local_pool(
    worker_count: int, seconds: float, plugin_sources: frozenset[PluginSource]
) -> AbstractContextManager[Pool]:
    """Return the pool that suits `seconds` of estimated work in this process.

    A plugin always gets processes: its cost is unknown, and only a process can be stopped or lost safely.
    """
    if seconds < MIN_SECONDS_FOR_FORK and not plugin_sources:
        return create_thread_pool(1)
    if current_process().daemon or not (plugin_sources or CAN_FORK):
        return create_thread_pool(worker_count)
    if CAN_FORK and _is_single_threaded():
        return create_forked_pool(worker_count)
    if plugin_sources or (seconds >= MIN_SECONDS_FOR_SPAWN and worker_count > 1):
        return open_spawned_pool(worker_count, plugin_sources)
    return create_thread_pool(worker_count)


def _is_single_threaded() -> bool:
    """A forked child inherits the locks that other threads hold, native ones included, and may deadlock."""
    if threading.active_count() > 1:
        return False
    for _ in range(20):  # the operating system lists a joined thread for a moment longer
        if len(list_names(Path("/proc/self/task"))) == 1:
            return True
        time.sleep(0.001)
    return False


class _SharedBlasLimit:
    """Limits BLAS to one thread while any thread pool is open, then restores the caller's setting."""

    def __init__(self) -> None:
        self._lock, self._user_count, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._limits.enter_context(threadpool_limits(1, "blas"))
            self._user_count += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._limits.close()


_blas_limit = _SharedBlasLimit()


@contextmanager
def create_thread_pool(worker_count: int) -> Iterator[Pool]:
    """The compiled kernels and BLAS release the GIL, so they run in parallel."""
    executor = ThreadPoolExecutor(worker_count)
    try:
        with _blas_limit:
            yield Pool(executor, lambda: worker_count)
    except BaseException:
        executor.shutdown(wait=False, cancel_futures=True)
        raise
    executor.shutdown()


@contextmanager
def create_forked_pool(worker_count: int) -> Iterator[Pool]:
    """The workers inherit the loaded kernels."""
    from concurrent.futures import ProcessPoolExecutor

    other_children, pipe = set(active_children()), Pipe(duplex=False)
    executor = ProcessPoolExecutor(worker_count, get_context("fork"), _watch_parent, pipe)
    try:
        yield Pool(executor, lambda: worker_count)
    except BaseException:
        for worker in set(active_children()) - other_children:
            worker.kill()
        # A worker that dies while it sends a result leaves the executor waiting for the rest.
        executor.shutdown(wait=False, cancel_futures=True)
        raise
    executor.shutdown()


@contextmanager
def open_spawned_pool(worker_count: int, plugin_sources: frozenset[PluginSource]) -> Iterator[Pool]:
    """Reuse the last call's workers if new ones would start in the same state, since a start takes a second.

    The workers load the kernels from Numba's cache. loky does not import the user's script in them.
    """
    from loky import ProcessPoolExecutor

    state = worker_count, plugin_sources, Path.cwd(), list(sys.path), dict(os.environ)
    if getattr(_idle, "state", None) != state or not _accepts_tasks(_idle.executor):
        close_idle_pool()
        reader, _idle.writer = Pipe(duplex=False)
        _idle.executor = ProcessPoolExecutor(
            worker_count,
            timeout=IDLE_WORKER_TIMEOUT,
            initializer=_watch_parent,
            initargs=(reader,),
            env={"OPENBLAS_NUM_THREADS": "1"},
        )
        _idle.state = state
    try:
        yield Pool(_idle.executor, lambda: worker_count)
    except BaseException:
        _idle.executor.shutdown(wait=False, kill_workers=True)
        vars(_idle).clear()
        raise


def _accepts_tasks(executor: Executor) -> bool:
    try:
        executor.submit(int).result()
    except BrokenExecutor:
        return False
    return True


@atexit.register  # loky prints a traceback for an executor that outlives its module
def close_idle_pool() -> None:
    """End the workers that `open_spawned_pool` has kept for this thread."""
    if executor := vars(_idle).get("executor"):
        executor.shutdown()
        vars(_idle).clear()


def _watch_parent(reader: Connection, inherited_writer: Connection | None = None) -> None:
    """Make this worker exit with its parent, which holds the writer of `reader` and alone handles Ctrl-C."""

    def exit_on_close() -> None:
        with suppress(EOFError, OSError):
            reader.recv()
        os._exit(1)

    if inherited_writer:
        inherited_writer.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_on_close, daemon=True).start()


@contextmanager
def connect_cluster_pool(address: str, notify: Notify) -> Iterator[Pool]:
    try:
        from distributed import Client, KilledWorker
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. Install nnexp with its extra: pip install ".[cluster]".'
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: cannot connect ({error}). Start one with `dask scheduler`."
        ) from None
    had_workers = True

    def get_worker_count() -> int:
        nonlocal had_workers
        try:
            thread_count: int = sum(client.nthreads().values())
        except Exception:  # Dask raises several unrelated types, depending on when the connection closed
            thread_count = -1
        if thread_count < 0 or client.status != "running":
            raise RunsFailed(
                f"lost the connection to the scheduler at {address}. Completed batches are kept. Restart the "
                "scheduler and rerun the command to resume."
            )
        if had_workers and not thread_count:
            notify(f"Waiting for a worker. Start one with `dask worker {address}`.")
        had_workers = bool(thread_count)
        return max(1, thread_count)

    # Dask logs a traceback for a lost scheduler, which `get_worker_count` reports. Its reconnection is
    # cancelled when the client closes, which logs another.
    with silence_logging_cmgr(logging.CRITICAL):
        try:
            yield Pool(client.get_executor(pure=False), get_worker_count, KilledWorker)
        finally:
            with suppress(TimeoutError):
                client.close(timeout=1)
