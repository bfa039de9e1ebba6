"""Reads the table of a spreadsheet workbook."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from nnexp.data.readers.grid import build_table, find_table_start, is_blank
from nnexp.data.readers.header import HeaderHints
from nnexp.data.readers.raw_columns import RawNumberColumn, build_raw_column, format_typed_value
from nnexp.data.readers.raw_table import RawTable, check_table_size
from nnexp.errors import InputError, format_list, format_suggestion

_FORMULA_PLACEHOLDER = "\0=formula"
# A formula whose stored value is an empty string has t="str".
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c (?![^>]*t="str")[^>]*?\br="([A-Z]+)(\d+)"[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)

type MergedRange = tuple[tuple[int, int], tuple[int, int]]  # its first and last (row, column)


def read_workbook(file: str, content: bytes, sheet_name: str | None, hints: HeaderHints) -> RawTable:
    try:
        sheet_name, rows, merged_ranges = _read_rows(file, content, sheet_name)
    except CalamineError as error:
        raise InputError(
            f"{file}: not a readable workbook ({error}). Save it again as .xlsx or CSV."
        ) from None
    for row_index, column_index in _find_formulas_without_value(content, sheet_name):
        _write_cell(rows, row_index, column_index, _FORMULA_PLACEHOLDER)
    # A merged title must stay sparse, so merged cells are filled sideways only below the header.
    for (top, left), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    grid = list(enumerate(rows, 1))
    start = find_table_start(file, grid, hints)
    for (top, left), (bottom, right) in merged_ranges:
        if top >= start.header_line and left < start.width and right - left + 1 < start.width:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [row[left]] * len(row[left : right + 1])
    body = [(n, row) for n, row in grid[start.header_line :] if hints.keeps_empty_rows or not is_blank(row)]
    if not body:
        raise InputError(f"{file}: there is a header but no rows of data.")
    lines, records = zip(*body, strict=True)
    table = build_table(file, start, list(map(build_raw_column, zip(*records, strict=True))), np.array(lines))
    errors = {
        name: f"{table.locate_row(indices[0])}: column '{name}' holds formulas without stored "
        "values. Open the workbook in a spreadsheet program and save it, or leave the column out."
        for name, raw in table.columns.items()
        if not isinstance(raw, RawNumberColumn) and len(indices := raw.find_rows(_FORMULA_PLACEHOLDER))
    }
    return replace(table, column_errors=errors)


def _read_rows(file: str, content: bytes, name: str | None) -> tuple[str, list[list[str]], list[MergedRange]]:
    """Return the name, rows and merged ranges of sheet `name`, or of the only visible table."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    if name is not None and name not in book.sheet_names:
        raise InputError(f"{file} has no sheet '{name}'. {format_suggestion(name, book.sheet_names)}")
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    is_ods = bool(_read_archive_member(content, "content.xml"))  # Calamine cannot list its merged cells
    titles = [name] if name else visible
    sheets = {title: book.get_sheet_by_name(title, load_merged_cells=not is_ods) for title in titles}
    sizes = {title: sheet.height * sheet.width for title, sheet in sheets.items()}
    # Beside the data there may be notes, which are far smaller. Two real tables need a choice.
    tables = [title for title in sheets if sizes[title] and 10 * sizes[title] >= max(sizes.values())]
    if len(tables) > 1:
        raise InputError(
            f"{file} has several tables: {format_list(tables)}. Choose one with the sheet option."
        )
    if not tables:
        raise InputError(f"{file}: the file is empty, apart from any hidden sheets.")
    sheet = sheets[tables[0]]
    check_table_size(file, sheet.total_height, sheet.total_width)
    rows = [list(map(format_typed_value, row)) for row in sheet.to_python(skip_empty_area=False)]
    merged_ranges = list(_find_ods_merged_ranges(content, tables[0])) if is_ods else sheet.merged_cell_ranges
    return tables[0], rows, merged_ranges


def _write_cell(rows: list[list[str]], row: int, column: int, text: str) -> None:
    if column >= len(rows[0]):
        for cells in rows:
            cells += [""] * (column + 1 - len(cells))
    rows += [[""] * len(rows[0]) for _ in range(row + 1 - len(rows))]
    rows[row][column] = text


def _read_archive_member(content: bytes, name: str) -> bytes:
    """Return the file `name` in the ZIP archive `content`. It is empty if either does not exist."""
    with suppress(BadZipFile, KeyError), ZipFile(io.BytesIO(content)) as archive:
        return archive.read(name)
    return b""


def _get_attribute(element: ElementTree.Element, name: str) -> str | None:
    """Return the attribute `name` of `element`, in whichever XML namespace."""
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), None)


def _find_formulas_without_value(content: bytes, sheet_name: str) -> Iterator[tuple[int, int]]:
    """Yield the (row, column) of each such cell of an .xlsx file. Calamine reads them as empty."""
    if not (workbook := _read_archive_member(content, "xl/workbook.xml")):
        return
    sheets = ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
    relation_id = next(_get_attribute(sheet, "id") for sheet in sheets if sheet.get("name") == sheet_name)
    relations = ElementTree.fromstring(_read_archive_member(content, "xl/_rels/workbook.xml.rels"))
    target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
    xml = _read_archive_member(content, "xl/" + target.removeprefix("/").removeprefix("xl/"))
    for letters, number in _FORMULA_WITHOUT_VALUE.findall(xml) if b"<f" in xml else ():
        yield int(number) - 1, reduce(lambda total, letter: 26 * total + letter - ord("@"), letters, 0) - 1


def _find_ods_merged_ranges(content: bytes, sheet_name: str) -> Iterator[MergedRange]:
    xml = _read_archive_member(content, "content.xml")
    if b"-spanned=" not in xml:
        return
    tables = ElementTree.fromstring(xml).iterfind(".//{*}table")
    table = next(table for table in tables if _get_attribute(table, "name") == sheet_name)
    row_index = 0
    for row in table.iterfind(".//{*}table-row"):
        column_index = 0
        for cell in row:
            height, width, repeat_count = (
                int(_get_attribute(cell, f"number-{name}") or 1)
                for name in ("rows-spanned", "columns-spanned", "columns-repeated")
            )
            if height * width > 1:
                yield (row_index, column_index), (row_index + height - 1, column_index + width - 1)
            column_index += repeat_count
        row_index += int(_get_attribute(row, "number-rows-repeated") or 1)
