"""Reads text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from nnexp.data.readers.grid import SAMPLE_ROW_COUNT, Grid, Layout, build_sheet, find_layout, is_blank
from nnexp.data.readers.header import LayoutHints
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.text_normalization import normalize_column_name
from nnexp.errors import InputError

SEPARATORS = ";\t,|"  # on a tie the earlier one wins: commas between semicolons are decimal commas
NO_SEPARATOR = "\x1f"

_PREAMBLE = re.compile(
    r'\A(?:"?sep=(.)"?[,;\t]*|```\w*)(?=[\r\n])', re.IGNORECASE
)  # Excel's, or a code fence
_LEADING_COMMENTS = re.compile(r"(?:[\r\n]*#(?: [^\r\n]*)?(?=[\r\n]))+")


@dataclass(frozen=True)
class ParsedText:
    separator: str
    grid: Grid
    layout: Layout


def read_delimited(file: str, text: str, hints: LayoutHints) -> RawTable:
    parsed = parse_text(file, text, hints)
    return replace(build_sheet(file, parsed.grid, parsed.layout, hints), separator=parsed.separator)


def parse_text(file: str, text: str, hints: LayoutHints, max_row_count: int | None = None) -> ParsedText:
    """Split the first `max_row_count` rows of `text` into cells, and find their layout."""
    # Lines that are no rows become empty, so that the line numbers stay right.
    text = text.rstrip("\r\n\x1a").removesuffix("```").rstrip("\r\n")
    declared_separator = preamble[1] if (preamble := _PREAMBLE.match(text)) else None
    text = text[preamble.end() if preamble else 0 :]
    comments = match[0] if (match := _LEADING_COMMENTS.match(text)) else ""
    text = re.sub(r"[^\r\n]", "", comments) + text[len(comments) :]
    separator = declared_separator or _detect_separator(file, text, hints)
    if separator == " ":
        text = "\n".join(line.strip().replace("\t", " ") for line in text.splitlines())
    grid = list(islice(iterate_rows(file, io.StringIO(text, newline=""), separator), max_row_count))
    grid = _remove_trailing_comments(grid, separator)
    if (
        comments
        and hints.header is not False
        and (header := _parse_comment_header(comments, separator, grid))
    ):
        layout = find_layout(file, grid, replace(hints, header=None, is_header_unlikely=True))
        if layout.header is None:
            return ParsedText(separator, grid, Layout(header, len(comments.splitlines()), len(header)))
    return ParsedText(separator, grid, find_layout(file, grid, hints))


def _remove_trailing_comments(grid: Grid, separator: str) -> Grid:
    """Return `grid` without its last rows that start with "# ", unless they have the shape of a record."""

    def is_comment(row: list[str]) -> bool:
        return not row or separator.join(row).startswith("# ")

    stop = len(grid)
    width = next((len(row) for _, row in reversed(grid) if not is_comment(row)), 0)
    while stop and is_comment(row := grid[stop - 1][1]) and (len(row) != width or separator == " "):
        stop -= 1
    return grid[:stop]


def _parse_comment_header(comments: str, separator: str, grid: Grid) -> list[str] | None:
    """Return the names in the last of `comments`, where numpy.savetxt puts them, if they fit `grid`."""
    comment = comments.splitlines()[-1]
    comment = comment if comment.startswith("# of ") else comment[1:].strip()
    width = next((len(row) for _, row in grid if not is_blank(row)), 0)
    for candidate in (separator, ",", " "):
        names = next(csv.reader([comment], delimiter=candidate, skipinitialspace=True))
        if len(names) == width:
            return names
    return None


def _detect_separator(file: str, text: str, hints: LayoutHints) -> str:
    head = text[:500_000] if text.count("\n", 0, 500_000) > 10 else text
    first_line = head.lstrip().partition("\n")[0].strip().strip('"')
    if hints.keeps_empty_rows and normalize_column_name(first_line) in map(
        normalize_column_name, hints.names
    ):
        return NO_SEPARATOR  # a single column, whose cells may contain spaces or decimal commas

    if re.match(r'\s*"[^"\n]*" +"[^"\n]*"[ \r\n]', head):
        return " "  # R's write.table, whose cells may contain commas

    def compute_consistency(separator: str) -> float:
        rows = iterate_rows(file, io.StringIO(head, newline=""), separator, is_strict=False)
        widths = Counter(islice((len(row) for _, row in rows if not is_blank(row)), SAMPLE_ROW_COUNT))
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        return count / widths.total() if width > 1 else 0.0

    consistencies = {separator: compute_consistency(separator) for separator in SEPARATORS}
    separator = max(consistencies, key=consistencies.__getitem__)
    return separator if consistencies[separator] else " "


def iterate_rows(
    file: str, stream: io.TextIOBase, separator: str, is_strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row of `stream` with the number of its first line."""
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=is_strict)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if is_strict:
            raise InputError(f"{file}:{line}: {error}. Check the quotation marks in this row.") from None
