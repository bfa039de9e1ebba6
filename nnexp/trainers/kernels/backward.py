"""The forward and backward pass on SIMD vectors.

A weight is a vector with one element for each lane. A unit's output is a tile of one or more rows for each
lane. The lanes hold different runs, or different rows of one run. The argument `lanes` is a vector of zeros
whose type gives their number.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.activations import (
    LOGISTIC,
    SOFTMAX,
    activate_tiles,
    apply_logistic,
    apply_softmax,
)
from nnexp.trainers.kernels.jit import jit_part
from nnexp.trainers.kernels.measures import add_error, add_validation_loss, reduce_lane_errors
from nnexp.trainers.kernels.simd import Vector, fma, fold, load_like, load_source, load_tile, store_vector
from nnexp.trainers.measures import Measures

# Numba compiles a function again for each literal argument, but not for these.
_TRUE, _FALSE = np.True_, np.False_


class Workspace(NamedTuple):
    """The network and loss that all lanes share, and the arrays of a pass."""

    activation: int  # from `compile_activation`
    output: int  # an index into OUTPUT_KINDS
    cross_entropy: bool
    mean: bool
    measures: Measures
    layer_starts: Array  # the first unit of each layer, and then the unit count
    weights: Array  # (weight_count, lane_count)
    gradient: Array  # (weight_count, lane_count); a pass adds to it
    values: Array  # (unit_count, TILE)
    deltas: Array  # (unit_count, TILE)
    lane_groups: tuple[int, ...]  # its length, a compile-time constant, is lane_count / LANES


class Blocks(NamedTuple):
    """The training rows and then the validation rows. A block holds the inputs, the targets, and a mask."""

    # (block_count, column_count, lane_row_count) if lanes share rows, else (block_count * column_count, TILE)
    data: Array
    train_block_count: int
    block_count: int
    train_row_count: int


class Layer(NamedTuple):
    first_unit: int
    stop_unit: int
    first_weight: int
    width: int  # weights of each unit
    first_source: int


# `is_pair` is a constant wherever these are inlined. With it, two units share each loaded source.


@jit_part
def _compute_net_inputs(
    is_pair: bool, layer: Layer, unit: int, sources: Array, weights: Array, values: Array, lanes: Vector
) -> None:
    index, bias = layer.first_weight + (unit - layer.first_unit) * layer.width, layer.width - 1
    second_index = index + layer.width * is_pair
    net = simd.broadcast_tile(load_like(weights, index + bias, lanes))
    second_net = simd.broadcast_tile(load_like(weights, second_index + bias, lanes))
    for source in range(bias):
        simd.disable_unrolling()
        value = load_source(sources, layer.first_source + source, lanes)
        net = fma(load_like(weights, index + source, lanes), value, net)
        second_net = fma(load_like(weights, second_index + source, lanes), value, second_net)
    store_vector(values, unit, net)
    if is_pair:
        store_vector(values, unit + 1, second_net)


@jit_part
def _add_unit_gradients(
    is_pair: bool, layer: Layer, unit: int, sources: Array, deltas: Array, gradient: Array, lanes: Vector
) -> None:
    index, bias = layer.first_weight + (unit - layer.first_unit) * layer.width, layer.width - 1
    second_index = index + layer.width
    delta, second_delta = load_tile(deltas, unit), load_tile(deltas, unit + is_pair)
    for source in range(bias):
        simd.disable_unrolling()
        value = load_source(sources, layer.first_source + source, lanes)
        store_vector(gradient, index + source, fold(delta, value, load_like(gradient, index + source, lanes)))
        if is_pair:
            total = fold(second_delta, value, load_like(gradient, second_index + source, lanes))
            store_vector(gradient, second_index + source, total)
    store_vector(
        gradient, index + bias, simd.row_sum(delta, lanes) + load_like(gradient, index + bias, lanes)
    )
    if is_pair:
        total = simd.row_sum(second_delta, lanes) + load_like(gradient, second_index + bias, lanes)
        store_vector(gradient, second_index + bias, total)


def _compile_unit_loop(visit: Callable[..., None]) -> Callable[..., None]:
    """Compile a loop over a layer's units, two at a time and then the odd one."""

    def visit_units(layer: Layer, sources: Array, operands: Array, results: Array, lanes: Vector) -> None:
        unit = layer.first_unit
        while unit + 1 < layer.stop_unit:
            visit(_TRUE, layer, unit, sources, operands, results, lanes)
            unit += 2
        if unit < layer.stop_unit:
            visit(_FALSE, layer, unit, sources, operands, results, lanes)

    return jit_part(visit_units)


_compute_layer = _compile_unit_loop(_compute_net_inputs)
_add_layer_gradients = _compile_unit_loop(_add_unit_gradients)


@jit_part
def _propagate_deltas(layer: Layer, weights: Array, deltas: Array, lanes: Vector) -> None:
    """Multiply the derivatives, which the forward pass has left in the sources' `deltas`, by their sums."""
    for source in range(layer.width - 1):
        delta, index = simd.broadcast_tile(0.0), layer.first_weight + source
        for unit in range(layer.first_unit, layer.stop_unit):
            simd.disable_unrolling()
            delta = fma(load_like(weights, index, lanes), load_tile(deltas, unit), delta)
            index += layer.width
        store_vector(
            deltas, layer.first_source + source, delta * load_tile(deltas, layer.first_source + source)
        )


@jit_part
def propagate_block(
    work: Workspace,
    data: Array,
    offset: int,
    is_validation: bool,
    has_backward: bool,
    total: Vector,
) -> Vector:
    """Evaluate the block at column `offset` of `data`, and return the tile `total` with its terms added.

    `has_backward` adds the block's gradient to `work.gradient`. The terms are those of the validation
    loss if `is_validation`, and else those of the error measure.
    """
    starts, weights, values, deltas = work.layer_starts, work.weights, work.values, work.deltas
    lanes = simd.zero_lanes(work.lane_groups)
    input_count, first_output, unit_count = starts[1], starts[len(starts) - 2], starts[len(starts) - 1]
    layer = first_layer = Layer(input_count, starts[2], 0, input_count + 1, offset)
    _compute_layer(first_layer, data, weights, values, lanes)
    for depth in range(2, len(starts) - 1):
        activate_tiles(work.activation, values, deltas, layer.first_unit, layer.stop_unit, has_backward)
        fan_in = layer.stop_unit - layer.first_unit
        first_weight = layer.first_weight + fan_in * layer.width
        layer = Layer(layer.stop_unit, starts[depth + 1], first_weight, fan_in + 1, layer.first_unit)
        _compute_layer(layer, values, weights, values, lanes)
    if work.output == SOFTMAX:
        apply_softmax(values, first_output, unit_count)
    elif work.output == LOGISTIC:
        for unit in range(first_output, unit_count):  # a separate loop overlaps the long dependency chains
            simd.disable_unrolling()
            store_vector(values, unit, apply_logistic(load_tile(values, unit)))
    mask = load_source(data, offset + input_count + unit_count - first_output, lanes)  # 0 in padding rows
    for unit in range(first_output, unit_count):
        output = load_tile(values, unit)
        target = load_source(data, offset + input_count + unit - first_output, lanes)
        if is_validation:
            total = add_validation_loss(work.measures, output, target, mask, total)
            continue
        residual = (output - target) * mask
        has_derivative = work.output == LOGISTIC and not work.cross_entropy
        store_vector(deltas, unit, residual * (output * (1.0 - output)) if has_derivative else residual)
        total = add_error(work.measures, unit - first_output, residual, total)
    if has_backward:
        first_weight = len(weights)
        for depth in range(len(starts) - 2, 1, -1):
            width = starts[depth] - starts[depth - 1] + 1
            first_weight -= (starts[depth + 1] - starts[depth]) * width
            layer = Layer(starts[depth], starts[depth + 1], first_weight, width, starts[depth - 1])
            _propagate_deltas(layer, weights, deltas, lanes)
            _add_layer_gradients(layer, values, deltas, work.gradient, lanes)
        _add_layer_gradients(first_layer, data, deltas, work.gradient, lanes)
    return total


@njit(inline="always")  # before LLVM, which would otherwise optimise the whole pass once more
def evaluate_blocks(work: Workspace, blocks: Blocks, has_backward: bool) -> tuple[Vector, Vector]:
    """Return each lane's error and validation loss. `has_backward` also adds up the training gradient."""
    lanes, measures = simd.zero_lanes(work.lane_groups), work.measures
    error, total = lanes, simd.broadcast_tile(0.0)
    column_count = work.layer_starts[1] + len(measures.target_scales) + 1
    for block in range(blocks.block_count):
        is_training = block < blocks.train_block_count
        offset = block * column_count
        total = propagate_block(
            work, blocks.data, offset, not is_training, has_backward and is_training, total
        )
        if block == blocks.train_block_count - 1:
            error, total = reduce_lane_errors(measures, total, lanes), simd.broadcast_tile(0.0)
    return error, simd.row_sum(total, lanes) * measures.validation_factor
