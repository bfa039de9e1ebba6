"""Reads a file into a sheet, with the reader that its suffix selects."""

import gzip
import zlib
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from nnexp.data.readers.arff import read_arff
from nnexp.data.readers.delimited import parse_text, read_delimited
from nnexp.data.readers.frame import read_parquet
from nnexp.data.readers.grid import SAMPLE_ROW_COUNT
from nnexp.data.readers.header import LayoutHints
from nnexp.data.readers.proben1 import read_proben1
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.spec import ReadOptions
from nnexp.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
# The bytes tell these apart for certain. They do not tell Windows' code pages apart: that takes `encoding`.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
MIN_LARGE_FILE_BYTES = 1 << 22  # below this, Arrow's import and threads cost more than they save
MAX_HEAD_BYTES = 1 << 20


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_sheet(path: Path, options: ReadOptions, hints: LayoutHints) -> RawTable:
    try:
        return _read_file(path, options, hints)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}. Check the path and the file.") from None


def _read_file(path: Path, options: ReadOptions, hints: LayoutHints) -> RawTable:
    file, suffix = str(path), strip_compression_suffix(path).suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        path.stat()  # Arrow's error for a missing file does not name the cause
        return read_parquet(path)
    with _open_file(path) as stream:
        content = stream.read(MIN_LARGE_FILE_BYTES)
        is_delimited = suffix not in (*WORKBOOK_SUFFIXES, ".arff", ".dt")
        is_large = len(content) == MIN_LARGE_FILE_BYTES and path.is_file()  # a pipe cannot be read twice
        if (
            is_delimited
            and is_large
            and (sheet := _read_large_file(path, content[:MAX_HEAD_BYTES], options, hints))
        ):
            return sheet
        content += stream.read()
    if not content.strip():
        raise InputError(f"{file}: the file is empty.")
    if suffix in WORKBOOK_SUFFIXES:
        from nnexp.data.readers.workbook import read_workbook

        return read_workbook(file, content, options.sheet, hints)
    text = _decode_text(file, content, options.encoding or _detect_encoding(content))
    if suffix == ".arff":
        return read_arff(file, text)
    return read_proben1(file, text) if suffix == ".dt" else read_delimited(file, text, hints)


def _open_file(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_large_file(path: Path, head: bytes, options: ReadOptions, hints: LayoutHints) -> RawTable | None:
    """Return the table of the file that starts with `head`, or None if it needs the general reader."""
    from nnexp.data.readers.large_csv import read_large_csv

    # An ASCII head does not determine the encoding of the rest, which Arrow then validates as UTF-8.
    is_ascii = head.isascii() and b"\0" not in head
    encoding = options.encoding or ("utf-8" if is_ascii else _detect_encoding(head))
    text = _decode_text(str(path), head, encoding, errors="ignore").rpartition("\n")[0]
    if text.count("\n") < 10:
        return None
    try:
        parsed = parse_text(str(path), text, hints, max_row_count=SAMPLE_ROW_COUNT)
    except InputError:  # perhaps only because `head` ends inside a quoted cell
        return None
    return read_large_csv(str(path), partial(_open_file, path), encoding, parsed, hints)


def _detect_encoding(content: bytes) -> str:
    import chardet

    return chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS)["encoding"] or "utf-8"


def _decode_text(file: str, content: bytes, encoding: str, errors: str = "strict") -> str:
    try:
        return content.decode(encoding, errors).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{file}: not readable as text ({error}). Save it as CSV UTF-8, or set its encoding."
        ) from None
