"""The loss of a pruned network, its gradient and its Fisher matrix, over the active weights only.

A unit's output is a tile of TILE rows. Rows are taken a block at a time, so that working memory does not
depend on their number. For squared error, the Fisher matrix is the Gauss-Newton Hessian.

`blocks` is `Rows.to_blocks(TILE)`, `connections` (2, total_weight_count) holds the source and target unit of
each weight, and `weights` (weight_count,) holds the weights at `active_indices`.
"""

from typing import NamedTuple

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.activations import (
    LINEAR,
    LOGISTIC,
    apply_activation,
    apply_softmax,
    compute_derivative,
)
from nnexp.trainers.kernels.jit import jit_inline, jit_internal, jit_kernel
from nnexp.trainers.kernels.products import add_products
from nnexp.trainers.kernels.simd import TILE, broadcast_tile, fma, load_tile, store_vector

BLOCK_TILE_COUNT = 128 // TILE


class NetworkSpec(NamedTuple):
    activation: int
    output: int
    input_count: int
    output_count: int
    unit_count: int  # inputs included; also the index of the bias unit
    cross_entropy: bool = True  # else squared error, which linear outputs always have


class Graph(NamedTuple):
    """The active weights, sorted by target and then by source."""

    sources: Array
    targets: Array
    offsets: Array  # the index of each unit's first weight


@jit_internal
def build_graph(spec: NetworkSpec, connections: Array, active_indices: Array) -> Graph:
    sources, targets = np.empty(len(active_indices), np.int64), np.empty(len(active_indices), np.int64)
    offsets = np.zeros(spec.unit_count + 1, np.int64)
    for index in range(len(active_indices)):
        sources[index], targets[index] = (
            connections[0, active_indices[index]],
            connections[1, active_indices[index]],
        )
        offsets[targets[index] + 1] += 1
    for unit in range(spec.unit_count):
        offsets[unit + 1] += offsets[unit]
    return Graph(sources, targets, offsets)


@jit_inline
def run_forward_pass(spec: NetworkSpec, graph: Graph, weights: Array, rows: Array, values: Array) -> None:
    """Fill `values` for one tile of rows. The output units get their net input."""
    for unit in range(spec.input_count):
        store_vector(values, unit, load_tile(rows, unit))
    store_vector(values, spec.unit_count, broadcast_tile(1.0))
    for unit in range(spec.input_count, spec.unit_count):
        net = broadcast_tile(0.0)
        for index in range(graph.offsets[unit], graph.offsets[unit + 1]):
            net = fma(weights[index], load_tile(values, graph.sources[index]), net)
        store_vector(
            values,
            unit,
            apply_activation(spec.activation, net) if unit < spec.unit_count - spec.output_count else net,
        )


@jit_inline
def compute_tile_loss(spec: NetworkSpec, rows: Array, values: Array) -> float:
    """Return the loss of one tile, and replace the outputs' net input in `values` by their activation."""
    first, row_mask = spec.unit_count - spec.output_count, load_tile(rows, len(rows) - 1)
    accumulator = broadcast_tile(0.0)
    if spec.output == LINEAR or not spec.cross_entropy:
        for output in range(spec.output_count):
            prediction = apply_activation(spec.output, load_tile(values, first + output))
            store_vector(values, first + output, prediction)
            residual = prediction - load_tile(rows, spec.input_count + output)
            accumulator = fma(residual, residual, accumulator)
        return 0.5 * simd.total(accumulator * row_mask)
    for output in range(spec.output_count):
        target = load_tile(rows, spec.input_count + output)
        accumulator = fma(load_tile(values, first + output), target, accumulator)
    if spec.output == LOGISTIC:
        max_net, log_sum = broadcast_tile(0.0), 0.0
        for unit in range(first, spec.unit_count):
            net = load_tile(values, unit)
            numerator, denominator = simd.exp_ratio(0.0 - simd.absolute(net))
            max_net = max_net + simd.maximum(0.0, net)
            log_sum += _sum_logarithms(1.0 + numerator / denominator, row_mask)
            store_vector(values, unit, apply_activation(LOGISTIC, net))
    else:
        max_net, normalizer = apply_softmax(values, first, spec.unit_count)
        log_sum = _sum_logarithms(normalizer, row_mask)
    return simd.total((max_net - accumulator) * row_mask) + log_sum


@jit_inline
def _sum_logarithms(normalizer: simd.Vector, row_mask: simd.Vector) -> float:
    # Each normaliser lies between 1 and the number of classes, so one logarithm serves the whole tile.
    return np.log(simd.product(fma(normalizer - 1.0, row_mask, 1.0)))


@jit_inline
def run_backward_pass(spec: NetworkSpec, graph: Graph, weights: Array, values: Array, deltas: Array) -> None:
    """Backpropagate the output units' `deltas` to the hidden units."""
    first_output = spec.unit_count - spec.output_count
    for unit in range(spec.input_count, first_output):
        store_vector(deltas, unit, broadcast_tile(0.0))
    for unit in range(spec.unit_count - 1, spec.input_count - 1, -1):
        delta = load_tile(deltas, unit)
        if unit < first_output:
            delta = delta * compute_derivative(spec.activation, load_tile(values, unit))
            store_vector(deltas, unit, delta)
        for index in range(graph.offsets[unit + 1] - 1, graph.offsets[unit] - 1, -1):
            source = graph.sources[index]
            if source < spec.input_count:
                break
            if source < spec.unit_count:
                store_vector(deltas, source, fma(weights[index], delta, load_tile(deltas, source)))


@jit_inline
def accumulate_tile_gradient(
    spec: NetworkSpec, graph: Graph, weights: Array, rows: Array, values: Array, deltas: Array, sums: Array
) -> float:
    """Add one tile's gradient to `sums` (weight_count, LANES) and return its loss. Fills `values`."""
    run_forward_pass(spec, graph, weights, rows, values)
    loss, first = compute_tile_loss(spec, rows, values), spec.unit_count - spec.output_count
    for output in range(spec.output_count):
        prediction = load_tile(values, first + output)
        delta = prediction - load_tile(rows, spec.input_count + output)
        if not spec.cross_entropy:
            delta = delta * compute_derivative(spec.output, prediction)
        store_vector(deltas, first + output, delta * load_tile(rows, len(rows) - 1))
    run_backward_pass(spec, graph, weights, values, deltas)
    for unit in range(spec.input_count, spec.unit_count):
        delta = load_tile(deltas, unit)
        for index in range(graph.offsets[unit], graph.offsets[unit + 1]):
            source = load_tile(values, graph.sources[index])
            store_vector(sums, index, simd.fold(delta, source, simd.load_lanes(sums, index)))
    return loss


@jit_internal
def compute_loss_and_gradient(
    spec: NetworkSpec, graph: Graph, blocks: Array, weights: Array
) -> tuple[float, Array]:
    values, deltas = (
        simd.allocate_vectors(spec.unit_count + 1, TILE),
        simd.allocate_vectors(spec.unit_count, TILE),
    )
    sums = simd.allocate_vectors(len(weights), simd.LANES)
    loss = 0.0
    for rows in blocks:
        loss += accumulate_tile_gradient(spec, graph, weights, rows, values, deltas, sums)
    gradient = np.empty(len(weights))
    for index in range(len(weights)):
        gradient[index] = simd.total(simd.load_lanes(sums, index))
    return loss, gradient


@jit_inline
def _set_curvature_root(spec: NetworkSpec, column: int, rows: Array, values: Array, deltas: Array) -> None:
    """Set the output deltas to a column of S, where S Sᵀ is the loss's curvature in their net input."""
    first, row_mask = spec.unit_count - spec.output_count, load_tile(rows, len(rows) - 1)
    probability = load_tile(values, first + column)
    for output in range(spec.output_count):
        indicator = broadcast_tile(1.0 if output == column else 0.0)
        if spec.output == LINEAR:
            root = indicator
        elif spec.output == LOGISTIC:
            variance = indicator * probability * (1.0 - probability)
            root = simd.square_root(variance) if spec.cross_entropy else variance
        else:  # diag(p) − p pᵀ = Σ_c p_c (e_c − p)(e_c − p)ᵀ
            root = simd.square_root(probability) * (indicator - load_tile(values, first + output))
        store_vector(deltas, first + output, root * row_mask)


@jit_internal
def accumulate_fisher(spec: NetworkSpec, graph: Graph, blocks: Array, weights: Array, stride: int) -> Array:
    """Return the lower triangle of G, from every `stride`-th tile of rows.

    For weights i → u and j → v, G = Σ_rows aᵢ aⱼ Dᵤᵥ with Dᵤᵥ = Σ_c δ_cu δ_cv. Summing over the outputs c
    for pairs of units, not of weights, makes the cost of the matrix product independent of their number.
    """
    weight_count, width, output_count = len(weights), spec.unit_count + 1, spec.output_count
    fisher = np.zeros((weight_count, weight_count))
    values = simd.allocate_vectors(BLOCK_TILE_COUNT * width, TILE).reshape(BLOCK_TILE_COUNT, width, TILE)
    deltas = simd.allocate_vectors(BLOCK_TILE_COUNT * output_count * width, TILE).reshape(
        BLOCK_TILE_COUNT, output_count, width, TILE
    )
    left, right = (
        simd.allocate_vectors((width + 3) * BLOCK_TILE_COUNT, TILE),
        simd.allocate_vectors((weight_count + 3) * BLOCK_TILE_COUNT, TILE),
    )
    sampled_tile_count = (len(blocks) + stride - 1) // stride
    scale = len(blocks) / sampled_tile_count
    for start in range(0, sampled_tile_count, BLOCK_TILE_COUNT):
        tile_count = min(BLOCK_TILE_COUNT, sampled_tile_count - start)
        for tile_index in range(tile_count):
            rows = blocks[(start + tile_index) * stride]
            run_forward_pass(spec, graph, weights, rows, values[tile_index])
            compute_tile_loss(spec, rows, values[tile_index])
            for column in range(output_count):
                _set_curvature_root(spec, column, rows, values[tile_index], deltas[tile_index, column])
                run_backward_pass(spec, graph, weights, values[tile_index], deltas[tile_index, column])
        for unit in range(spec.input_count, spec.unit_count):
            first, stop = graph.offsets[unit], graph.offsets[unit + 1]
            if first == stop:
                continue
            for tile_index in range(tile_count):
                for index in range(first, stop):
                    store_vector(
                        left,
                        (index - first) * BLOCK_TILE_COUNT + tile_index,
                        load_tile(values, tile_index * width + graph.sources[index]),
                    )
                for other_unit in range(spec.input_count, unit + 1):
                    coupling = broadcast_tile(0.0)
                    for column in range(
                        tile_index * output_count * width, (tile_index + 1) * output_count * width, width
                    ):
                        coupling = fma(
                            load_tile(deltas, column + unit), load_tile(deltas, column + other_unit), coupling
                        )
                    coupling = coupling * scale
                    for index in range(graph.offsets[other_unit], graph.offsets[other_unit + 1]):
                        store_vector(
                            right,
                            index * BLOCK_TILE_COUNT + tile_index,
                            coupling * load_tile(values, tile_index * width + graph.sources[index]),
                        )
            add_products(left, right, tile_count * TILE, BLOCK_TILE_COUNT * TILE, fisher, first, stop)
    return fisher


@jit_kernel
def compute_fisher(
    spec: NetworkSpec, connections: Array, blocks: Array, active_indices: Array, weights: Array, stride: int
) -> Array:
    """Return the lower triangle of the Fisher matrix, from every `stride`-th tile of rows."""
    return accumulate_fisher(spec, build_graph(spec, connections, active_indices), blocks, weights, stride)


@jit_kernel
def compute_gradient(
    spec: NetworkSpec, connections: Array, blocks: Array, active_indices: Array, weights: Array
) -> Array:
    """Return the gradient of the loss, of shape (weight_count,)."""
    return compute_loss_and_gradient(spec, build_graph(spec, connections, active_indices), blocks, weights)[1]


@jit_kernel
def compute_fisher_diagonal(
    spec: NetworkSpec, connections: Array, blocks: Array, active_indices: Array, weights: Array
) -> Array:
    """Return the diagonal of the Fisher matrix, of shape (1, weight_count)."""
    graph = build_graph(spec, connections, active_indices)
    values, deltas = (
        simd.allocate_vectors(spec.unit_count + 1, TILE),
        simd.allocate_vectors(spec.unit_count, TILE),
    )
    squared_deltas = simd.allocate_vectors(spec.unit_count, TILE)
    sums = simd.allocate_vectors(len(weights), simd.LANES)
    for rows in blocks:
        run_forward_pass(spec, graph, weights, rows, values)
        compute_tile_loss(spec, rows, values)
        for unit in range(spec.input_count, spec.unit_count):
            store_vector(squared_deltas, unit, broadcast_tile(0.0))
        for column in range(spec.output_count):
            _set_curvature_root(spec, column, rows, values, deltas)
            run_backward_pass(spec, graph, weights, values, deltas)
            for unit in range(spec.input_count, spec.unit_count):
                delta = load_tile(deltas, unit)
                store_vector(squared_deltas, unit, fma(delta, delta, load_tile(squared_deltas, unit)))
        for index in range(len(weights)):
            source = load_tile(values, graph.sources[index])
            squared_delta = load_tile(squared_deltas, graph.targets[index])
            store_vector(sums, index, simd.fold(squared_delta, source * source, simd.load_lanes(sums, index)))
    diagonal = np.empty((1, len(weights)))
    for index in range(len(weights)):
        diagonal[0, index] = simd.total(simd.load_lanes(sums, index))
    return diagonal
