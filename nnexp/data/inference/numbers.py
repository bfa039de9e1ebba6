"""Reads fields as numbers under either decimal mark, and refuses those that could be two numbers."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from nnexp.data.missing_values import is_missing_number
from nnexp.data.number_parsing import MAX_MAGNITUDE, parse_number_candidates
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.errors import InputError
from nnexp.network import Array

SAMPLE_VALUE_COUNT = 20_000  # searched for a table's decimal mark

# A point that cannot separate thousands: 0.5, .5, 1234.5, 1.25, 1.2345.
_DECIMAL_POINT = r"(^|[^0-9])0?\.[0-9]|[0-9]{4}\.|[0-9]\.([0-9]{0,2}\s*$|[0-9]{4}|[0-9]*[eE])"

type ErrorFactory = Callable[[str, str], InputError]  # from a field's text and what is wrong with it


@dataclass(frozen=True)
class DecimalConvention:
    """What is known about a table's decimal mark, for the columns whose fields do not determine it."""

    mark: str | None = None
    is_declared: bool = False  # by the `decimal` option or by a model
    is_comma_plausible: bool = False  # without a mark: 1.234 cannot be assumed to have a decimal point


def find_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark of the first of `texts` that is a number under one mark only."""
    candidates = (parse_number_candidates(text) for text in texts if "." in text or "," in text)
    return next((next(iter(values)) for values in candidates if len(values) == 1), None)


def detect_decimal_convention(columns: list[RawColumn], separator: str | None) -> DecimalConvention:
    """Return the convention that the first rows of `columns` show."""
    row_count = min(500, max(20, SAMPLE_VALUE_COUNT // max(1, len(columns))))
    marks = {mark for raw in columns if (mark := find_decimal_mark(raw.get_texts(0, row_count)))}
    if len(marks) == 1:
        return DecimalConvention(marks.pop())
    return DecimalConvention(is_comma_plausible=bool(marks) or separator == ";")


def parse_numbers(
    raw: RawColumn,
    convention: DecimalConvention,
    markers: list[str] | None,
    reject: ErrorFactory,
    remedy: str,
) -> tuple[Array, str | None]:
    """Return the values of `raw`, NaN where missing, and the decimal mark that they were read with.

    `markers` are the column's `missing_values`. `remedy` ends the message for a field that is no number.
    """
    mark = find_decimal_mark(raw.get_texts(0, 100))
    values = raw.parse_floats(mark or ".")
    if values is not None and mark is None and raw.has_decimal_point():
        mark = "." if raw.has_match(_DECIMAL_POINT) else _resolve_decimal_mark(raw, convention, reject)
        values = values if mark == "." else None
    if values is None:
        values, mark = _parse_distinct_texts(raw, convention, markers, reject, remedy)
    mark = mark or convention.mark
    for marker in markers or ():
        if candidates := parse_number_candidates(marker):
            number = next(iter(candidates.values()))
            with np.errstate(over="ignore"):  # a float32 column holds -99.9 as -99.90000153
                values = np.where((values == number) | (values == np.float32(number)), np.nan, values)
    if max(np.fmax.reduce(values), -np.fmin.reduce(values)) > MAX_MAGNITUDE:
        rows = np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)
        problem = "is infinite" if np.isinf(values[rows[0]]) else "is too large"
        raise reject(
            raw.get_texts(rows[0], rows[0] + 1)[0],
            f"{problem}: the limit on a number's magnitude is {MAX_MAGNITUDE:g}. "
            "Rescale the column, or empty the field.",
        )
    return values, mark


def _parse_distinct_texts(
    raw: RawColumn,
    convention: DecimalConvention,
    markers: list[str] | None,
    reject: ErrorFactory,
    remedy: str,
) -> tuple[Array, str | None]:
    texts, codes = raw.dictionary
    candidates = {t: parse_number_candidates(t) for t in texts if not is_missing_number(t, markers)}
    for text, values in candidates.items():
        if not values:
            raise reject(text, f"is not a number. {remedy}")
    unambiguous_counts = Counter(next(iter(values)) for values in candidates.values() if len(values) == 1)
    mark = None
    if unambiguous_counts:
        mark = unambiguous_counts.most_common(1)[0][0]
    elif any(values["."] != values[","] for values in candidates.values()):
        mark = _resolve_decimal_mark(raw, convention, reject)
    for text, values in candidates.items():
        if (mark or ".") not in values:
            raise reject(text, f"does not have the decimal mark '{mark}' of the other fields. Correct it.")
    numbers = [candidates[text][mark or "."] if text in candidates else np.nan for text in texts]
    return np.array(numbers)[codes], mark


def _resolve_decimal_mark(raw: RawColumn, convention: DecimalConvention, reject: ErrorFactory) -> str:
    """Return the mark of a column in which every point or comma could also separate thousands."""
    if convention.mark and (convention.is_declared or convention.mark == ","):
        return convention.mark
    if convention.mark:
        # A program that writes 1.5 as 1.500 would write 9 as 9.000. Without such padding, only
        # an integer just below 1000 makes a thousands mark likely.
        has_padding = raw.has_match(r"\.[0-9]{2}0\s*$")
        integer = rf"^\s*-?[1-9][0-9]{{{0 if has_padding else 2},2}}\s*$"
        is_ambiguous = raw.has_decimal_point() and raw.has_match(integer)
    else:
        is_ambiguous = convention.is_comma_plausible or raw.has_match(r",|^\s*-?[1-9][0-9]{0,2}\s*$")
    if is_ambiguous:
        for text in raw.dictionary[0]:
            if len(set((values := parse_number_candidates(text)).values())) > 1:
                low, high = sorted(values.values(), key=abs)
                raise reject(text, f"could be {low:g} or {high:g}. Set the decimal option to ',' or '.'.")
    return "."
