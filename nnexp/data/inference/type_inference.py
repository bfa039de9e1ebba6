"""Infers a column's type and missing-value markers from its fields, and reads it accordingly."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nnexp.data.columns import MAX_DISCRETE_VALUE_COUNT, Column, NumericColumn, has_fractions
from nnexp.data.inference.categories import read_categories
from nnexp.data.inference.dates import has_compact_dates, is_date_like, parse_dates
from nnexp.data.inference.numbers import DecimalConvention, parse_numbers
from nnexp.data.missing_values import find_marker_levels, find_sentinels, is_missing, is_missing_number
from nnexp.data.number_parsing import parse_number_candidates
from nnexp.data.readers.raw_columns import RawColumn, RawNumberColumn, format_number
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.schema import ColumnSchema, ColumnType
from nnexp.data.text_normalization import normalize_display_text, normalize_nfkc
from nnexp.errors import format_count, format_list
from nnexp.network import Array

SAMPLE_TEXT_COUNT = 2_000  # distinct texts that decide a column's type
MIN_DATE_FRACTION = 0.8

_NEGATIVE = re.compile(r"[$€£¥]? ?\([$€£¥]?\d[\d.,]* ?[%€]?\)|\d[\d.,]*-")  # accounting notation
_WITH_UNIT = re.compile(rf"(-?[$€£¥]|[<>≤≥~]) ?-?[\d.,]+|-?\d[\d.,]* ?[^\d.,]{{1,8}}|{_NEGATIVE.pattern}")
_NUMBER_REMEDY = (
    "Correct or empty the field (or remove the row, if it holds units or totals), list the text under "
    "missing_values, or name the column under categorical or ignore."
)


@dataclass(frozen=True)
class TypedColumn:
    column: Column
    schema: ColumnSchema
    warning: str | None = None  # about the markers of missing values


def infer_type(raw: RawColumn, markers: list[str] | None) -> ColumnType:
    """Return "number" also where nearly all fields are numbers, so that the others are reported as errors."""
    values = raw.parse_floats(".")
    values = raw.parse_floats(",") if values is None else values
    if values is not None and not np.isnan(values).all():
        if not has_fractions(values) and (raw.has_leading_zeros() or _has_long_codes(raw, values)):
            return "category"
        return "date" if has_compact_dates(values) else "number"
    counts = raw.count_texts(SAMPLE_TEXT_COUNT)
    counts = {text: count for text, count in counts.items() if not is_missing_number(text, markers)}
    words = {text: count for text, count in counts.items() if not parse_number_candidates(text)}
    value_count, word_count = sum(counts.values()), sum(words.values())
    number_count = len(counts) - len(words)
    if not counts:
        return "category"
    if sum(count for text, count in words.items() if is_date_like(text)) >= MIN_DATE_FRACTION * value_count:
        return "date"
    if raw.has_leading_zeros() and not raw.has_match(r"[0-9][.,][0-9]"):
        return "category"
    has_many_numbers = number_count > MAX_DISCRETE_VALUE_COUNT
    if words and _are_codes([text for text in counts if text not in words], words):
        return "category"
    is_rare = word_count <= max(2, value_count // 20) or len(words) <= MAX_DISCRETE_VALUE_COUNT < number_count
    has_isolated_words = (has_many_numbers and len(words) <= 3) or (is_rare and 2 * word_count <= value_count)
    spellings = list(map(normalize_nfkc, words))
    unit_count = sum(bool(_WITH_UNIT.fullmatch(text)) for text in spellings)
    has_units = len(words) > MAX_DISCRETE_VALUE_COUNT and unit_count > 0.9 * len(words)
    has_negatives = number_count > 0 and all(map(_NEGATIVE.fullmatch, spellings))
    return "number" if has_isolated_words or has_units or has_negatives else "category"


def _are_codes(numbers: list[str], words: Collection[str]) -> bool:
    """Return whether `words` are codes like `numbers`: rotary beside 4, 6 and 8, or 136A among 1 to 204."""
    if not numbers or not all(text.strip().isdecimal() and len(text) < 16 for text in numbers):
        return False
    if len(numbers) <= MAX_DISCRETE_VALUE_COUNT:
        return not any(_NEGATIVE.fullmatch(normalize_nfkc(text)) for text in words)
    is_serial = len(numbers) >= 0.8 * np.ptp(list(map(int, numbers)))
    return bool(is_serial) and all(re.fullmatch(r"\d+[A-Za-z]|[A-Za-z]+\d+", text.strip()) for text in words)


def _has_long_codes(raw: RawColumn, values: Array) -> bool:
    """Return whether `raw` are digit strings so long that their `values` have lost the last digits."""
    return bool(np.fmin.reduce(values) > 2**53) and not raw.has_match("[0-9][.,eE]")


def read_typed_column(
    table: RawTable, name: str, schema: ColumnSchema, convention: DecimalConvention, is_target: bool = False
) -> TypedColumn:
    """Read column `name` as `schema.type`, and fill in what `schema` leaves open."""
    raw, markers = table.get_column(name), schema.missing_values
    reject = partial(table.build_value_error, name)
    if schema.type == "category":
        return _read_levels(name, raw, schema)
    if schema.type == "date":
        remedy = "Set day_first to true or false."
        values, day_first = parse_dates(raw, schema.day_first, markers, reject, remedy)
        return TypedColumn(NumericColumn(name, values), replace(schema, day_first=day_first))
    values, mark = parse_numbers(raw, convention, markers, reject, _NUMBER_REMEDY)
    schema = replace(schema, decimal=mark)
    if markers is not None or not (sentinels := find_sentinels(values, is_target)):
        return TypedColumn(NumericColumn(name, values), schema)
    is_sentinel = np.isin(values, sentinels)
    markers = [str(format_number(round(value, 2))) for value in sentinels]
    return TypedColumn(
        NumericColumn(name, np.where(is_sentinel, np.nan, values)),
        replace(schema, missing_values=markers),
        f"read {format_list(markers)} in {name} as missing ({format_count(int(is_sentinel.sum()), 'row')}), "
        f"since it lies far from the other values. If it is a value, set missing_values: {{{name}: []}}.",
    )


def _read_levels(name: str, raw: RawColumn, schema: ColumnSchema) -> TypedColumn:
    texts = raw.dictionary[0][:SAMPLE_TEXT_COUNT]
    warning = None
    if schema.missing_values is None and (levels := find_marker_levels(texts)):
        markers = {normalize_display_text(text) for text in texts if is_missing(text)} - levels - {""}
        schema = replace(schema, missing_values=sorted(markers))
        warning = (
            f"read {format_list(sorted(levels))} in {name} as a level, like its other codes. "
            "If it marks a missing value, list it under missing_values."
        )
    column = read_categories(name, raw, schema)
    marker_count = len({normalize_nfkc(text).casefold() for text in texts if is_missing(text)})
    if schema.missing_values is None and marker_count > 1:
        warning = (
            f"column {name} has several kinds of missing value, among them {describe_markers(column, raw)}. "
            "If one is a level, set missing_values."
        )
    return TypedColumn(column, schema, warning)


def convert_to_classes(target: TypedColumn, raw: RawColumn) -> TypedColumn:
    """Return the numeric `target` as classes. Integers are named without decimals, others as in `raw`."""
    name, values = target.column.name, target.column.values
    schema = ColumnSchema("category", missing_values=target.schema.missing_values)
    # In 1, 2, None the word is a class, and in 1.1, 1.10 the spelling tells two classes apart.
    words = [text for text in raw.dictionary[0] if not parse_number_candidates(text)]
    has_word_class = any(re.search(r"\w", t) and not is_missing(t, schema.missing_values) for t in words)
    if not has_word_class and not has_fractions(values):
        raw = RawNumberColumn(values)
    column = read_categories(name, raw, schema)
    if not has_word_class and (column.missing != np.isnan(values)).any():
        column = read_categories(name, RawNumberColumn(values), schema)
    return TypedColumn(column, schema, target.warning)


def has_class_values(values: Array) -> bool:
    """Return whether a target with these `values` is a classification by default."""
    max_count = min(MAX_DISCRETE_VALUE_COUNT, max(2, len(values) // 2))
    return not has_fractions(values) and len(np.unique(values[~np.isnan(values)])) <= max_count


def describe_markers(column: Column, raw: RawColumn) -> str:
    """List the non-blank texts of `raw` that were read as missing in `column`."""
    if isinstance(raw, RawNumberColumn) or not (is_absent := column.missing).any():
        return ""
    texts, codes = raw.dictionary
    markers = {normalize_display_text(texts[code]) for code in np.unique(codes[is_absent]).tolist()}
    return format_list(map(repr, sorted(markers - {""})))
