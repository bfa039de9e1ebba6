"""The ensemble that `compact` distils: linear models, networks and trees.

Each member is fitted on every fold, and the members are weighted by their held-out predictions (stacking).
On a large table, boosted trees replace the pruned networks, which add little there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from nnexp.data.problem import Rows
from nnexp.network import Array, Network
from nnexp.trainers import progress
from nnexp.trainers.pruning.candidate import MAX_PRECISION
from nnexp.trainers.pruning.cross_validation import (
    Fold,
    FoldNetworks,
    compute_mean_loss,
    create_candidate,
    fit_candidate,
    get_tolerance,
    search_penalty,
    select_rows,
)
from nnexp.trainers.pruning.path import Budget, PathSpec, compute_pruning_path, select_step
from nnexp.trainers.pruning.tree_members import predict_with_boosting, predict_with_forest

LINEAR_PENALTIES = tuple(1000 / 3**index for index in range(11))
NETWORK_PENALTIES = tuple(10 / 3**index for index in range(8))
NATS_PER_WEIGHT = 1.5  # the size penalty that selects each fold's pruned network
TREE_COUNT = 100  # over all folds
MAX_SCREENING_ROWS_PER_INPUT = 50  # a large table with more rows than this is not screened
SCREENED_INPUT_COUNTS, MAX_SCREENED_INPUT_COUNT = (12, 48), 200
STACKING_PRIOR = 3.0  # nats: the strength of a Dirichlet prior towards equal member weights


@dataclass(frozen=True, eq=False)
class Teacher:
    outputs: Array  # (output_count, query_count)
    precision: float  # β, from the ensemble's held-out error; 1 for cross-entropy
    penalty: float  # the networks' λ, for a cost in nats
    gain_over_linear: float  # nats: the linear member's held-out loss less the ensemble's, on all rows
    masks: list[Array]  # for each fold, the weights of the unpruned network
    linear_weights: Array  # of the network without hidden layers
    dense_weights: list[Array]  # for each fold
    pruned_weights: list[Array]
    pass_count: int


def fit_teacher(
    network: Network,
    rows: Rows,
    folds: Sequence[Fold],
    queries: Array,
    refit: bool,
    is_large: bool,
    rng: np.random.Generator,
) -> Teacher:
    """Fit the ensemble, and predict `queries` (input_count + 1, query_count), which start with `rows.inputs`.

    With `refit`, the members that predict `queries` are refitted on all rows, which forward-chaining folds
    need because none of them trains on the latest rows.
    """
    is_squared_error, input_count = network.output == "linear", network.sizes[0]
    linear_network = replace(network, sizes=(input_count, network.sizes[-1]), shortcuts=False)
    # Ranking on each fold's own training rows keeps the held-out losses unbiased.
    ranks = [rank_inputs(select_rows(rows, fold.training_rows)) for fold in folds]

    stages = progress.track_steps(range(3))
    next(stages)
    linear_masks = [np.ones(linear_network.size, bool)] * len(folds)
    linear = search_penalty(linear_network, linear_masks, rows, folds, LINEAR_PENALTIES, rng)
    next(stages)
    is_screened = not is_large or len(rows) < MAX_SCREENING_ROWS_PER_INPUT * input_count
    dense = _search_input_count(network, ranks, rows, folds, is_screened, rng)
    precision = _get_precision(dense.mean_loss, rows, is_squared_error)
    next(stages)
    members = [(linear_network, linear), (network, dense)]
    if not is_large:
        members.append((network, _prune_networks(network, rows, folds, dense, precision)))

    # Shapes (member_count, output_count, ·)
    validation_outputs, query_outputs = [], []
    for member_network, member in members:
        outputs = member_network.predict(np.array(member.weights), queries)
        validation_outputs.append(_select_validation_outputs(outputs, folds))
        if refit:
            outputs = member_network.predict(_refit_networks(member_network, rows, member), queries)
        query_outputs.append(outputs.mean(axis=0))

    def select_arguments(input_ranks: Array) -> tuple[Array, Array, str]:
        inputs = np.ascontiguousarray(queries[:-1][input_ranks < MAX_SCREENED_INPUT_COUNT])
        return inputs, rows.targets, network.output

    tree_count = TREE_COUNT // len(folds)
    outputs = np.array(
        [
            predict_with_forest(*select_arguments(fold_ranks), fold.training_rows, tree_count, rng)
            for fold, fold_ranks in zip(folds, ranks, strict=True)
        ]
    )
    validation_outputs.append(_select_validation_outputs(outputs, folds))
    if refit:
        arguments = select_arguments(rank_inputs(rows))
        outputs = predict_with_forest(*arguments, np.arange(len(rows)), TREE_COUNT, rng)[None]
    query_outputs.append(outputs.mean(axis=0))
    if is_large and not refit:  # without held-out rows, a refit would not know when to stop
        outputs = np.array(
            [
                predict_with_boosting(*select_arguments(fold_ranks), fold, rng)
                for fold, fold_ranks in progress.track_steps(list(zip(folds, ranks, strict=True)))
            ]
        )
        validation_outputs.append(_select_validation_outputs(outputs, folds))
        query_outputs.append(outputs.mean(axis=0))
    next(stages, None)

    validation_targets = np.hstack([rows.targets[:, fold.validation_rows] for fold in folds])
    member_weights, mean_loss = stack_members(
        np.array(validation_outputs), validation_targets, is_squared_error
    )
    ensemble_precision = _get_precision(mean_loss, rows, is_squared_error)
    return Teacher(
        outputs=np.tensordot(member_weights, query_outputs, 1),
        precision=ensemble_precision,
        penalty=dense.penalty * precision,
        gain_over_linear=ensemble_precision * len(rows) * (linear.mean_loss - mean_loss),
        masks=dense.masks,
        linear_weights=np.mean(linear.weights, axis=0),
        dense_weights=dense.weights,
        pruned_weights=[] if is_large else members[-1][1].weights,
        pass_count=sum(member.pass_count for _, member in members),
    )


def rank_inputs(rows: Rows) -> Array:
    """Return each input's rank by the larger of its own and its square's correlation with the targets.

    Where there are hundreds of one-hot inputs and a few numeric ones, the numeric ones rank first, since
    they may act only jointly.
    """
    inputs, targets = rows.inputs[:-1], rows.targets - rows.targets.mean(axis=1, keepdims=True)
    values, scores = inputs - inputs.mean(axis=1, keepdims=True), np.zeros(len(inputs))
    for _ in range(2):
        scores = np.maximum(scores, ((values @ targets.T) ** 2).sum(axis=1) / (values.var(axis=1) + 1e-12))
        np.square(values, out=values)
    is_numeric = ~find_binary_inputs(inputs)
    if len(inputs) > MAX_SCREENED_INPUT_COUNT and is_numeric.sum() <= MAX_SCREENED_INPUT_COUNT // 2:
        scores[is_numeric] += scores.max()
    return np.argsort(-scores, kind="stable").argsort()


def _search_input_count(
    network: Network,
    ranks: Sequence[Array],
    rows: Rows,
    folds: Sequence[Fold],
    is_screened: bool,
    rng: np.random.Generator,
) -> FoldNetworks:
    """Return the better of the networks on all inputs and those on the best-ranked few.

    On a wide table, the λ that suppresses the irrelevant inputs also keeps the hidden units at the origin.
    Hidden units read at most MAX_SCREENED_INPUT_COUNT inputs, so that the cost stays near a linear model's.
    """
    input_count, (sources, targets) = network.sizes[0], network.connections
    is_output_weight = targets >= sum(network.sizes[:-1])
    source_ranks = [np.append(fold_ranks, 0)[np.minimum(sources, input_count)] for fold_ranks in ranks]
    mask_sets = [[(rank < MAX_SCREENED_INPUT_COUNT) | is_output_weight for rank in source_ranks]]
    mask_sets += [
        [rank < count for rank in source_ranks]
        for count in SCREENED_INPUT_COUNTS
        if is_screened and 2 * count <= input_count
    ]
    results = [
        search_penalty(network, masks, rows, folds, NETWORK_PENALTIES, rng)
        for masks in progress.track_steps(mask_sets)
    ]
    best_result = min(results, key=lambda result: result.mean_loss)
    return replace(best_result, pass_count=sum(result.pass_count for result in results))


def find_binary_inputs(inputs: Array) -> Array:
    """Return a mask of the `inputs` (input_count, row_count) that take at most two values."""
    is_extreme = (inputs == inputs.min(axis=1, keepdims=True)) | (inputs == inputs.max(axis=1, keepdims=True))
    return is_extreme.all(axis=1)


def stack_members(outputs: Array, targets: Array, is_squared_error: bool) -> tuple[Array, float]:
    """Return the convex weights of the members' held-out `outputs`, and the mean loss of their mixture.

    `outputs` has shape (member_count, output_count, row_count). The search is by coordinates, on log weights.
    """
    min_loss = min(compute_mean_loss(member, targets, is_squared_error) for member in outputs)
    scale = targets.shape[1] * (len(targets) / max(2 * min_loss, 1e-12) if is_squared_error else 1.0)

    def compute_loss(weights: Array) -> float:
        return compute_mean_loss(np.tensordot(weights, outputs, 1), targets, is_squared_error)

    def compute_cost(weights: Array) -> float:
        return scale * compute_loss(weights) - STACKING_PRIOR * np.log(weights).mean()

    weights = np.full(len(outputs), 1 / len(outputs))
    cost = compute_cost(weights)
    for factor, member, exponent in product((4.0, 4.0, 2.0, 1.4, 1.2), range(len(outputs)), (1, -1)):
        while True:
            trial_weights = weights.copy()
            trial_weights[member] *= factor**exponent
            trial_weights /= trial_weights.sum()
            if not (trial_cost := compute_cost(trial_weights)) < cost:
                break
            weights, cost = trial_weights, trial_cost
    return weights, compute_loss(weights)


def _get_precision(mean_loss: float, rows: Rows, is_squared_error: bool) -> float:
    return len(rows.targets) / max(2 * mean_loss, 1 / MAX_PRECISION) if is_squared_error else 1.0


def _select_validation_outputs(outputs: Array, folds: Sequence[Fold]) -> Array:
    """Concatenate each fold's `outputs` (fold_count, output_count, query_count) on its validation rows."""
    return np.hstack([outputs[index][:, fold.validation_rows] for index, fold in enumerate(folds)])


def _prune_networks(
    network: Network, rows: Rows, folds: Sequence[Fold], dense: FoldNetworks, precision: float
) -> FoldNetworks:
    spec = PathSpec(
        partial(fit_candidate, tolerance=5 * get_tolerance(len(rows))),
        lambda candidate: candidate.cost + NATS_PER_WEIGHT * len(candidate.active_indices),
        max_prune_fraction=0.25,
        max_mean_saliency=1.0,
        max_criterion_gap=5.0,
    )
    # Pruning regularises too, so a large λ is reduced.
    penalty = min(dense.penalty * precision, max(dense.penalty * precision / 3, 1.0))
    pruned_weights, pass_count = [], 0
    for fold, weights in progress.track_steps(list(zip(folds, dense.weights, strict=True))):
        candidate = create_candidate(network, select_rows(rows, fold.training_rows), weights, weights != 0)
        candidate.penalty, candidate.precision = penalty, precision
        spec.retrain(candidate)
        pruned_weights.append(select_step(compute_pruning_path(candidate, spec, Budget())).weights)
        pass_count += candidate.pass_count
    return FoldNetworks(pruned_weights, dense.masks, penalty / precision, np.nan, pass_count)


def _refit_networks(network: Network, rows: Rows, member: FoldNetworks) -> Array:
    candidate, refitted_weights = create_candidate(network, rows, member.weights[0]), []
    candidate.penalty = member.penalty
    for weights in member.weights:
        candidate.reset(weights, weights != 0)
        fit_candidate(candidate, 0.1 * get_tolerance(len(rows)))
        refitted_weights.append(candidate.weights)
    return np.array(refitted_weights)
