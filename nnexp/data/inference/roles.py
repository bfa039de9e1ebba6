"""Recognises, by one column alone, those that are no inputs: row indices, identifiers, text and constants."""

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
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.data.text_normalization import split_words
from nnexp.network import Array

# A category is an input with up to 100 levels, or up to 200 if they have 20 rows each on average.
LEVEL_COUNT_LIMITS, MIN_ROWS_PER_LEVEL = (100, 200), 20
MIN_IDENTIFIER_COUNT = 21  # distinct values, where only the values show an identifier
YEARS = range(1500, 2101)  # consecutive integers in this range count no rows
FLOAT32_TOLERANCE = 2e-7

ROW_INDEX, IDENTIFIER, DATE = "row index", "identifier", "date"

# The only names that count are those that state a role. These match a name after `split_words`.
_INDEX_NAME = re.compile(r"row ?(names?|id|no|nr|num|number|index)|unnamed 0( \d+)?|(index )?level 0")
_IDENTIFIER_NAME = re.compile(r"(.* )?(id|uuid|guid|identifier)|id .*")


def has_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(split_words(name)) is not None


def is_named_identifier(name: str, raw: RawColumn) -> bool:
    """Return whether `name` marks `raw` as labels. A few repeated ones, as under color_id, are a category."""
    if not has_identifier_name(name) or (
        (values := raw.parse_floats(".")) is not None and has_fractions(values)
    ):
        return False
    has_many_labels = len(set(raw.get_texts(0, 1000))) > MAX_DISCRETE_VALUE_COUNT
    return has_many_labels or len(raw.dictionary[0]) > min(MAX_DISCRETE_VALUE_COUNT, max(2, len(raw) - 1))


def is_named_row_index(name: str, raw: RawColumn, is_unnamed_first: bool) -> bool:
    """Return whether the header marks `raw` as row labels, the way pandas and R write them."""
    if name == "...1" or _INDEX_NAME.fullmatch(split_words(name)):
        return True
    if not is_unnamed_first and not (name == "index" and len(raw.dictionary[0]) >= MIN_IDENTIFIER_COUNT):
        return False
    if (values := raw.parse_floats(".")) is not None:
        return 2 * int(np.count_nonzero(np.floor(values) < values)) < len(values)
    return 2 * len(raw.dictionary[0]) > len(raw) and raw.parse_floats(",") is None


def is_description(name: str, raw: RawColumn) -> bool:
    """Return whether `raw` are names, dates or remarks, which a copied record keeps, unlike its number."""
    is_text = raw.parse_floats(".") is None and not has_identifier_name(name)
    return is_text and len(raw.dictionary[0]) > MAX_DISCRETE_VALUE_COUNT


def get_drop_reason(column: Column) -> str | None:
    """Return why `column` is no input by default, if it is uninformative."""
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
        if level_count > np.clip(len(present) / MIN_ROWS_PER_LEVEL, *LEVEL_COUNT_LIMITS):
            return f"{level_count:,} categories"
    return None


def is_counter(column: Column) -> bool:
    """Return whether `column` could number the rows of this table, or of one from which they were taken."""
    values = column.values
    if isinstance(column, CategoricalColumn) or len(values) <= MAX_DISCRETE_VALUE_COUNT:
        return False
    if has_fractions(values) or column.missing.any() or not are_distinct(values):
        return False
    low, high = values.min(), values.max()
    if low < 0 or YEARS.start <= low < high < YEARS.stop or np.diff(np.sort(values)).min() > 1:
        return False
    # As many measurements in this range would have had ties.
    return bool(high - low < len(values) or len(values) ** 2 > 20 * (high - low))


def are_distinct(values: Array) -> bool:
    return all(np.diff(np.sort(part)).all() for part in (values[:1000], values))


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
