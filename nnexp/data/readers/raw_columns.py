"""One untyped column, behind an interface that spares large tables a Python object for each field."""

import re
from abc import ABC, abstractmethod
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


class RawColumn(ABC):
    def __init__(self) -> None:
        self._floats_by_mark: dict[str, Array | None] = {}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _build_dictionary(self) -> tuple[list[str], Array]: ...

    @abstractmethod
    def _parse_floats(self, mark: str) -> Array | None: ...

    @cached_property
    def dictionary(self) -> tuple[list[str], Array]:
        """The distinct texts, and each row's index into them."""
        return self._build_dictionary()

    def parse_floats(self, mark: str) -> Array | None:
        """Return the values, or None unless each field is a float with the decimal `mark`, or missing."""
        if mark not in self._floats_by_mark:
            self._floats_by_mark[mark] = self._parse_floats(mark)
        return self._floats_by_mark[mark]

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        texts, codes = self.dictionary
        return [texts[code] for code in codes[start:stop].tolist()]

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


class RawTextColumn(RawColumn):
    def __init__(self, texts: Sequence[str]) -> None:
        super().__init__()
        self._texts = texts

    def __len__(self) -> int:
        return len(self._texts)

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        return list(self._texts[start:stop])

    def _build_dictionary(self) -> tuple[list[str], Array]:
        indices = {text: index for index, text in enumerate(dict.fromkeys(self._texts))}
        return list(indices), np.fromiter(map(indices.__getitem__, self._texts), int, len(self))

    def _parse_floats(self, mark: str) -> Array | None:
        from nnexp.data.readers.arrow_strings import build_strings, parse_floats  # imports Arrow

        texts, codes = self.dictionary
        values = None if TypedNumber in map(type, texts) else parse_floats(build_strings(texts), mark)
        return None if values is None else values[codes]


class RawNumberColumn(RawColumn):
    """A column that its source stores as numbers. `values` are integers, or floats with NaN where missing."""

    def __init__(self, values: Array) -> None:
        super().__init__()
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        return list(map(format_number, self._values[start:stop].tolist()))

    def has_match(self, pattern: str) -> bool:
        """Return False: typed numbers have no spelling to inspect."""
        return False

    def _build_dictionary(self) -> tuple[list[str], Array]:
        values, codes = np.unique(self._values, return_inverse=True)
        return list(map(format_number, values.tolist())), codes

    def _parse_floats(self, mark: str) -> Array:
        return self._values.astype(float, copy=False)


class RawConcatenatedColumn(RawColumn):
    """The rows of `first`, followed by those of `second`."""

    def __init__(self, first: RawColumn, second: RawColumn) -> None:
        super().__init__()
        self._first, self._second = first, second

    def __len__(self) -> int:
        return len(self._first) + len(self._second)

    def get_texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        is_in_first = stop is not None and stop <= len(self._first)
        return self._first.get_texts(start, stop) if is_in_first else super().get_texts(start, stop)

    def has_match(self, pattern: str) -> bool:
        return self._first.has_match(pattern) or self._second.has_match(pattern)

    def _build_dictionary(self) -> tuple[list[str], Array]:
        (first_texts, first_codes), (texts, codes) = self._first.dictionary, self._second.dictionary
        merged_texts, merged_codes = RawTextColumn(first_texts + texts).dictionary
        return merged_texts, merged_codes[np.concatenate([first_codes, codes + len(first_texts)])]

    def _parse_floats(self, mark: str) -> Array | None:
        first, second = self._first.parse_floats(mark), self._second.parse_floats(mark)
        return None if first is None or second is None else np.concatenate([first, second])


def build_raw_column(texts: Sequence[str]) -> RawColumn:
    """Return `RawNumberColumn` if all non-empty `texts` are typed numbers, and else `RawTextColumn`."""
    if any(texts) and all(isinstance(text, TypedNumber) or not text for text in texts):
        return RawNumberColumn(np.array([float(text or "nan") for text in texts]))
    return RawTextColumn(texts)
