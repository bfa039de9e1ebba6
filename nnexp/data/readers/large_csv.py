"""Reads a large, regular text table with Arrow, which creates no Python object for a cell.

The first rows decide the layout, exactly as for a small file. No Arrow call here converts a Python
object, which would import pandas.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nnexp.data.readers.delimited import ParsedText, iterate_rows
from nnexp.data.readers.grid import build_named_sheet, is_blank
from nnexp.data.readers.header import LayoutHints
from nnexp.data.readers.raw_columns import BULK_MISSING_MARKERS, Cells, TextCells
from nnexp.data.readers.raw_table import RawTable
from nnexp.network import Array

MIN_BLOCK_BYTES = 1 << 20
BLOCK_BYTES_PER_COLUMN = 1 << 14  # keeps the chunks of a wide table long


class ArrowCells(Cells):
    def __init__(self, texts: pa.ChunkedArray) -> None:
        super().__init__()
        self._texts = texts

    def __len__(self) -> int:
        return len(self._texts)

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        return self._texts[start:stop].to_pylist()

    def has_match(self, pattern: str) -> bool:
        if "dictionary" in vars(self) and len(self.dictionary[0]) < len(self) // 20:
            return super().has_match(pattern)
        return bool(pc.any(pc.match_substring_regex(self._texts, pattern)).as_py())

    def has_character(self, character: str) -> bool:
        buffers = (chunk.buffers()[2] for chunk in self._texts.chunks)
        return any(buffer and character.encode() in buffer.to_pybytes() for buffer in buffers)

    def has_leading_zeros(self) -> bool:
        # Only a cell of several characters that starts with 0 or a space needs the regular expression.
        for chunk in filter(len, self._texts.chunks):
            offsets = np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset)
            first_bytes = np.frombuffer(chunk.buffers()[2], np.uint8)[offsets[:-1][np.diff(offsets) > 1]]
            if ((first_bytes == ord("0")) | (first_bytes == ord(" "))).any():
                return super().has_leading_zeros()
        return False

    def find_rows(self, text: str) -> Array:
        return np.flatnonzero(_to_numpy(pc.is_in(self._texts, _build_strings([text])), np.uint8))

    def _build_dictionary(self) -> tuple[list[str], Array]:
        encoded = pc.dictionary_encode(self._texts).combine_chunks()
        return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)

    def _parse_floats(self, mark: str) -> Array | None:
        # Arrow's cast is slow to fail on a column of text.
        if TextCells(self.get_texts(0, 100)).parse_floats(mark) is None:
            return None
        texts = self._texts
        if mark != ".":
            if self.has_decimal_point():
                return None
            texts = pc.replace_substring(texts, mark, ".")
        with suppress(pa.ArrowInvalid):
            if len(texts[:1000].cast(pa.float64())):
                return _to_numpy(texts, np.float64)
        texts = _trim_spaces(texts)
        is_missing = pc.is_in(texts, _build_strings(BULK_MISSING_MARKERS))
        with suppress(pa.ArrowInvalid):
            return _to_numpy(pc.if_else(is_missing, _build_strings(["nan"])[0], texts), np.float64)
        return None


def _trim_spaces(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_trim_whitespace(texts) if ArrowCells(texts).has_character(" ") else texts


def _build_strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def _to_numpy(values: pa.ChunkedArray, dtype: type) -> Array:
    arrow_type = pa.from_numpy_dtype(dtype)
    result: Array = np.empty(len(values), dtype)
    start = 0
    for chunk in values.chunks:  # one at a time, so that Arrow reuses its memory
        result[start : start + len(chunk)] = np.from_dlpack(chunk.cast(arrow_type))
        start += len(chunk)
    return result


def read_large_csv(
    file: str, open_file: Callable[[], BinaryIO], encoding: str, head: ParsedText, hints: LayoutHints
) -> RawTable | None:
    """Return the table whose first rows are `head`, or None if it needs the general reader."""
    layout = head.layout
    sample = [row for line, row in head.grid if line > layout.header_line and not is_blank(row)]
    if layout.width < 2 or not sample:
        return None
    if any(len(row) != layout.width for row in (*sample, layout.header or sample[0])):
        return None
    try:
        with open_file() as stream:
            table = _read_table(stream, encoding, head)
    except pa.ArrowInvalid, UnicodeError:
        return None
    is_filled = np.zeros(len(table), bool)
    for texts in table.columns:
        is_filled |= _to_numpy(pc.binary_length(_trim_spaces(texts)), np.int32) > 0
        if is_filled.all():
            break
    if not hints.keeps_empty_rows and not is_filled.all():
        rows = np.flatnonzero(is_filled)
        table = table.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))
    columns: list[Cells] = [ArrowCells(texts) for texts in table.columns]
    if columns[0].get_texts(-1) == ["#"]:  # numpy.savetxt's footer, with as many words as there are columns
        return None
    for cells, expected in zip(columns, zip(*sample, strict=True), strict=True):
        # Arrow keeps the quotes after a space, and lets an unclosed quote consume the following rows.
        has_new_line_breaks = cells.has_character("\n") and "\n" not in "".join(expected)
        if has_new_line_breaks or (cells.has_character('"') and cells.has_match('^ +"')):
            return None

    def locate_row(row: int) -> str:
        with io.TextIOWrapper(open_file(), encoding, newline="") as stream:
            lines = (
                line
                for line, cells in iterate_rows(file, stream, head.separator, is_strict=False)
                if line > layout.header_line and cells and (hints.keeps_empty_rows or not is_blank(cells))
            )
            return f"{file}:{next(islice(lines, row, None), '?')}"

    return replace(build_named_sheet(file, layout, columns, locate_row), separator=head.separator)


def _read_table(stream: BinaryIO, encoding: str, head: ParsedText) -> pa.Table:
    names = list(map(str, range(head.layout.width)))
    skipped_line_count = next(line for line, row in head.grid if line > head.layout.header_line and row) - 1
    return csv.read_csv(
        stream,
        csv.ReadOptions(
            use_threads=False,
            block_size=max(MIN_BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(names)),
            skip_rows=skipped_line_count,
            column_names=names,
            encoding=encoding.removesuffix("-sig"),
        ),
        csv.ParseOptions(
            delimiter=head.separator, newlines_in_values=any("\n" in "".join(row) for _, row in head.grid)
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
