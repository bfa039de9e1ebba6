"""A data set, and its split into the encoded rows of one run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

import numpy as np

from nnexp import limits
from nnexp.data import encoding
from nnexp.data.columns import CategoricalColumn, Column
from nnexp.data.encoding import ColumnEncoder, NumericScaler, OneHotEncoder, fit_encoder, get_raw_values
from nnexp.data.inference.options import Inferences
from nnexp.data.input_transform import select_transforms
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.data.schema import Schema
from nnexp.data.spec import DataSpec
from nnexp.data.splitting import splits
from nnexp.data.splitting.splits import TEST, TRAIN, VALIDATION
from nnexp.data.text_normalization import normalize_column_name
from nnexp.errors import InputError
from nnexp.network import Array

VERSION = 1  # of splitting and encoding: part of every data set's hash


@dataclass(frozen=True)
class EvaluationSet:
    """Encoded `inputs` and their `labels`.

    The labels are class indices (row_count,), or unscaled targets (target_count, row_count).
    """

    inputs: Array
    labels: Array


@dataclass(frozen=True)
class Split:
    problem: Problem
    train: EvaluationSet
    test: EvaluationSet | None
    inputs: list[ColumnEncoder]
    targets: list[ColumnEncoder]
    positions: list[str] | None
    schema: Schema = field(default_factory=Schema)

    def describe_encoding(self) -> dict[str, Any]:
        """Return the record that a stored network needs in order to read raw rows."""
        inputs, targets = ([encoder.to_record() for encoder in part] for part in (self.inputs, self.targets))
        reading = self.schema.to_record()
        return {"inputs": inputs, "targets": targets, "positions": self.positions, "reading": reading}


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    source: dict[str, Any]  # how the config names it, which stays the same when the file changes
    inputs: list[Column]
    targets: list[Column]
    # TRAIN, VALIDATION or TEST for each row. With folds, the fold that tests the row, or -1 for none.
    split_assignments: Array
    folds: int | None = None
    scale: str = "none"
    split_seed: int = 0
    train_on_validation: bool = True
    generated: bool = False
    output_per_class: bool = False  # even for two classes, which otherwise share one output
    positions: list[str] | None = None  # all columns in order, for a file without a header
    groups: Array | None = None  # for each row, the index of the first row that it must stay with
    has_hashed_groups: bool = False  # `groups` differ from the sets of equal inputs, which the hash implies
    times: Array | None = None  # each row's rank in time
    source_rows: Array | None = None  # each row's index among the records of its file; None for its own index
    schema: Schema = field(default_factory=Schema)
    inferences: Inferences = field(default_factory=Inferences)
    spec: DataSpec | None = None  # of a user's file, with absolute paths
    parsing_options: dict[str, Any] = field(default_factory=dict)  # those that `source` omits
    content_hash: str | None = None  # of an in-memory table, whatever its options

    @property
    def regression(self) -> bool:
        return not isinstance(self.targets[0], CategoricalColumn)

    @cached_property
    def digest(self) -> str:
        """A hash of everything about the data that determines a run's numbers or its predictions."""
        options = VERSION, self.folds, self.scale, self.split_seed, self.train_on_validation, self.generated
        digest = sha256(json.dumps([options, len(self.inputs)]).encode())
        digest.update(self.split_assignments.astype("<i8").tobytes())
        for column in (*self.inputs, *self.targets):
            name, levels = normalize_column_name(column.name), getattr(column, "levels", None)
            digest.update(json.dumps([name, levels]).encode())
            values = np.ascontiguousarray(column.values, "<f8")
            if (is_missing := np.isnan(values)).any():
                values = np.where(is_missing, np.inf, values)
                digest.update(b"missing indicator")
            digest.update(values)
        # These enter the hash only where they matter, so that other data keeps the hash of format 1.
        if self.has_hashed_groups and self.groups is not None:
            digest.update(b"groups" + self.groups.astype("<i8").tobytes())
        if self.times is not None:
            digest.update(b"times" + self.times.astype("<i8").tobytes())
        return digest.hexdigest()[:20]

    @cached_property
    def info(self) -> DatasetInfo:
        """The sizes of the first fold, with no validation rows. Nothing is encoded for it."""
        train = self.get_row_indices(0, 0.0)[0]
        return self._compute_info(*self._fit_encoders(train), len(train))

    def get_warnings(self) -> Iterator[str]:
        """Yield the warnings about the loader's inferences."""
        yield from self.inferences.warnings

    def merge_partitions(self) -> Self:
        """Return this data set with every row as a training row: no test rows and no folds."""
        return replace(self, split_assignments=np.full(len(self.split_assignments), TRAIN), folds=None)

    def get_row_indices(self, fold: int, validation_fraction: float) -> tuple[Array, Array, Array]:
        """Return the indices of the training, validation and test rows of `fold`."""
        assignments = self.split_assignments
        if self.folds:
            is_train = assignments != fold if self.times is None else assignments < fold  # forward chaining
            assignments = np.select([assignments == fold, is_train], [TEST, TRAIN], -1)
        train, validation, test = (np.flatnonzero(assignments == part) for part in (TRAIN, VALIDATION, TEST))
        if not validation_fraction:
            if self.train_on_validation and len(validation):
                train = np.flatnonzero(assignments != TEST)
            return train, validation[:0], test
        if len(validation):
            return train, validation, test
        if self.times is not None:
            is_held_out = splits.select_latest_rows(self.times[train], validation_fraction)
        else:
            is_held_out = splits.select_holdout_rows(
                train if self.groups is None else self.groups[train],
                splits.compute_strata(self.targets, self.groups if self.has_hashed_groups else None)[train],
                validation_fraction,
                (self.split_seed, 1, fold),
            )
        if not is_held_out.any():
            raise InputError(
                f"{len(train)} training rows are too few to hold out {validation_fraction:g} of them. "
                "Raise validation_fraction, or set it to 0."
            )
        return train[~is_held_out], train[is_held_out], test

    def build_split(self, fold: int, validation_fraction: float, input_transform: str = "none") -> Split:
        """Fit the encoders on the training rows of `fold`, and encode each partition."""
        train, validation, test = self.get_row_indices(fold, validation_fraction)
        inputs, targets = self._fit_encoders(train)
        info = self._compute_info(inputs, targets, len(train))
        raw_targets = np.array([get_raw_values(*pair) for pair in zip(targets, self.targets, strict=True)])

        def encode_rows(rows: Array) -> tuple[Rows, EvaluationSet]:
            columns = (replace(column, values=column.values[rows]) for column in self.inputs)
            x = encoding.encode_inputs(inputs, list(map(get_raw_values, inputs, columns, strict=True)))
            labels = raw_targets[:, rows]
            y = np.concatenate([encoder.encode(row) for encoder, row in zip(targets, labels, strict=True)])
            if isinstance(targets[0], OneHotEncoder):
                labels = labels[0]
                if info.output_count == 1:
                    y = (labels == 1)[None].astype(float)
            return Rows(x, y), EvaluationSet(x, labels)

        train_rows, train_set = encode_rows(train)
        input_columns = np.repeat(np.arange(len(inputs)), [len(encoder.units) for encoder in inputs])
        if input_transform != "none":
            raw_columns = {
                int(np.searchsorted(input_columns, index)): self.inputs[index].values[train]
                for index, encoder in enumerate(inputs)
                if isinstance(encoder, NumericScaler) and encoder.has_value_unit
            }
            transforms = select_transforms(raw_columns, train_rows.inputs[:-1], train_rows.targets)
            for unit, transform in transforms.items():
                index = input_columns[unit]
                inputs[index] = fit_encoder(self.inputs[index], train, self.scale, transform)
            if transforms:
                del raw_columns, train_rows, train_set  # the copies are as large as the table
                train_rows, train_set = encode_rows(train)
        scales = [encoder.scale for encoder in targets if isinstance(encoder, NumericScaler)]
        problem = Problem(
            info,
            train_rows,
            encode_rows(validation)[0] if len(validation) else None,
            input_columns,
            None if self.groups is None else self.groups[train],
            None if self.times is None else self.times[train],
            target_scales=np.array(scales) if scales else None,
            has_test_rows=len(test) > 0,
            encoders=inputs,
        )
        test_set = encode_rows(test)[1] if len(test) else None
        return Split(problem, train_set, test_set, inputs, targets, self.positions, self.schema)

    def _fit_encoders(self, rows: Array) -> tuple[list[ColumnEncoder], list[ColumnEncoder]]:
        inputs = [fit_encoder(column, rows, self.scale) for column in self.inputs]
        return inputs, [fit_encoder(column, rows, "target") for column in self.targets]

    def _compute_info(
        self, inputs: list[ColumnEncoder], targets: list[ColumnEncoder], row_count: int
    ) -> DatasetInfo:
        input_count, output_count = (sum(len(e.units) for e in encoders) for encoders in (inputs, targets))
        if input_count * len(self.split_assignments) > limits.MAX_ENCODED_VALUE_COUNT:
            raise InputError(
                f"{len(self.split_assignments):,} rows of {input_count:,} inputs are past the limit of "
                f"{limits.MAX_ENCODED_VALUE_COUNT:,} values. Use fewer rows, or ignore the columns with "
                "many categories."
            )
        if not self.regression and output_count <= 2 and not self.output_per_class:
            output_count = 1
        return DatasetInfo(input_count, output_count, row_count, self.regression, self.generated, len(inputs))
