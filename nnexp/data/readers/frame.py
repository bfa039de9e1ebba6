"""Reads a DataFrame, an array or a Parquet file, whose columns are already typed."""

from pathlib import Path
from typing import Any

import numpy as np

from nnexp.data.readers.grid import reject_duplicate_names
from nnexp.data.readers.raw_columns import RawColumn, RawNumberColumn, format_typed_value
from nnexp.data.readers.raw_table import RawTable, check_table_size
from nnexp.data.schema import EXACT_LEVELS, ColumnSchema
from nnexp.errors import InputError

type Table = Any  # a DataFrame, or a two-dimensional array


def read_parquet(path: Path) -> RawTable:
    import pandas as pd
    import pyarrow as pa
    from pyarrow.parquet import read_metadata

    try:
        if path.is_file():
            check_table_size(str(path), (metadata := read_metadata(path)).num_rows, metadata.num_columns)
        frame = pd.read_parquet(
            path, use_threads=False, pre_buffer=False, to_pandas_kwargs={"use_threads": False}
        )
    except InputError:
        raise
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None
    return read_frame(str(path), frame, with_index=True)


def read_frame(label: str, table: Table, with_index: bool = False) -> RawTable:
    """An array's columns are called x0, x1, ... `with_index` makes the index's named levels columns too."""
    table = table.to_pandas() if hasattr(table, "to_pandas") else table  # from polars or Arrow
    table = table if hasattr(table, "columns") else np.asarray(table)
    if len(table.shape) != 2 or 0 in table.shape:
        raise InputError(f"{label}: expected a table with rows and columns, but its shape is {table.shape}.")
    if isinstance(table, np.ndarray):
        items = [(f"x{index}", column) for index, column in enumerate(table.T)]
    else:
        levels = [name for name in table.index.names if with_index and name is not None and name not in table]
        items = [(str(n), series) for n, series in (table.reset_index(levels) if levels else table).items()]
    reject_duplicate_names(label, [name for name, _ in items])
    converted = {name: _convert_column(label, name, column) for name, column in items}
    columns = {name: raw for name, (raw, _) in converted.items()}
    declared = {name: schema for name, (_, schema) in converted.items() if schema}
    return RawTable(label, columns, lambda row: f"{label}, row {row + 1}", declared=declared)


def _convert_column(label: str, name: str, column: Any) -> tuple[RawColumn, ColumnSchema | None]:
    """Return the fields of `column`, a Series or an array, and its schema if the dtype declares one."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return RawNumberColumn(np.asarray(column)), None
    import pandas as pd

    series = pd.Series(column).infer_objects()
    if series.dtype.kind in "iuf":
        return RawNumberColumn(series.to_numpy(float, na_value=np.nan)), None
    if series.dtype.kind == "m":
        return RawNumberColumn(series.dt.total_seconds().to_numpy(float, na_value=np.nan)), None
    try:
        codes, distinct = pd.factorize(series)
    except TypeError, NotImplementedError:  # lists and dicts are not hashable
        codes, distinct = pd.factorize(series.map(str, na_action="ignore"))
    if series.dtype.kind == "c":
        raise InputError(f"{label}: column '{name}' holds complex numbers. Split it into two columns.")
    texts = list(map(format_typed_value, distinct.tolist()))
    raw = RawColumn(np.array([*texts, ""], object)[codes].tolist())
    if isinstance(series.dtype, pd.CategoricalDtype):
        return raw, EXACT_LEVELS
    return raw, ColumnSchema("date") if series.dtype.kind == "M" else None
