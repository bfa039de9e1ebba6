"""A budget in bytes of the integer header, which the pruning loop reads as a limit on the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor

import numpy as np

from nnexp.data.encoding import ColumnEncoder
from nnexp.network import Array, Network
from nnexp.quantization.fixed_point import PRECISIONS, WIDE
from nnexp.quantization.footprint import estimate_flash_bytes
from nnexp.quantization.graph import build_unit_graph
from nnexp.quantization.quantizer import TARGET_ERROR, list_precisions, quantize_graph
from nnexp.trainers.pruning.path import Budget


@dataclass(frozen=True, eq=False, kw_only=True)
class FlashBudget(Budget):
    byte_count: int
    encoders: Sequence[ColumnEncoder]
    is_regression: bool

    def get_weight_limit(self, network: Network, weights: Array) -> float:
        """Scale the weight count by the budget over the bytes at the precision that `export` would choose."""
        graph = build_unit_graph(network, weights, self.encoders, self.is_regression)
        if not graph.connection_count:
            return self.weight_count
        if not (precisions := list_precisions(graph)):
            return 0
        byte_count, wide_byte_count = (estimate_flash_bytes(graph, each) for each in (precisions[0], WIDE))
        is_undecided = byte_count <= self.byte_count < wide_byte_count
        if is_undecided and not quantize_graph(graph, precisions[:1]).error <= TARGET_ERROR:
            byte_count = wide_byte_count
        empty_byte_count = estimate_empty_bytes(network, self.is_regression)
        ratio = (self.byte_count - empty_byte_count) / (byte_count - empty_byte_count)
        return min(self.weight_count, floor(np.count_nonzero(weights) * ratio))


def estimate_empty_bytes(network: Network, is_regression: bool) -> int:
    """Return the flash bytes of `network` with no weights."""
    graph = build_unit_graph(network, np.zeros(network.size), (), is_regression)
    return estimate_flash_bytes(graph, PRECISIONS[0])
