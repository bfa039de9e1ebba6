"""Separates copied records, which must stay on one side of a split, from rows that are equal by chance."""

from collections.abc import Sequence

import numpy as np

from nnexp.network import Array

MIN_RECORD_COUNT = 50  # fewer distinct records, if each occurs twice on average, are a table's few cases
MAX_RECORD_FRACTION = 0.2  # of the rows. A more frequent record is a default, such as all zeros.
MIN_SURPLUS_FACTOR = 3  # of repeated records, over those expected by chance
SAMPLE_RECORD_COUNT = 5_000
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def group_equal_rows(columns: Sequence[Array]) -> Array:
    """Return, for each row, the index of the first row with the same 64-bit hash of `columns`."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column_count, values in enumerate(columns, 1):
        keys += _hash_column(values, column_count)
        # A few continuous columns often distinguish all rows, so this is checked after 2, 4, 8, ... of them.
        is_checkpoint = column_count.bit_count() == 1 and column_count > 1
        if (is_checkpoint or column_count == len(columns)) and np.diff(np.sort(keys)).all():
            return np.arange(len(keys))
    _, first_rows, indices = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows[indices]


def group_copied_rows(columns: Sequence[Array]) -> Array:
    """Return, for each row, the index of the row that it copies, or the index of the row itself.

    Chance that makes rows equal in all `columns` also leaves near matches, which differ in one. Equal rows
    are copies if far more records repeat than those matches predict.
    """
    records, rows = group_equal_rows(columns), np.arange(len(columns[0]))
    counts = np.bincount(records, minlength=len(rows))
    first_rows = np.flatnonzero(counts)
    is_repeated = (counts > 1) & (counts <= max(2, MAX_RECORD_FRACTION * len(rows)))
    if not is_repeated.any() or len(first_rows) < min(MIN_RECORD_COUNT, len(rows) / 2):
        return rows
    keys = sum(_hash_column(values[first_rows], number) for number, values in enumerate(columns))
    sample = np.arange(0, len(first_rows), 1 + len(first_rows) // SAMPLE_RECORD_COUNT)
    repeat_probabilities = np.zeros(len(sample))
    for number, values in enumerate(columns):
        hashes = _hash_column(values[first_rows], number)
        if (match_counts := _count_equal(keys - hashes, sample)).any():
            # The value is as probable as it is in the other records, or as any value on the column's grid.
            steps = np.diff(np.unique(values[~np.isnan(values)]))
            grid_probability = steps.min() / steps.sum() if len(steps) else 1.0
            probabilities = np.maximum(_count_equal(hashes, sample) / len(first_rows), grid_probability)
            repeat_probabilities = (match_counts * probabilities).clip(repeat_probabilities, 1)
        if is_repeated.sum() < MIN_SURPLUS_FACTOR * repeat_probabilities.mean() * len(first_rows):
            return rows
    return np.where(is_repeated[records], records, rows)


def _count_equal(keys: Array, indices: Array) -> Array:
    """Return how many other `keys` equal each of those at `indices`."""
    sorted_keys = np.sort(keys)
    return sorted_keys.searchsorted(keys[indices], "right") - sorted_keys.searchsorted(keys[indices]) - 1


def _hash_column(values: Array, number: int) -> Array:
    """Hash each of `values` with the column's `number`. A row's hash is the sum over its columns."""
    keys = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    for _ in range(2):
        keys ^= keys >> np.uint64(32)
        keys *= _HASH_MULTIPLIER
        keys += np.uint64(number)
    keys ^= keys >> np.uint64(32)
    return keys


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
