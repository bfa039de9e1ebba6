"""The number formats of the integer header, and its lookup tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnexp.network import Array

INT16_MIN, INT16_MAX = -(2**15), 2**15 - 1
MISSING = INT16_MIN  # the input that stands for a missing value
# The standard deviation to which every unit is scaled, so that one unit's weights have similar magnitudes.
UNIT_DEVIATION = 2048


@dataclass(frozen=True)
class Precision:
    is_packed: bool  # a weight shares 16 bits with the index of its source; otherwise it has all 16
    segment_shift: int  # a lookup table has an entry every 2^segment_shift positions

    @property
    def bias_shift(self) -> int:
        """A sum starts at bias · 2^bias_shift."""
        return 9 if self.is_packed else 13

    @property
    def hidden_deviation(self) -> int:
        """Wide weights can spare two bits for the resolution of the hidden units."""
        return UNIT_DEVIATION if self.is_packed else 4 * UNIT_DEVIATION

    def count_entries(self, position_count: int = 2**16) -> int:
        return (position_count >> self.segment_shift) + 1

    def build_table(self, function: Callable[[Array], Array], position_count: int = 2**16) -> Array:
        """Return the entries whose linear interpolation approximates `function` of the position.

        An entry moves by a third of the error at each adjacent midpoint, which makes the mean error of a
        parabola zero and leaves a piecewise linear function exact.
        """
        values = function(np.linspace(0, position_count, 2 * self.count_entries(position_count) - 1))
        entries = values[::2]
        errors = np.pad(values[1::2] - (entries[:-1] + entries[1:]) / 2, 1)
        return saturate(np.rint(entries + (errors[:-1] + errors[1:]) / 3))

    def interpolate(self, table: Array, positions: Array) -> Array:
        indices, fractions = positions >> self.segment_shift, positions & (2**self.segment_shift - 1)
        return table[indices] + ((table[indices + 1] - table[indices]) * fractions >> self.segment_shift)


WIDE = Precision(False, 9)
PRECISIONS = (Precision(True, 11), WIDE, Precision(False, 7))  # by increasing size


def saturate(values: Array) -> Array:
    """Return the whole numbers `values` as integers within the range of int16. NaN becomes 0."""
    return np.clip(np.nan_to_num(values), INT16_MIN, INT16_MAX).astype(np.int64)
