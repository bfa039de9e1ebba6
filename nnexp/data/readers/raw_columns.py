"""One untyped column, behind an interface that spares large tables a Python object for each field."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nnexp.data.number_parsing import TypedNumber
from nnexp.network import Array


def format_number(value: float) -> str:
    """Return the shortest text for `value`, which is empty for NaN."""
    return TypedNumber(repr(value).removesuffix(".0")) if value == value else ""


def format_typed_value(value: Any) -> str:
    """Return the text of a field of a workbook or a DataFrame. A boolean is not a number."""
    return format_number(value) if type(value) in (int, float) else str(value)


class RawColumn:
    """`fields` are Python strings here. The subclasses hold them in an array."""

    def __init__(self, fields: Any) -> None:
        self._fields = fields
        self._floats_by_mark: dict[str, Array | None] = {}

    def __len__(self) -> int:
        return len(self._fields)

    @cached_property
    def dictionary(self) -> tuple[list[str], Array]:
        """The distinct texts, and each row's index into them."""
        indices = {text: index for index, text in enumerate(dict.fromkeys(self._fields))}
        return list(indices), np.fromiter(map(indices.__getitem__, self._fields), int, len(self))

    def parse_floats(self, mark: str) -> Array | None:
        """Return the values, or None unless each field is a float with the decimal `mark`, or missing."""
        if mark not in self._floats_by_mark:
            self._floats_by_mark[mark] = self._parse_floats(mark)
        return self._floats_by_mark[mark]

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        return list(self._fields[start:stop])

    def has_match(self, pattern: str) -> bool:
        """Return whether any field contains `pattern`, which must be valid for both `re` and RE2."""
        return any(map(re.compile(pattern).search, self.dictionary[0]))

    def has_leading_zeros(self) -> bool:
        """Return whether any field is a code such as 007."""
        return self.has_match(r"^\s*0[0-9]+\s*$")

    def has_decimal_point(self) -> bool:
        return self.has_match(r"[0-9]\.|\.[0-9]")

    def find_rows(self, text: str) -> Array:
        """Return the indices of the rows that equal `text`."""
        texts, codes = self.dictionary
        return np.flatnonzero(codes == (texts.index(text) if text in texts else -1))

    def count_texts(self, max_count: int | None = None) -> dict[str, int]:
        """Return the row counts of the first `max_count` distinct texts."""
        texts, codes = self.dictionary
        return dict(zip(texts[:max_count], np.bincount(codes)[:max_count].tolist(), strict=False))

    def concatenate(self, other: RawColumn) -> RawColumn:
        if type(other) is type(self):
            return type(self)(self._join_fields(other._fields))
        return build_raw_column(self.get_texts() + other.get_texts())

    def _join_fields(self, fields: Any) -> Any:
        return [*self._fields, *fields]

    def _parse_floats(self, mark: str) -> Array | None:
        from nnexp.data.readers.arrow_strings import build_strings, parse_floats  # imports Arrow

        texts, codes = self.dictionary
        values = None if TypedNumber in map(type, texts) else parse_floats(build_strings(texts), mark)
        return None if values is None else values[codes]


class RawNumberColumn(RawColumn):
    """A column that its source stores as numbers: integers, or floats with NaN where missing."""

    @cached_property
    def dictionary(self) -> tuple[list[str], Array]:
        values, codes = np.unique(self._fields, return_inverse=True)
        return list(map(format_number, values.tolist())), codes

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        return list(map(format_number, self._fields[start:stop].tolist()))

    def has_match(self, pattern: str) -> bool:
        """Return False: typed numbers have no spelling to inspect."""
        return False

    def _join_fields(self, fields: Array) -> Array:
        return np.concatenate([self._fields, fields])

    def _parse_floats(self, mark: str) -> Array:
        return self._fields.astype(float, copy=False)


def build_raw_column(texts: Sequence[str]) -> RawColumn:
    """Return a `RawNumberColumn` if all non-empty `texts` are typed numbers."""
    if any(texts) and all(isinstance(text, TypedNumber) or not text for text in texts):
        return RawNumberColumn(np.array([float(text or "nan") for text in texts]))
    return RawColumn(texts)
