"""The Fisher matrix of a network's active weights. For squared error, it is the Gauss-Newton Hessian.

Rows are taken BLOCK_TILE_COUNT tiles at a time, so that working memory does not depend on their number.
"""

from typing import NamedTuple

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.activations import LINEAR, LOGISTIC
from nnexp.trainers.kernels.jit import jit_kernel, jit_part
from nnexp.trainers.kernels.products import add_products
from nnexp.trainers.kernels.simd import TILE, broadcast_tile, fma, load_tile, store_vector
from nnexp.trainers.kernels.sparse_pass import (
    SparseNetwork,
    SparseObjective,
    run_backward_pass,
    run_forward_pass,
)

BLOCK_TILE_COUNT = 128 // TILE


class FisherWorkspace(NamedTuple):
    values: Array  # (BLOCK_TILE_COUNT, unit_count + 1, TILE)
    deltas: Array  # (BLOCK_TILE_COUNT * output_count, unit_count, TILE)
    left: Array  # (unit_count + 4, BLOCK_TILE_COUNT * TILE): the operands of `add_products`
    right: Array  # (at least weight_count + 3 for a dense matrix, BLOCK_TILE_COUNT * TILE)


@jit_part
def _set_curvature_root(
    network: SparseNetwork, column: int, rows: Array, values: Array, deltas: Array
) -> None:
    """Set the output deltas to a column of S, where S Sᵀ is the loss's curvature in their net input."""
    probability = load_tile(values, network.first_output + column)
    for unit in range(network.first_output, network.unit_count):
        root = broadcast_tile(1.0 if unit == network.first_output + column else 0.0)
        if network.output == LOGISTIC:
            variance = root * probability * (1.0 - probability)
            root = simd.square_root(variance) if network.cross_entropy else variance
        elif network.output != LINEAR:  # diag(p) − p pᵀ = Σ_c p_c (e_c − p)(e_c − p)ᵀ
            root = simd.square_root(probability) * (root - load_tile(values, unit))
        store_vector(deltas, unit, root * load_tile(rows, len(rows) - 1))


@jit_kernel
def accumulate_fisher(
    objective: SparseObjective, work: FisherWorkspace, weights: Array, stride: int, fisher: Array
) -> None:
    """Add G, from every `stride`-th tile, to the lower triangle of `fisher`, or its diagonal to shape (1, n).

    For weights i → u and j → v, G = Σ_rows aᵢ aⱼ Dᵤᵥ with Dᵤᵥ = Σ_c δ_cu δ_cv. Summing over the outputs c
    for pairs of units, not of weights, makes the cost of the matrix product independent of their number.
    """
    network, values, deltas, left, right = objective.network, work.values, work.deltas, work.left, work.right
    sources, offsets, unit_count = network.sources, network.offsets, network.unit_count
    output_count, is_dense = unit_count - network.first_output, len(fisher) == len(weights)
    sampled_tile_count = (len(objective.blocks) + stride - 1) // stride
    scale = len(objective.blocks) / sampled_tile_count
    for start in range(0, sampled_tile_count, BLOCK_TILE_COUNT):
        remaining_count = sampled_tile_count - start
        tile_count = remaining_count if remaining_count < BLOCK_TILE_COUNT else BLOCK_TILE_COUNT
        for tile in range(tile_count):
            rows, tile_values = objective.blocks[(start + tile) * stride], values[tile]
            run_forward_pass(network, weights, rows, tile_values)
            for column in range(output_count):
                column_deltas = deltas[tile * output_count + column]
                _set_curvature_root(network, column, rows, tile_values, column_deltas)
                run_backward_pass(network, weights, tile_values, column_deltas)
        for unit in range(network.input_count, unit_count):
            first, stop = offsets[unit], offsets[unit + 1]
            if first == stop:
                continue
            for tile in range(tile_count):
                tile_values = values[tile]
                for index in range(first, stop):
                    store_vector(
                        left,
                        (index - first) * BLOCK_TILE_COUNT + tile,
                        load_tile(tile_values, sources[index]),
                    )
                for other_unit in range(network.input_count if is_dense else unit, unit + 1):
                    coupling = broadcast_tile(0.0)
                    for column in range(tile * output_count, (tile + 1) * output_count):
                        delta = load_tile(deltas, column * unit_count + unit)
                        coupling = fma(delta, load_tile(deltas, column * unit_count + other_unit), coupling)
                    coupling = coupling * scale
                    for index in range(offsets[other_unit], offsets[other_unit + 1]):
                        product = coupling * load_tile(tile_values, sources[index])
                        if is_dense:
                            store_vector(right, index * BLOCK_TILE_COUNT + tile, product)
                        else:
                            fisher[0, index] += simd.total(product * load_tile(tile_values, sources[index]))
            if is_dense:
                add_products(left, right, tile_count * TILE, fisher, first, stop)
