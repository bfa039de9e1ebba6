"""Turns a grid of fields, as people lay them out in a text file or a workbook, into a table."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

from nnexp.data.readers.header import HeaderFinder, HeaderHints
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.text_normalization import is_number_like, normalize_display_text
from nnexp.errors import InputError
from nnexp.network import Array

SAMPLE_ROW_COUNT = 200

type Grid = list[tuple[int, list[str]]]  # each row with its line number


@dataclass(frozen=True)
class TableStart:
    header: list[str] | None
    header_line: int  # data rows come after this line, even without a header
    width: int


def is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))


def find_table_start(file: str, grid: Grid, hints: HeaderHints) -> TableStart:
    """Return where the table starts in `grid`. Titles above the table are skipped."""
    sample = list(islice(((line, row) for line, row in grid if not is_blank(row)), SAMPLE_ROW_COUNT))
    if not sample:
        raise InputError(f"{file}: the file is empty.")
    finder = HeaderFinder([row for _, row in sample], [f"{file}:{line}" for line, _ in sample], hints)
    start, has_header = finder.find_start()
    line, first_row = sample[start]
    width = Counter(len(row) for _, row in sample[start:]).most_common(1)[0][0]
    if not has_header:
        return TableStart(None, line - 1 if start else 0, width)
    finder.reject_extra_header(start + 1)
    body = [row for _, row in sample[start + 1 :]]
    # R's write.table gives the row names no header field.
    if len(first_row) > 1 and {len(row) for row in body} == {len(first_row) + 1}:
        has_row_names = len({row[0] for row in body}) == len(body) and any(row[-1].strip() for row in body)
        if has_row_names:
            return TableStart(["", *first_row], line, len(first_row) + 1)
    return TableStart(first_row, line, width)


def build_table(file: str, start: TableStart, columns: list[RawColumn], lines: Array) -> RawTable:
    """Return a table of the `columns` that have a name or a value. `lines` are those of their rows."""
    header = [normalize_display_text(field) for field in start.header or ()] + [""] * start.width
    used = find_used_columns(start, columns)
    names = [header[index] or f"column{number}" for number, index in enumerate(used, 1)]
    reject_duplicate_names(f"{file}:{start.header_line}", names)
    table = RawTable(
        file,
        {name: columns[index] for name, index in zip(names, used, strict=True)},
        lambda row: f"{file}:{lines[row]}",
        has_header=start.header is not None,
        unnamed_first_column=names[0] if start.header and not header[used[0]] else None,
    )
    if start.header and len(used) > 1:
        _reject_repeated_header(table, [(start.header + header)[index] for index in used])
    return table


def reject_duplicate_names(location: str, names: list[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{location}: {count} columns are called '{name}'. Give each its own name, in one header row."
        )


def find_used_columns(start: TableStart, columns: list[RawColumn]) -> list[int]:
    """Return the indices of `columns` without the empty, unnamed ones."""
    names = (start.header or []) + [""] * start.width
    return [
        index
        for index, raw in enumerate(columns)
        if names[index].strip() or not is_blank(raw.get_texts(0, 10)) or not is_blank(raw.dictionary[0])
    ]


def _reject_repeated_header(table: RawTable, header: list[str]) -> None:
    """Refuse a copy of `header` among the rows, which concatenating files leaves."""
    if all(is_number_like(name) and len(name) < 3 for name in header if name):
        return  # 0,1,2 can be data too
    pairs = list(zip(table.columns.values(), header, strict=True))
    rows = set(pairs[-1][0].find_rows(header[-1]).tolist())
    for raw, name in pairs:
        rows = rows and rows.intersection(raw.find_rows(name).tolist())
    # In a column whose name is also one of its levels, such as y, the name is frequent.
    if rows and any(len(raw.find_rows(name)) == len(rows) for raw, name in pairs):
        raise InputError(f"{table.locate_row(min(rows))}: this row repeats the header. Remove it.")
