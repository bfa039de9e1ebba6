"""The teacher's members that are made of randomised trees: a forest, and a boosted sequence."""

from math import ceil

import numpy as np

from nnexp.activations import compute_network_outputs
from nnexp.network import Array
from nnexp.trainers.kernels.extra_trees import SplitRule, predict_with_trees
from nnexp.trainers.pruning.cross_validation import Fold, compute_mean_loss

MAX_TRIAL_COUNT = 24
MAX_ROUND_COUNT, MAX_WORSE_ROUND_COUNT = 150, 10
BOOSTING_RATE, BOOSTING_DEPTH = 0.2, 7
MIN_CURVATURE = 0.01  # added to a leaf's mean p (1 − p), which bounds its Newton step


def predict_with_forest(
    inputs: Array,
    targets: Array,
    output: str,
    training_rows: Array,
    tree_count: int,
    rng: np.random.Generator,
) -> Array:
    """Return the mean of `tree_count` full trees for `inputs` (input_count, query_count).

    `targets` belong to the first of those rows, and `output` is the network's output activation.
    """
    trial_count = min(ceil(len(inputs) * (0.6 if output == "linear" else 0.35)), MAX_TRIAL_COUNT)
    rule = SplitRule(trial_count, len(targets), len(training_rows))
    targets = np.array(targets, order="C")
    return predict_with_trees(inputs, targets, training_rows, tree_count, rule, int(rng.integers(2**31)))


def predict_with_boosting(
    inputs: Array, targets: Array, output: str, fold: Fold, rng: np.random.Generator
) -> Array:
    """Like `predict_with_forest`, by Newton boosting up to the round of least held-out loss in `fold`."""
    output_count, row_count = targets.shape
    rule = SplitRule(min(len(inputs), MAX_TRIAL_COUNT), output_count, BOOSTING_DEPTH)
    scores = np.zeros((output_count, inputs.shape[1]))
    best_loss, best_round, best_outputs = np.inf, 0, scores
    for round_index in range(MAX_ROUND_COUNT):
        outputs = compute_network_outputs(output, scores)
        loss = compute_mean_loss(
            outputs[:, fold.validation_rows], targets[:, fold.validation_rows], output == "linear"
        )
        if loss < best_loss:
            best_loss, best_round, best_outputs = loss, round_index, outputs
        elif round_index >= best_round + MAX_WORSE_ROUND_COUNT:
            break
        fitted = outputs[:, :row_count]
        curvatures = np.ones((1, row_count)) if output == "linear" else fitted * (1 - fitted) + MIN_CURVATURE
        derivatives = np.ascontiguousarray(np.vstack([targets - fitted, curvatures]))
        means = predict_with_trees(inputs, derivatives, fold.training_rows, 1, rule, int(rng.integers(2**31)))
        scores = scores + BOOSTING_RATE * means[:output_count] / means[output_count:]
    return best_outputs
