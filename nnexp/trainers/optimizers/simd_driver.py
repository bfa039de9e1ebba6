"""The lane driver: trains runs of a built-in rule entirely in compiled code, one run in each SIMD lane."""

from collections.abc import Sequence

import numpy as np

from nnexp.trainers import progress, slopes, workspace
from nnexp.trainers.kernels.lanes import RunQueue, train_lanes
from nnexp.trainers.kernels.rules import BuiltInRule
from nnexp.trainers.kernels.simd import LANES, TILE
from nnexp.trainers.kernels.updates import SETTING_COUNT, Optimizer
from nnexp.trainers.monitor import Monitor
from nnexp.trainers.schedules import CONSTANT_SCHEDULE
from nnexp.trainers.spec import MAX_SMALL_BATCH_SIZE
from nnexp.trainers.workspace import allocate_vectors

WORK_PER_CALL = 50_000_000  # rows × weights × epochs; between calls, Python sees signals and reports progress


def train_runs(monitor: Monitor, rules: Sequence[BuiltInRule]) -> None:
    """Train all runs of `monitor` to their end. `rules` has one rule for each cell, all of one kind."""
    problem, spec, records = monitor.problem, monitor.spec, monitor.records
    run_count, parameter_count = records.parameters.shape
    row_count, weight_count = len(problem.train), spec.network.size
    # A small batch cannot fill a tile with rows, so it is filled with runs, which also hides latency.
    lane_count = TILE if 0 < spec.batch_size <= MAX_SMALL_BATCH_SIZE else LANES
    work = workspace.build_workspace(spec, problem, lane_count)
    blocks = workspace.build_blocks(problem, "runs", lane_count)
    batches = workspace.build_batches(problem, spec.batch_size) if spec.batch_size else None
    optimizer = Optimizer(
        rules[0].kind,
        spec.has_slopes,
        allocate_vectors(SETTING_COUNT, lane_count),
        allocate_vectors(parameter_count, lane_count) if spec.has_slopes else work.weights,
        allocate_vectors(weight_count, lane_count),
        allocate_vectors(weight_count, lane_count),
    )
    settings = [
        (
            *rule.coefficients,
            cell.spec.weight_decay,
            cell.spec.slope_learning_rate or 0.0,
            rule.initial_second,
            0.0,  # the epoch
            1.0,  # the step scale
            *cell.spec.schedule,
        )
        for cell, rule in zip(monitor.cells, rules, strict=True)
    ]
    queue = RunQueue(
        monitor.seeds,
        monitor.expand_cell_values(settings),
        any(cell.spec.schedule != CONSTANT_SCHEDULE for cell in monitor.cells),
        slopes.get_slope_indices(spec.network),
        np.full(lane_count, -1),
        np.zeros(lane_count, np.int64),
        allocate_vectors(2, lane_count),
        np.zeros((lane_count, row_count if spec.batch_size else 0), np.int32),
    )
    started_count = ended_count = 0
    epoch_count = max(1, WORK_PER_CALL // (row_count * weight_count))
    while ended_count < run_count:
        started_count, ended_count = train_lanes(
            work, blocks, batches, optimizer, queue, records, started_count, ended_count, epoch_count
        )
        is_active = queue.lane_runs >= 0
        max_epochs = records.runs["max_epochs"][queue.lane_runs[is_active]]
        partial_count = np.sum(queue.lane_epochs[is_active] / (max_epochs + 1))
        progress.report_progress((ended_count + partial_count) / run_count)
