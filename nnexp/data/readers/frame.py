"""Reads a DataFrame, an array or a Parquet file, whose columns are already typed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nnexp.data.readers.grid import reject_duplicate_names
from nnexp.data.readers.raw_columns import RawColumn, RawNumberColumn, RawTextColumn, format_typed_value
from nnexp.data.readers.raw_table import RawTable, check_table_size
from nnexp.data.schema import EXACT_LEVELS, ColumnSchema
from nnexp.errors import InputError

type Table = Any  # a pandas.DataFrame, or a two-dimensional array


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
    return read_frame(str(path), promote_named_index(frame))


def convert_to_pandas(table: Table) -> Table:
    """Return a polars DataFrame or an Arrow table as a pandas DataFrame, and any other `table` as it is."""
    return table.to_pandas() if hasattr(table, "to_pandas") else table


def promote_named_index(table: Table) -> Table:
    """Return `table` with the named levels of its index as columns, so that options can refer to them."""
    if not hasattr(table, "columns"):
        return table
    names = [name for name in table.index.names if name is not None and name not in table.columns]
    return table.reset_index(names) if names else table


def read_frame(label: str, table: Table, names: Sequence[str] | None = None) -> RawTable:
    """Return `table` as a RawTable. `names` default to its column labels, or to x0, x1, ... for an array."""
    table = convert_to_pandas(table) if hasattr(table, "columns") else np.asarray(table)
    if len(table.shape) != 2 or 0 in table.shape:
        raise InputError(f"{label}: expected a table with rows and columns, but its shape is {table.shape}.")
    if isinstance(table, np.ndarray):
        labels, columns = [f"x{index}" for index in range(table.shape[1])], list(table.T)
    else:
        labels, columns = list(map(str, table.columns)), [series for _, series in table.items()]
    names = list(names or labels)
    reject_duplicate_names(label, names)
    converted = [_convert_column(label, name, column) for name, column in zip(names, columns, strict=True)]
    return RawTable(
        label,
        names,
        [raw for raw, _ in converted],
        lambda row: f"{label}, row {row + 1}",
        declared={name: schema for name, (_, schema) in zip(names, converted, strict=True) if schema},
    )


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
    raw = RawTextColumn(np.array([*texts, ""], object)[codes].tolist())
    if isinstance(series.dtype, pd.CategoricalDtype):
        return raw, EXACT_LEVELS
    return raw, ColumnSchema("date") if series.dtype.kind == "M" else None
