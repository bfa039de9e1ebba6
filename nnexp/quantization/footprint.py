"""Upper bounds on the memory of the integer header, on a Cortex-M0 with GCC at -Os.

Flash covers `classify` and `predict` together. The tables are counted exactly. The bytes of code were
measured with GCC 12, and tests/test_integer_export.py checks the sum against the installed compiler.
"""

from nnexp.quantization.fixed_point import Precision
from nnexp.quantization.graph import UnitGraph
from nnexp.quantization.inputs import count_asinh_positions

HIDDEN_CODE, ASINH_CODE, INDICATOR_CODE, WIDE_CODE = 68, 124, 32, 20
REGRESSION_CODE, BINARY_CODE, SOFTMAX_CODE, NORMALIZATION_CODE = 224, 260, 396, 384
STACK_FRAME_BYTES = 136


def estimate_flash_bytes(graph: UnitGraph, precision: Precision) -> int:
    table_bytes = 2 * precision.count_entries()
    byte_count = 4 * len(graph.units) + 2 * graph.connection_count
    if not precision.is_packed:
        byte_count += WIDE_CODE + graph.connection_count * (1 if graph.source_bits <= 8 else 2)
    if graph.hidden_count:
        byte_count += HIDDEN_CODE + table_bytes
    if position_count := count_asinh_positions(graph.formats):
        column_count = sum(each.asinh_shift is not None for each in graph.formats)
        byte_count += ASINH_CODE + 6 * column_count + 2 * precision.count_entries(position_count)
    if graph.indicators:
        byte_count += INDICATOR_CODE + len(graph.indicators) * (2 if graph.has_byte_indicators else 4)
    if graph.is_regression:
        return byte_count + REGRESSION_CODE + 2 * graph.output_count
    if graph.network.output == "softmax":
        return byte_count + SOFTMAX_CODE
    return byte_count + table_bytes + (BINARY_CODE if graph.output_count == 1 else NORMALIZATION_CODE)


def estimate_ram_bytes(graph: UnitGraph) -> int:
    """Return the depth of the stack in a prediction. The header has no static variables."""
    return STACK_FRAME_BYTES + 2 * (graph.source_count + graph.output_count)
