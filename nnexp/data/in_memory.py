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
from nnexp.data.dataset import TRAIN, Dataset
from nnexp.data.inference.type_inference import read_typed_column
from nnexp.data.loading import build_dataset
from nnexp.data.number_parsing import DecimalConvention
from nnexp.data.readers.frame import Table, convert_to_pandas, promote_named_index, read_frame
from nnexp.data.readers.raw_columns import Cells, NumberCells, build_cells
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.schema import EXACT_LEVELS, ColumnSchema, Schema
from nnexp.data.spec import DataSpec
from nnexp.data.splitting.partitioning import find_row_structure
from nnexp.errors import InputError
from nnexp.network import Array


def load_frame(table: Table, spec: DataSpec) -> Dataset:
    """Return the data set of `table`, with the inference and options of a file. `spec.path` labels it."""
    sheet = read_frame(spec.path, promote_named_index(convert_to_pandas(table)))
    dataset = build_dataset(spec, sheet, Path())
    source = {option: value for option, value in dataset.source.items() if option != "path"}
    return replace(dataset, source=source, content_hash=_hash_sheet(sheet))


def _hash_sheet(sheet: RawTable) -> str:
    digest = sha256(json.dumps(sheet.names).encode())
    for cells in sheet.columns:
        if isinstance(cells, NumberCells):
            digest.update(np.ascontiguousarray(cells.parse_floats("."), "<f8"))
        else:
            texts, codes = cells.dictionary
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
    """Return a data set that trains on every row and column of `inputs`, typed only by their dtypes.

    `targets` are class indices (row_count,), or values (row_count,) or (row_count, target_count).
    `groups` (row_count,) are equal for rows that a method's internal validation must keep together.
    """
    sheet = read_frame("X", inputs)
    if len(targets) != sheet.row_count or (groups is not None and len(groups) != sheet.row_count):
        raise InputError(f"X has {sheet.row_count:,} rows, but y or groups has another length.")
    typed_columns = [
        read_typed_column(sheet, index, _get_schema(sheet.declared.get(name), cells), DecimalConvention())
        for index, (name, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True))
    ]
    columns = [typed.column for typed in typed_columns]
    for column in columns:
        check_level_count(sheet.file, column)
    target_columns = _build_targets(np.asarray(targets), task, class_names, target_names)
    group = None
    if groups is not None:
        cells = read_frame("groups", np.asarray(groups).reshape(-1, 1)).columns[0]
        group = read_categories("groups", cells, EXACT_LEVELS)
    structure = find_row_structure(columns, target_columns, group, None)
    return Dataset(
        "X",
        {},
        columns,
        target_columns,
        np.full(sheet.row_count, TRAIN),
        scale=scale,
        positions=None if hasattr(inputs, "columns") else sheet.names,
        groups=structure.groups,
        has_hashed_groups=structure.has_hashed_groups,
        schema=Schema({typed.column.name: typed.schema for typed in typed_columns}),
    )


def _get_schema(declared: ColumnSchema | None, cells: Cells) -> ColumnSchema:
    if declared:
        return declared
    is_numeric = isinstance(cells, NumberCells) or isinstance(build_cells(cells.dictionary[0]), NumberCells)
    return ColumnSchema("number", missing_values=[]) if is_numeric else EXACT_LEVELS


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
