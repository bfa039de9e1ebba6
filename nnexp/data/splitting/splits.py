"""Splits that are stratified and keep groups together, or that follow time."""

from collections.abc import Iterator, Sequence

import numpy as np

from nnexp.data.columns import CategoricalColumn, Column
from nnexp.network import Array

TRAIN, VALIDATION, TEST = range(3)


def select_holdout_rows(groups: Array, strata: Array, fraction: float, seed: Sequence[int]) -> Array:
    """Return a mask of about `fraction` of the rows. Each stratum keeps at least one group for training."""
    is_held_out, remaining_row_quota = np.zeros(groups.max() + 1, bool), 0.0
    for members, sizes in _shuffle_groups(groups, strata, seed):
        remaining_row_quota += fraction * sizes.sum()  # rounding carries over, so that small strata add up
        is_selected = np.cumsum(sizes) - sizes / 2 <= remaining_row_quota
        is_selected[-1] = False
        is_held_out[members[is_selected]] = True
        remaining_row_quota = min(max(remaining_row_quota - sizes[is_selected].sum(), -0.5), 0.5)
    return is_held_out[groups]


def assign_folds(groups: Array, strata: Array, fold_count: int, seed: Sequence[int]) -> Array:
    """Return each row's fold. A group goes to the fold with the fewest rows of its stratum, then overall."""
    group_folds, totals = np.zeros(groups.max() + 1, int), np.zeros(fold_count)
    for members, sizes in _shuffle_groups(groups, strata, seed):
        fold_sizes = totals / (len(groups) + 1)
        for member in np.argsort(-sizes, kind="stable"):
            fold = group_folds[members[member]] = fold_sizes.argmin()
            fold_sizes[fold] += sizes[member]
            totals[fold] += sizes[member]
    return group_folds[groups]


def select_latest_rows(times: Array, fraction: float) -> Array:
    """Return a mask of the latest `fraction` of `times`. Ties stay together; the earliest stays out."""
    return compute_time_quantiles(times) > 1 - fraction


def assign_time_blocks(times: Array, block_count: int) -> Array:
    """Return each row's index among `block_count` consecutive periods with about equal row counts."""
    return (compute_time_quantiles(times) * block_count).astype(int)


def compute_time_quantiles(times: Array) -> Array:
    """Return the mid-rank of each of `times`, scaled to [0, 1). The earliest time has 0."""
    _, indices, counts = np.unique(times, return_inverse=True, return_counts=True)
    quantiles = (np.cumsum(counts) - counts / 2) / len(times)
    quantiles[0] = 0.0
    return quantiles[indices]


def compute_strata(targets: list[Column], groups: Array | None = None) -> Array:
    """Return each row's class index or, for a regression, its quantile bin of the first target.

    With `groups`, the rows of a group share a stratum: that of its rarest class, or of its mean.
    """
    values = targets[0].values
    indices = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    group_count = int(indices.max()) + 1
    if isinstance(targets[0], CategoricalColumn):
        if groups is None:
            return values
        class_ranks = np.bincount(values).argsort(kind="stable").argsort()
        strata = np.full(group_count, len(class_ranks))
        np.minimum.at(strata, indices, class_ranks[values])
        # Each stratum keeps a group for training, so too many strata would leave none to hold out.
        return strata[indices] if group_count >= 4 * len(class_ranks) else np.zeros_like(indices)
    means = values if groups is None else np.bincount(indices, values) / np.bincount(indices)
    return _assign_quantile_bins(means, min(10, 1 + group_count // 20))[indices]


def _assign_quantile_bins(values: Array, bin_count: int) -> Array:
    """Return rank * bin_count // len(values), with ties ranked by position, without a slow stable sort."""
    bins, sorted_values = np.zeros(len(values), np.int8), np.sort(values)
    for index in range(1, bin_count):
        rank = -(-index * len(values) // bin_count)
        edge = sorted_values[rank]
        bins += values > edge
        bins[np.flatnonzero(values == edge)[rank - np.searchsorted(sorted_values, edge) :]] += 1
    return bins


def _shuffle_groups(groups: Array, strata: Array, seed: Sequence[int]) -> Iterator[tuple[Array, Array]]:
    """Yield each stratum's groups in random order, with their sizes."""
    row_count = len(groups)
    sizes, first_rows = np.bincount(groups), np.full(groups.max() + 1, row_count)
    np.minimum.at(first_rows, groups, np.arange(row_count))
    members = np.flatnonzero(sizes)
    shuffled = members[np.argsort(np.random.default_rng(seed).random(len(members)))]
    shuffled_strata = strata[first_rows[shuffled]]
    # The strata come in the order of the rows, so that the names of the classes change nothing.
    for stratum in dict.fromkeys(strata[first_rows[members]].tolist()):
        selected = shuffled[shuffled_strata == stratum]
        yield selected, sizes[selected]
