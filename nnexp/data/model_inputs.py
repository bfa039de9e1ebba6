"""Reads new rows for a model, under the schema of its training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from nnexp.data.inference.categories import LevelMatch, match_levels
from nnexp.data.inference.dates import parse_dates
from nnexp.data.inference.numbers import DecimalConvention, detect_decimal_convention, parse_numbers
from nnexp.data.readers import read_table
from nnexp.data.readers.frame import Table, read_frame
from nnexp.data.readers.header import HeaderHints
from nnexp.data.readers.raw_columns import RawNumberColumn
from nnexp.data.readers.raw_table import RawTable, reject_totals_row
from nnexp.data.schema import ColumnSchema, Schema
from nnexp.data.spec import ReadOptions
from nnexp.errors import InputError, format_list
from nnexp.network import Array


@dataclass(frozen=True)
class RecordLayout:
    required: Sequence[str]  # the columns that the network uses
    known: Sequence[str]  # all inputs and targets of the training data
    targets: Sequence[str]
    positions: Sequence[str] | None  # all columns in order, if the training data had no header


class Records:
    """The rows of `table`, one for each record. `decimal` is the option of that name."""

    def __init__(self, table: RawTable, schema: Schema, decimal: str | None) -> None:
        self._table, self._schema, self._decimal = table, schema, decimal

    @property
    def row_count(self) -> int:
        return self._table.row_count

    def read_numbers(self, name: str) -> Array:
        """Return the values (row_count,), NaN where missing. A date is its days since 1970-01-01 UTC."""
        schema, name = self._schema.columns.get(name, ColumnSchema("number")), self._find_column(name)
        raw, reject = self._table.get_column(name), partial(self._table.build_value_error, name)
        if schema.type == "date":
            remedy = "Write it as YYYY-MM-DD."
            return parse_dates(raw, schema.day_first, schema.missing_values, reject, remedy)[0]
        convention = DecimalConvention() if isinstance(raw, RawNumberColumn) else self._get_convention(schema)
        return parse_numbers(raw, convention, schema.missing_values, reject, "Correct or empty the field.")[0]

    def read_levels(self, name: str, spellings: dict[str, int]) -> LevelMatch:
        raw = self._table.get_column(self._find_column(name))
        return match_levels(raw, spellings, self._schema.columns.get(name))

    def read_texts(self, name: str) -> list[str]:
        """Return the fields of column `name`, which may also be a number from 1, as they are written."""
        return list(map(str, self._table.get_column(self._table.find_column(name)).get_texts()))

    def _find_column(self, name: str) -> str:
        return self._table.find_column(name, by_number=False)

    @cached_property
    def _detected_convention(self) -> DecimalConvention:
        return detect_decimal_convention(list(self._table.columns.values()), self._table.separator)

    def _get_convention(self, schema: ColumnSchema) -> DecimalConvention:
        if self._decimal:
            return DecimalConvention(self._decimal, is_declared=True)
        if schema.decimal is None:
            return self._detected_convention
        if self._detected_convention.mark in (None, schema.decimal):
            return DecimalConvention(schema.decimal, is_declared=True)
        if schema.decimal == ".":
            return self._detected_convention
        return DecimalConvention(is_comma_plausible=True)  # this file has points, but 1.500 meant 1500


def read_records(
    source: Path | Table, schema: Schema, layout: RecordLayout, options: ReadOptions | None = None
) -> Records:
    """Read `source`, a file, a DataFrame or an array, and check that it has the required columns."""
    options = options or ReadOptions()
    if isinstance(source, Path):
        is_positional = layout.positions is not None
        names = [name for name in layout.known if not (is_positional and name.isdecimal())]
        table = read_table(source, options, HeaderHints(options.header, names, is_positional, True))
    else:
        is_frame = hasattr(source, "columns")
        table = read_frame("the DataFrame" if is_frame else "the array", source)
        if layout.positions is None and not is_frame:
            table = replace(table, has_header={*layout.known} - {*layout.targets} == {*table.columns})
        elif layout.positions is None and not {*layout.required} <= {*table.columns}:
            table = read_frame(table.file, source, with_index=True)
    table = _align_columns(table, layout)
    if isinstance(source, Path):
        reject_totals_row(table, [name for name, each in schema.columns.items() if each.type == "category"])
    _check_required_columns(table, layout.required)
    return Records(table, schema, options.decimal)


def _check_required_columns(table: RawTable, names: Sequence[str]) -> None:
    errors = {}
    for name in names:
        try:
            table.find_column(name, by_number=False)
        except InputError as error:
            errors[name] = error
    if len(errors) > 1:
        raise InputError(
            f"{table.file} lacks {len(errors):,} columns that the network needs: {format_list(errors, 30)}. "
            f"Add or rename them. It has: {format_list(table.columns, 30)}."
        )
    if errors:
        raise InputError(f"the network needs a column that is missing: {errors.popitem()[1]}")


def _align_columns(table: RawTable, layout: RecordLayout) -> RawTable:
    """Without a header, the columns are those of the training data, with or without its targets."""
    if layout.positions is None:
        if not table.has_header and layout.required:
            raise InputError(
                f"{table.file} has no header. Add a row that names its columns; "
                f"the network needs: {format_list(layout.required)}."
            )
        return table
    names, inputs = list(table.columns), [name for name in layout.positions if name not in layout.targets]
    positional = next((list(n) for n in (layout.positions, inputs) if len(n) == len(names)), None)
    if table.has_header and set(layout.required) <= set(names):
        is_shifted = positional and any(positional[names.index(name)] != name for name in layout.required)
        if is_shifted and not set(inputs) <= set(names):
            raise InputError(
                f"{table.file} has the columns {format_list(names)}, which match the model's "
                f"differently by name and by position. Name them {format_list(inputs)}."
            )
        return table
    if positional is not None:
        renamed = dict(zip(names, positional, strict=True))
        errors = {renamed[name]: error for name, error in table.column_errors.items()}
        columns = {renamed[name]: raw for name, raw in table.columns.items()}
        return replace(table, columns=columns, column_errors=errors, has_header=True)
    raise InputError(
        f"{table.file} has {len(names)} columns. The training data had no header, so give the same "
        f"{len(layout.positions)} in the same order, with or without the target."
    )
