"""Keeps a pool supplied with tasks, and continues when a worker dies."""

import mmap
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from time import monotonic

import numpy as np

from nnexp.execution import worker
from nnexp.execution.pools import Pool, PoolFactory
from nnexp.execution.tasks import SeedRange, Task, count_runs
from nnexp.execution.worker import CellFailure, Outcome, TaskRequest

MAX_PENDING_TASK_COUNT = 4096
POLL_INTERVAL = 0.1  # seconds
WORKER_COUNT_INTERVAL = 2.0  # seconds between two queries of the pool's size


class Dispatcher:
    def __init__(
        self,
        tasks: Iterator[Task],
        build_request: Callable[[Task, int], TaskRequest],
        on_result: Callable[[SeedRange, Outcome], None],
        on_progress: Callable[[float], object],
    ) -> None:
        """`build_request` takes a task and its `progress_index`.

        `on_progress` is called after each poll with the fractional run count of the pending tasks.
        """
        self._tasks, self._build_request = tasks, build_request
        self._on_result, self._on_progress = on_result, on_progress
        self._retry_queue: deque[SeedRange] = (
            deque()
        )  # pending when a worker died; each is retried in isolation
        self._progress = worker.task_progress = np.frombuffer(mmap.mmap(-1, 8 * MAX_PENDING_TASK_COUNT))
        self._pending: dict[Future[list[Outcome]], tuple[Task, int]] = {}
        self._free_indices = list(range(MAX_PENDING_TASK_COUNT))

    def dispatch_tasks(self, open_pool: PoolFactory) -> None:
        is_finished = False
        while not is_finished:
            with open_pool() as pool:
                is_finished = self._drain_tasks(pool)

    def _drain_tasks(self, pool: Pool) -> bool:
        """Return False if `pool` broke, so that a new one must continue."""
        is_isolated_retry, counted_at, max_pending_count = False, -np.inf, 1
        while True:
            if monotonic() > counted_at + WORKER_COUNT_INTERVAL:
                max_pending_count = min(2 * pool.get_worker_count(), MAX_PENDING_TASK_COUNT)
                counted_at = monotonic()
            if not self._pending and (is_isolated_retry := bool(self._retry_queue)):
                self._submit_task(pool, [self._retry_queue.popleft()])
            if not is_isolated_retry and not self._retry_queue:
                while len(self._pending) < max_pending_count and (task := next(self._tasks, None)):
                    self._submit_task(pool, task)
            if not self._pending:
                return True
            wait(self._pending, POLL_INTERVAL, FIRST_COMPLETED)
            done = [future for future in self._pending if future.done()]
            is_broken = any(not f.cancelled() and isinstance(f.exception(), BrokenExecutor) for f in done)
            for future in list(self._pending) if is_broken else done:
                self._receive_result(pool, future, is_isolated_retry)
            if is_broken:
                return False
            self._on_progress(sum(self._progress[i] * count_runs(task) for task, i in self._pending.values()))

    def _submit_task(self, pool: Pool, task: Task) -> None:
        progress_index = self._free_indices.pop()
        self._progress[progress_index] = 0.0
        request = self._build_request(task, progress_index)
        try:
            future = pool.executor.submit(worker.execute_task, request)
        except Exception as error:  # the pool broke since the last poll
            future = Future()
            future.set_exception(error)
        self._pending[future] = task, progress_index

    def _receive_result(self, pool: Pool, future: Future[list[Outcome]], is_isolated_retry: bool) -> None:
        task, progress_index = self._pending.pop(future)
        self._free_indices.append(progress_index)
        try:
            outcomes = future.result()
        except pool.worker_death_error:
            if not is_isolated_retry:
                self._retry_queue.extend(task)
                return
            outcomes = [CellFailure("its worker process died, perhaps for lack of memory")]
        except Exception as error:
            pool.get_worker_count()  # raises if the cause is a lost scheduler
            outcomes = [CellFailure(f"{type(error).__name__}: {error}")] * len(task)
        for seed_range, outcome in zip(task, outcomes, strict=True):
            self._on_result(seed_range, outcome)
