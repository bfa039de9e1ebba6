"""Partitions the missing runs into tasks of similar duration. The partition never changes a number."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from pathlib import Path

from nnexp.config.cells import Cell
from nnexp.plugins.versions import list_sources
from nnexp.trainers.method import CostEstimate

MAX_TASK_SECONDS, MIN_TASK_SECONDS = 1.5, 0.05
MAX_TASK_WEIGHT_COUNT = 2_000_000  # weights that one task returns
MAX_TASK_RANGE_COUNT = 200
# An estimate assumes that no run ends early. Measurements may correct it by up to this factor, which bounds
# the duration of a task whose runs do reach `max_epochs`.
MAX_ESTIMATE_CORRECTION = 8


@dataclass(frozen=True)
class SeedRange:
    """Consecutive seeds of one cell and fold. A finished range is one batch."""

    directory: Path  # of the experiment
    cell: Cell
    fold: int
    seeds: range

    @cached_property
    def cost(self) -> CostEstimate:
        return self.cell.method.estimate_cost(self.cell.dataset.info)

    def with_seeds(self, seeds: range) -> SeedRange:
        return self if seeds == self.seeds else replace(self, seeds=seeds)  # `cost` stays cached


type Task = list[SeedRange]


def count_runs(ranges: Iterable[SeedRange]) -> int:
    return sum(len(seed_range.seeds) for seed_range in ranges)


def select_shard(ranges: list[SeedRange], index: int, count: int) -> Iterator[SeedRange]:
    """Yield shard `index` (from 1) of `count`. Small blocks of runs are assigned round-robin."""
    block_size, offset = max(1, count_runs(ranges) // (8 * count)), 0
    for seed_range in ranges:
        first_block = offset // block_size
        first_block += (index - 1 - first_block) % count
        for start in range(first_block * block_size - offset, len(seed_range.seeds), count * block_size):
            yield seed_range.with_seeds(seed_range.seeds[max(start, 0) : start + block_size])
        offset += len(seed_range.seeds)


def find_missing_ranges(requested: SeedRange, stored: Iterable[range]) -> Iterator[SeedRange]:
    start, stop = requested.seeds.start, requested.seeds.stop
    for seeds in [*sorted(stored, key=lambda seeds: seeds.start), range(stop, stop)]:
        if start < min(seeds.start, stop):
            yield requested.with_seeds(range(start, min(seeds.start, stop)))
        start = max(start, seeds.stop)


def estimate_duration(ranges: Iterable[SeedRange]) -> float:
    return sum(seed_range.cost.seconds_per_run * len(seed_range.seeds) for seed_range in ranges)


def _get_task_key(seed_range: SeedRange) -> Hashable:
    """Ranges can share a task if they have the same method and the same encoded rows."""
    method, cost = seed_range.cell.method, seed_range.cost
    # Slow runs share a task only with equally slow ones, since a task is stored when all its runs have ended.
    slow_cost = cost if cost.seconds_per_run * cost.parallel_run_count > MAX_TASK_SECONDS else None
    split_key = seed_range.fold, method.validation_fraction, method.get_input_transform()
    return type(method), list_sources(method), seed_range.cell.dataset, split_key, slow_cost


class TaskPartitioner:
    """Creates tasks lazily, so that the measured duration of earlier ones can size the later ones."""

    def __init__(self, ranges: list[SeedRange], worker_count: int) -> None:
        self._groups: dict[Hashable, list[SeedRange]] = defaultdict(list)
        for seed_range in ranges:
            self._groups[_get_task_key(seed_range)].append(seed_range)
        self._worker_count = worker_count
        self._remaining_seconds = estimate_duration(ranges)
        self._durations: dict[Hashable, tuple[float, float]] = {}  # estimated and measured seconds

    def record_duration(self, seed_range: SeedRange, seconds: float) -> None:
        key = _get_task_key(seed_range)
        estimated, measured = self._durations.get(key, (0.0, 0.0))
        self._durations[key] = estimated + estimate_duration([seed_range]), measured + seconds

    def iterate_tasks(self) -> Iterator[Task]:
        for key, ranges in self._groups.items():
            task: Task = []
            load = 0.0  # the fraction of the task's capacity that is used
            for seed_range in ranges:
                cost, seeds = seed_range.cost, seed_range.seeds
                while seeds:
                    capacity = self._compute_capacity(key, seed_range, cost)
                    free_count = int((1.001 - load) * capacity)
                    # Splitting a range costs a file. That pays only where it fills SIMD lanes.
                    is_splittable = not task or capacity == cost.parallel_run_count
                    if task and (
                        len(task) >= MAX_TASK_RANGE_COUNT or free_count < (1 if is_splittable else len(seeds))
                    ):
                        yield task
                        task, load = [], 0.0
                        continue
                    task_seeds, seeds = seeds[:free_count], seeds[free_count:]
                    task.append(seed_range.with_seeds(task_seeds))
                    load += len(task_seeds) / capacity
                    self._remaining_seconds -= len(task_seeds) * cost.seconds_per_run
            yield task

    def _compute_capacity(self, key: Hashable, seed_range: SeedRange, cost: CostEstimate) -> int:
        """Return how many runs like those of `seed_range` fit in one task."""
        estimated, measured = self._durations.get(key, (1.0, 1.0))
        seconds = MAX_TASK_SECONDS * min(estimated / max(measured, 1e-9), MAX_ESTIMATE_CORRECTION)
        min_seconds = MIN_TASK_SECONDS
        if list_sources(seed_range.cell.method):  # a plugin's cost is unknown until a task has measured it
            seconds, min_seconds = seconds if key in self._durations else 0.0, 0.0
        if self._worker_count > 1:  # tasks get shorter towards the end, so that no worker idles
            seconds = min(seconds, max(self._remaining_seconds / (3 * self._worker_count), min_seconds))
        group_count = max(1, ceil(seconds / max(cost.seconds_per_run, 1e-6) / cost.parallel_run_count))
        value_count = seed_range.cell.method.network(seed_range.cell.dataset.info).size + 20
        return max(1, min(group_count * cost.parallel_run_count, MAX_TASK_WEIGHT_COUNT // value_count))
