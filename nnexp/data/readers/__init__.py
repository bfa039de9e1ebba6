"""From bytes to raw columns, with the reader that a file's suffix selects."""

import gzip
import io
import os
import zlib
from pathlib import Path

from nnexp import limits
from nnexp.data.readers.arff import read_arff
from nnexp.data.readers.frame import read_parquet
from nnexp.data.readers.header import HeaderHints
from nnexp.data.readers.proben1 import read_proben1
from nnexp.data.readers.raw_table import RawTable, check_table_size, count_line_feeds
from nnexp.data.spec import ReadOptions
from nnexp.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
# The bytes tell these apart for certain. They do not tell Windows' code pages apart: that takes `encoding`.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
CHUNK_BYTES = 1 << 20

# Importing Arrow would start a thread of its allocator, and a process with threads cannot fork workers.
os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_table(path: Path, options: ReadOptions, hints: HeaderHints) -> RawTable:
    file, suffix = str(path), strip_compression_suffix(path).suffix.lower()
    try:
        if suffix in PARQUET_SUFFIXES:
            path.stat()  # Arrow's error for a missing file does not name the cause
            return read_parquet(path)
        content = _read_bytes(path)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}. Check the path and the file.") from None
    if not content or content.isspace():
        raise InputError(f"{file}: the file is empty.")
    if suffix in WORKBOOK_SUFFIXES:
        from nnexp.data.readers.workbook import read_workbook

        return read_workbook(file, content, options.sheet, hints)
    if options.encoding or not content.isascii() or b"\0" in content:
        content = _convert_to_utf8(file, content, options.encoding)
    if suffix in (".arff", ".dt"):
        return (read_arff if suffix == ".arff" else read_proben1)(file, content.decode())
    from nnexp.data.readers.delimited import read_delimited  # imports Arrow

    return read_delimited(file, content, hints)


def _read_bytes(path: Path) -> bytes:
    """Return the decompressed content, or stop as soon as it is past a limit."""
    content, row_count, column_count = io.BytesIO(), -1, 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            content.write(chunk)
            row_count += count_line_feeds(chunk)
            # An estimate from the first chunk. Each reader checks the exact size.
            column_count = column_count or 1 + round(max(map(chunk.count, b",;\t|")) / (row_count + 2))
            check_table_size(str(path), row_count, column_count)
            if content.tell() > limits.MAX_DATA_BYTES:
                raise InputError(
                    f"{path} is past the limit of {limits.MAX_DATA_BYTES:,} bytes. Use a sample."
                )
    return content.getvalue()


def _convert_to_utf8(file: str, content: bytes, encoding: str | None) -> bytes:
    import chardet

    encoding = (
        encoding or chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS)["encoding"]
    )
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{file}: not readable as text ({error}). Save it as CSV UTF-8, or set its encoding."
        ) from None
