"""Mini-batches on SIMD vectors: the row order of an epoch, and the gradient of rows in that order."""

from typing import NamedTuple

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.backward import Workspace, propagate_block
from nnexp.trainers.kernels.jit import jit_kernel, jit_part
from nnexp.trainers.kernels.simd import LANES, ROWS
from nnexp.trainers.kernels.transpose import transpose_rows

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


class Batches(NamedTuple):
    batch_size: int
    # (row_count + 1, column_count rounded up to LANES): inputs, targets and a mask. The last row is zeros.
    table: Array
    indices: Array  # (TILE,), the rows of the current block
    block: Array  # (table.shape[1], TILE)


@jit_part
def _mix_bits(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@jit_part
def shuffle_rows(order: Array, seed: int, epoch: int) -> None:
    """Fill `order` with a permutation that depends on `seed` and `epoch` alone (inside-out Fisher-Yates)."""
    state = _mix_bits(_mix_bits(np.uint64(seed) + _INCREMENT) + np.uint64(epoch))
    for index in range(len(order)):
        state += _INCREMENT
        other = (_mix_bits(state) >> np.uint64(32)) * np.uint64(index + 1) >> np.uint64(32)
        order[index] = order[other]
        order[other] = index


@jit_kernel
def shuffle_runs(orders: Array, seeds: Array, epoch: int) -> None:
    """Fill `orders` (run_count, row_count) with the row order of each of `seeds` in `epoch`."""
    for run in range(len(seeds)):
        shuffle_rows(orders[run], seeds[run], epoch)


@jit_part
def add_batch_gradient(
    work: Workspace, batches: Batches, orders: Array, start: int, stop: int, splits_rows: bool
) -> None:
    """Add the gradient of the rows `orders[lane, start:stop]` to each lane of `work.gradient`.

    With `splits_rows`, the lanes divide the rows `orders[0, start:stop]` among them.
    """
    table, indices, padding_row = batches.table, batches.indices, len(batches.table) - 1
    group_count = len(work.lane_groups)
    lane_step, row_step = (1, LANES) if splits_rows else (0, 1)
    for first in range(start, stop, ROWS // group_count * row_step):
        for slot in range(ROWS):  # a tile's segments of LANES elements
            for lane in range(LANES):
                position = first + slot // group_count * row_step + lane * lane_step
                run = np.uint64(min(slot % group_count * LANES + lane, len(orders) - 1))
                indices[slot * LANES + lane] = (
                    orders[run, np.uint64(position)] if position < stop else padding_row
                )
            for column in range(0, table.shape[1], LANES):
                simd.disable_unrolling()
                transpose_rows(table, column, indices, batches.block, slot, ROWS)
        propagate_block(work, batches.block, 0, False, True, simd.broadcast_tile(0.0))
