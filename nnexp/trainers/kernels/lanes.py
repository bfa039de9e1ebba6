"""Trains one run in each lane with a compiled rule. When a run ends, the next one takes over its lane."""

from typing import NamedTuple

from nnexp.network import Array
from nnexp.status import RUNNING
from nnexp.trainers.kernels.backward import Blocks, Workspace, evaluate_blocks
from nnexp.trainers.kernels.batches import Batches, add_batch_gradient, shuffle_rows
from nnexp.trainers.kernels.jit import jit_kernel, jit_part
from nnexp.trainers.kernels.monitoring import record_epoch
from nnexp.trainers.kernels.simd import LANES, store_vector, zero_lanes
from nnexp.trainers.kernels.updates import Optimizer, advance_schedule, apply_update
from nnexp.trainers.stopping import Records


class RunQueue(NamedTuple):
    """The runs to train, and the state of each lane."""

    seeds: Array  # (run_count,)
    variables: Array  # (run_count, variable_count): the initial `Optimizer.variables`
    has_schedules: bool  # else every step scale stays 1
    lane_runs: Array  # (lane_count,); -1 in an idle lane
    lane_epochs: Array  # (lane_count,)
    lane_losses: Array  # (2, lane_count): errors and validation losses
    orders: Array  # (lane_count, row_count) with mini-batches


@jit_part
def _start_run(
    work: Workspace, optimizer: Optimizer, queue: RunQueue, parameters: Array, run: int, lane: int
) -> None:
    queue.lane_runs[lane], queue.lane_epochs[lane] = run, 0
    for index in range(len(optimizer.variables)):
        optimizer.variables[index, lane] = queue.variables[run, index]
    for index in range(parameters.shape[1]):
        optimizer.parameters[index, lane] = parameters[run, index]
    if optimizer.has_slopes:
        for index, slope_index in enumerate(optimizer.slope_indices):
            work.weights[index, lane] = parameters[run, slope_index] * parameters[run, index]


@jit_kernel
def train_lanes(
    work: Workspace,
    blocks: Blocks,
    batches: Batches | None,
    optimizer: Optimizer,
    queue: RunQueue,
    records: Records,
    started_count: int,
    ended_count: int,
    epoch_count: int,
) -> tuple[int, int]:
    """Advance the lanes by up to `epoch_count` epochs, and return the new `started_count` and `ended_count`.

    Without `batches`, Numba compiles only the full-batch branches.
    """
    run_count, row_count = len(records.runs), blocks.train_row_count
    lane_runs, lane_epochs, losses = queue.lane_runs, queue.lane_epochs, queue.lane_losses
    lane_count = LANES * len(work.lane_groups)
    full_batch_scale = 1.0 / row_count if work.mean else 1.0
    for _ in range(epoch_count):
        if ended_count == run_count:
            break
        if started_count < run_count and started_count < ended_count + lane_count:
            for lane in range(lane_count):
                if lane_runs[lane] < 0 and started_count < run_count:
                    _start_run(work, optimizer, queue, records.parameters, started_count, lane)
                    started_count += 1
        if queue.has_schedules:
            advance_schedule(optimizer.variables, zero_lanes(work.lane_groups))
        errors, validation_losses = evaluate_blocks(work, blocks, batches is None)
        store_vector(losses, 0, errors)
        store_vector(losses, 1, validation_losses)
        for lane in range(lane_count):
            run, epoch = lane_runs[lane], lane_epochs[lane]
            if run < 0:
                continue
            lane_epochs[lane] = epoch + 1
            parameters = optimizer.parameters[:, lane]
            if (
                record_epoch(records, run, epoch, losses[0, lane], losses[1, lane], parameters, False)
                != RUNNING
            ):
                lane_runs[lane] = -1
                ended_count += 1
            elif batches is not None:
                shuffle_rows(queue.orders[lane], queue.seeds[run], epoch)
        if batches is None:
            apply_update(optimizer, work, full_batch_scale)
        elif started_count > ended_count:
            for start in range(0, row_count, batches.batch_size):
                stop = min(start + batches.batch_size, row_count)
                add_batch_gradient(work, batches, queue.orders, start, stop, False)
                apply_update(optimizer, work, 1.0 / (stop - start) if work.mean else 1.0)
    return started_count, ended_count
