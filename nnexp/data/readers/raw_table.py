"""A table as named, untyped columns."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from nnexp import limits
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.data.schema import ColumnSchema
from nnexp.data.spec import ColumnName
from nnexp.data.text_normalization import normalize_column_name, normalize_display_text, normalize_level
from nnexp.errors import InputError, format_suggestion

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|mean|average):?")


@dataclass(frozen=True)
class RawTable:
    file: str
    columns: dict[str, RawColumn]
    locate_row: Callable[[int], str]  # from a row index to "file:line"
    has_header: bool = True  # False where the names are only positions
    unnamed_first_column: str | None = None  # the name that it was given
    separator: str | None = None
    column_errors: dict[str, str] = field(default_factory=dict)  # raised only if the column is used
    # What the file itself declares:
    declared: dict[str, ColumnSchema] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)  # never inputs
    default_target: list[str] = field(default_factory=list)
    split: str | None = None

    @property
    def row_count(self) -> int:
        return len(next(iter(self.columns.values())))

    def get_column(self, name: str) -> RawColumn:
        if name in self.column_errors:
            raise InputError(self.column_errors[name])
        return self.columns[name]

    def find_column(self, column: ColumnName, *, by_number: bool = True) -> str:
        """Return the exact name of `column`, which is a name or, failing that, a number from 1."""
        if (text := str(column)) in self.columns:
            return text
        *keys, key = (normalize_column_name(name.removeprefix("#") or name) for name in (*self.columns, text))
        if keys.count(key) == 1:
            return list(self.columns)[keys.index(key)]
        if by_number and text.isdecimal() and 1 <= int(text) <= len(self.columns):
            return list(self.columns)[int(text) - 1]
        if by_number and (not self.has_header or text.isdecimal()):
            remedy = f"Give a number from 1 to {len(self.columns)}."
            if not self.has_header:
                remedy += " The first row was read as data; if it is the header, set header: true (--header)."
        else:
            remedy = format_suggestion(text, self.columns)
        raise InputError(f"{self.file} has no column '{text}'. {remedy}")

    def build_value_error(self, name: str, text: str, problem: str) -> InputError:
        """Return an error about the first field of column `name` that holds `text`."""
        location = self.locate_row(int(self.columns[name].find_rows(text)[0]))
        field = f"'{display_text}'" if (display_text := normalize_display_text(text)) else "an empty field"
        return InputError(f"{location}: {field} in column '{name}' {problem}")


def count_line_feeds(content: bytes) -> int:
    """Several times faster than `bytes.count`."""
    blocks = np.array_split(np.frombuffer(content, np.uint8), 1 + len(content) // 2**18)
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def check_table_size(file: str, row_count: int, column_count: int) -> None:
    """Refuse a table that is past the limits. A reader calls this before it builds the columns."""
    if row_count > limits.MAX_DATA_ROW_COUNT or row_count * column_count > limits.MAX_ENCODED_VALUE_COUNT:
        raise InputError(
            f"{file} has {row_count:,} rows and {row_count * column_count:,} values or more, past the "
            f"limit of {limits.MAX_DATA_ROW_COUNT:,} rows or {limits.MAX_ENCODED_VALUE_COUNT:,} values. "
            "Use a sample."
        )


def reject_totals_row(table: RawTable, category_names: Collection[str] = ()) -> None:
    """Refuse a last row of totals. In the columns `category_names`, a word such as "average" is a level."""
    last_row = table.row_count - 1
    excluded = set(map(normalize_column_name, category_names))
    for name, raw in list(table.columns.items())[:2]:
        if last_row < 1 or normalize_column_name(name) in excluded:
            continue
        (text,) = raw.get_texts(last_row)
        if _TOTAL.fullmatch(normalize_level(text)) and len(raw.find_rows(text)) == 1:
            problem = f"'{normalize_display_text(text)}' marks a row of totals, not of data. Remove it."
            raise InputError(f"{table.locate_row(last_row)}: {problem}")


def concatenate_tables(first: RawTable, second: RawTable) -> tuple[RawTable, dict[str, InputError]]:
    """Return the rows of both, and an error for each column that `second` lacks, which is empty there."""
    is_positional = not second.has_header and len(second.columns) == len(first.columns)
    columns, absences = {}, {}
    for number, (name, raw) in enumerate(first.columns.items(), 1):
        try:
            other_name = f"column{number}" if is_positional else second.find_column(name, by_number=False)
            other = second.get_column(other_name)
        except InputError as error:
            other, absences[name] = RawColumn([""] * second.row_count), error
        columns[name] = raw.concatenate(other)

    def locate_row(row: int) -> str:
        return first.locate_row(row) if row < first.row_count else second.locate_row(row - first.row_count)

    return replace(first, columns=columns, locate_row=locate_row), absences
