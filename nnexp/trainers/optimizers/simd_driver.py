"""The lane driver: trains runs of a compiled rule without calls to Python, one run in each SIMD lane."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from nnexp.trainers import progress, slopes, workspace
from nnexp.trainers.kernels.lanes import RunQueue, train_lanes
from nnexp.trainers.kernels.simd import LANES, ROWS, TILE
from nnexp.trainers.kernels.updates import Optimizer
from nnexp.trainers.monitor import Monitor
from nnexp.trainers.optimizers.steppers import CompiledRule, StepRule
from nnexp.trainers.schedules import CONSTANT_SCHEDULE
from nnexp.trainers.spec import MAX_SMALL_BATCH_SIZE, TrainingSpec
from nnexp.trainers.workspace import allocate_vectors

WORK_PER_CALL = 50_000_000  # rows × weights × epochs; between calls, Python sees signals and reports progress


def train_runs(monitor: Monitor, rules: Sequence[StepRule], compiled: CompiledRule) -> None:
    """Train all runs of `monitor` to their end. `rules` has each cell's settings for `compiled`."""
    problem, spec, records = monitor.problem, monitor.spec, monitor.records
    run_count, parameter_count = records.parameters.shape
    row_count, weight_count = len(problem.train), spec.network.size
    # Few rows would leave a tile partly empty, so it is filled with runs, which also hides latency.
    has_padding = 2 * ceil(row_count / ROWS) * ROWS >= 3 * row_count
    lane_count = TILE if has_padding or 0 < spec.batch_size <= MAX_SMALL_BATCH_SIZE else LANES
    work = workspace.build_workspace(spec, problem, lane_count)
    blocks = workspace.build_blocks(problem, "runs", lane_count)
    batches = workspace.build_batches(problem, spec.batch_size) if spec.batch_size else None
    variables = [
        _list_variables(cell.spec, rule, compiled) for cell, rule in zip(monitor.cells, rules, strict=True)
    ]
    optimizer = Optimizer(
        compiled.address,
        spec.has_slopes,
        slopes.get_slope_indices(spec.network),
        allocate_vectors(len(variables[0]), lane_count),
        allocate_vectors(parameter_count, lane_count) if spec.has_slopes else work.weights,
        allocate_vectors(weight_count * compiled.array_count, lane_count),
    )
    queue = RunQueue(
        monitor.seeds,
        monitor.expand_cell_values(variables),
        any(cell.spec.schedule != CONSTANT_SCHEDULE for cell in monitor.cells),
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


def _list_variables(spec: TrainingSpec, rule: StepRule, compiled: CompiledRule) -> list[float]:
    """Return a run's initial `Optimizer.variables`. With slopes, the kernel adds the decay, not the rule."""
    epoch, step_scale, rule_decay = 0.0, 1.0, 0.0 if spec.has_slopes else spec.weight_decay
    fixed = *spec.schedule, epoch, spec.slope_learning_rate or 0.0, spec.weight_decay, rule_decay, step_scale
    return [*fixed, *rule.settings, *[0.0] * compiled.scalar_count]
