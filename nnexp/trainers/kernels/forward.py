"""The compiled forward pass of many networks on the same rows."""

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.backward import Workspace, propagate_block
from nnexp.trainers.kernels.jit import jit_kernel


@jit_kernel
def predict_blocks(work: Workspace, data: Array, weights: Array, outputs: Array) -> None:
    """Fill `outputs` (run_count, output_count, block_count * TILE) for `weights` (run_count, weight_count).

    `data` is `Blocks.data` in the layout where the lanes hold rows.
    """
    lanes, starts = simd.zero_lanes(work.lane_groups), work.layer_starts
    column_count = starts[1] + outputs.shape[1] + 1
    for run in range(len(weights)):
        for index in range(len(work.weights)):
            simd.store_vector(work.weights, index, simd.broadcast_like(lanes, weights[run, index]))
        for block in range(len(data) // column_count):
            propagate_block(work, data, block * column_count, True, False, simd.broadcast_tile(0.0))
            for output in range(outputs.shape[1]):
                values = simd.load_tile(work.values, starts[len(starts) - 2] + output)
                simd.store_vector(outputs[run, output], block, values)
