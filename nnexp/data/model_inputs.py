"""Reads new rows for a model, under the schema of its training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from nnexp.data.categories import LevelMatch, match_levels
from nnexp.data.dates import parse_dates
from nnexp.data.number_parsing import DecimalConvention, detect_decimal_convention, parse_numbers
from nnexp.data.readers import read_sheet
from nnexp.data.readers.frame import Table, convert_to_pandas, promote_named_index, read_frame
from nnexp.data.readers.header import LayoutHints
from nnexp.data.readers.raw_columns import NumberCells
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
    """The rows of `sheet`, one for each record. `decimal` is the option of that name."""

    def __init__(self, sheet: RawTable, schema: Schema, decimal: str | None) -> None:
        self._sheet, self._schema, self._decimal = sheet, schema, decimal

    @property
    def row_count(self) -> int:
        return self._sheet.row_count

    def read_numbers(self, name: str) -> Array:
        """Return the values (row_count,), NaN where missing. A date is its days since 1970-01-01 UTC."""
        index, schema = self._find_column(name), self._schema.columns.get(name, ColumnSchema("number"))
        cells, reject = self._sheet.get_cells(index), partial(self._sheet.build_cell_error, index)
        if schema.type == "date":
            remedy = "Write it as YYYY-MM-DD."
            return parse_dates(cells, schema.day_first, schema.missing_values, reject, remedy)[0]
        convention = DecimalConvention() if isinstance(cells, NumberCells) else self._get_convention(schema)
        return parse_numbers(cells, convention, schema.missing_values, reject, "Correct or empty the cell.")[
            0
        ]

    def read_levels(self, name: str, spellings: dict[str, int]) -> LevelMatch:
        cells = self._sheet.get_cells(self._find_column(name))
        return match_levels(cells, spellings, self._schema.columns.get(name))

    def read_texts(self, name: str) -> list[str]:
        """Return the cells of column `name`, which may also be a number from 1, as they are written."""
        return list(map(str, self._sheet.get_cells(self._sheet.find_column(name)).get_texts()))

    def _find_column(self, name: str) -> int:
        return self._sheet.find_column(name, by_number=False)

    @cached_property
    def _detected_convention(self) -> DecimalConvention:
        return detect_decimal_convention(self._sheet.columns, self._sheet.separator)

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
        sheet = read_sheet(source, options, LayoutHints(options.header, names, is_positional, True))
    else:
        source = convert_to_pandas(source)
        is_frame = hasattr(source, "columns")
        sheet = read_frame("the DataFrame" if is_frame else "the array", source)
        if is_frame and not set(layout.required) <= set(sheet.names) and layout.positions is None:
            sheet = read_frame(sheet.file, promote_named_index(source))
        if (
            not is_frame
            and layout.positions is None
            and set(layout.known) - set(layout.targets) != set(sheet.names)
        ):
            sheet = replace(sheet, has_header=False)
    sheet = _align_columns(sheet, layout)
    if isinstance(source, Path):
        reject_totals_row(
            sheet, [name for name, column in schema.columns.items() if column.type == "category"]
        )
    _check_required_columns(sheet, layout.required)
    return Records(sheet, schema, options.decimal)


def _check_required_columns(sheet: RawTable, names: Sequence[str]) -> None:
    errors = {}
    for name in names:
        try:
            sheet.find_column(name, by_number=False)
        except InputError as error:
            errors[name] = error
    if len(errors) > 1:
        raise InputError(
            f"{sheet.file} lacks {len(errors):,} columns that the network needs: {format_list(errors, 30)}. "
            f"Add or rename them. It has: {format_list(sheet.names, 30)}."
        )
    if errors:
        raise InputError(f"the network needs a column that is missing: {errors.popitem()[1]}")


def _align_columns(sheet: RawTable, layout: RecordLayout) -> RawTable:
    """Without a header, the columns are those of the training data, with or without its targets."""
    if layout.positions is None:
        if not sheet.has_header and layout.required:
            raise InputError(
                f"{sheet.file} has no header. Add a row that names its columns; "
                f"the network needs: {format_list(layout.required)}."
            )
        return sheet
    inputs = [name for name in layout.positions if name not in layout.targets]
    positional = next((list(n) for n in (layout.positions, inputs) if len(n) == len(sheet.names)), None)
    if sheet.has_header and set(layout.required) <= set(sheet.names):
        is_shifted = positional is not None and any(
            positional[sheet.names.index(name)] != name for name in layout.required
        )
        if is_shifted and not set(inputs) <= set(sheet.names):
            raise InputError(
                f"{sheet.file} has the columns {format_list(sheet.names)}, which match the model's "
                f"differently by name and by position. Name them {format_list(inputs)}."
            )
        return sheet
    if positional is not None:
        return replace(sheet, names=positional, has_header=True)
    raise InputError(
        f"{sheet.file} has {len(sheet.names)} columns. The training data had no header, so give the same "
        f"{len(layout.positions)} in the same order, with or without the target."
    )
