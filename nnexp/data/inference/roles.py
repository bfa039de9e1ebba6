"""Recognises the columns that are no inputs: row indices, numeric dates, free text and constants."""

import re

import numpy as np

from nnexp.data.columns import (
    MAX_DISCRETE_VALUE_COUNT,
    CategoricalColumn,
    Column,
    get_present_values,
    has_fractions,
)
from nnexp.data.encoding import is_constant
from nnexp.data.missing_values import is_missing_number
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.data.text_normalization import split_words
from nnexp.network import Array

MAX_DEFAULT_LEVEL_COUNT = 100  # a category with more levels is an input only under `keep`
MIN_IDENTIFIER_COUNT = 21  # distinct values, where only the values show an identifier
LAST_YEAR = 2100  # consecutive integers that start later are serial numbers
FLOAT32_TOLERANCE = 2e-7

ROW_INDEX, IDENTIFIER, DATE = "row index", "identifier", "date"

# These match a name after `split_words`.
_INDEX_NAME = re.compile(r"row ?(names?|id|no|nr|num|number|index)|unnamed 0( \d+)?|(index )?level 0")
_COUNTER_NAME = re.compile(r"(.* )?(idx|row|no|nr|key|obs|serial)|((df|orig|original|old) )?index|unnamed.*|")
_QUANTITY_NAME = re.compile(
    r"(.* )?(rank(ing)?|position|percentile|score|count|size|length|depth|distance|age|dose|price"
    r"|temp(erature)?|time|(second|minute|hour|day|week|month|year|step|epoch|cycle)s?)( .*)?"
)
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|dob)|date (of .*|time)")


def has_quantity_name(name: str) -> bool:
    return _QUANTITY_NAME.fullmatch(split_words(name)) is not None


def is_named_date(name: str, raw: RawColumn) -> bool:
    """Return whether `name` marks `raw` as dates in a non-standard format, such as 230131 or 31/01."""
    if not _DATE_NAME.fullmatch(split_words(name)):
        return False
    texts = [text for text in raw.get_texts(0, 1000) if not is_missing_number(text)]
    return bool(texts) and all(re.search(r"\d{5}|\d[-/_ ]\d", text) for text in texts)


def is_named_row_index(name: str, raw: RawColumn, is_unnamed_first: bool) -> bool:
    """Return whether the header marks `raw` as row labels, the way pandas and R write them."""
    if name == "...1" or _INDEX_NAME.fullmatch(split_words(name)):
        return True
    if not is_unnamed_first and not (name == "index" and len(raw.dictionary[0]) >= MIN_IDENTIFIER_COUNT):
        return False
    if (values := raw.parse_floats(".")) is not None:
        return 2 * int(np.count_nonzero(np.floor(values) < values)) < len(values)
    return 2 * len(raw.dictionary[0]) > len(raw) and raw.parse_floats(",") is None


def get_drop_reason(column: Column, is_first: bool, can_be_counter: bool) -> str | None:
    """Return why `column` is no input by default: it is uninformative, or it may leak the row order."""
    present = get_present_values(column)
    if not len(present):
        return "empty"
    if len(present) == len(column.values) and is_nearly_constant(present):
        return "constant"  # with missing values, a single value still distinguishes the rows
    if isinstance(column, CategoricalColumn):
        level_count = np.count_nonzero(np.bincount(present))
        is_unique = level_count == len(present) > MAX_DISCRETE_VALUE_COUNT
        if is_unique or (level_count >= MIN_IDENTIFIER_COUNT and 2 * level_count > len(present)):
            return "identifier or free text"
        return f"{level_count:,} categories" if level_count > MAX_DEFAULT_LEVEL_COUNT else None
    if len(present) <= MAX_DISCRETE_VALUE_COUNT or has_fractions(present):
        return None
    if has_quantity_name(column.name) or not are_distinct(present):
        return None
    if _COUNTER_NAME.fullmatch(split_words(column.name)):
        return ROW_INDEX
    return ROW_INDEX if can_be_counter and _is_row_counter(present, column.name, is_first) else None


def are_distinct(values: Array) -> bool:
    return all(np.diff(np.sort(part)).all() for part in (values[:1000], values))


def is_ranking(raw: RawColumn) -> bool:
    """Return whether `raw` are the integers from 1 to their count, in another order."""
    values, ranks = raw.parse_floats("."), range(1, len(raw) + 1)
    if values is None or values[:1000].max() > len(raw) or has_fractions(values) or not are_distinct(values):
        return False
    return np.array_equal(np.sort(values), ranks) and not np.array_equal(values, ranks)


def _is_row_counter(values: Array, name: str, is_first: bool) -> bool:
    """Return whether the distinct integers `values` number the rows."""
    low, span, steps = values.min(), np.ptp(values), np.diff(np.sort(values))
    if (steps == 1).all():
        is_long = len(values) >= MIN_IDENTIFIER_COUNT
        if low in (0, 1):
            return is_first or is_long
        return bool(is_long and (low in (2, 101, 1000, 1001) or low > LAST_YEAR))
    if is_first and name in ("column1", "X") and low >= 0 and np.ptp(steps) and (np.diff(values) > 0).all():
        return True  # without a header, or as R's read.csv names an unnamed column
    # Some rows of a longer table. As many measurements in this span would have had ties.
    is_dense = len(values) >= MIN_IDENTIFIER_COUNT and len(values) ** 2 > 20 * span
    return bool(is_first and is_dense and steps.min() == 1 and 0 <= low <= 0.1 * span)


def is_nearly_constant(values: Array) -> bool:
    """Return whether `values` (not empty, no NaN) are one number, apart from floating-point error."""
    if len(values) > 1000 and not is_nearly_constant(values[:1000]):
        return False
    if is_constant(values):
        return True
    magnitude = np.abs(values).max()
    if magnitude < 1e-14:  # differences of numbers near 1, where 0 was meant, are multiples of a power of 2
        return not (values * 2.0**62 % 1).any()
    if np.ptp(values) > FLOAT32_TOLERANCE * magnitude:
        return False
    return bool(magnitude < 2**24 and np.ptp(values.astype(np.float32)) == 0 and len(np.unique(values)) <= 3)
