"""Rounds a network to integers, and measures its agreement with the float network, bit for bit as in C."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import floor, log2

import numpy as np

from nnexp.data.encoding import NumericScaler
from nnexp.network import Array
from nnexp.quantization import inputs
from nnexp.quantization.fixed_point import (
    INT16_MAX,
    INT16_MIN,
    PRECISIONS,
    UNIT_DEVIATION,
    Precision,
    saturate,
)
from nnexp.quantization.graph import Unit, UnitGraph

# Errors are the fraction of rows whose class changes, or the RMS change in standard deviations of the target.
TARGET_ERROR, MAX_ERROR = 0.005, 0.01  # past the first the weights are widened; past the second, refused
MAX_SHIFT, MAX_FAN_IN = 15, 2047  # the two share an int16
MAX_UNIT_COUNT = 8192  # so that every index fits a 16-bit int
MAX_PACKED_SOURCE_BITS = 10
MAX_WEIGHTED_SUM = 2**31 - 2**29  # the rest of an int32 holds the bias and the rounding of the weights
INDICATOR_SCALE = 2 * UNIT_DEVIATION
MAX_SCORE_SCALE = 1024
NET_RADII = 2 ** np.arange(0, 10.5, 0.5)  # candidates for the net input at which hidden units saturate
NET_SAMPLE_COUNT = 1024


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    graph: UnitGraph
    precision: Precision
    units: list[Unit]
    activation_table: Array  # by net input − INT16_MIN
    asinh_table: Array
    score_scale: int  # of the output units' net inputs; a power of two
    error: float

    @property
    def weight_bits(self) -> int:
        return _count_weight_bits(self.graph, self.precision)


def list_precisions(graph: UnitGraph) -> list[Precision]:
    """Return the precisions that can store `graph`, the narrowest first."""
    max_fan_in = max(len(unit.sources) for unit in graph.units)
    if max_fan_in > MAX_FAN_IN or graph.source_count + graph.output_count > MAX_UNIT_COUNT:
        return []
    return [each for each in PRECISIONS if graph.source_bits <= MAX_PACKED_SOURCE_BITS or not each.is_packed]


def quantize_graph(
    graph: UnitGraph, precisions: list[Precision], threshold: float | None = None
) -> IntegerNetwork:
    """Return the network at the first of `precisions` that meets TARGET_ERROR, or else the best one.

    `threshold` is the probability above which the second of two classes is predicted.
    """
    networks = []
    with np.errstate(all="ignore"):  # values past the range of float32 show in the error
        for network in _generate_networks(graph, precisions, threshold):
            if network.error <= TARGET_ERROR:
                return network
            networks.append(network)
    return min(networks, key=lambda network: network.error)


def get_score_threshold(graph: UnitGraph, probability: float | None) -> float:
    """Return the net input at which a single output equals `probability`, by default ½."""
    probability = 0.5 if probability is None else probability
    if graph.network.output == "linear":
        return probability if probability < 1 else np.inf
    with np.errstate(divide="ignore"):
        return float(np.log(probability) - np.log1p(-probability))


def _generate_networks(
    graph: UnitGraph, precisions: list[Precision], threshold: float | None
) -> Iterator[IntegerNetwork]:
    raw = inputs.draw_typical_rows(graph.encoders)
    activate = graph.network.get_activation().compute_output
    quantized = [each.quantize(values) for each, values in zip(graph.formats, raw, strict=True)]
    column_count, first_hidden = len(raw), len(raw) + len(graph.indicators)
    exact = np.zeros((graph.source_count, raw.shape[1]))
    for column, encoder in enumerate(graph.encoders):
        if isinstance(encoder, NumericScaler) and encoder.has_value_unit:
            exact[column] = encoder.encode(raw[column])[0]
    for index, (column, level) in enumerate(graph.indicators):
        exact[column_count + index] = quantized[column] == level
    nets = np.empty((len(graph.units), raw.shape[1]))
    for index, unit in enumerate(graph.units):
        nets[index] = unit.weights @ exact[unit.sources] + unit.bias
        if index < graph.hidden_count:
            exact[first_hidden + index] = activate(nets[index])
    hidden_nets, scores = np.split(nets, [graph.hidden_count])
    max_score = max(np.abs(scores).max(), 1.0)
    score_scale = int(np.clip(2 ** np.floor(np.log2(INT16_MAX / 2 / max_score)), 1, MAX_SCORE_SCALE))

    for precision in precisions:
        asinh_table = inputs.build_asinh_table(precision, inputs.count_asinh_positions(graph.formats))
        table, net_scale, hidden_scale = _fit_activation_table(activate, hidden_nets, precision)
        scales = np.full(graph.source_count, hidden_scale)
        scales[:column_count] = [each.unit_scale for each in graph.formats]
        scales[column_count:first_hidden] = INDICATOR_SCALE
        bounds = np.full(graph.source_count, np.abs(table).max())
        bounds[:column_count], bounds[column_count:first_hidden] = INT16_MAX, INDICATOR_SCALE
        values = INDICATOR_SCALE * exact  # float64 holds these integers exactly, and multiplies them faster
        for column, input_format in enumerate(graph.formats):
            values[column] = inputs.compute_value_unit(
                quantized[column], input_format, precision, asinh_table
            )
        units, integer_scores = [], []
        for index, unit in enumerate(graph.units):
            is_hidden = index < graph.hidden_count
            scale = net_scale if is_hidden else score_scale
            integer_unit, net = _round_unit(
                Unit(unit.sources, unit.weights * scale / scales[unit.sources], 0.0),
                values[unit.sources], bounds[unit.sources], scale * nets[index], precision,
                _count_weight_bits(graph, precision),
            )  # fmt: skip
            units.append(integer_unit)
            if is_hidden:
                values[first_hidden + index] = precision.interpolate(table, net - INT16_MIN)
            else:
                integer_scores.append(net)
        error = _compute_error(graph, np.array(integer_scores) / score_scale, scores, threshold)
        yield IntegerNetwork(graph, precision, units, table, asinh_table, score_scale, error)


def _count_weight_bits(graph: UnitGraph, precision: Precision) -> int:
    return 16 - graph.source_bits if precision.is_packed else 16


def _fit_activation_table(
    activate: Callable[[Array], Array], nets: Array, precision: Precision
) -> tuple[Array, float, float]:
    """Return the table of least squared error on `nets`, and the scales of its argument and its values."""
    nets = np.sort(nets[:, :NET_SAMPLE_COUNT].ravel()) if nets.size else np.zeros(1)
    nets = nets[np.linspace(0, len(nets) - 1, NET_SAMPLE_COUNT).astype(int)]  # quantiles, with the extremes
    outputs = activate(nets)

    def build_table(radius: float) -> tuple[Array, float, float]:
        net_scale = -INT16_MIN / radius
        max_output = np.abs(activate(np.linspace(-radius, radius, 257))).max()
        scale = min(precision.hidden_deviation / outputs.std(), INT16_MAX / 2 / max_output)
        table = precision.build_table(lambda positions: scale * activate((positions + INT16_MIN) / net_scale))
        return table, net_scale, scale

    def compute_error(result: tuple[Array, float, float]) -> float:
        table, net_scale, scale = result
        errors = (
            precision.interpolate(table, saturate(np.rint(nets * net_scale)) - INT16_MIN) / scale - outputs
        )
        return errors @ errors

    return min(map(build_table, NET_RADII), key=compute_error)


def _round_unit(
    unit: Unit, values: Array, bounds: Array, expected_net: Array, precision: Precision, weight_bits: int
) -> tuple[Unit, Array]:
    """Return the integer form of `unit`, and its net input for its sources' `values` (fan_in, row_count).

    No sum can overflow while the values are within ±`bounds`. The bias gives the mean of `expected_net`.
    """
    magnitudes, means = np.abs(unit.weights), values.mean(axis=1)
    max_factor = min(
        (2 ** (weight_bits - 1) - 1) / magnitudes.max(initial=0.0),
        MAX_WEIGHTED_SUM / (magnitudes @ bounds),
        INT16_MAX * 2 ** (precision.bias_shift - 1) / np.abs(expected_net.mean() - unit.weights @ means),
    )
    shift = floor(log2(min(max_factor, 2**MAX_SHIFT))) if max_factor >= 1 else 0
    weights = saturate(np.rint(unit.weights * min(2**shift, max_factor)))
    # The shift rounds down, which the added ½ compensates.
    offset = (expected_net.mean() + 0.5) * 2**shift - weights @ means
    bias = int(saturate(np.rint(offset / 2**precision.bias_shift)))
    sums = (weights @ values).astype(np.int64) + bias * 2**precision.bias_shift
    return Unit(unit.sources, weights, bias, shift), np.clip(sums >> shift, INT16_MIN, INT16_MAX)


def _compute_error(graph: UnitGraph, scores: Array, expected: Array, threshold: float | None) -> float:
    if graph.is_regression:
        return float(np.sqrt(((scores - expected) ** 2).mean(axis=1).max()))
    if len(scores) > 1:
        return float(np.mean(scores.argmax(axis=0) != expected.argmax(axis=0)))
    score_threshold = get_score_threshold(graph, threshold)
    return float(np.mean((scores > score_threshold) != (expected > score_threshold)))
