"""Writes rows as CSV in which user text is never a spreadsheet formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from math import isfinite
from typing import Any

CHUNK_ROW_COUNT = 10_000

_FORMULA = re.compile(r"\s*[=+\-@].+", re.DOTALL)
_NUMBER = re.compile(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?")


def format_setting(value: Any) -> str:
    """Return `value` at full precision, in the syntax of a config."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def escape_csv_text(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if _FORMULA.fullmatch(text) and not _NUMBER.fullmatch(text) else text


def to_csv_value(value: Any) -> Any:
    if isinstance(value, float):
        return value if isfinite(value) else ""
    return value if type(value) is int else escape_csv_text(format_setting(value))


def iterate_csv_chunks(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Yield the CSV text of `header` and `rows`, whose values have passed through `to_csv_value`."""
    for chunk in chain([[list(map(escape_csv_text, header))]], batched(rows, CHUNK_ROW_COUNT, strict=False)):
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(chunk)
        yield buffer.getvalue()
