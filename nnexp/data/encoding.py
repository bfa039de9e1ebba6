"""Encodes typed columns as network inputs and targets. Encoders are fitted on training rows only.

`to_record` and `build_encoder` define the stored form, which docs/models.md describes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from nnexp.data.columns import CategoricalColumn, Column
from nnexp.data.input_transform import AsinhTransform
from nnexp.errors import InputError
from nnexp.network import Array

ROUNDING_TOLERANCE = 1e-13  # relative; covers float64 arithmetic and a spreadsheet's 15 digits
BLOCK_VALUE_COUNT = 65_536  # encoded values computed at a time, so that temporaries stay in cache


@dataclass(frozen=True)
class NumericScaler:
    """Encodes a number as (transform(value) − offset) / scale, with `fill` in place of a missing value."""

    name: str
    fill: float  # in the column's unscaled units
    offset: float
    scale: float
    transform: AsinhTransform | None = None
    has_value_unit: bool = True
    has_missing_unit: bool = False  # a further unit: 1 where the value is missing, else 0
    training_range: tuple[float, float] | None = None  # unknown in format 1

    @property
    def units(self) -> list[str]:
        return self.filter_by_units(self.name, f"{self.name} missing")

    def filter_by_units[T](self, for_value: T, for_missing: T) -> list[T]:
        """Return those of the two arguments whose unit this encoder has."""
        return list(compress((for_value, for_missing), (self.has_value_unit, self.has_missing_unit)))

    def encode(self, values: Array) -> Array:
        """Return the units (unit_count, row_count) for `values` (row_count,), which are NaN where missing."""
        return encode_inputs([self], [values])[:-1]

    def select_units(self, mask: Array) -> Self:
        """Return an encoder with only those of `units` that are true in `mask`."""
        return replace(
            self,
            has_value_unit=self.has_value_unit and bool(mask[0]),
            has_missing_unit=self.has_missing_unit and bool(mask[-1]),
        )

    def to_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"name": self.name, "fill": self.fill}
        if self.transform:
            record["asinh"] = {"center": self.transform.center, "width": self.transform.width}
        record |= {"offset": self.offset, "scale": self.scale}
        if self.has_missing_unit or not self.has_value_unit:
            record["units"] = self.filter_by_units("value", "missing")
        if self.training_range:
            record["range"] = list(self.training_range)
        return record


@dataclass(frozen=True)
class OneHotEncoder:
    """Encodes a category as one 0/1 unit for each level. All are 0 for a missing or unseen level."""

    name: str
    levels: list[str]
    spellings: dict[str, int]  # text in the training data: index into `levels`
    unit_levels: list[int] | None = None  # indices of the levels that have a unit; None for all

    @property
    def level_indices(self) -> Sequence[int]:
        """The index into `levels` of each unit."""
        return range(len(self.levels)) if self.unit_levels is None else self.unit_levels

    @property
    def units(self) -> list[str]:
        return [f"{self.name}={self.levels[index]}" for index in self.level_indices]

    def encode(self, indices: Array) -> Array:
        """Return the units (unit_count, row_count) for the level `indices` (row_count,)."""
        return encode_inputs([self], [indices])[:-1]

    def map_level_indices(self, column: CategoricalColumn) -> Array:
        """Return `column.values` as indices into `levels`. Unseen levels are numbered after those."""
        level_indices = {level: index for index, level in enumerate(self.levels)}
        table = [
            level_indices.get(level, len(level_indices) + index) for index, level in enumerate(column.levels)
        ]
        return np.array([*table, -1])[column.values]

    def select_units(self, mask: Array) -> Self:
        """Return an encoder with only those of `units` that are true in `mask`."""
        return self if mask.all() else replace(self, unit_levels=np.array(self.level_indices)[mask].tolist())

    def to_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"name": self.name, "levels": self.levels, "spellings": self.spellings}
        return record if self.unit_levels is None else record | {"units": self.unit_levels}


type ColumnEncoder = NumericScaler | OneHotEncoder


def build_encoder(record: Mapping[str, Any]) -> ColumnEncoder:
    """Invert `to_record`. A key that format 1 lacks defaults to the behaviour of format 1."""
    if "levels" in record:
        return OneHotEncoder(record["name"], record["levels"], record["spellings"], record.get("units"))
    units, asinh, bounds = record.get("units", ["value"]), record.get("asinh"), record.get("range")
    return NumericScaler(
        record["name"],
        record["fill"],
        record["offset"],
        record["scale"],
        AsinhTransform(asinh["center"], asinh["width"]) if asinh else None,
        "value" in units,
        "missing" in units,
        (bounds[0], bounds[1]) if bounds else None,
    )


def is_constant(values: Array) -> bool:
    """Return whether `values` (not empty, no NaN) differ by floating-point rounding at most."""
    low, high = float(values.min()), float(values.max())
    return high - low <= ROUNDING_TOLERANCE * max(abs(low), abs(high))


def fit_encoder(
    column: Column, rows: Array, scale: str, transform: AsinhTransform | None = None
) -> ColumnEncoder:
    """Fit an encoder to the `rows` of `column`.

    `scale` is the data option of that name, or "target", which standardises even a 0/1 column.
    `transform` is applied to a numeric column before it is scaled.
    """
    present = column.values[rows][~column.missing[rows]]
    if isinstance(column, CategoricalColumn):
        new_indices = {old: new for new, old in enumerate(np.unique(present).tolist())}
        spellings = {
            text: new_indices[index] for text, index in column.spellings.items() if index in new_indices
        }
        return OneHotEncoder(column.name, [column.levels[index] for index in new_indices], spellings)
    if not len(present):
        return NumericScaler(column.name, 0.0, 0.0, 1.0)
    has_missing_values = len(present) < len(rows) and scale != "target"
    return replace(
        _fit_scaler(column.name, present, scale, transform),
        has_value_unit=not (has_missing_values and is_constant(present)),
        has_missing_unit=has_missing_values,
        training_range=(float(present.min()), float(present.max())),
    )


def _fit_scaler(name: str, values: Array, scale: str, transform: AsinhTransform | None) -> NumericScaler:
    is_binary = ((values == 0) | (values == 1)).all()
    if transform:
        values = transform.apply(values)
    mean, low = values.mean(), float(values.min())
    fill = float(transform.invert(mean) if transform else mean)
    if scale == "none" or (scale == "standard" and is_binary):
        return NumericScaler(name, fill, 0.0, 1.0, transform)
    if is_constant(values):
        return NumericScaler(name, fill if transform else low, low, 1.0, transform)
    if scale == "minmax":
        return NumericScaler(name, fill, low, float(values.max()) - low, transform)
    # The variance of values below about 1e-162 underflows to 0.
    return NumericScaler(name, fill, float(mean), float(values.std() or values.max() - low), transform)


def get_raw_values(encoder: ColumnEncoder, column: Column) -> Array:
    """Return the argument of `encoder.encode` for all rows of `column`."""
    if isinstance(encoder, OneHotEncoder) and isinstance(column, CategoricalColumn):
        return encoder.map_level_indices(column)
    return column.values


def unscale_outputs(targets: Sequence[ColumnEncoder], outputs: Array) -> Array:
    """Return a regression's `outputs` (..., target_count, row_count) in the units of `targets`."""
    scalings = np.array([(each.scale, each.offset) for each in targets if isinstance(each, NumericScaler)])
    return outputs * scalings[:, :1] + scalings[:, 1:]


class InputEncoder:
    """Applies the encoders of all columns in a number of NumPy calls that is independent of their count."""

    def __init__(self, encoders: Sequence[ColumnEncoder]) -> None:
        # Pairs of unit index and column index, by kind of unit.
        linear_units: list[tuple[int, int]] = []
        asinh_units: list[tuple[int, int]] = []
        missing_units: list[tuple[int, int]] = []
        level_units: list[tuple[int, int]] = []
        levels: list[int] = []
        unit = 0
        for column, encoder in enumerate(encoders):
            if isinstance(encoder, OneHotEncoder):
                levels += encoder.level_indices
                destinations = [level_units] * len(encoder.level_indices)
            else:
                value_units = asinh_units if encoder.transform else linear_units
                destinations = encoder.filter_by_units(value_units, missing_units)
            for destination in destinations:
                destination.append((unit, column))
                unit += 1
        self.unit_count = unit
        self._value_units, self._value_columns = _transpose(asinh_units + linear_units, 2, int)
        self._missing_units, self._missing_columns = _transpose(missing_units, 2, int)
        self._level_units, self._level_columns = _transpose(level_units, 2, int)
        self._levels = np.array(levels, float)[:, None]
        self.scalers = [s for index in self._value_columns if isinstance(s := encoders[index], NumericScaler)]
        constants = _transpose([(s.fill, s.offset, s.scale) for s in self.scalers], 3, float)
        self._fills, self._offsets, self._scales = constants[..., None]
        constants = _transpose([(t.center, t.width) for s in self.scalers if (t := s.transform)], 2, float)
        self._asinh_centers, self._asinh_widths = constants[..., None]

    def list_units_by_kind(self) -> tuple[Array, Array]:
        """Return the unit indices and their columns, in the order `scalers`, indicators, levels."""
        units = self._value_units, self._missing_units, self._level_units
        columns = self._value_columns, self._missing_columns, self._level_columns
        return np.concatenate(units), np.concatenate(columns)

    def encode(self, raw: Array, out: Array | None = None) -> Array:
        """Return the inputs (unit_count + 1, row_count), bias row last, for `raw` (column_count, row_count).

        `raw` is float64. It holds numbers, NaN where missing, and level indices.
        """
        inputs = np.empty((self.unit_count + 1, raw.shape[1])) if out is None else out
        inputs[-1] = 1.0
        if len(self._value_units):
            values = raw[self._value_columns]
            if not np.isfinite(values).all():
                if (is_infinite := np.isinf(values).any(axis=1)).any():
                    name = self.scalers[is_infinite.argmax()].name
                    raise InputError(f"column '{name}' contains infinity. Use NaN for a missing value.")
                np.copyto(values, self._fills, where=np.isnan(values))
            if len(self._asinh_centers):
                skewed = values[: len(self._asinh_centers)]
                skewed -= self._asinh_centers
                skewed /= self._asinh_widths
                np.arcsinh(skewed, out=skewed)
            values -= self._offsets
            values /= self._scales
            inputs[self._value_units] = values
        if len(self._missing_units):
            inputs[self._missing_units] = np.isnan(raw[self._missing_columns])
        if len(self._level_units):
            inputs[self._level_units] = raw[self._level_columns] == self._levels
        return inputs


def _transpose(records: Sequence[tuple[float, ...]], field_count: int, dtype: type) -> Array:
    return np.array(records, dtype).reshape(-1, field_count).T.copy()


def encode_inputs(encoders: Sequence[ColumnEncoder], values: Sequence[Array]) -> Array:
    """Return the inputs (unit_count + 1, row_count), bias row last, for each encoder's raw `values`."""
    encoder, row_count = InputEncoder(encoders), len(values[0])
    inputs = np.empty((encoder.unit_count + 1, row_count))
    block_size = max(1024, BLOCK_VALUE_COUNT // len(inputs))
    for start in range(0, row_count, block_size):
        block = slice(start, start + block_size)
        encoder.encode(np.array([column[block] for column in values], float), out=inputs[:, block])
    return inputs
