"""Chooses each cell's driver, and trains together the cells that can share one.

The drivers differ in the last bits, so the choice depends only on the cell, never on the number of runs.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from nnexp.data.problem import DatasetInfo, Problem
from nnexp.trainers import progress
from nnexp.trainers.kernels.tracing import trace_activation
from nnexp.trainers.method import CostEstimate, Fits
from nnexp.trainers.monitor import MAX_SNAPSHOT_WEIGHT_COUNT, Monitor, build_warmup_cell
from nnexp.trainers.optimizers.context import SingleRunRequired
from nnexp.trainers.optimizers.steppers import CompiledRule, StepRule
from nnexp.trainers.spec import MAX_SMALL_BATCH_SIZE, CellRuns, LaneLayout, TrainingSpec
from nnexp.trainers.stopping import CURVE_POINT_COUNT

# Past these, a weight and a gradient for each lane leave the CPU's cache.
MAX_RUN_LAYOUT_WEIGHT_COUNT, MAX_ROW_LAYOUT_WEIGHT_COUNT = 1_000, 6_000
# From these on, one run's rows fill the lanes, and an epoch outweighs the calls from Python.
MIN_ROW_LAYOUT_ROW_COUNT, MIN_ROW_LAYOUT_BATCH_SIZE = 1_000, 64


def choose_layout(spec: TrainingSpec, row_count: int) -> LaneLayout:
    if (activation := spec.network.plugin_activation) and not trace_activation(activation):
        return "blas"  # the kernels would call into Python for every few rows
    has_large_batches = (spec.batch_size or row_count) >= MIN_ROW_LAYOUT_BATCH_SIZE
    if spec.network.size <= MAX_RUN_LAYOUT_WEIGHT_COUNT:
        return "rows" if has_large_batches and row_count >= MIN_ROW_LAYOUT_ROW_COUNT else "runs"
    return "rows" if has_large_batches and spec.network.size <= MAX_ROW_LAYOUT_WEIGHT_COUNT else "blas"


def train_cells(problem: Problem, cells: Sequence[tuple[CellRuns, StepRule, LaneLayout]]) -> list[Fits]:
    """Train `cells`, whose rules are of one method."""
    groups = defaultdict(list)
    for index, (cell, rule, layout) in enumerate(cells):
        groups[layout, rule.compiled, cell.spec.get_sharing_key()].append(index)
    fits: dict[int, Fits] = {}
    for (layout, *_), indices in progress.track_steps(list(groups.items())):
        runs, rules = [cells[index][0] for index in indices], [cells[index][1] for index in indices]
        try:
            monitor = _train_group(problem, runs, rules, layout)
        except SingleRunRequired:
            monitor = _train_group(
                problem, runs, [replace(rule, elementwise=False) for rule in rules], layout
            )
        fits.update(zip(indices, monitor.build_cell_fits(), strict=True))
    return [fits[index] for index in range(len(cells))]


def _train_group(
    problem: Problem, cells: list[CellRuns], rules: list[StepRule], layout: LaneLayout
) -> Monitor:
    from nnexp.trainers.kernels.subnormals import flush_subnormals  # these import Numba
    from nnexp.trainers.optimizers import numpy_driver, simd_driver

    monitor = Monitor(problem, cells)
    if not rules[0].is_built_in:
        # A weight that starts at 0 does not count: a rule that steps by signs often returns it there.
        monitor.track_pruning(monitor.parameters != 0)
    with flush_subnormals():
        if rules[0].compiled:
            simd_driver.train_runs(monitor, rules, rules[0].compiled)
        else:
            numpy_driver.train_runs(monitor, rules, layout)
    return monitor


def estimate_cost(spec: TrainingSpec, rule: StepRule, layout: LaneLayout, shape: DatasetInfo) -> CostEstimate:
    network, row_count = spec.network, shape.row_count
    update_count = -(-row_count // (spec.batch_size or row_count))
    row_seconds = 1e-10 * network.size
    if layout == "blas":
        row_seconds = 2e-10 * network.size + 5e-9 * sum(network.sizes[1:])
    epoch_seconds = row_count * row_seconds * (2 if spec.batch_size else 1) + 1e-8 * update_count
    parallel_run_count = 8 if layout == "runs" else 1
    if not rule.compiled:
        epoch_seconds += update_count * (2e-9 * network.size if rule.elementwise else 2e-5)
        call_seconds = 3e-5 * update_count  # in Python, and shared by the runs that train together
        parallel_run_count *= max(1, int(min(256, call_seconds / epoch_seconds) / parallel_run_count))
        epoch_seconds += call_seconds / parallel_run_count
    snapshot_seconds = 0.0  # counting them also bounds the memory that a task's snapshots take
    if not shape.generated and network.size <= MAX_SNAPSHOT_WEIGHT_COUNT:
        snapshot_seconds = 5e-8 * network.size * min(spec.max_epochs + 1, 2 * CURVE_POINT_COUNT)
    return CostEstimate(spec.max_epochs * epoch_seconds + snapshot_seconds, parallel_run_count)


def load_kernels(spec: TrainingSpec, rule: StepRule, layout: LaneLayout) -> None:
    """Load or compile the kernels that this cell calls, and no others."""
    from nnexp.trainers.kernels.activation_compiler import compile_activation  # imports Numba

    compile_activation(spec.network)
    _train_warmup_problem(layout, min(spec.batch_size, MAX_SMALL_BATCH_SIZE + 1), rule.compiled)


@cache
def _train_warmup_problem(layout: LaneLayout, batch_size: int, compiled: CompiledRule | None) -> None:
    problem, cell = build_warmup_cell(batch_size)
    settings = (0.0,) * len(compiled.setting_names) if compiled else ()
    rule = StepRule(
        "identity", lambda weights, gradient, state: gradient, False, False, True, compiled, settings
    )
    _train_group(problem, [cell], [rule], layout)
