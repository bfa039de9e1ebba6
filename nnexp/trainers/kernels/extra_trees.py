"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), a member of the distillation teacher."""

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels.jit import jit_internal, jit_kernel

MIN_LEAF_ROW_COUNT = 2


@jit_internal
def _partition(rows: Array, values: Array, threshold: float) -> int:
    """Move the `rows` whose `values` are at most `threshold` to the front, and return their count."""
    left_count = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[index], rows[left_count] = rows[left_count], row
        left_count += values[row] <= threshold
    return left_count


@jit_internal
def _find_split(
    inputs: Array, targets: Array, rows: Array, sums: Array, input_order: Array, trial_count: int
) -> tuple[int, float]:
    """Return the input and threshold of the best of `trial_count` random splits, or input −1 if none."""
    values = np.empty(len(rows))
    best_score, best_input, best_threshold = -1.0, -1, 0.0
    for position in range(len(input_order)):
        drawn = np.random.randint(position, len(input_order))
        input_order[position], input_order[drawn] = input_order[drawn], input_order[position]
        low, high = np.inf, -np.inf
        for index in range(len(rows)):
            values[index] = inputs[input_order[position], rows[index]]
            low, high = min(low, values[index]), max(high, values[index])
        if not low < high:
            continue
        threshold, left_count = low + np.random.random() * (high - low), 0
        for index in range(len(rows)):
            left_count += values[index] <= threshold
        right_count = len(rows) - left_count
        if min(left_count, right_count) >= MIN_LEAF_ROW_COUNT:
            score = 0.0  # the decrease of the squared error, plus a constant
            for output in range(len(sums)):
                left_sum = 0.0
                for index in range(len(rows)):
                    left_sum += targets[output, rows[index]] * (values[index] <= threshold)
                score += left_sum**2 / left_count + (sums[output] - left_sum) ** 2 / right_count
            if score > best_score:
                best_score, best_input, best_threshold = score, input_order[position], threshold
        trial_count -= 1
        if trial_count <= 0 and best_input >= 0:
            break
    return best_input, best_threshold


@jit_kernel
def predict_with_trees(
    inputs: Array, targets: Array, training_rows: Array, tree_count: int, trial_count: int, seed: int
) -> Array:
    """Grow trees on `training_rows`, and return their mean prediction for all rows of `inputs`.

    `inputs` has shape (input_count, row_count), and the result (output_count, row_count). `targets`
    (output_count, ·) is read only at `training_rows`. No tree is stored: the rows to predict are partitioned
    while it grows.
    """
    np.random.seed(seed)  # Numba's generator, which is separate from NumPy's and local to the thread
    predictions, sums = np.zeros((len(targets), inputs.shape[1])), np.empty(len(targets))
    training_rows, all_rows = training_rows.copy(), np.arange(inputs.shape[1])
    input_order = np.arange(len(inputs))
    for _ in range(tree_count):
        nodes = [(0, len(training_rows), 0, len(all_rows))]
        while nodes:
            start, stop, query_start, query_stop = nodes.pop()
            rows, query_rows, is_pure = training_rows[start:stop], all_rows[query_start:query_stop], True
            for output in range(len(targets)):
                sums[output] = 0.0
                for row in rows:
                    sums[output] += targets[output, row]
                    is_pure &= targets[output, row] == targets[output, rows[0]]
            split_input, threshold = -1, 0.0
            if len(rows) >= 2 * MIN_LEAF_ROW_COUNT and not is_pure:
                split_input, threshold = _find_split(inputs, targets, rows, sums, input_order, trial_count)
            if split_input < 0:
                for output in range(len(targets)):
                    for row in query_rows:
                        predictions[output, row] += sums[output] / (len(rows) * tree_count)
                continue
            middle = start + _partition(rows, inputs[split_input], threshold)
            query_middle = query_start + _partition(query_rows, inputs[split_input], threshold)
            nodes.append((start, middle, query_start, query_middle))
            nodes.append((middle, stop, query_middle, query_stop))
    return predictions
