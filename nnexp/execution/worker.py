"""What a worker does with one task, on this machine or on a cluster. It touches no files."""

import os
import platform
import sys
import time
import traceback
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nnexp.data.dataset import Dataset, Split
from nnexp.metrics import EPOCHS
from nnexp.network import Array
from nnexp.plugins import registry
from nnexp.plugins.importer import PLUGIN_FILENAME
from nnexp.plugins.sources import PluginSource
from nnexp.plugins.versions import get_version
from nnexp.store.batches import encode_batch
from nnexp.store.records import BatchHeader, CellInfo
from nnexp.trainers import progress
from nnexp.trainers.fitting import FitResult, load_kernels, score_baseline, score_fits, train_methods
from nnexp.trainers.method import Method
from nnexp.version import __version__

# The finished fraction of each running task. The dispatcher puts shared memory here before workers fork.
task_progress: Array | None = None
_last_split: dict[tuple[object, ...], Split] = {}


@dataclass(frozen=True)
class TaskRequest:
    """A task, in values that can be pickled."""

    nnexp_version: str
    sources: tuple[PluginSource, ...]  # of the methods and components of `cells`
    dataset: Dataset
    dataset_key: str  # unique to `dataset`. Equal digests do not imply equal spellings in the encoding
    fold: int
    cells: list[tuple[CellInfo, range]]  # each with its seeds
    progress_index: int  # in `task_progress`
    has_test_curves: bool = True


@dataclass(frozen=True)
class BatchResult:
    header: BatchHeader
    runs: Array
    content: bytes  # of the file
    wall_seconds: float


@dataclass(frozen=True)
class CellFailure:
    message: str


type Outcome = BatchResult | CellFailure


def execute_task(request: TaskRequest) -> list[Outcome]:
    """Return the batch or the failure of each of `request.cells`."""
    if (shared_progress := task_progress) is not None:
        progress.listener.set(lambda fraction: shared_progress.__setitem__(request.progress_index, fraction))
    return _fit_cells(request, request.cells)


def _fit_cells(request: TaskRequest, cells: list[tuple[CellInfo, range]]) -> list[Outcome]:
    try:
        definitions = registry.load_worker_registry(request.sources)
        methods = []
        for cell, seeds in cells:
            _check_version("nnexp", __version__, request.nnexp_version)
            methods.append((registry.build_method(definitions, cell.method, cell.settings), seeds))
            _check_version(cell.method, get_version(methods[-1][0]), cell.version)
        split = _get_split(request, methods[0][0])
        if not request.has_test_curves:  # the trainers then keep no snapshots
            split = replace(split, problem=replace(split.problem, has_test_rows=False))
        encoding, baseline = split.describe_encoding(), score_baseline(split)
        outcomes: list[Outcome] = []
        for (cell, seeds), (result, cpu_seconds, wall_seconds) in zip(
            cells, _fit_with_timing(split, methods), strict=True
        ):
            arrays = _build_arrays(result)
            header = BatchHeader(
                cell=cell,
                fold=request.fold,
                seeds=seeds,
                network=replace(result.network, plugin_activation=None),  # as it is stored
                encoding=encoding,
                baseline=baseline,
                train_row_count=len(split.problem.train),
                validation_row_count=len(split.problem.validation or ()),
                test_row_count=split.test.inputs.shape[1] if split.test else 0,
                array_names=tuple(arrays),
                cpu_seconds=cpu_seconds,
                versions=_get_library_versions(),
                machine=_describe_machine(),
            )
            outcomes.append(BatchResult(header, arrays["runs"], encode_batch(header, arrays), wall_seconds))
        return outcomes
    except (Exception, SystemExit) as error:
        if len(cells) > 1:  # find out which of them raises
            return [outcome for cell in cells for outcome in _fit_cells(request, [cell])]
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == PLUGIN_FILENAME
        ]
        location = f" (line {frames[-1].lineno} of the plugin)" if frames else ""
        return [CellFailure(f"{type(error).__name__}: {error}{location}")]


def _check_version(name: str, actual: str, expected: str) -> None:
    if actual != expected:
        raise RuntimeError(
            f"a worker has version {actual} of {name}, not {expected}. Install the same everywhere."
        )


def _fit_with_timing(
    split: Split, methods: list[tuple[Method, range]]
) -> list[tuple[FitResult, float, float]]:
    """Return each method's result with the CPU seconds of training, and the wall seconds with scoring.

    Cells that can share SIMD lanes are fitted together, and share the time in proportion to their work.
    """
    shape = split.problem.shape
    for method, _ in methods:  # outside the measured time
        load_kernels(method, shape)
    costs = [method.estimate_cost(shape) for method, _ in methods]
    group_size = len(methods) if any(cost.parallel_run_count > 1 for cost in costs) else 1
    timed_results: list[tuple[FitResult, float, float]] = []
    for first in progress.track_steps(range(0, len(methods), group_size)):
        group, cpu_start, wall_start = (
            slice(first, first + group_size),
            time.thread_time(),
            time.perf_counter(),
        )
        all_fits = train_methods(split, methods[group])
        cpu_seconds = time.thread_time() - cpu_start
        results = score_fits(split, methods[group], all_fits)
        seconds = cpu_seconds, time.perf_counter() - wall_start
        work = np.array(
            [
                max(cost.seconds_per_run, 1e-12)
                * (result.columns[EPOCHS] + 1.0).sum()
                / (getattr(method, "max_epochs", 0) + 1)
                for (method, _), cost, result in zip(methods[group], costs[group], results, strict=True)
            ]
        )
        timed_results += zip(results, *np.outer(seconds, work / work.sum()).tolist(), strict=True)
    return timed_results


def _get_split(request: TaskRequest, method: Method) -> Split:
    options = request.fold, method.validation_fraction, method.get_input_transform()
    if (split := _last_split.get((request.dataset_key, options))) is None:
        split = request.dataset.build_split(*options)
        for rows in filter(None, (split.problem.train, split.problem.validation)):
            rows.inputs.flags.writeable = rows.targets.flags.writeable = False  # later tasks use them too
        _last_split.clear()
        _last_split[request.dataset_key, options] = split
    return split


def _get_library_versions() -> dict[str, str]:
    modules = {name: sys.modules.get(name) for name in ("numpy", "numba", "scipy")}
    versions = {name: getattr(module, "__version__", "") for name, module in modules.items() if module}
    return {"nnexp": __version__, "python": platform.python_version(), **versions}


@cache
def _describe_machine() -> dict[str, str]:
    """The CPU model and the vector width decide the order of rounding in the kernels and in BLAS."""
    from llvmlite import binding

    features = os.environ.get("NUMBA_CPU_FEATURES", binding.get_host_cpu_features().flatten()).split(",")
    vector_bits = 512 if "+avx512f" in features else 256 if "+avx" in features else 128
    return {
        "system": platform.system(),
        "processor": platform.machine(),
        "cpu": binding.get_host_cpu_name(),
        "vector_width": f"{vector_bits} bits",
    }


def _build_arrays(result: FitResult) -> dict[str, Array]:
    arrays = {"runs": _build_records(result.columns), "weights": result.weights}
    for name, curve in result.curves.items():
        # Unit outputs are read as small differences, so they keep their precision.
        with np.errstate(over="ignore"):  # a diverging run's values become infinite
            arrays[f"curve_{name}"] = curve if name in (EPOCHS, "outputs") else curve.astype("<f4")
    if result.paths:
        arrays["paths"] = np.concatenate(list(map(_build_records, result.paths)))
    return arrays


def _build_records(columns: dict[str, Array]) -> Array:
    dtype = [(name, values.dtype) for name, values in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        records[name] = values
    return records
