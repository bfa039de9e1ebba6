"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), for the distillation teacher."""

from typing import Any, NamedTuple

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels.jit import jit_internal, jit_kernel

MIN_LEAF_ROW_COUNT = 2


class SplitRule(NamedTuple):
    trial_count: int  # random splits that a node compares
    target_count: int  # the first rows of `targets` score a split; a leaf averages all
    max_depth: int


class _Workspace(NamedTuple):
    rows: Array  # the training rows; those of a node are consecutive
    query_rows: Array  # all rows, likewise
    input_order: Array
    values: Array  # (len(rows),)
    sums: Array  # (output_count,), of a node's targets
    nodes: (
        Array  # (·, 3): a stack of right children, as their stops in `rows` and `query_rows`, and their level
    )


def predict_with_trees(
    inputs: Array, targets: Array, training_rows: Array, tree_count: int, rule: SplitRule, seed: int
) -> Array:
    """Grow trees on `training_rows`, and return their mean prediction for all rows of `inputs`.

    `inputs` has shape (input_count, row_count), and the result (output_count, row_count). `targets`
    (output_count, ·) is read only at `training_rows`. No tree is stored: the rows to predict are partitioned
    while it grows.
    """
    (input_count, row_count), size = inputs.shape, len(training_rows)
    work = _Workspace(
        training_rows.astype(np.int64), np.arange(row_count), np.arange(input_count), np.empty(size),
        np.empty(len(targets)), np.empty((size + 1, 3), np.int64),
    )  # fmt: skip
    predictions = np.zeros((len(targets), row_count))
    _add_trees(inputs, targets, work, tree_count, rule, seed, predictions)
    return predictions / tree_count


@jit_internal
def _partition(rows: Array, start: int, stop: int, values: Array, threshold: float) -> int:
    """Move the `rows[start:stop]` whose `values` are at most `threshold` to the front. Return their stop."""
    middle = start
    for index in range(start, stop):
        row = rows[index]
        rows[index], rows[middle] = rows[middle], row
        middle += values[row] <= threshold
    return middle


@jit_internal
def _find_split(
    inputs: Array, targets: Array, rows: Array, work: _Workspace, rule: SplitRule
) -> tuple[int, float]:
    """Return the input and threshold of the best of `rule.trial_count` random splits, or input −1 if none."""
    values, input_order, trial_count = work.values, work.input_order, rule.trial_count
    best_score, best_input, best_threshold = -1.0, -1, 0.0
    for position in range(len(input_order)):
        drawn = position + np.int64(np.random.random() * (len(input_order) - position))
        input_index = input_order[drawn]
        input_order[drawn], input_order[position] = input_order[position], input_index
        low, high = np.inf, -np.inf
        for index in range(len(rows)):
            value = values[index] = inputs[input_index, rows[index]]
            low, high = value if value < low else low, value if value > high else high
        if not low < high:
            continue
        threshold, left_count = low + np.random.random() * (high - low), 0
        for index in range(len(rows)):
            left_count += values[index] <= threshold
        right_count = len(rows) - left_count
        if left_count >= MIN_LEAF_ROW_COUNT and right_count >= MIN_LEAF_ROW_COUNT:
            score = 0.0  # the decrease of the squared error, plus a constant
            for output in range(rule.target_count):
                left_sum = 0.0
                for index in range(len(rows)):
                    left_sum += targets[output, rows[index]] * (values[index] <= threshold)
                right_sum = work.sums[output] - left_sum
                score += left_sum * left_sum / left_count + right_sum * right_sum / right_count
            if score > best_score:
                best_score, best_input, best_threshold = score, input_index, threshold
        trial_count -= 1
        if trial_count <= 0 and best_input >= 0:
            break
    return best_input, best_threshold


@jit_kernel
def _add_trees(
    inputs: Array,
    targets: Array,
    work: _Workspace,
    tree_count: int,
    rule: SplitRule,
    seed: int,
    predictions: Array,
) -> None:
    np.random.seed(seed)  # Numba's generator, which is separate from NumPy's and local to the thread
    rows, query_rows, nodes = work.rows, work.query_rows, work.nodes
    for _ in range(tree_count):
        zero: Any = np.int64(0)  # a literal would compile `_partition` twice
        start = query_start = depth = level = zero
        stop, query_stop = len(rows), len(query_rows)
        while depth >= 0:
            is_pure = True
            for output in range(len(targets)):
                work.sums[output] = 0.0
                for index in range(start, stop):
                    work.sums[output] += targets[output, rows[index]]
                    is_pure &= targets[output, rows[index]] == targets[output, rows[start]]
            split_input, threshold = -1, 0.0
            if stop - start >= 2 * MIN_LEAF_ROW_COUNT and not is_pure and level < rule.max_depth:
                split_input, threshold = _find_split(inputs, targets, rows[start:stop], work, rule)
            if split_input >= 0:  # descend to the left, and keep the stops of the right child
                depth, level = depth + 1, level + 1
                nodes[depth, 0], nodes[depth, 1], nodes[depth, 2] = stop, query_stop, level
                stop = _partition(rows, start, stop, inputs[split_input], threshold)
                query_stop = _partition(query_rows, query_start, query_stop, inputs[split_input], threshold)
                continue
            for output in range(len(targets)):
                for index in range(query_start, query_stop):
                    predictions[output, query_rows[index]] += work.sums[output] / (stop - start)
            start, stop, query_start, query_stop = stop, nodes[depth, 0], query_stop, nodes[depth, 1]
            level, depth = nodes[depth, 2], depth - 1
