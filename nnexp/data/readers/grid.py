"""Turns a grid of cells, as people lay them out in a text file or a workbook, into a sheet."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, zip_longest

from nnexp.data.readers.header import HeaderFinder, LayoutHints
from nnexp.data.readers.raw_columns import Cells, build_cells
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.text_normalization import is_number_like, normalize_display_text
from nnexp.errors import InputError

SAMPLE_ROW_COUNT = 200

type Grid = list[tuple[int, list[str]]]  # each row with its line number


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    header_line: int  # data rows come after this line, even without a header
    width: int


def is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))


def find_layout(file: str, grid: Grid, hints: LayoutHints) -> Layout:
    """Return the layout that the first rows of `grid` show. Titles above the table are skipped."""
    sample = list(islice(((line, row) for line, row in grid if not is_blank(row)), SAMPLE_ROW_COUNT))
    if not sample:
        raise InputError(f"{file}: the file is empty.")
    finder = HeaderFinder([row for _, row in sample], [f"{file}:{line}" for line, _ in sample], hints)
    start, has_header = finder.find_start()
    line, first_row = sample[start]
    width = Counter(len(row) for _, row in sample[start:]).most_common(1)[0][0]
    if not has_header:
        return Layout(None, line - 1 if start else 0, width)
    finder.reject_extra_header(start + 1)
    body = [row for _, row in sample[start + 1 :]]
    # R's write.table gives the row names no header cell.
    if len(first_row) > 1 and {len(row) for row in body} == {len(first_row) + 1}:
        has_row_names = len({row[0] for row in body}) == len(body) and any(row[-1].strip() for row in body)
        if has_row_names:
            return Layout(["", *first_row], line, len(first_row) + 1)
    return Layout(first_row, line, width)


def build_sheet(file: str, grid: Grid, layout: Layout, hints: LayoutHints) -> RawTable:
    """Return the rows of `grid` that `layout` marks as data, after checking their lengths."""
    width = layout.width
    body = [
        (line, row)
        for line, row in grid
        # A row of empty cells is a record. An empty line is one only in a table of one column.
        if line > layout.header_line
        and (not is_blank(row) or (hints.keeps_empty_rows and (len(row) > 1 or width == 1)))
    ]
    if not body:
        raise InputError(f"{file}: there is a header but no rows of data.")
    texts = list(islice(zip_longest(*(row for _, row in body), fillvalue=""), width))
    texts += [("",) * len(body)] * (width - len(texts))
    columns = list(map(build_cells, texts))
    last_index = max(_find_used_columns(layout, columns))
    for line, row in [(layout.header_line, layout.header or []), *body]:
        if len(row) != width and not is_blank(row) and (len(row) <= last_index or not is_blank(row[width:])):
            raise InputError(
                f"{file}:{line}: this row has {len(row)} cells where the others have {width}. "
                "Complete or remove it, and put quotes around text that contains the separator."
            )
    lines = [line for line, _ in body]
    return build_named_sheet(file, layout, columns, lambda row: f"{file}:{lines[row]}")


def build_named_sheet(
    file: str, layout: Layout, columns: list[Cells], locate_row: Callable[[int], str]
) -> RawTable:
    """Return a sheet of the `columns` that have a name or a value."""
    header = [normalize_display_text(cell) for cell in layout.header or ()] + [""] * layout.width
    used = _find_used_columns(layout, columns)
    names = [header[index] or f"column{number}" for number, index in enumerate(used, 1)]
    reject_duplicate_names(f"{file}:{layout.header_line}", names)
    sheet = RawTable(
        file,
        names,
        [columns[index] for index in used],
        locate_row,
        has_header=layout.header is not None,
        has_unnamed_first_column=layout.header is not None and not header[used[0]],
    )
    if layout.header and len(used) > 1:
        _reject_repeated_header(sheet, [(layout.header + header)[index] for index in used])
    return sheet


def reject_duplicate_names(location: str, names: list[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{location}: {count} columns are called '{name}'. Give each its own name, in one header row."
        )


def _find_used_columns(layout: Layout, columns: list[Cells]) -> list[int]:
    """Return the indices of `columns` without the empty, unnamed ones."""
    names = (layout.header or []) + [""] * layout.width
    return [
        index
        for index, cells in enumerate(columns)
        if names[index].strip() or not is_blank(cells.get_texts(0, 10)) or not is_blank(cells.dictionary[0])
    ]


def _reject_repeated_header(sheet: RawTable, header: list[str]) -> None:
    """Refuse a copy of `header` among the rows, which concatenating files leaves."""
    if all(is_number_like(name) and len(name) < 3 for name in header if name):
        return  # 0,1,2 can be data too
    rows = set(sheet.columns[-1].find_rows(header[-1]).tolist())
    for cells, name in zip(sheet.columns, header, strict=True):
        rows = rows and rows.intersection(cells.find_rows(name).tolist())
    # In a column whose name is also one of its levels, such as y, the name is frequent.
    if rows and any(
        len(c.find_rows(name)) == len(rows) for c, name in zip(sheet.columns, header, strict=True)
    ):
        raise InputError(f"{sheet.locate_row(min(rows))}: this row repeats the header. Remove it.")
