"""Splits delimited UTF-8 text into fields with Arrow, which creates no Python object for a field."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nnexp.data.readers import arrow_strings
from nnexp.data.readers.arrow_strings import build_strings, convert_to_numpy
from nnexp.data.readers.grid import Grid
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.errors import InputError
from nnexp.network import Array

MIN_BLOCK_BYTES = 1 << 20
BLOCK_BYTES_PER_COLUMN = 1 << 14  # keeps the chunks of a wide table long

_QUOTED_FIELD = rb'"[^"]*+(?:""[^"]*+)*+"'


class RawArrowColumn(RawColumn):
    @cached_property
    def dictionary(self) -> tuple[list[str], Array]:
        encoded = pc.dictionary_encode(self._fields).combine_chunks()
        return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        return self._fields[start:stop].to_pylist()

    def has_match(self, pattern: str) -> bool:
        if "dictionary" in vars(self) and len(self.dictionary[0]) < len(self) // 20:
            return super().has_match(pattern)
        return bool(pc.any(pc.match_substring_regex(self._fields, pattern)).as_py())

    def has_decimal_point(self) -> bool:
        return arrow_strings.has_character(self._fields, ".") and super().has_decimal_point()

    def has_leading_zeros(self) -> bool:
        # Only a field of several characters that starts with 0 or a space needs the regular expression.
        for chunk in filter(len, self._fields.chunks):
            offsets = np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset)
            first_bytes = np.frombuffer(chunk.buffers()[2], np.uint8)[offsets[:-1][np.diff(offsets) > 1]]
            if ((first_bytes == ord("0")) | (first_bytes == ord(" "))).any():
                return super().has_leading_zeros()
        return False

    def find_rows(self, text: str) -> Array:
        return np.flatnonzero(convert_to_numpy(pc.is_in(self._fields, build_strings([text])), np.uint8))

    def _join_fields(self, fields: pa.ChunkedArray) -> pa.ChunkedArray:
        return pa.chunked_array(self._fields.chunks + fields.chunks)

    def _parse_floats(self, mark: str) -> Array | None:
        return arrow_strings.parse_floats(self._fields, mark)


@dataclass(frozen=True)
class ParsedRows:
    """The rows that have the expected number of fields, with their `lines`, and the `others`."""

    columns: list[pa.ChunkedArray]
    lines: Array
    others: Grid

    def add_rows(self, rows: Grid) -> ParsedRows:
        """Return these rows followed by `rows`, which are padded or cut to the same width."""
        columns = [
            pa.chunked_array(
                texts.chunks + build_strings(["".join(row[i : i + 1]) for _, row in rows]).chunks
            )
            for i, texts in enumerate(self.columns)
        ]
        return ParsedRows(columns, np.append(self.lines, [line for line, _ in rows]), [])

    def find_filled_rows(self) -> Array:
        """Return a mask of the rows that are not blank."""
        is_filled = np.zeros(len(self.lines), bool)
        for texts in self.columns:
            is_filled |= convert_to_numpy(pc.binary_length(arrow_strings.trim_spaces(texts)), np.int32) > 0
            if is_filled.all():
                break
        return is_filled

    def select_columns(self, rows: Array) -> list[RawColumn]:
        """Return the columns of the rows at the indices `rows`. A range is not copied."""
        if (np.diff(rows) == 1).all():
            return [RawArrowColumn(texts.slice(rows[0], len(rows))) for texts in self.columns]
        indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
        return [RawArrowColumn(texts.take(indices)) for texts in self.columns]


def remove_padding(content: bytes, separator: str) -> bytes:
    """Return `content` without the spaces that align columns or precede a quoted field."""
    if separator == " ":
        content = content.replace(b"\t", b" ").strip(b" ")
    if not any(map(content.__contains__, (b"  ", b"\n ", b" \n") if separator == " " else (b' "',))):
        return content
    pattern = rb"(?m)(?<![^%b\n])(?: *+(%b)| +)| +$" % (re.escape(separator.encode()), _QUOTED_FIELD)
    return re.sub(pattern, rb"\1", content)


def check_quotes(file: str, content: bytes, separator: str) -> None:
    """Refuse a quoted field that is not closed, or that goes on after it is. Arrow accepts both."""
    mark = re.escape(separator)
    field = rf'(?:"(?:[^"]|"")*" *|[^"{mark}\n][^{mark}\n]*|)'
    fields = rf"^(?:{field}[{mark}\n])*"
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(content)])
    if b'"' in content and not pc.match_substring_regex(text, f"{fields}{field}$")[0].as_py():
        valid_part = re.findall(f"{fields}+".encode(), content)[0]  # slower than Arrow's automaton
        line = valid_part.count(b"\n") + 1
        raise InputError(
            f"{file}:{line}: a quoted field must end with its closing quotation mark. "
            "Check the quotation marks in this row."
        )


def parse_grid(content: bytes, separator: str) -> Grid:
    """Return all rows of `content`, whatever their numbers of fields."""
    rows = parse_rows(content, separator, 1)
    single_fields = zip(rows.lines.tolist(), rows.columns[0].to_pylist(), strict=True)
    return sorted([*((line, [text]) for line, text in single_fields), *rows.others])


def parse_rows(content: bytes, separator: str, width: int) -> ParsedRows:
    """Parse `content`, whose lines end with LF. An empty line is a row of `width` empty fields."""
    columns, other_rows = _run_parser(content, separator, width)
    line_counts = np.ones(len(columns[0]) + len(other_rows), int)
    is_regular = np.ones(len(line_counts), bool)
    rows_by_width = defaultdict(list)
    for row in other_rows:
        is_regular[row.number - 1], line_counts[row.number - 1] = False, row.text.count("\n") + 1
        rows_by_width[row.actual_columns].append(row)
    for texts in columns if b'"' in content else ():
        if arrow_strings.has_character(texts, "\n"):
            line_counts[is_regular] += convert_to_numpy(pc.count_substring(texts, "\n"), np.int32)
    lines = np.cumsum(line_counts) - line_counts + 1
    others: Grid = []
    for other_width, rows in rows_by_width.items():
        other_columns, _ = _run_parser("\n".join(row.text for row in rows).encode(), separator, other_width)
        fields = zip(*(texts.to_pylist() for texts in other_columns), strict=True)
        others += [(int(lines[row.number - 1]), list(each)) for row, each in zip(rows, fields, strict=True)]
    return ParsedRows(columns, lines[is_regular], sorted(others))


def _run_parser(
    content: bytes, separator: str, width: int
) -> tuple[list[pa.ChunkedArray], list[csv.InvalidRow]]:
    """Return the columns of the rows that have `width` fields, and the other rows unparsed."""
    names, other_rows = list(map(str, range(width))), []

    def set_aside(row: csv.InvalidRow) -> str:
        other_rows.append(row)
        return "skip"

    block_size = max(MIN_BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * width) if width > 1 else len(content)
    pa.enable_signal_handlers(False)  # they start a thread, and a process with threads cannot fork workers
    try:
        table = csv.read_csv(
            pa.py_buffer(content or b"\n"),
            csv.ReadOptions(
                use_threads=False, block_size=min(block_size, len(content)) + 1, column_names=names
            ),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        raise InputError(f"a row is past the limit of {block_size:,} bytes. Remove its long text.") from None
    finally:
        pa.enable_signal_handlers(True)
    return table.columns, other_rows
