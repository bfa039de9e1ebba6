"""Measures how much a split by row overstates the score on unseen groups."""

import numpy as np

from nnexp.data.inference.association import Variable, compute_ranks
from nnexp.network import Array

MAX_ROW_COUNT, MAX_GROUP_SIZE, MAX_FEATURE_COUNT, FOLD_COUNT, NEIGHBOR_COUNT = 1_000, 50, 200, 5, 3


def compute_leakage(group: Variable, inputs: list[Variable], target: Variable) -> float:
    """Return the R² with `group` as a category and folds of rows, minus that with folds of groups."""
    generator = np.random.default_rng(0)
    labels = generator.permutation(group.codes.max() + 2)[group.codes]
    rows = np.lexsort((generator.random(len(labels)), labels))  # the sample takes one group after another
    indices_in_group = np.arange(len(rows)) - labels[rows].searchsorted(labels[rows])
    rows = rows[indices_in_group < MAX_GROUP_SIZE][:MAX_ROW_COUNT]
    parts = [_encode(variable, rows) for variable in inputs[:MAX_FEATURE_COUNT] if variable is not group]
    x, y = np.column_stack([np.zeros(len(rows)), *parts])[:, :MAX_FEATURE_COUNT], _encode(target, rows)
    by_row = _cross_validate(np.c_[x, labels[rows, None] == np.unique(labels[rows])], y, np.arange(len(rows)))
    return by_row - _cross_validate(x, y, labels[rows])


def _cross_validate(x: Array, y: Array, labels: Array) -> float:
    """Return the R², at least 0, of the better of nearest neighbours and ridge regression."""
    x, y, folds = x - x.mean(axis=0), y - y.mean(axis=0), labels % FOLD_COUNT
    distances = np.where(folds[:, None] == folds, np.inf, (x**2).sum(axis=1) - 2 * x @ x.T)
    errors = np.stack([y - y[distances.argpartition(NEIGHBOR_COUNT)[:, :NEIGHBOR_COUNT]].mean(axis=1), y])
    for is_test in folds == np.arange(FOLD_COUNT)[:, None]:
        gram = (train := x[~is_test]).T @ train + np.eye(x.shape[1])
        errors[1, is_test] -= x[is_test] @ np.linalg.solve(gram, train.T @ y[~is_test])
    return float(max(0, 1 - (errors**2).sum(axis=(1, 2)).min() / ((y**2).sum() or 1)))


def _encode(variable: Variable, rows: Array) -> Array:
    """Return a category's one-hot encoding, or a number's standardised rank."""
    if variable.is_categorical:
        return 1.0 * (variable.codes[rows, None] == np.unique(variable.codes[rows])[:MAX_FEATURE_COUNT])
    return (ranks := compute_ranks(variable.codes[rows] + 1))[:, None] / (ranks.std() or 1)
