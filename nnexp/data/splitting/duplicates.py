"""Separates copied records, which must stay on one side of a split, from rows that are equal by chance."""

from collections.abc import Sequence

import numpy as np

from nnexp.data.columns import MAX_DISCRETE_VALUE_COUNT, CategoricalColumn, Column
from nnexp.network import Array

# Repeats are attributed to chance if independent columns would give at least this fraction of them.
# It is well below 1 because real columns are correlated.
MIN_EXPECTED_FRACTION = 0.1
MIN_MULTIPLIED_RECORD_COUNT = 50
MIN_PATTERN_COUNT = 100  # with fewer distinct inputs, holding out whole patterns distorts the scores
MIN_SURPLUS_PAIR_COUNT = 30
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def group_equal_rows(columns: Sequence[Array]) -> Array:
    """Return, for each row, the index of the first row with the same 64-bit hash of `columns`."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column_count, values in enumerate(columns, 1):
        keys ^= np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
        for _ in range(2):
            keys ^= keys >> np.uint64(32)
            keys *= _HASH_MULTIPLIER
        # A few continuous columns often distinguish all rows, so this is checked after 2, 4, 8, ... of them.
        is_checkpoint = column_count.bit_count() == 1 and column_count > 1
        if (is_checkpoint or column_count == len(columns)) and np.diff(np.sort(keys)).all():
            return np.arange(len(keys))
    _, first_rows, indices = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows[indices]


def group_copied_rows(inputs: list[Column], targets: list[Column], equal_inputs: Array) -> Array:
    """Return, for each row, the index of the row that it copies, or the index of the row itself.

    `equal_inputs` is `group_equal_rows` of `inputs`.
    """
    rows = np.arange(len(equal_inputs))
    if (equal_inputs == rows).all():
        return rows
    equal_records = group_equal_rows([equal_inputs, *(column.values for column in targets)])
    record_counts = np.bincount(equal_records, minlength=len(rows))
    input_counts = np.bincount(equal_inputs, minlength=len(rows))
    is_chance = _is_repeated_by_chance(inputs, input_counts)
    is_frequent = input_counts >= max(10, len(rows) / 20)
    if all(map(_is_discrete, inputs)):
        # Redundant columns make a pattern look improbable. Its frequency or varying target refutes that.
        is_chance |= is_frequent | ((input_counts > 2) & (record_counts < input_counts))
    # A table that was appended to itself has only multiples of one count.
    counts = record_counts[record_counts > 0]
    if len(counts) >= MIN_MULTIPLIED_RECORD_COUNT and np.gcd.reduce(counts) > 1:
        chance_groups = equal_records
    elif is_chance.any() and _has_surplus_copies(inputs, input_counts, record_counts):
        chance_groups = np.where(is_frequent[equal_inputs], rows, equal_records)
    elif all(map(_is_discrete, targets)):
        chance_groups = rows
    else:  # an equal continuous target still reveals a copy
        is_chance_record = _is_repeated_by_chance([*targets, *inputs], record_counts)
        chance_groups = np.where(is_chance_record[equal_records], rows, equal_records)
    return np.where(is_chance[equal_inputs], chance_groups, equal_inputs)


def _is_discrete(column: Column) -> bool:
    return isinstance(column, CategoricalColumn) or all(
        len(np.unique(values)) <= MAX_DISCRETE_VALUE_COUNT for values in (column.values[:100], column.values)
    )


def _has_surplus_copies(inputs: list[Column], input_counts: Array, record_counts: Array) -> bool:
    """Return whether the table has too many equal records, although each could be a coincidence.

    Correlated inputs also give surplus pairs of equal inputs, but some of those differ in their target.
    """
    input_pair_count, record_pair_count = (int(c @ (c - 1)) // 2 for c in (input_counts, record_counts))
    conflict_count = input_pair_count - record_pair_count
    if np.count_nonzero(input_counts) < MIN_PATTERN_COUNT or 2 * conflict_count > record_pair_count:
        return False
    row_count = len(input_counts)
    expected_pair_count = row_count**2 / 2  # with equal inputs, if the columns were independent
    for column in inputs:
        expected_pair_count *= ((np.unique(column.values, return_counts=True)[1] / row_count) ** 2).sum()
    is_surplus = record_pair_count > 2 * expected_pair_count + MIN_SURPLUS_PAIR_COUNT
    return bool(is_surplus and conflict_count <= 1.5 * expected_pair_count)


def _is_repeated_by_chance(columns: list[Column], counts: Array) -> Array:
    """Return a mask (row_count,) over the first rows of patterns that occur `counts` (row_count,) times."""
    row_count = len(counts)
    rows = np.flatnonzero(counts > 1)
    ratios = row_count / (counts[rows] - 1)  # of expected to observed repeats
    for column in columns:
        if not len(rows):
            break
        values = np.where(column.missing, np.inf, column.values)
        distinct, value_counts = np.unique(values, return_counts=True)
        matches = value_counts[np.searchsorted(distinct, values[rows])]
        if len(distinct) <= MAX_DISCRETE_VALUE_COUNT:
            ratios *= matches / row_count
        else:
            # The copies are excluded from the estimate, so their value is as probable as in the other rows,
            # or as any value on the column's grid.
            finite = distinct[np.isfinite(distinct)]
            grid_probability = 1 / (1 + np.ptp(finite) / np.diff(finite).min())
            ratios *= np.maximum((matches - counts[rows]) / (row_count - counts[rows]), grid_probability)
        is_plausible = ratios >= MIN_EXPECTED_FRACTION
        rows, ratios = rows[is_plausible], ratios[is_plausible]
    return np.isin(np.arange(row_count), rows)


def merge_groups(first: Array, second: Array) -> Array:
    """Return the connected components of two groupings. Each gives every row its group's first row."""
    labels = first
    while True:
        previous = labels
        for groups in (second, first):
            min_labels = labels.copy()
            np.minimum.at(min_labels, groups, labels)
            labels = min_labels[groups]
        labels = labels[labels]
        if (labels == previous).all():
            return labels
