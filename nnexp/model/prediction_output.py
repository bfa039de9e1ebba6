"""The output columns of `predict`, and their encoding as CSV, xlsx or Parquet."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nnexp.csv_output import iterate_csv_chunks, to_csv_value
from nnexp.errors import InputError
from nnexp.model.model import Model
from nnexp.network import Array

BLOCK_ROW_COUNT = 10_000
MAX_XLSX_ROW_COUNT, MAX_XLSX_COLUMN_COUNT, MAX_XLSX_TEXT_LENGTH = 1_048_575, 16_384, 32_767
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".ods", ".gz", ".arff")  # readable, but not CSV


def compute_prediction_columns(model: Model, raw: Array, coverage: float | None = None) -> dict[str, Array]:
    """Return the columns by name, with intervals of `coverage`. Class names have the dtype object."""
    if model.classes:
        outputs = model.compute_outputs(raw)
        names = [f"probability_{name}" for name in model.classes]
        columns = {"prediction": np.array(model.classes, object)[model.select_classes(outputs)]}
        return columns | dict(zip(names, model.compute_probabilities(outputs), strict=True))
    values = model.predict_values(raw)
    limits = () if coverage is None else model.compute_intervals(values, coverage)
    names = [f"prediction_{target.name}" for target in model.targets] if len(values) > 1 else ["prediction"]
    return {
        name + suffix: array[index]
        for index, name in enumerate(names)
        for suffix, array in zip(("", "_lower", "_upper"), (values, *limits), strict=False)
    }


def validate_output_suffix(path: Path | None) -> None:
    if path is not None and path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"-o {path}: cannot write {path.suffix}. Use .csv, .xlsx or .parquet.")


def encode_columns(columns: Mapping[str, Array], path: Path | None) -> Iterable[str | bytes]:
    """Return the chunks of the file `path`. `columns` are float64, or text with the dtype object."""
    match path and path.suffix.lower():
        case ".xlsx":
            return [_encode_xlsx(columns)]
        case ".parquet":
            return [_encode_parquet(columns)]
    return iterate_csv_chunks(
        list(columns), (tuple(map(to_csv_value, row)) for row in _iterate_rows(columns))
    )


def _iterate_rows(columns: Mapping[str, Array]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(next(iter(columns.values()))), BLOCK_ROW_COUNT):
        blocks = (values[start : start + BLOCK_ROW_COUNT].tolist() for values in columns.values())
        yield from zip(*blocks, strict=True)


def _encode_parquet(columns: Mapping[str, Array]) -> bytes:
    import pyarrow.parquet

    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(dict(columns)), buffer)
    return buffer.getvalue()


def _encode_xlsx(columns: Mapping[str, Array]) -> bytes:
    from xlsxwriter import Workbook

    row_count = len(next(iter(columns.values())))
    if row_count > MAX_XLSX_ROW_COUNT or len(columns) > MAX_XLSX_COLUMN_COUNT:
        raise InputError(
            f"{row_count:,} rows of {len(columns):,} columns exceed an xlsx sheet's {MAX_XLSX_ROW_COUNT:,} "
            f"rows or {MAX_XLSX_COLUMN_COUNT:,} columns. Write .csv or .parquet."
        )
    buffer = io.BytesIO()
    with Workbook(buffer, {"constant_memory": True, "nan_inf_to_errors": True}) as workbook:
        sheet = workbook.add_worksheet("predictions")
        for row_index, row in enumerate(chain([tuple(columns)], _iterate_rows(columns))):
            for column_index, value in enumerate(row):
                if not isinstance(value, str):
                    sheet.write_number(row_index, column_index, value)
                elif len(value) > MAX_XLSX_TEXT_LENGTH:
                    raise InputError(
                        f"'{value[:30]}…' exceeds an xlsx cell's {MAX_XLSX_TEXT_LENGTH:,} characters. "
                        "Write .csv or .parquet."
                    )
                elif value.startswith("<r>") and value.endswith("</r>"):
                    # write_string would insert such text as rich-text XML.
                    sheet.write_rich_string(row_index, column_index, value[0], value[1], value[2:])
                else:
                    sheet.write_string(row_index, column_index, value)
    return buffer.getvalue()
