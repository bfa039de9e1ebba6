"""Recognises dates in their usual spellings, and converts them to days since 1970-01-01 UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from nnexp.data.inference.numbers import ErrorFactory
from nnexp.data.missing_values import is_missing_number
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.data.text_normalization import normalize_nfkc
from nnexp.network import Array

SECONDS_PER_DAY = 86_400

_DAY, _MONTH, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:1[5-9]|2[01])\d\d"
_MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_ORDINAL_DAY = rf"{_DAY}(?:st|nd|rd|th|\.)?"
_TIME = (
    r"(?:(?:t|,? (?:at )?|[:_])\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]m)?"
    r"(?: ?[a-z]{1,4})?(?: ?[-+][\d:]{2,5})?)?"
)
_SHAPES = (
    rf"{_YEAR}([-/._ ]){_MONTH}\1{_DAY}|{_YEAR}[01]\d[0-3]\d",
    rf"{_YEAR}[-/m](?:0[1-9]|1[0-2])",
    rf"{_MONTH}/{_YEAR}|(?:0[1-9]|1[0-2])-{_YEAR}|{_YEAR}-w[0-5]\d",
    rf"{_ORDINAL_DAY}[-/ ]?{_MONTH_NAME}[-/, ]*(?:{_YEAR}|\d\d)",
    rf"{_MONTH_NAME}[-/ ]{_ORDINAL_DAY}[-/, ]+(?:{_YEAR}|\d\d)",
    rf"{_MONTH_NAME}[-/, ]*{_YEAR}|{_MONTH_NAME}-\d\d|{_YEAR}[-/ ]{_MONTH_NAME}(?:[-/ ]{_DAY})?",
    rf"{_DAY}[- ]{_MONTH_NAME}|{_MONTH_NAME} {_DAY}|{_YEAR}[01]\d[0-3]\dt\d{{4,6}}z?",
    rf"{_MONTH_NAME} {_DAY} [\d:]{{5,8}} (?:[a-z]{{3,4}} )?{_YEAR}",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_UNAMBIGUOUS_DATE = re.compile(rf"{_WEEKDAY}(?:{'|'.join(_SHAPES)}){_TIME}", re.IGNORECASE)
# Day and month in either order. With points, the digit counts exclude a version number such as 1.2.10.
_NUMERIC_DATE = re.compile(
    rf"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)({_DAY})([-/.]) ?({_DAY})\2 ?({_YEAR}|\d\d)({_TIME})", re.IGNORECASE
)
_QUARTER = re.compile(rf"({_YEAR})[- ]?q([1-4])|q([1-4])[-/ ]?({_YEAR})", re.IGNORECASE)
# Recognised so that it is no category, but not parsed: 3. März 2024, 3 de marzo de 2024, 2024年3月3日.
_LOCALIZED_DATE = re.compile(
    rf"{_DAY}\.? (de )?[^\W\d]{{3,11}}\.? (de )?{_YEAR}{_TIME}|{_YEAR}[年년] ?\d\d?[月월].*", re.IGNORECASE
)
# dateutil reads GMT+0100 as POSIX does, with the sign reversed.
_ZONE_BEFORE_OFFSET = re.compile(r"(:\d\d(?:[.,]\d+)?(?: ?[ap]m)?+) ?[a-z]{1,4} ?(?=[-+])", re.IGNORECASE)
_MONTH_AND_YEAR = re.compile(rf"({_MONTH_NAME})-(\d\d)", re.IGNORECASE)


def is_date_like(text: str) -> bool:
    text = normalize_nfkc(text)
    if match := _NUMERIC_DATE.fullmatch(text):
        return min(int(match[1]), int(match[3])) <= 12
    return any(pattern.fullmatch(text) for pattern in (_UNAMBIGUOUS_DATE, _QUARTER, _LOCALIZED_DATE))


def has_compact_dates(values: Array) -> bool:
    """Return whether `values` are integers of the form YYYYMMDD, too many to be so by chance."""
    if not 19000101 <= np.fmin.reduce(values) <= np.fmax.reduce(values) <= 21001231:
        return False
    dates = np.unique(values[~np.isnan(values)])
    months, days = dates // 100 % 100, dates % 100
    return len(dates) > 3 and bool((np.isin(months, range(1, 13)) & np.isin(days, range(1, 32))).all())


def parse_dates(
    raw: RawColumn, day_first: bool | None, markers: list[str] | None, reject: ErrorFactory, remedy: str
) -> tuple[Array, bool | None]:
    """Return the days since 1970-01-01, NaN where missing, and whether the day precedes the month.

    `day_first` applies unless the fields show their order. `remedy` ends the message if neither settles it.
    """
    texts, codes = raw.dictionary
    matches = {text: match for text in texts if (match := _NUMERIC_DATE.fullmatch(normalize_nfkc(text)))}
    if day_first is None and _can_start_with_year([*matches.values()]):
        raise reject(
            next(iter(matches)), f"could start with the year. If so, write it as YYYY-MM-DD. {remedy}"
        )
    orders = {int(m[1]) > 12 for m in matches.values() if max(int(m[1]), int(m[3])) > 12}
    if len(orders) == 1:
        day_first = orders.pop()
    for text, match in matches.items():
        if day_first is None and match[2] == ".":
            day_first = True
        if day_first is None and int(match[1]) != int(match[3]):
            raise reject(text, f"could have the day or the month first. {remedy}")
    days = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        if (markers is None and text[:1].isdigit()) or not is_missing_number(text, markers):
            try:
                moment = _parse_date(text, matches.get(text), bool(day_first))
            except ValueError, OverflowError:
                form = "YYYY-MM-DD, with a time zone as an offset such as +01:00"
                raise reject(text, f"is not a valid date. Write it as {form}, or empty the field.") from None
            days[index] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY
    return days[codes], day_first


def _can_start_with_year(matches: list[re.Match[str]]) -> bool:
    """Return whether `matches` of `_NUMERIC_DATE` vary like YY-MM-DD: far less in the first field."""
    firsts, seconds, thirds = ({int(match[group]) for match in matches} for group in (1, 3, 4))
    is_valid = bool(matches) and min(firsts) > 12 >= max(seconds) and min(thirds) >= 1 and max(thirds) <= 31
    return is_valid and max(thirds) - min(thirds) > 2 * (1 + max(firsts) - min(firsts))


def _parse_date(text: str, numeric_match: re.Match[str] | None, day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip())
    text = normalize_nfkc(text)
    if numeric_match:
        first, _, second, year, time = numeric_match.groups()
        day, month = (first, second) if day_first else (second, first)
        text = f"{datetime(_expand_year(int(year)), int(month), int(day)).date()} {time.lstrip('tT,: ')}"
    elif match := _QUARTER.fullmatch(text):
        return datetime(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1)
    elif match := _MONTH_AND_YEAR.fullmatch(text):
        text = f"{match[1]} {_expand_year(int(match[2]))}"
    elif not _UNAMBIGUOUS_DATE.fullmatch(text):
        raise ValueError(text)
    from dateutil.parser import parse

    text = re.sub(r"(?i)_|(?<=^\d{4})m(?=\d\d$)", "-", text, count=2).replace("_", " ")
    text = _ZONE_BEFORE_OFFSET.sub(r"\1 ", text)
    moment = parse(text, default=datetime(1970, 1, 1), tzinfos=_get_utc_offset)
    # dateutil takes the century of a two-digit year from today's date.
    return moment if str(moment.year) in text else moment.replace(year=_expand_year(moment.year % 100))


def _get_utc_offset(zone: str | None, offset: int | None) -> int:
    if zone and offset is None:  # an abbreviation such as CST or IST names several zones
        raise ValueError(zone)
    return offset or 0


def _expand_year(year: int) -> int:
    """Return `year` with its century. Two digits mean 1969 to 2068, as in POSIX."""
    return year if year >= 100 else 1969 + (year - 69) % 100
