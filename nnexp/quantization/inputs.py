"""Maps raw column values to int16 inputs, and draws the rows on which a quantised network is checked."""

from dataclasses import dataclass
from math import ceil, log2

import numpy as np

from nnexp.data.encoding import ColumnEncoder, NumericScaler
from nnexp.network import Array
from nnexp.quantization.fixed_point import INT16_MAX, MISSING, UNIT_DEVIATION, Precision, saturate

RANGE_MARGIN = 1.5  # inputs saturate at least this many times as far from the centre as the training range
TYPICAL_ROW_COUNT = 2048
ROW_RADII = (0.25, 1.75)  # each row's distance from the mean is multiplied by a factor in this range
MISSING_FRACTION = 0.1

# asinh(x) is tabulated by the exponent and mantissa of 1 + |x|, which has OCTAVE_BITS fractional bits.
OCTAVE_BITS = 13
ASINH_SCALE = 2048


@dataclass(frozen=True)
class InputFormat:
    """An input is round((value − center) · scale), within ±INT16_MAX. Both constants are float32."""

    center: float = 0.0
    scale: float = 1.0
    unit_scale: float = 0.0  # of the integer unit, per unit of the encoded value
    asinh_shift: int | None = None  # input · 2^asinh_shift is asinh's argument, with OCTAVE_BITS
    fill: int = 0  # replaces MISSING

    def quantize(self, values: Array) -> Array:
        scaled = (values.astype(np.float32) - np.float32(self.center)) * np.float32(self.scale)
        rounded = np.maximum(saturate(np.trunc(scaled + np.copysign(np.float32(0.5), scaled))), -INT16_MAX)
        return np.where(np.isnan(scaled), MISSING, rounded)


def build_input_format(encoder: ColumnEncoder) -> InputFormat:
    if not isinstance(encoder, NumericScaler) or not encoder.has_value_unit:
        return InputFormat()
    assert encoder.training_range is not None
    transform = encoder.transform
    center = float(np.float32(transform.center if transform else encoder.fill))
    radius = RANGE_MARGIN * max(abs(bound - center) for bound in encoder.training_range) or encoder.scale
    if not transform:
        scale = float(np.float32(min(UNIT_DEVIATION / _get_deviation(encoder), INT16_MAX / radius)))
        return InputFormat(center, scale, scale * encoder.scale)
    shift = min(max(ceil(log2(radius / transform.width * 2**OCTAVE_BITS / INT16_MAX)), 0), OCTAVE_BITS)
    scale = float(np.float32(2 ** (OCTAVE_BITS - shift) / transform.width))
    fill = InputFormat(center, scale).quantize(np.array([encoder.fill])).item()
    return InputFormat(center, scale, ASINH_SCALE * encoder.scale, shift, fill)


def count_asinh_positions(formats: list[InputFormat]) -> int:
    """Return the number of table positions that any int16 input can reach, or 0 if no column needs asinh."""
    shifts = [each.asinh_shift for each in formats if each.asinh_shift is not None]
    return (max(shifts) + 16 - OCTAVE_BITS) << OCTAVE_BITS if shifts else 0


def build_asinh_table(precision: Precision, position_count: int) -> Array:
    def compute_asinh(positions: Array) -> Array:
        exponents, mantissas = np.divmod(positions / 2**OCTAVE_BITS, 1)
        return ASINH_SCALE * np.arcsinh(2**exponents * (1 + mantissas) - 1)

    return precision.build_table(compute_asinh, position_count)


def compute_value_unit(inputs: Array, input_format: InputFormat, precision: Precision, table: Array) -> Array:
    """Return a column's unit for its `inputs`, as the header computes it. `table` is that of asinh."""
    values = np.where(inputs == MISSING, input_format.fill, inputs)
    if input_format.asinh_shift is None:
        return values
    arguments = (np.abs(values) << input_format.asinh_shift) + 2**OCTAVE_BITS
    exponents = np.frexp(arguments)[1] - 1 - OCTAVE_BITS
    positions = (exponents - 1) * 2**OCTAVE_BITS + (arguments >> exponents)
    return np.where(values < 0, -1, 1) * precision.interpolate(table, positions)


def draw_typical_rows(encoders: list[ColumnEncoder]) -> Array:
    """Return raw values (column_count, TYPICAL_ROW_COUNT), with independent columns in their training ranges.

    A model holds no training rows. The rounding errors of the weights are independent, so their effect on a
    sum depends on the variances of the columns but not on their correlations.
    """
    rng = np.random.default_rng(0)
    radii, rows = rng.uniform(*ROW_RADII, TYPICAL_ROW_COUNT), np.empty((len(encoders), TYPICAL_ROW_COUNT))
    for values, encoder in zip(rows, encoders, strict=True):
        if not isinstance(encoder, NumericScaler):
            values[:] = rng.integers(len(encoder.levels), size=TYPICAL_ROW_COUNT)
            continue
        mean, low, high = _transform_statistics(encoder)
        normal = _get_deviation(encoder) * radii * rng.standard_normal(TYPICAL_ROW_COUNT)
        values[:] = np.clip(mean + normal, low, high)
        if encoder.transform:
            values[:] = encoder.transform.invert(values)
        if encoder.has_missing_unit:
            values[rng.random(TYPICAL_ROW_COUNT) < MISSING_FRACTION] = np.nan
    return rows


def _transform_statistics(encoder: NumericScaler) -> Array:
    """Return the mean, minimum and maximum of the column after its transform."""
    assert encoder.training_range is not None
    values = np.array([encoder.fill, *encoder.training_range])
    return encoder.transform.apply(values) if encoder.transform else values


def _get_deviation(encoder: NumericScaler) -> float:
    """Return the standard deviation after the transform, or a third of the range if it is not stored."""
    mean, low, high = _transform_statistics(encoder)
    is_standardized = abs(mean - encoder.offset) < 1e-6 * encoder.scale and encoder.scale != 1
    return encoder.scale if is_standardized or low == high else (high - low) / 3
