"""Operations on Arrow's string arrays. None converts a Python object, which would import pandas."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nnexp.network import Array

# The most frequent markers of a missing number. A column with another one is parsed text by text.
BULK_MISSING_MARKERS = ("", "NA", "N/A", "?", "NULL", "null", "None", ".")


def build_strings(texts: Sequence[str]) -> pa.ChunkedArray:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, encoded)], dtype=np.int32))
    return pa.chunked_array(
        [pa.StringArray.from_buffers(len(texts), offsets, pa.py_buffer(b"".join(encoded)))]
    )


def convert_to_numpy(values: pa.ChunkedArray, dtype: type) -> Array:
    arrow_type = pa.from_numpy_dtype(dtype)
    result: Array = np.empty(len(values), dtype)
    start = 0
    for chunk in values.chunks:  # one at a time, so that Arrow reuses its memory
        result[start : start + len(chunk)] = np.from_dlpack(chunk.cast(arrow_type))
        start += len(chunk)
    return result


def has_character(texts: pa.ChunkedArray, character: str) -> bool:
    """Return False only if none of `texts` has `character`. A slice's buffers also hold the other rows."""
    buffers = (chunk.buffers()[2] for chunk in texts.chunks)
    return any(buffer and character.encode() in buffer.to_pybytes() for buffer in buffers)


def trim_spaces(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_trim_whitespace(texts) if has_character(texts, " ") else texts


def parse_floats(texts: pa.ChunkedArray, mark: str) -> Array | None:
    """Return the values, or None unless each text is a plain float with the decimal `mark`, or missing."""
    # Arrow's cast is slow to fail on a long column, so each attempt starts with the first rows.
    if len(texts) > 100 and parse_floats(texts[:100], mark) is None:
        return None
    if mark != ".":
        if pc.any(pc.match_substring_regex(texts, r"[0-9]\.|\.[0-9]")).as_py():
            return None
        texts = pc.replace_substring(texts, mark, ".")
    with suppress(pa.ArrowInvalid):
        texts[:1000].cast(pa.float64())
        return convert_to_numpy(texts, np.float64)
    texts = trim_spaces(texts)
    is_missing = pc.is_in(texts, build_strings(BULK_MISSING_MARKERS))
    with suppress(pa.ArrowInvalid):
        return convert_to_numpy(pc.if_else(is_missing, build_strings(["nan"])[0], texts), np.float64)
    return None
