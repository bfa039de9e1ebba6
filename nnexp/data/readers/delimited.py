"""Reads text whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from nnexp.data.readers.csv_parser import check_quotes, parse_grid, parse_rows, remove_padding
from nnexp.data.readers.grid import (
    SAMPLE_ROW_COUNT,
    Grid,
    TableStart,
    build_table,
    find_table_start,
    find_used_columns,
    is_blank,
)
from nnexp.data.readers.header import HeaderHints
from nnexp.data.readers.raw_table import RawTable, check_table_size, count_line_feeds
from nnexp.data.text_normalization import normalize_column_name
from nnexp.errors import InputError

SEPARATORS = ";\t,|"  # on a tie the earlier one wins: commas between semicolons are decimal commas
NO_SEPARATOR = "\x1f"
MAX_HEAD_BYTES = 500_000

# Excel's sep= line or a code fence, and then comments.
_PREAMBLE = re.compile(rb'(?:(?:"?sep=([\t !#-~])"?[,;\t]*|```\w*)(?=\n))?((?:\n*#(?: .*)?(?=\n))*)', re.I)
_FIRST_LINES = re.compile(rb"(?:\n*+.+){,%d}" % (2 * SAMPLE_ROW_COUNT))


def read_delimited(file: str, content: bytes, hints: HeaderHints) -> RawTable:
    """Return the table in `content`, which is UTF-8."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    preamble = _PREAMBLE.match(content)
    assert preamble is not None
    if preamble[0]:  # its lines become empty, so that the line numbers stay right
        content = b"\n" * preamble[0].count(b"\n") + content[preamble.end() :]
    separator = preamble[1].decode() if preamble[1] else _detect_separator(content, hints)
    content = remove_padding(_remove_footer(content, separator), separator)
    check_quotes(file, content, separator)
    start = _find_start(file, _parse_head(content, separator), preamble[2], separator, hints)

    check_table_size(file, count_line_feeds(content) - start.header_line, start.width)
    return replace(_read_body(file, content, separator, start, hints), separator=separator)


def _parse_head(content: bytes, separator: str) -> Grid:
    """Return the first rows of `content`."""
    stop = _FIRST_LINES.match(content).end()  # type: ignore[union-attr]
    if content.count(b"\n", 0, MAX_HEAD_BYTES) > 10:
        stop = content.rfind(b"\n", 0, MAX_HEAD_BYTES) if stop > MAX_HEAD_BYTES else stop
    grid = parse_grid(remove_padding(content[:stop], separator), separator)
    return grid[:-1] if stop < len(content) - 1 and len(grid) > 1 else grid  # it may end inside quotes


def _detect_separator(content: bytes, hints: HeaderHints) -> str:
    first_line = content[:MAX_HEAD_BYTES].lstrip().partition(b"\n")[0].decode(errors="ignore")
    names = map(normalize_column_name, hints.names)
    if hints.keeps_empty_rows and normalize_column_name(first_line.strip().strip('"')) in names:
        return NO_SEPARATOR  # a single column, whose fields may contain spaces or decimal commas
    if re.match(r'"[^"]*" +"[^"]*"( |$)', first_line):
        return " "  # R's write.table, whose fields may contain commas

    def compute_consistency(separator: str) -> float:
        if content.find(separator.encode(), 0, MAX_HEAD_BYTES) < 0:
            return 0.0
        widths = Counter(len(row) for _, row in _parse_head(content, separator) if not is_blank(row))
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        return count / widths.total() if width > 1 else 0.0

    consistencies = {separator: compute_consistency(separator) for separator in SEPARATORS}
    separator = max(consistencies, key=consistencies.__getitem__)
    return separator if consistencies[separator] else " "


def _remove_footer(content: bytes, separator: str) -> bytes:
    """Return `content` without final empty lines, and comments that have not the shape of a record."""
    tail = content[-MAX_HEAD_BYTES:]
    lines = tail.rstrip(b"\n\x1a").removesuffix(b"```").split(b"\n")
    mark = separator.encode()
    mark_count = next((line.count(mark) for line in reversed(lines) if line and line[:2] != b"# "), 0)
    while lines and lines[-1][:2] in (b"", b"# "):
        if lines[-1] and lines[-1].count(mark) == mark_count and separator != " ":
            break
        lines.pop()
    footer = tail[len(b"\n".join(lines)) :]
    return content if footer in (b"", b"\n") else content[: -len(footer)]


def _find_start(file: str, head: Grid, comments: bytes, separator: str, hints: HeaderHints) -> TableStart:
    """Return the start of the table. numpy.savetxt writes the column names into the last of `comments`."""
    if comments and hints.header is not False:
        comment = comments.rpartition(b"\n")[2]
        comment = comment if comment.startswith(b"# of ") else comment[1:].strip()
        width = next((len(row) for _, row in head if not is_blank(row)), 0)
        candidates = (_parse_head(comment, candidate)[0][1] for candidate in (separator, ",", " "))
        header = next((names for names in candidates if len(names) == width), None)
        if (
            header
            and not find_table_start(file, head, replace(hints, header=None, is_header_unlikely=True)).header
        ):
            return TableStart(header, comments.count(b"\n") + 1, width)
    return find_table_start(file, head, hints)


def _read_body(file: str, content: bytes, separator: str, start: TableStart, hints: HeaderHints) -> RawTable:
    rows = parse_rows(content, separator, start.width)
    if others := [(line, row) for line, row in rows.others if line > start.header_line]:
        rows = rows.add_rows(others)
    is_in_body = rows.lines > start.header_line
    is_record = is_in_body & rows.find_filled_rows()
    if hints.keeps_empty_rows and len(blank_rows := np.flatnonzero(is_in_body & ~is_record)):
        # A row of empty fields is a record. An empty line is one only in a table of one column.
        texts = content.split(b"\n")
        is_record[blank_rows] = [
            start.width == 1 or separator.encode() in texts[n - 1] for n in rows.lines[blank_rows]
        ]
    if not len(indices := np.flatnonzero(is_record)):
        raise InputError(f"{file}: there is a header but no rows of data.")
    indices = indices[np.argsort(rows.lines[indices])] if others else indices
    columns = rows.select_columns(indices)
    last_index = max(find_used_columns(start, columns))
    for line, row in [(start.header_line, start.header or []), *others]:
        if not is_blank(row) and (len(row) <= last_index or not is_blank(row[start.width :])):
            raise InputError(
                f"{file}:{line}: this row has {len(row)} fields where the others have {start.width}. "
                "Complete or remove it, and put quotes around text that contains the separator."
            )
    return build_table(file, start, columns, rows.lines[indices])
