"""Folds inside the training rows, and the choice of λ on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnexp.data.problem import Rows
from nnexp.data.splitting import splits
from nnexp.network import Array, Network, predict_class_indices
from nnexp.trainers import progress
from nnexp.trainers.pruning.candidate import Candidate
from nnexp.trainers.pruning.path import initialize_weights

FOLD_COUNT, MIN_FOLD_COUNT = 5, 2
SUFFICIENT_VALIDATION_ROW_COUNT = 2000  # no further fold is fitted once this many rows are held out
MIN_PROBABILITY = 1e-6
MAX_WORSE_PENALTY_COUNT, MAX_LOSS_RATIO = 2, 1.05  # either ends the search for λ
MIN_WORSE_LOSS_RATIO = 1.003

TOLERANCE, TOLERANCE_ROW_COUNT = 0.02, 500  # nats; past that row count it grows in proportion
MAX_DENSE_COUNT_RANGE = (300, 1000)  # weights of a dense Fisher matrix: a tenth of the rows, in this range
MIN_FISHER_ROW_COUNT, FISHER_ROWS_PER_WEIGHT, MAX_FISHER_STRIDE = 500, 5, 20
RELATIVE_DAMPING = 0.03  # without it, steps overshoot where the sampled rows show no curvature
COLLAPSED_SQUARED_NORM = 1e-2
INCOMING_SCALE, OUTGOING_SCALE = 0.5, 0.2  # of the redrawn weights of a collapsed unit


@dataclass(frozen=True, eq=False)
class Fold:
    training_rows: Array
    validation_rows: Array


@dataclass(frozen=True, eq=False)
class FoldNetworks:
    """One network for each fold, at the λ (with β = 1) of least held-out loss."""

    weights: list[Array]
    masks: list[Array]  # of the weights before any pruning
    penalty: float
    mean_loss: float
    pass_count: int


def build_folds(
    rows: Rows, groups: Array | None, times: Array | None, is_regression: bool, seed: int
) -> list[Fold]:
    """Return stratified folds that split none of `groups`, or forward-chaining folds if `times` is given."""
    if times is not None:
        # The later half of the rows is validated in FOLD_COUNT periods, the latest first.
        periods = splits.assign_time_blocks(times, 2 * FOLD_COUNT)
        masks = [(periods < period, periods == period) for period in np.unique(periods)[::-1][:FOLD_COUNT]]
    else:
        groups = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
        if is_regression:
            strata = rows.targets[0].argsort(kind="stable").argsort() * 10 // len(rows)
        else:
            strata = predict_class_indices(rows.targets)
        fold_indices = splits.assign_folds(groups, strata, FOLD_COUNT, (seed,))
        masks = [(fold_indices != index, fold_indices == index) for index in range(FOLD_COUNT)]
    folds: list[Fold] = []
    for is_training, is_validation in masks:
        validation_count = sum(len(fold.validation_rows) for fold in folds)
        if len(folds) >= MIN_FOLD_COUNT and validation_count >= SUFFICIENT_VALIDATION_ROW_COUNT:
            break
        if is_training.any() and is_validation.any():
            folds.append(Fold(np.flatnonzero(is_training), np.flatnonzero(is_validation)))
    # A single group or time cannot be split, so the training rows are also the validation rows.
    return folds or [Fold(np.arange(len(rows)), np.arange(len(rows)))]


def select_rows(rows: Rows, indices: Array) -> Rows:
    return Rows(rows.inputs[:, indices], rows.targets[:, indices])


def create_candidate(network: Network, rows: Rows, weights: Array, mask: Array | None = None) -> Candidate:
    """Return a candidate for `fit_candidate`, with λ = β = 1."""
    candidate = Candidate(network, rows, weights, 1.0, np.clip(len(rows) // 10, *MAX_DENSE_COUNT_RANGE))
    candidate.reset(weights, mask)
    return candidate


def get_tolerance(row_count: int) -> float:
    """Return the convergence tolerance of a fit on `row_count` rows, in nats."""
    return TOLERANCE * max(1.0, row_count / TOLERANCE_ROW_COUNT)


def fit_candidate(candidate: Candidate, tolerance: float, round_count: int = 1) -> None:
    """Fit by L-BFGS, with the Fisher matrix from a sample of the rows."""
    sample_count = max(MIN_FISHER_ROW_COUNT, FISHER_ROWS_PER_WEIGHT * len(candidate.active_indices))
    stride = min(max(candidate.row_count // sample_count, 1), MAX_FISHER_STRIDE)
    candidate.fit_lbfgs(round_count, tolerance, stride, RELATIVE_DAMPING)


def compute_mean_loss(outputs: Array, targets: Array, is_squared_error: bool) -> float:
    """Return half the squared error, or the cross-entropy, per row. Shapes are (output_count, row_count)."""
    if is_squared_error:
        return 0.5 * float(((outputs - targets) ** 2).sum(axis=0).mean())
    likelihoods = (outputs * targets).sum(axis=0) if len(outputs) > 1 else 1 - np.abs(outputs - targets)
    return -float(np.log(np.maximum(likelihoods, MIN_PROBABILITY)).mean())


def reinitialize_collapsed_units(network: Network, weights: Array, rng: np.random.Generator) -> None:
    """Redraw, in place, the `weights` into and out of hidden units at the origin, a saddle point."""
    layers, initial_layers = network.layers(weights), network.layers(initialize_weights(network, rng))
    for index, layer in enumerate(layers[:-1]):
        units = np.flatnonzero((layer**2).sum(axis=1) < COLLAPSED_SQUARED_NORM)
        layer[units] = INCOMING_SCALE * initial_layers[index][units]
        layers[index + 1][:, units] = OUTGOING_SCALE * initial_layers[index + 1][:, units]


def search_penalty(
    network: Network,
    masks: Sequence[Array],
    rows: Rows,
    folds: Sequence[Fold],
    penalties: Sequence[float],
    rng: np.random.Generator,
) -> FoldNetworks:
    """Fit the weights in each fold's mask at decreasing `penalties`, each fit starting from the last."""
    is_squared_error = network.output == "linear"
    tolerance = get_tolerance(len(rows)) * (0.1 if is_squared_error else 1.0)  # 0.1 stands in for 1 / β
    candidates = [
        create_candidate(network, select_rows(rows, fold.training_rows), initialize_weights(network, rng))
        for fold in folds
    ]
    validation_inputs = [rows.inputs[:, fold.validation_rows] for fold in folds]
    targets = np.hstack([rows.targets[:, fold.validation_rows] for fold in folds])
    losses: list[float] = []
    weights = []
    for penalty in penalties:
        outputs = []
        for candidate, mask, inputs in zip(candidates, masks, validation_inputs, strict=True):
            reinitialize_collapsed_units(network, candidate.weights, rng)
            candidate.reset(candidate.weights, mask)
            candidate.penalty = penalty
            fit_candidate(candidate, tolerance, 2 if mask.sum() > MAX_DENSE_COUNT_RANGE[0] else 1)
            outputs.append(network.predict(candidate.weights[None], inputs)[0])
            progress.report_progress((len(losses) + len(outputs) / len(folds)) / len(penalties))
        losses.append(compute_mean_loss(np.hstack(outputs), targets, is_squared_error))
        weights.append([candidate.weights.copy() for candidate in candidates])
        best_index = int(np.argmin(losses))
        # While λ keeps the hidden units at the origin, the loss is flat and the search must continue.
        worse_count = sum(loss > MIN_WORSE_LOSS_RATIO * losses[best_index] for loss in losses[best_index:])
        if worse_count >= MAX_WORSE_PENALTY_COUNT or losses[-1] > MAX_LOSS_RATIO * losses[best_index]:
            break
    pass_count = sum(candidate.pass_count for candidate in candidates)
    return FoldNetworks(
        weights[best_index], list(masks), penalties[best_index], losses[best_index], pass_count
    )
