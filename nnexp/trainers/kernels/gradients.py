"""Compiled errors and gradients for a rule that runs in Python. Weights have shape (run_count, weight_count).

With `splits_rows` the lanes hold rows of one run; otherwise each lane holds a run.
"""

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.backward import Blocks, Workspace, evaluate_blocks
from nnexp.trainers.kernels.batches import Batches, add_batch_gradient
from nnexp.trainers.kernels.jit import jit_kernel, jit_part
from nnexp.trainers.kernels.simd import LANES, load_lanes, store_vector
from nnexp.trainers.kernels.transpose import transpose_block
from nnexp.trainers.measures import LARGEST


@jit_part
def _load_weights(work: Workspace, weights: Array) -> None:
    """Copy `weights`, of at most LANES runs, into the lanes, and reset the gradient."""
    zero = simd.zero_lanes(work.lane_groups)
    weight_count = len(work.weights)
    for index in range(weight_count):
        simd.disable_unrolling()
        store_vector(work.gradient, index, zero)
    if len(weights) == LANES and weight_count >= LANES:
        for start in range(0, weight_count, LANES):
            transpose_block(weights, 0, min(start, weight_count - LANES), work.weights)
        return
    for index in range(weight_count):
        simd.disable_unrolling()
        store_vector(work.weights, index, simd.broadcast_like(zero, weights[0, index]))
    for lane in range(1, len(weights)):
        for index in range(weight_count):
            simd.disable_unrolling()
            work.weights[index, lane] = weights[lane, index]


@jit_part
def _store_gradient(
    work: Workspace, weights: Array, decays: Array, row_count: int, gradient: Array, splits_rows: bool
) -> None:
    scale = 1.0 / row_count if work.mean else 1.0
    weight_count = len(work.weights)
    if len(weights) == LANES and weight_count >= LANES:  # the same arithmetic as below, on vectors
        for index in range(weight_count):
            simd.disable_unrolling()
            penalty = load_lanes(decays, 0) * load_lanes(work.weights, index)
            store_vector(work.gradient, index, load_lanes(work.gradient, index) * scale + penalty)
        for start in range(0, weight_count, LANES):
            transpose_block(work.gradient, min(start, weight_count - LANES), 0, gradient)
        return
    for lane in range(len(weights)):
        decay = decays[lane]
        for index in range(len(work.weights)):
            simd.disable_unrolling()
            total = (
                simd.total(load_lanes(work.gradient, index)) if splits_rows else work.gradient[index, lane]
            )
            gradient[lane, index] = total * scale + decay * weights[lane, index]


@jit_kernel
def evaluate_runs(
    work: Workspace,
    blocks: Blocks,
    weights: Array,
    decays: Array,
    losses: Array,
    gradient: Array,
    has_backward: bool,
) -> None:
    """Fill `losses` (2, run_count) with errors and validation losses, and `gradient` if `has_backward`."""
    splits_rows = blocks.data.ndim == 2
    step = 1 if splits_rows else LANES
    lane_losses = work.values  # unused between passes
    for first in range(0, len(weights), step):
        runs = slice(first, first + step)
        _load_weights(work, weights[runs])
        errors, validation_losses = evaluate_blocks(work, blocks, has_backward)
        store_vector(lane_losses, 0, errors)
        store_vector(lane_losses, 1, validation_losses)
        for lane in range(min(step, len(weights) - first)):
            losses[0, first + lane] = lane_losses[0, lane]
            losses[1, first + lane] = lane_losses[0, LANES + lane]
        if splits_rows:
            losses[0, first], losses[1, first] = simd.total(errors), simd.total(validation_losses)
            if work.measures.reduction_kind == LARGEST:
                losses[0, first] = simd.largest(errors)
        if has_backward:
            _store_gradient(
                work, weights[runs], decays[runs], blocks.train_row_count, gradient[runs], splits_rows
            )


@jit_kernel
def compute_batch_gradients(
    work: Workspace,
    batches: Batches,
    weights: Array,
    decays: Array,
    orders: Array,
    start: int,
    stop: int,
    gradient: Array,
    splits_rows: bool,
) -> None:
    """Fill `gradient` with each run's gradient on its rows `orders[run, start:stop]`."""
    step = 1 if splits_rows else LANES
    for first in range(0, len(weights), step):
        runs = slice(first, first + step)
        _load_weights(work, weights[runs])
        add_batch_gradient(work, batches, orders[runs], start, stop, splits_rows)
        _store_gradient(work, weights[runs], decays[runs], stop - start, gradient[runs], splits_rows)
