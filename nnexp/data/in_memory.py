"""Builds a data set from a DataFrame or an array."""

import json
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nnexp.data.categories import check_level_count, read_categories
from nnexp.data.columns import CategoricalColumn, Column, NumericColumn
from nnexp.data.dataset import Dataset
from nnexp.data.inference.numbers import DecimalConvention
from nnexp.data.inference.type_inference import infer_type, read_typed_column
from nnexp.data.loading import build_dataset
from nnexp.data.readers.frame import Table, convert_to_pandas, promote_named_index, read_frame
from nnexp.data.readers.raw_columns import RawColumn, RawNumberColumn
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.schema import EXACT_LEVELS, ColumnSchema, Schema
from nnexp.data.spec import DataSpec
from nnexp.data.splitting.partitioning import find_row_structure
from nnexp.data.splitting.splits import TRAIN
from nnexp.errors import InputError
from nnexp.network import Array


def load_frame(table: Table, spec: DataSpec) -> Dataset:
    """Return the data set of `table`, with the inference and options of a file. `spec.path` labels it."""
    raw_table = read_frame(spec.path, promote_named_index(convert_to_pandas(table)))
    dataset = build_dataset(spec, raw_table, Path())
    source = {option: value for option, value in dataset.source.items() if option != "path"}
    return replace(dataset, source=source, content_hash=_hash_table(raw_table))


def _hash_table(raw_table: RawTable) -> str:
    digest = sha256(json.dumps(raw_table.names).encode())
    for raw in raw_table.columns:
        if isinstance(raw, RawNumberColumn):
            digest.update(np.ascontiguousarray(raw.parse_floats("."), "<f8"))
        else:
            texts, codes = raw.dictionary
            digest.update(json.dumps(texts).encode() + codes.astype("<i8").tobytes())
    return digest.hexdigest()[:20]


def build_training_dataset(
    inputs: Table,
    targets: Array,
    task: Literal["classification", "regression"],
    *,
    groups: Any = None,
    scale: str = "standard",
    class_names: Sequence[str] | None = None,
    target_names: Sequence[str] | None = None,
) -> Dataset:
    """Return a data set that trains on every row and column of `inputs`, as numbers or categories.

    `targets` are class indices (row_count,), or values (row_count,) or (row_count, target_count).
    `groups` (row_count,) are equal for rows that a method's internal validation must keep together.
    """
    raw_table = read_frame("X", inputs)
    if len(targets) != raw_table.row_count or (groups is not None and len(groups) != raw_table.row_count):
        raise InputError(f"X has {raw_table.row_count:,} rows, but y or groups has another length.")
    typed_columns = [
        read_typed_column(
            raw_table, index, _get_schema(raw_table.declared.get(name), raw), DecimalConvention()
        )
        for index, (name, raw) in enumerate(zip(raw_table.names, raw_table.columns, strict=True))
    ]
    columns = [typed.column for typed in typed_columns]
    for column in columns:
        check_level_count(raw_table.file, column)
    target_columns = _build_targets(np.asarray(targets), task, class_names, target_names)
    group = None
    if groups is not None:
        raw = read_frame("groups", np.asarray(groups).reshape(-1, 1)).columns[0]
        group = read_categories("groups", raw, EXACT_LEVELS)
    structure = find_row_structure(columns, target_columns, group, None)
    return Dataset(
        "X",
        {},
        columns,
        target_columns,
        np.full(raw_table.row_count, TRAIN),
        scale=scale,
        positions=None if hasattr(inputs, "columns") else raw_table.names,
        groups=structure.groups,
        has_hashed_groups=structure.has_hashed_groups,
        schema=Schema({typed.column.name: typed.schema for typed in typed_columns}),
    )


def _get_schema(declared: ColumnSchema | None, raw: RawColumn) -> ColumnSchema:
    """Numbers may be held as text. No value of a category is taken for a marker, and no number either."""
    if declared:
        return declared
    return ColumnSchema("number", missing_values=[]) if infer_type(raw, []) == "number" else EXACT_LEVELS


def _build_targets(
    values: Array, task: str, class_names: Sequence[str] | None, names: Sequence[str] | None
) -> list[Column]:
    if task == "classification":
        levels = list(class_names or map(str, range(int(values.max()) + 1)))
        spellings = {level: index for index, level in enumerate(levels)}
        return [CategoricalColumn(names[0] if names else "y", values.astype(int), levels, spellings)]
    columns = values.reshape(len(values), -1).T.astype(float)
    names = names or (["y"] if len(columns) == 1 else [f"y{index}" for index in range(len(columns))])
    return [NumericColumn(name, column) for name, column in zip(names, columns, strict=True)]
