"""Finds where a table starts in a grid of fields, and whether its first row is a header."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from math import prod

from nnexp.data.missing_values import is_missing_number
from nnexp.data.number_parsing import parse_number_candidates
from nnexp.data.text_normalization import is_number_like, normalize_column_name
from nnexp.errors import InputError

MAX_TITLE_ROW_COUNT = 20
MAX_SAMPLE_COLUMN_COUNT = 100  # columns whose type is inspected
MIN_EVIDENCE_ROW_COUNT = 8  # with fewer rows, no value is atypical
YEARS = frozenset(range(1900, 2101))
_TYPE_WORDS = frozenset(
    "discrete continuous string time numeric nominal real integer int float int64 float64 object".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class HeaderHints:
    header: bool | None = None  # the option
    names: Sequence[str] = ()  # that the header is expected to contain
    is_header_unlikely: bool = False  # the rows are for a model whose training file had none
    keeps_empty_rows: bool = False


class HeaderFinder:
    """Inspects `rows`, the first non-blank rows of a grid, which are at `locations`."""

    def __init__(self, rows: list[list[str]], locations: list[str], hints: HeaderHints) -> None:
        self._rows, self._locations, self._hints = rows, locations, hints
        columns = list(zip_longest(*rows, fillvalue=""))
        # The last columns are included because the target is often among them.
        half = MAX_SAMPLE_COLUMN_COUNT // 2
        self._columns = {i: c for i, c in enumerate(columns) if i < half or i >= len(columns) - half}
        self._numeric = [index for index, column in self._columns.items() if _is_mostly_numeric(column)]
        # A header may lack a name for the row labels.
        self._filled_counts = [
            sum(map(bool, map(str.strip, row[1:]))) + bool("".join(row[:2]).strip()) for row in rows
        ]

    def find_start(self) -> tuple[int, bool]:
        """Return the index of the table's first row, and whether that row is a header."""
        header, counts = self._hints.header, self._filled_counts
        full = [row for row, count in enumerate(counts) if 2 * count > max(counts)]  # a title is sparse
        if header is not False:
            for row in full[:MAX_TITLE_ROW_COUNT]:
                if self._has_expected_names(row, is_first=row == full[0]):
                    return row, True
            first_data_row = next((row for row in full if self._has_numeric_data(row)), 0)
            above = [row for row in full if row < first_data_row and self._count_kinds(row)[1]]
            if above:
                return max(above, key=counts.__getitem__), True
            if header or (not self._hints.is_header_unlikely and self._is_header(full[0])):
                return full[0], True
        start = full[0]
        while start and self._is_sparse_data(start - 1, len(self._rows[full[0]])):
            start -= 1
        return start, False

    def reject_extra_header(self, row: int) -> None:
        """Refuse `row`, the one below the header, if it holds types or units."""
        if row >= len(self._rows) or self._count_kinds(row)[0]:
            return
        words = [field.strip().lower() for field in self._rows[row] if field.strip()]
        unseen_flags = self._flag_unseen_levels(row)
        has_types = len(words) > 1 and _TYPE_WORDS.issuperset(words) and all(unseen_flags)
        evidence_count = len(unseen_flags) + (len(unseen_flags) > 0 and len(self._numeric) > 1)
        if has_types or (len(self._rows) >= 30 and evidence_count > 1 and all(unseen_flags)):
            raise InputError(
                f"{self._locations[row]}: this row continues the header: it holds types or units, not data. "
                "Remove all header rows but the one with the column names."
            )

    def _count_kinds(self, row: int) -> tuple[int, int]:
        """Return how many fields of `row` in numeric columns are numbers, and how many are other words."""
        indices = [index for index in self._numeric if not is_missing_number(self._columns[index][row])]
        words = [index for index in indices if _parse_number(self._columns[index][row]) is None]
        return len(indices) - len(words), sum(not self._is_level(row, index) for index in words)

    def _is_level(self, row: int, index: int) -> bool:
        """Return whether the field recurs in other records, as "3+" does. A repeated header is no record."""
        fields, column = self._rows[row], self._columns[index]
        return column.count(column[row]) > self._rows.count(fields) + 1

    def _has_numeric_data(self, row: int) -> bool:
        number_count, word_count = self._count_kinds(row)
        return number_count > word_count

    def _is_unique_below(self, row: int, index: int) -> bool:
        field = self._rows[row][index]
        return all(index >= len(other) or other[index] != field for other in self._rows[row + 1 :])

    def _flag_unseen_levels(self, row: int) -> list[bool]:
        """Return, for each text column with few levels, whether the field in `row` is none of them."""
        return [
            column[row] not in column[row + 1 :]
            for index, column in self._columns.items()
            if index not in self._numeric
            and not is_missing_number(column[row])
            and 0 < 4 * len(set(column[row + 1 :])) <= len(column) - row
        ]

    def _has_expected_names(self, row: int, is_first: bool) -> bool:
        keys = set(map(normalize_column_name, self._hints.names))
        matches = {key: i for i, key in enumerate(map(normalize_column_name, self._rows[row])) if key in keys}
        count, width = self._filled_counts[row], max(self._filled_counts)
        if not matches or count < width - (width > 3):
            return False
        if all(map(is_number_like, matches)):
            return is_first and len(matches) >= min(len(keys), count) - 1
        return len(matches) > 1 or self._is_unique_below(row, *matches.values())

    def _is_sparse_data(self, row: int, width: int) -> bool:
        """Return whether `row`, above a table without a header, is a record with missing values."""
        number_count, word_count = self._count_kinds(row)
        if len(self._rows[row]) != width or word_count:
            return False
        is_known = not any(
            self._is_unique_below(row, i) for i, field in enumerate(self._rows[row]) if field.strip()
        )
        return number_count > 0 or is_known or self._hints.header is False or self._hints.keeps_empty_rows

    def _is_header(self, row: int) -> bool:
        """Decide for a `row` that does not simply have words above numbers."""
        unseen_flags = self._flag_unseen_levels(row)
        if not self._numeric:
            indices = [index for index, field in enumerate(self._rows[row]) if field.strip()]
            return 2 * sum(unseen_flags) > len(unseen_flags) > 1 or all(
                self._is_unique_below(row, i) for i in indices
            )
        columns = [list(map(_parse_number, self._columns[index][row:])) for index in self._numeric]
        names = [column[0] for column in columns if column[0] is not None]
        values = [[v for v in column[1:] if v is not None] for column in columns if column[0] is not None]
        has_words = self._count_kinds(row)[1] > 0 or (bool(unseen_flags) and all(unseen_flags))
        fields = [field.strip() for field in self._rows[row] if field.strip()]
        is_header = bool(names) and all(values) and _are_column_names(names, values, fields, has_words)
        if is_header is None:
            raise InputError(
                f"{self._locations[row]}: this row could be a header with numeric names, or data. "
                "Set the header option (--header or --no-header)."
            )
        return is_header


def _are_column_names(
    names: list[float], columns: list[list[float]], fields: list[str], has_words: bool
) -> bool | None:
    """Return whether the numbers `names` are the names of `columns`, or None if that is unclear.

    `fields` are all filled fields of their row. `has_words` is true if its other fields look like names.
    """
    steps = {round(second - first, 6) for first, second in pairwise(names)}
    is_ordered = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    is_sequence = is_ordered and len(steps) == 1 and len(names) > 2
    year_fractions = [sum(value in YEARS for value in column) / len(column) for column in columns]
    if is_ordered and all(name in YEARS for name in names) and max(year_fractions) < 0.5:
        return True
    if max(map(len, columns)) < MIN_EVIDENCE_ROW_COUNT:
        return False
    atypical = list(map(_is_atypical, names, columns, strict=True))
    is_atypical = 2 * sum(atypical) > len(atypical)
    if fields == list(map(str, range(len(fields)))):  # the default names of pandas
        probability = prod((c.count(name) + 1) / (len(c) + 1) for name, c in zip(names, columns, strict=True))
        is_improbable = len(names) > 3 or (len(names) == 3 and probability < 0.01)
        return any(atypical) or has_words or is_improbable or None
    if (is_ordered and is_atypical and (has_words or is_sequence)) or (is_sequence and has_words):
        return True
    if is_atypical and (has_words or (is_ordered and all(atypical))):
        return None
    # Unless the columns themselves are ordered, several ordered numbers are an unlikely row of data.
    second_row = [column[0] for column in columns]
    is_unlikely_data = (
        is_ordered and len(names) > 3 and sorted(second_row) not in (second_row, second_row[::-1])
    )
    return None if is_unlikely_data and (is_sequence or any(atypical)) else False


def _parse_number(text: str) -> float | None:
    return next(iter(parse_number_candidates(text).values()), None)


def _is_atypical(name: float, values: list[float]) -> bool:
    """Return whether `name` is far outside `values`, or an integer among fractions."""
    low, high = min(values), max(values)
    is_distant = max(low - name, name - high) > high - low
    return is_distant or (name.is_integer() and sum(map(float.is_integer, values)) < 0.05 * len(values))


def _is_mostly_numeric(column: Sequence[str]) -> bool:
    counts = {field: count for field, count in Counter(column).items() if not is_missing_number(field)}
    number_count = sum(count for field, count in counts.items() if _parse_number(field) is not None)
    return number_count > 0 and 2 * number_count >= sum(counts.values())
