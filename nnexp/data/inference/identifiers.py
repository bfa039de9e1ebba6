"""Recognises the columns that label entities such as patients, by their names or by their values."""

import re

import numpy as np

from nnexp.data.columns import MAX_DISCRETE_VALUE_COUNT, CategoricalColumn, Column, has_fractions
from nnexp.data.inference.roles import MAX_DEFAULT_LEVEL_COUNT, MIN_IDENTIFIER_COUNT, has_quantity_name
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.data.text_normalization import split_words
from nnexp.network import Array

MIN_SUBJECT_COUNT = 4
MAX_ENTITY_ROW_FRACTION = 0.2  # a more frequent value shows a count or a category
MIN_INTRACLASS_CORRELATION = 0.75  # of the target, where only the values show an identifier
MIN_DENSITY = 0.8  # distinct serial numbers per integer of their range

_SUBJECTS = "patient|subject|subj|participant|respondent|speaker|rat|mouse"
# Without a suffix these can also name a count or a category.
_ENTITIES = (
    "person|individual|user|customer|client|student|pupil|employee|worker|member|household|donor|player"
    "|account|child|infant|volunteer|driver|writer|animal|cow|pig|dog|chick|bird|fish|sheep|horse|plant|tree"
)
_SUFFIXED_ENTITIES = f"{_SUBJECTS}|{_ENTITIES}|family|device|machine|pat|pt|cust|emp|usubj"
_RECORDS = "case|sample|specimen|record"
_ID_PREFIXES = f"[ceprstu]|hh|{_RECORDS}|session|order|visit|store|site|firm|school|study|item|product"
# These match a name after `split_words`.
_SUBJECT_NAME = re.compile(
    rf"{_SUBJECTS}|id ({_SUFFIXED_ENTITIES})|({_SUFFIXED_ENTITIES}) ?(id|no|nr|nbr|number|key)"
    rf"|({_SUBJECTS}) ?(num|code|name)"
)
_IDENTIFIER_NAME = re.compile(rf"(.* )?(id|uuid|guid|identifier|mrn)|id .*|({_ID_PREFIXES})id")
_ENTITY_NAME = re.compile(rf"({_ENTITIES}|{_RECORDS})( ?(no|nr|nbr|num|number|code|name))?")
_CATEGORY_NAME = re.compile(
    r"(.* )?(zip|post(al)?|zone|region|district|icd\d*|diagnosis|category|type) ?(code)?"
)
_SERIAL_CODE = re.compile(r"([^\W\d]+[-_ ]?)\d+")


def has_identifier_name(name: str) -> bool:
    words = split_words(name)
    return any(pattern.fullmatch(words) for pattern in (_SUBJECT_NAME, _IDENTIFIER_NAME, _ENTITY_NAME))


def has_subject_name(name: str) -> bool:
    return _SUBJECT_NAME.fullmatch(split_words(name)) is not None


def binarize_target(target: Column) -> Array:
    """Return 1 for the majority class or a value above the median, else 0, and NaN where missing."""
    present = target.values[~target.missing]
    if not len(present):
        return np.full(len(target.values), np.nan)
    if isinstance(target, CategoricalColumn):
        is_positive = target.values == np.bincount(present).argmax()
    else:
        is_positive = target.values > np.median(present[:: 1 + len(present) // 10_000])
    return np.where(target.missing, np.nan, is_positive)


def is_identifier(column: CategoricalColumn, raw: RawColumn, binary_target: Array) -> bool:
    """Return whether `column`, which is `raw` read as levels, labels entities."""
    level_count, words = len(column.levels), split_words(column.name)
    if has_identifier_name(column.name):
        if (values := raw.parse_floats(".")) is not None and has_fractions(values):
            return False
        has_codes = all(level[-1].isdigit() or len(level) <= 2 for level in column.levels)
        # A few words under `subject` may be school subjects, and under `color_id` they are a category.
        if has_subject_name(column.name) and level_count >= MIN_SUBJECT_COUNT:
            is_ambiguous = words in ("subject", "respondent", "rat", "mouse") and not has_codes
            return level_count > MAX_DISCRETE_VALUE_COUNT or not is_ambiguous
        if level_count <= MAX_DISCRETE_VALUE_COUNT:
            return level_count == len(raw) > 2
        if _IDENTIFIER_NAME.fullmatch(words):
            return True
        counts = np.bincount(column.values[~column.missing])
        is_balanced = counts.max() <= MAX_ENTITY_ROW_FRACTION * counts.sum()
        return bool(is_balanced and (has_codes or level_count >= MIN_IDENTIFIER_COUNT))
    if level_count < MIN_IDENTIFIER_COUNT or _CATEGORY_NAME.fullmatch(words):
        return False
    prefixes = {match and match[1] for match in map(_SERIAL_CODE.fullmatch, column.levels[:200])}
    has_serial_codes = len(prefixes) == 1 and None not in prefixes
    if has_serial_codes and (level_count > MAX_DEFAULT_LEVEL_COUNT or 20 * level_count >= len(raw)):
        return True
    is_unusable = level_count > MAX_DEFAULT_LEVEL_COUNT or 2 * level_count > len(raw)
    return (has_serial_codes or is_unusable) and _compute_group_means(
        column.values, binary_target
    ) is not None


def is_serial_number(name: str, values: Array, binary_target: Array, is_first: bool) -> bool:
    """Return whether `values` are repeated labels: each determines the target, but not its successor's."""
    if has_quantity_name(name) or has_fractions(values[:100]):
        return False
    low, high = values.min(), values.max()  # NaN if a value is missing
    if not 0 <= low <= high < 2**53 or (span := high - low) + 1 < MIN_IDENTIFIER_COUNT:
        return False
    if 10 * (sample_size := int(20 * span) + 1_000) < len(values):  # bounds the time for a long column
        rows = np.sort(np.random.default_rng(0).integers(len(values), size=sample_size))
        values, binary_target = values[rows], binary_target[rows]
    if has_fractions(values):
        return False
    if is_first and ((steps := np.diff(values)) >= 0).all():
        indices = np.concatenate([[0], np.cumsum(steps > 0)])
    elif span < len(values):
        indices = (values - low).astype(int)
        if np.count_nonzero(np.bincount(indices)) < MIN_DENSITY * span:
            return False
    else:
        return False
    if (means := _compute_group_means(indices, binary_target)) is None:
        return False
    # Von Neumann's ratio is 2 for independent means, near 0 for a trend, and up to 4 for a short period.
    squared_steps = np.diff(means) ** 2
    return bool(squared_steps.sum() >= 5 and 1 < squared_steps.mean() / means.var() < 3)


def _compute_group_means(indices: Array, binary_target: Array) -> Array | None:
    """Return the target's mean for each repeated one of `indices`, or None unless they determine it."""
    is_present = (indices >= 0) & ~np.isnan(binary_target)
    counts = np.bincount(indices[is_present])
    sums = np.bincount(indices[is_present], binary_target[is_present])
    counts, sums = counts[counts > 1], sums[counts > 1]
    if len(counts) < MIN_IDENTIFIER_COUNT:
        return None
    means, mean = sums / counts, sums.sum() / counts.sum()
    within_variance = (sums * (1 - means)).sum() / (counts - 1).sum()
    return means if within_variance < (1 - MIN_INTRACLASS_CORRELATION) * mean * (1 - mean) else None
