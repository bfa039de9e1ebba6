"""The cost of one network and its gradient, over the active weights only.

A unit's output is a tile of TILE rows. `weights` holds the active weights, sorted by target and then by
source, and `rows` is one tile of `Rows.to_blocks(TILE)`. `values` (unit_count + 1, TILE) holds the
output of each unit and of the bias.
"""

from typing import NamedTuple

import numpy as np

from nnexp.activations import compute_logistic
from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.activations import LINEAR, LOGISTIC, activate_tiles, apply_softmax
from nnexp.trainers.kernels.jit import jit_internal, jit_part
from nnexp.trainers.kernels.measures import add_error, add_validation_loss, reduce_error
from nnexp.trainers.kernels.products import dot
from nnexp.trainers.kernels.simd import broadcast_tile, fma, load_tile, store_vector
from nnexp.trainers.measures import Measures

_compute_logistic = simd.jit_traced(compute_logistic)


class SparseNetwork(NamedTuple):
    activation: int  # the address from `compile_activation`
    output: int
    cross_entropy: bool  # else squared error, which linear outputs always have
    input_count: int
    first_output: int
    unit_count: int  # inputs included; also the index of the bias unit
    layer_stops: Array  # for each layer but the inputs, the unit after its last
    derivatives: Array  # (unit_count, TILE): of the hidden units, from the last forward pass
    sources: Array  # the source unit of each active weight
    offsets: Array  # (unit_count + 1,): the index of each unit's first weight


class SparseObjective(NamedTuple):
    """The cost β L + ½ λ ‖w‖², with the loss L summed over the rows, and the arrays of a pass."""

    network: SparseNetwork
    blocks: Array
    precision: float  # β
    penalty: float  # λ
    values: Array
    deltas: Array  # (unit_count, TILE)
    sums: Array  # (at least weight_count, LANES)


@jit_part
def run_forward_pass(network: SparseNetwork, weights: Array, rows: Array, values: Array) -> float:
    """Fill `values` for one tile of rows, and return its loss."""
    first_output, unit_count = network.first_output, network.unit_count
    for unit in range(network.input_count):
        store_vector(values, unit, load_tile(rows, unit))
    store_vector(values, unit_count, broadcast_tile(1.0))
    first = network.input_count
    for layer in range(len(network.layer_stops)):
        stop = network.layer_stops[layer]
        for unit in range(first, stop):
            net = broadcast_tile(0.0)
            for index in range(network.offsets[unit], network.offsets[unit + 1]):
                net = fma(weights[index], load_tile(values, network.sources[index]), net)
            store_vector(values, unit, net)
            # One call activates a run of hidden units, which a removed unit or the end of the layer ends.
            is_removed = network.offsets[unit] == network.offsets[unit + 1]
            if unit < first_output and (is_removed or unit + 1 == stop):
                if first < (run_stop := unit if is_removed else stop):
                    activate_tiles(network.activation, values, network.derivatives, first, run_stop, True)
                first = unit + 1

    # The logarithms' arguments are near 1, so one logarithm of their product serves the whole tile.
    row_mask, loss, log_sum = load_tile(rows, len(rows) - 1), broadcast_tile(0.0), 0.0
    for unit in range(first_output, unit_count):
        value, target = load_tile(values, unit), load_tile(rows, network.input_count + unit - first_output)
        if network.cross_entropy:
            loss = loss - value * target
        if network.output == LOGISTIC:
            net, value = value, _compute_logistic(value)
            store_vector(values, unit, value)
            if network.cross_entropy:  # log(1 + exp(net)) = max(0, net) − log max(p, 1 − p)
                loss = loss + simd.maximum(0.0, net)
                log_sum -= np.log(simd.product(fma(simd.maximum(value - 1.0, 0.0 - value), row_mask, 1.0)))
        if not network.cross_entropy:
            loss = fma(0.5 * (value - target), value - target, loss)
    if network.output != LOGISTIC and network.output != LINEAR:
        max_net, normalizer = apply_softmax(values, first_output, unit_count)
        loss, log_sum = loss + max_net, np.log(simd.product(fma(normalizer - 1.0, row_mask, 1.0)))
    return simd.total(loss * row_mask) + log_sum


@jit_part
def run_backward_pass(network: SparseNetwork, weights: Array, values: Array, deltas: Array) -> None:
    """Backpropagate the output units' `deltas` to the hidden units."""
    for unit in range(network.input_count, network.first_output):
        store_vector(deltas, unit, broadcast_tile(0.0))
    for unit in range(network.unit_count - 1, network.input_count - 1, -1):
        delta = load_tile(deltas, unit)
        if unit < network.first_output:
            delta = delta * load_tile(network.derivatives, unit)
            store_vector(deltas, unit, delta)
        for index in range(network.offsets[unit + 1] - 1, network.offsets[unit] - 1, -1):
            source = network.sources[index]
            if source < network.input_count:
                break
            if source < network.unit_count:
                store_vector(deltas, source, fma(weights[index], delta, load_tile(deltas, source)))


@jit_internal
def evaluate_cost(
    objective: SparseObjective, weights: Array, gradient: Array, measures: Measures | None
) -> tuple[float, float]:
    """Write the cost's `gradient`. Return the cost, and the error in `measures`, or else the loss L."""
    network, values, deltas, sums = objective.network, objective.values, objective.deltas, objective.sums
    loss, errors = 0.0, broadcast_tile(0.0)
    for index in range(len(weights)):
        store_vector(sums, index, simd.broadcast_like(simd.load_lanes(sums, 0), 0.0))
    for block in range(len(objective.blocks)):
        rows = objective.blocks[block]
        loss += run_forward_pass(network, weights, rows, values)
        for output in range(network.unit_count - network.first_output):
            prediction = load_tile(values, network.first_output + output)
            delta = (prediction - load_tile(rows, network.input_count + output)) * load_tile(
                rows, len(rows) - 1
            )
            if measures is not None:
                errors = add_error(measures, output, delta, errors)
            if network.output == LOGISTIC and not network.cross_entropy:
                delta = delta * prediction * (1.0 - prediction)
            store_vector(deltas, network.first_output + output, delta)
        run_backward_pass(network, weights, values, deltas)
        for unit in range(network.input_count, network.unit_count):
            delta = load_tile(deltas, unit)
            for index in range(network.offsets[unit], network.offsets[unit + 1]):
                source = load_tile(values, network.sources[index])
                store_vector(sums, index, simd.fold(delta, source, simd.load_lanes(sums, index)))
    for index in range(len(weights)):
        total = simd.total(simd.load_lanes(sums, index))
        gradient[index] = objective.precision * total + objective.penalty * weights[index]
    cost = objective.precision * loss + 0.5 * objective.penalty * dot(weights, weights)
    if measures is None:
        return cost, loss
    return cost, reduce_error(measures, errors)


@jit_part
def compute_validation_loss(
    objective: SparseObjective, weights: Array, blocks: Array, measures: Measures
) -> float:
    network, total = objective.network, broadcast_tile(0.0)
    for block in range(len(blocks)):
        rows = blocks[block]
        run_forward_pass(network, weights, rows, objective.values)
        for output in range(network.unit_count - network.first_output):
            prediction = load_tile(objective.values, network.first_output + output)
            target, mask = load_tile(rows, network.input_count + output), load_tile(rows, len(rows) - 1)
            total = add_validation_loss(measures, prediction, target, mask, total)
    return measures.validation_factor * simd.total(total)
