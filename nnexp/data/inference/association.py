"""Measures of how a column's values depend on another's. Each ignores the rows where either is missing."""

from functools import cached_property

import numpy as np

from nnexp.data.columns import CategoricalColumn, Column
from nnexp.network import Array

MIN_Z_SCORE = 3  # of an intraclass correlation, below which it is attributed to chance


class Variable:
    """The `rows` of `column`, a sample that bounds the time of each measure."""

    def __init__(self, column: Column, rows: Array) -> None:
        self.column, self.name, self.values = column, column.name, column.values[rows]
        self.is_categorical = isinstance(column, CategoricalColumn)

    @cached_property
    def codes(self) -> Array:
        """Each row's index among the sorted distinct values, or -1 where missing."""
        is_present = self.values >= 0 if self.is_categorical else ~np.isnan(self.values)
        codes = np.full(len(self.values), -1)
        codes[is_present] = np.unique(self.values[is_present], return_inverse=True)[1]
        return codes


def select_complete_rows(first: Array, second: Array) -> tuple[Array, Array]:
    """Return the codes `first` and `second` of the rows that have both."""
    is_complete = (first >= 0) & (second >= 0)
    return first[is_complete], second[is_complete]


def count_distinct(*codes: Array) -> int:
    """Return the number of distinct values in one array of codes, or of distinct pairs in two."""
    return len(np.unique(codes[0] << 32 | codes[-1]))


def is_bijection(first: Array, second: Array) -> bool:
    return count_distinct(first) == count_distinct(second) == count_distinct(first, second)


def compute_ranks(codes: Array) -> Array:
    """Return the rank of each of `codes`. Ties get their mean rank."""
    counts = np.bincount(codes)
    return (np.cumsum(counts) - counts / 2)[codes]


def compute_intraclass_correlation(groups: Array, variable: Variable) -> float:
    """Return the fraction of the variance of `variable` that lies between `groups`, or 0 if it is chance.

    The variance is that of the ranks, or of a category's one-hot encoding.
    """
    groups, codes = select_complete_rows(groups, variable.codes)
    sizes, row_count = np.bincount(groups), len(groups)
    group_count = np.count_nonzero(sizes)
    if not 1 < group_count < row_count or np.ptp(codes) == 0:
        return 0.0
    if variable.is_categorical:
        pairs, counts = np.unique(groups << 32 | codes, return_counts=True)
        within = row_count - (counts**2 / sizes[pairs >> 32]).sum()
        total = row_count - (np.bincount(codes) ** 2).sum() / row_count
    else:
        ranks = compute_ranks(codes)
        within = ((ranks - np.bincount(groups, ranks)[groups] / sizes[groups]) ** 2).sum()
        total = ranks.var() * row_count
    correlation = 1 - within / (row_count - group_count) / (total / (row_count - 1))
    standard_error = np.sqrt(2 * (group_count - 1) / (row_count - group_count) / row_count)
    return float(correlation) if correlation > MIN_Z_SCORE * standard_error else 0.0


def compute_roughness(groups: Array, variable: Variable) -> float:
    """Return half of von Neumann's ratio of the means of consecutive `groups`: 0 for a trend, 1 for noise."""
    groups, codes = select_complete_rows(groups, variable.codes)
    values = codes == np.bincount(codes).argmax() if variable.is_categorical else compute_ranks(codes)
    sizes = np.bincount(groups)
    means = np.bincount(groups, values)[sizes > 0] / sizes[sizes > 0]
    return float((np.diff(means) ** 2).mean() / (2 * means.var())) if np.ptp(means) else 0.0
