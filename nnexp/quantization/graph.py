"""The live units of a network, numbered as in the integer header: columns, indicators, hidden, outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnexp.data.encoding import ColumnEncoder, NumericScaler
from nnexp.network import Array, Network
from nnexp.quantization.fixed_point import MISSING
from nnexp.quantization.inputs import InputFormat, build_input_format


@dataclass(frozen=True, eq=False)
class Unit:
    sources: Array
    weights: Array
    bias: float
    shift: int = 0  # of an integer unit: its net input is the sum / 2^shift


@dataclass(frozen=True, eq=False)
class UnitGraph:
    network: Network
    is_regression: bool
    encoders: list[ColumnEncoder]  # of the columns in use
    formats: list[InputFormat]
    indicators: list[tuple[int, int]]  # a column index, and the input at which the unit is on
    units: list[Unit]  # hidden and output units; each follows its sources

    @property
    def output_count(self) -> int:
        return self.network.sizes[-1]

    @property
    def hidden_count(self) -> int:
        return len(self.units) - self.output_count

    @property
    def source_count(self) -> int:
        return len(self.encoders) + len(self.indicators) + self.hidden_count

    @property
    def source_bits(self) -> int:
        return max(self.source_count - 1, 0).bit_length()

    @property
    def has_byte_indicators(self) -> bool:
        return all(0 <= value < 256 for indicator in self.indicators for value in indicator)

    @property
    def connection_count(self) -> int:
        return sum(len(unit.sources) for unit in self.units)


def build_unit_graph(
    network: Network, weights: Array, encoders: Sequence[ColumnEncoder], is_regression: bool
) -> UnitGraph:
    """Return the units that have a path to an output. `encoders` describe all inputs of `network`."""
    input_count, unit_count = network.sizes[0], sum(network.sizes)
    sources, targets = network.connections
    nonzero = np.flatnonzero(weights)
    nonzero = nonzero[np.lexsort((sources[nonzero], targets[nonzero]))]
    incoming = np.split(nonzero, np.searchsorted(targets[nonzero], np.arange(input_count + 1, unit_count)))
    is_live = np.arange(unit_count + 1) >= unit_count - network.sizes[-1]
    for unit in reversed(range(input_count, unit_count)):
        is_live[sources[incoming[unit - input_count]]] |= is_live[unit]

    used_encoders: list[ColumnEncoder] = []
    indicators, indicator_units = [], []
    new_indices, start = np.zeros(unit_count, int), 0
    for encoder in encoders:
        units = np.arange(start, start := start + len(encoder.units))
        if not (mask := is_live[units]).any():
            continue
        encoder, units, column = encoder.select_units(mask), units[mask], len(used_encoders)
        used_encoders.append(encoder)
        new_indices[units] = column
        levels = (
            ([MISSING] if encoder.has_missing_unit else [])
            if isinstance(encoder, NumericScaler)
            else encoder.level_indices
        )
        indicators += [(column, level) for level in levels]
        indicator_units += units[len(units) - len(levels) :].tolist()
    live_units = input_count + np.flatnonzero(is_live[input_count:-1])
    later_units = [*indicator_units, *live_units]
    new_indices[later_units] = len(used_encoders) + np.arange(len(later_units))

    def build_unit(indices: Array) -> Unit:
        is_bias = sources[indices] == unit_count
        others = indices[~is_bias]
        return Unit(new_indices[sources[others]], weights[others], float(weights[indices[is_bias]].sum()))

    return UnitGraph(
        network,
        is_regression,
        used_encoders,
        list(map(build_input_format, used_encoders)),
        indicators,
        [build_unit(incoming[unit - input_count]) for unit in live_units],
    )
