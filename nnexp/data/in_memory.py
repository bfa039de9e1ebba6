"""Builds a data set from a DataFrame or an array."""

import json
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nnexp.data.columns import CategoricalColumn, Column, NumericColumn
from nnexp.data.dataset import Dataset
from nnexp.data.inference.categories import check_level_count, read_categories
from nnexp.data.inference.numbers import DecimalConvention
from nnexp.data.inference.type_inference import infer_type, read_typed_column
from nnexp.data.loading import build_dataset
from nnexp.data.readers.frame import Table, read_frame
from nnexp.data.readers.raw_columns import RawNumberColumn
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.schema import EXACT_LEVELS, ColumnSchema, Schema
from nnexp.data.spec import DataSpec
from nnexp.data.splitting.partitioning import find_row_structure
from nnexp.data.splitting.splits import TRAIN
from nnexp.errors import InputError
from nnexp.network import Array


def load_frame(table: Table, spec: DataSpec) -> Dataset:
    """Return the data set of `table`, with the inference and options of a file. `spec.path` labels it."""
    raw_table = read_frame(spec.path, table, with_index=True)
    dataset = build_dataset(spec, raw_table, Path())
    source = {option: value for option, value in dataset.source.items() if option != "path"}
    return replace(dataset, source=source, content_hash=_hash_table(raw_table))


def _hash_table(table: RawTable) -> str:
    digest = sha256(json.dumps(list(table.columns)).encode())
    for raw in table.columns.values():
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
    table = read_frame("X", inputs)
    if len(targets) != table.row_count or (groups is not None and len(groups) != table.row_count):
        raise InputError(f"X has {table.row_count:,} rows, but y or groups has another length.")
    columns, schemas = [], {}
    for name, raw in table.columns.items():
        # Numbers may be held as text. No level and no number is taken for a marker of missing values.
        is_numeric = infer_type(raw, []) == "number"
        schema = ColumnSchema("number", missing_values=[]) if is_numeric else EXACT_LEVELS
        typed = read_typed_column(table, name, table.declared.get(name, schema), DecimalConvention())
        check_level_count(table.file, typed.column)
        columns.append(typed.column)
        schemas[name] = typed.schema
    target_columns = _build_targets(np.asarray(targets), task, class_names, target_names)
    group = None
    if groups is not None:
        raw = read_frame("groups", np.asarray(groups).reshape(-1, 1)).columns["x0"]
        group = read_categories("groups", raw, EXACT_LEVELS)
    structure = find_row_structure(columns, target_columns, group, None)
    return Dataset(
        "X",
        {},
        columns,
        target_columns,
        np.full(table.row_count, TRAIN),
        scale=scale,
        positions=None if hasattr(inputs, "columns") else list(table.columns),
        groups=structure.groups,
        has_hashed_groups=structure.has_hashed_groups,
        schema=Schema(schemas),
    )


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
