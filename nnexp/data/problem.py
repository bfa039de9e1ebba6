"""The encoded rows that a trainer receives. Test rows are not part of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnexp.data.encoding import ColumnEncoder
from nnexp.network import Array


@dataclass(frozen=True)
class Rows:
    inputs: Array  # (inputs + 1, rows); the last row is all ones, for the biases
    targets: Array  # (outputs, rows): 0/1 for classes, standardised for regression

    def __len__(self) -> int:
        return self.inputs.shape[1]

    def to_blocks(self, width: int) -> Array:
        """Return (block_count, inputs + outputs + 1, width), zero-padded. The last column marks real rows."""
        columns = np.concatenate([self.inputs[:-1], self.targets, self.inputs[-1:]])
        padded = np.pad(columns, ((0, 0), (0, -len(self) % width)))
        return np.ascontiguousarray(padded.reshape(len(columns), -1, width).transpose(1, 0, 2))


@dataclass(frozen=True)
class DatasetInfo:
    """The facts about a data set that defaults, limits and scheduling depend on."""

    input_count: int
    output_count: int
    row_count: int
    regression: bool
    generated: bool
    column_count: int = 0  # source columns of the inputs


@dataclass(frozen=True)
class Problem:
    shape: DatasetInfo
    train: Rows
    validation: Rows | None
    input_columns: Array | None = None  # (input_count,): the index of each input's source column
    groups: Array | None = None  # (row_count,): equal for training rows that no split may separate
    times: Array | None = None  # (row_count,): the training rows' ranks in time, with the `time` option
    target_scales: Array | None = None  # (output_count,): target units per encoded unit; None for classes
    has_test_rows: bool = False  # trainers then keep weight snapshots, from which test curves are scored
    encoders: Sequence[ColumnEncoder] = ()  # of the input columns, in the order of their units
