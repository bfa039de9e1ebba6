"""One invocation of `run`: compares the plan with the store, and computes the difference."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from nnexp.config.cells import Cell, Experiment
from nnexp.errors import InputError, Notify, RunsFailed
from nnexp.execution import pools, tasks
from nnexp.execution.dispatch import Dispatcher
from nnexp.execution.provenance import InvocationRecorder, build_cell_info
from nnexp.execution.tasks import SeedRange, Task, count_runs
from nnexp.execution.worker import CellFailure, Outcome, TaskRequest
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.plugins.versions import list_sources
from nnexp.store.batches import Batch, get_batch_path, has_stored_files, read_cell
from nnexp.store.files import quarantine_file, write_atomically
from nnexp.store.history import History
from nnexp.store.objects import find_damaged_objects
from nnexp.store.records import PlannedSeeds
from nnexp.store.results import Results
from nnexp.store.stored_cell import merge_batches, sort_cells
from nnexp.trainers.fitting import load_kernels
from nnexp.trainers.progress import compilation_listener
from nnexp.version import __version__

MIN_CLUSTER_WORKER_COUNT = 16  # tasks are sized for this many, since workers may join later
COMPILATION_MESSAGE = "Compiling the training kernels for this CPU. Later runs load them from a cache."


@dataclass(frozen=True)
class RunOptions:
    output_directory: Path
    plugin_paths: tuple[Path, ...] = ()
    job_count: int | None = None
    shard: tuple[int, int] | None = None  # its index from 1, and the number of shards
    scheduler: str | None = None
    quiet: bool = False


class ExperimentRunner:
    def __init__(self, experiments: list[Experiment], options: RunOptions, notify: Notify) -> None:
        """Read the store, and write nothing."""
        self.options, self.notify = options, notify
        self.histories = {each.name: History(options.output_directory / each.name) for each in experiments}
        self.experiments = experiments
        self.computed_run_count = 0
        self._failures: dict[tuple[str, Cell], str] = {}
        self._infos = {cell: build_cell_info(cell) for each in self.experiments for cell in each.cells}
        self._batches: dict[tuple[Path, str], list[Batch]] = {}
        self._damaged_paths: list[Path] = []
        self._recorders: dict[Path, InvocationRecorder] = {}
        # No table or figure reads the test curves of their tuning runs.
        self._evaluated_trials = {c for each in experiments if each.evaluation_seed_count for c in each.cells}
        self._token = os.urandom(8).hex()
        ranges: dict[tuple[Path, str, int], SeedRange] = {}
        for experiment in sorted(self.experiments, key=lambda experiment: experiment.seed_count):
            directory, seeds = self.histories[experiment.name].directory, range(experiment.seed_count)
            for cell in experiment.cells:
                for fold in range(cell.dataset.folds or 1):
                    ranges[directory, cell.id, fold] = SeedRange(directory, cell, fold, seeds)
        self.requested_ranges: list[SeedRange] = []
        self.missing_ranges: list[SeedRange] = []  # of the last request: tuning runs, then evaluation runs
        self.reused_run_count = 0
        planned = list(ranges.values())
        self._request_ranges(list(tasks.select_shard(planned, *options.shard)) if options.shard else planned)

    def _request_ranges(self, ranges: list[SeedRange]) -> None:
        for key in dict.fromkeys((each.directory, each.cell.id) for each in ranges):
            if key not in self._batches:
                self._batches[key], damaged_paths = read_cell(*key)
                self._damaged_paths += damaged_paths
        self.requested_ranges += ranges
        self.missing_ranges = [
            missing_range
            for each in ranges
            for missing_range in tasks.find_missing_ranges(
                each, [b.seeds for b in self._batches[each.directory, each.cell.id] if b.fold == each.fold]
            )
        ]
        self.reused_run_count += count_runs(ranges) - count_runs(self.missing_ranges)

    def request_evaluation_runs(self, selections: Iterable[tuple[Experiment, str]]) -> None:
        """Add the evaluation seeds of each selected cell, given by its experiment and ID, to the plan."""
        cells = {(id(each), cell.id): cell for each in self.experiments for cell in each.cells}
        ranges = {}
        for experiment, cell_id in sorted(selections, key=lambda pair: pair[0].evaluation_seed_count):
            directory, cell = self.histories[experiment.name].directory, cells[id(experiment), cell_id]
            seeds = range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + experiment.evaluation_seed_count)
            for fold in range(cell.dataset.folds or 1):
                ranges[directory, cell.id, fold] = SeedRange(directory, cell, fold, seeds)
        self._request_ranges(list(ranges.values()))

    @property
    def requested_run_count(self) -> int:
        return count_runs(self.requested_ranges)

    def record_plans(self, command: str) -> None:
        """Store the invocation of `command` in each experiment, and repair or quarantine damaged files."""
        try:
            for name, history in self.histories.items():
                experiments = [each for each in self.experiments if each.name == name]
                recorder = InvocationRecorder(
                    history, experiments, self._infos, command, self.options.plugin_paths
                )
                recorder.ensure_recorded()
                self._recorders[history.directory] = recorder
                for path, intact_path in history.log.intact_copies.items():
                    write_atomically(path, [intact_path.read_bytes()])
                    self.notify(f"{path} was damaged, and is restored from its copy.")
                for path in (*history.log.damaged_paths, *find_damaged_objects(history.directory)):
                    quarantine_file(path)
                    self.notify(f"{path} is damaged, and is set aside.")
            for path in dict.fromkeys(self._damaged_paths):
                quarantine_file(path)
                self.notify(f"{path} is damaged. It is set aside, and its runs are computed again.")
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"--out {self.options.output_directory}: {error.strerror}. Choose a writable directory."
            ) from None
        except OSError as error:
            raise self._build_write_error(error) from None

    def compute_missing_runs(self) -> None:
        """Compute and store the missing runs. `raise_failures` reports the cells that raised."""
        if not self.missing_ranges:
            return
        worker_count = min(self.options.job_count or pools.get_cpu_count(), count_runs(self.missing_ranges))
        if not self.options.scheduler:
            self._load_kernels()
        with self._open_progress_bar() as on_progress:
            open_pool: pools.PoolFactory
            if self.options.scheduler:
                worker_count = max(worker_count, MIN_CLUSTER_WORKER_COUNT)
                open_pool = partial(pools.connect_cluster_pool, self.options.scheduler, self.notify)
            else:
                seconds = tasks.estimate_duration(self.missing_ranges)
                sources = frozenset(s for each in self.missing_ranges for s in list_sources(each.cell.method))
                if seconds < pools.MIN_SECONDS_FOR_FORK and not sources:
                    worker_count = 1
                open_pool = partial(pools.open_local_pool, worker_count, seconds, sources)
            partitioner = tasks.TaskPartitioner(self.missing_ranges, worker_count)
            # Once a cell has raised, its other seeds wait for the next call.
            pending_tasks = (
                [each for each in task if (each.directory.name, each.cell) not in self._failures]
                for task in partitioner.iterate_tasks()
            )
            on_result = partial(self._store_outcome, partitioner)
            dispatcher = Dispatcher(filter(None, pending_tasks), self._build_request, on_result, on_progress)
            dispatcher.dispatch_tasks(open_pool)

    def get_results(self) -> list[Results]:
        """Return, for each experiment, the requested cells and seeds as far as they are stored."""
        results = []
        for experiment in self.experiments:
            history, cells = self.histories[experiment.name], []
            seeds = PlannedSeeds(experiment.seed_count, experiment.evaluation_seed_count)
            infos = [self._infos[cell] for cell in experiment.cells]
            self._read_other_shards(history.directory, [info.id for info in infos])
            for info in sort_cells(infos, [] if experiment.has_overrides else infos, infos):
                batches = self._batches.get((history.directory, info.id), ())
                stored_batches = (batch for batch in batches if batch.path.exists())  # despite any `delete`
                if cell := merge_batches(
                    experiment.name, info, stored_batches, seeds, only_planned_seeds=True
                ):
                    cells.append(cell)
            results.append(Results(history, cells))
        return results

    def _read_other_shards(self, directory: Path, cell_ids: list[str]) -> None:
        """Read the runs of other shards only if they may complete the plan, since that costs the most."""
        if self.options.shard and all(has_stored_files(directory, cell_id) for cell_id in cell_ids):
            self._batches |= {(directory, cell_id): read_cell(directory, cell_id)[0] for cell_id in cell_ids}

    def raise_failures(self) -> None:
        if self._failures:
            lines = [
                f"{name}: {cell.label or cell.method.name} on {cell.dataset.name}"
                + "".join(f", {key} {cell.settings[key]}" for key in cell.non_default_names)
                + f": {message}"
                for (name, cell), message in self._failures.items()
            ]
            raise RunsFailed("\n".join(["These cells failed, and will be tried again next time:", *lines]))

    def _load_kernels(self) -> None:
        """Compile or load the kernels once for all workers, in a thread: the compiler can swallow Ctrl-C."""
        report_once = cache(lambda: None if self.options.quiet else self.notify(COMPILATION_MESSAGE))
        executor = ThreadPoolExecutor(1, initializer=compilation_listener.set, initargs=(report_once,))
        executor.submit(_load_method_kernels, self.missing_ranges).result()
        executor.shutdown()

    def _build_request(self, task: Task, progress_index: int) -> TaskRequest:
        dataset = task[0].cell.dataset
        return TaskRequest(
            nnexp_version=__version__,
            sources=tuple(
                dict.fromkeys(source for each in task for source in list_sources(each.cell.method))
            ),
            dataset=dataset,
            dataset_key=f"{self._token}-{id(dataset)}",
            fold=task[0].fold,
            cells=[(self._infos[seed_range.cell], seed_range.seeds) for seed_range in task],
            progress_index=progress_index,
            has_test_curves=any(
                each.cell not in self._evaluated_trials or each.seeds.start >= FIRST_EVALUATION_SEED
                for each in task
            ),
        )

    def _store_outcome(
        self, partitioner: tasks.TaskPartitioner, seed_range: SeedRange, outcome: Outcome
    ) -> None:
        if isinstance(outcome, CellFailure):
            self._failures.setdefault((seed_range.directory.name, seed_range.cell), outcome.message)
            return
        path = get_batch_path(seed_range.directory, outcome.header)
        try:
            write_atomically(path, [outcome.content])
            self._recorders[seed_range.directory].ensure_recorded()
        except OSError as error:
            raise self._build_write_error(error) from None
        self._batches[seed_range.directory, seed_range.cell.id].append(
            Batch(path, outcome.header, outcome.runs)
        )
        self.computed_run_count += len(seed_range.seeds)
        partitioner.record_duration(seed_range, outcome.wall_seconds)

    def _build_write_error(self, error: OSError) -> RunsFailed:
        return RunsFailed(
            f"cannot write to {self.options.output_directory}: {error.strerror}. Completed batches are kept. "
            "Fix the error and rerun the command to resume."
        )

    @contextmanager
    def _open_progress_bar(self) -> Iterator[Callable[[float], object]]:
        """Yield a callback that takes the fractional run count of the pending tasks."""
        if self.options.quiet or not sys.stderr.isatty():
            yield lambda pending_count: None
            return
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its monitor thread would prevent forking
        total, earlier_count = count_runs(self.missing_ranges), self.computed_run_count
        layout = f"{{percentage:3.0f}}%|{{bar}}| {{desc}}/{total:,} runs [{{elapsed}}<{{remaining}}]"
        with tqdm(desc="0", total=total, bar_format=layout, leave=False, miniters=0, smoothing=0) as bar:

            def update_bar(pending_count: float) -> None:
                """A pending run moves the bar, but is not counted and never completes it."""
                finished_count = self.computed_run_count - earlier_count
                bar.set_description_str(f"{finished_count:,}", refresh=False)
                bar.update(max(min(finished_count + pending_count, 0.99 * total) - bar.n, 0))

            yield update_bar


def _load_method_kernels(ranges: list[SeedRange]) -> None:
    for cell in dict.fromkeys(seed_range.cell for seed_range in ranges):
        with suppress(Exception):  # its worker raises the same error, and reports it with the cell
            load_kernels(cell.method, cell.dataset.info)
