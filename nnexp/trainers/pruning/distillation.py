"""Distillation: prune towards the predictions of a cross-validated ensemble instead of the noisy targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from math import inf, log, sqrt

import numpy as np

from nnexp.data.problem import Problem, Rows
from nnexp.network import Array, Network
from nnexp.trainers import progress
from nnexp.trainers.method import Fit
from nnexp.trainers.pruning.candidate import Candidate
from nnexp.trainers.pruning.cross_validation import (
    build_folds,
    create_candidate,
    fit_candidate,
    get_tolerance,
    reinitialize_collapsed_units,
    select_rows,
)
from nnexp.trainers.pruning.flash_budget import FlashBudget
from nnexp.trainers.pruning.method import get_input_columns
from nnexp.trainers.pruning.path import (
    Budget,
    PathSpec,
    Step,
    build_fit,
    compute_pruning_path,
    initialize_weights,
    record_step,
    select_step,
)
from nnexp.trainers.pruning.saliency import RemovalRule
from nnexp.trainers.pruning.teacher import Teacher, find_binary_inputs, fit_teacher

# The constants were chosen on the tables of benchmarks/development_tables.py.
MAX_TEACHER_ROW_COUNT = 50_000  # on more rows, the teacher is fitted on a sample and labels nothing
MIN_STUDENT_ROW_COUNT = 1200  # fewer rows are supplemented with synthetic ones
JITTER_SCALE, SWAP_PROBABILITY = 0.1, 0.05
PENALTY_RATIO = 0.01  # of the student's λ to the teacher's, since the teacher's outputs have little noise
CROSS_ENTROPY_NATS_PER_WEIGHT, SQUARED_ERROR_NATS_PER_WEIGHT = 0.1, 0.25
REFERENCE_ROW_COUNT = 800  # past this, the nats per weight grow with the square root of the row count
SHORTCUT_GAIN_FRACTION, MIN_SHORTCUT_NATS_RATIO = 0.01, 0.2  # see compute_nats_per_shortcut
MAX_PRUNE_FRACTION = 0.15
MAX_CRITERION_GAP = 3.0  # nats, at REFERENCE_ROW_COUNT
# Each round restores this fraction of the weight count, and this many hidden units.
REGROWTH_ROUNDS = ((0.5, 0), (1.0, 0))
BUDGET_REGROWTH_ROUNDS = 2 * ((0.25, 1), (2.0, 2), (0.5, 2), (1.0, 0), (1.0, 3))
MIN_REGROWTH_COUNT = 6
LARGE_ROUND_COUNTS = (10, 4)  # of L-BFGS on a large table, before a path from a new and a regrown network


@dataclass(frozen=True)
class DistillationSpec:
    network: Network
    budget: Budget
    removal: RemovalRule
    restart_count: int
    prune: bool
    is_large: bool


@dataclass(frozen=True, eq=False)
class PathOrigin:
    """The network from which one pruning path starts."""

    weights: Array | None  # None for the best network so far
    regrowth_fraction: float = 0.0
    new_unit_count: int = 0
    is_complete: bool = False  # continue the path to the empty network


def fit_by_distillation(problem: Problem, spec: DistillationSpec, seed: int) -> Fit:
    """Fit the teacher, prune several networks towards it, regrow the best, and select within the budget."""
    rng, network, budget = np.random.default_rng(seed), spec.network, spec.budget
    stages = progress.track_steps(range(2))
    next(stages)
    teacher, candidate, nats_per_weight = _prepare_student(problem, spec, rng)
    next(stages)
    tolerance = get_tolerance(len(problem.train))
    nats_per_shortcut = compute_nats_per_shortcut(nats_per_weight, teacher.gain_over_linear)
    weight_nats = np.full(network.size, nats_per_weight)
    weight_nats[network.layer_weight_count :] = nats_per_shortcut
    path_spec = PathSpec(
        retrain=partial(fit_candidate, tolerance=tolerance),
        compute_criterion=lambda student: student.cost + weight_nats[student.weights != 0].sum(),
        removal=spec.removal,
        max_prune_fraction=MAX_PRUNE_FRACTION,
        max_mean_saliency=max(nats_per_shortcut if network.shortcuts else nats_per_weight, tolerance),
        max_criterion_gap=MAX_CRITERION_GAP * max(1.0, len(problem.train) / REFERENCE_ROW_COUNT),
    )
    round_count, regrowth_round_count = LARGE_ROUND_COUNTS if spec.is_large else (1 if spec.prune else 3, 1)
    steps: list[Step] = []
    origins = list(islice(_generate_origins(teacher, spec, rng), spec.restart_count))
    if spec.prune and network.shortcuts:
        origins.append(PathOrigin(_embed_linear_weights(network, teacher.linear_weights)))
    if spec.prune:
        has_budget = min(budget.weight_count, budget.column_count) < inf or isinstance(budget, FlashBudget)
        rounds = REGROWTH_ROUNDS + BUDGET_REGROWTH_ROUNDS * has_budget
        origins += [PathOrigin(None, fraction, unit_count) for fraction, unit_count in rounds]
        origins.append(PathOrigin(None, is_complete=True))  # stores the sizes below the selected one
    for origin in progress.track_steps(origins):
        weights = select_step(steps).weights if origin.weights is None else origin.weights
        if origin.new_unit_count:
            weights = add_hidden_units(network, weights, origin.new_unit_count, rng)
        candidate.reset(weights, weights != 0)
        if fraction := origin.regrowth_fraction:
            candidate.restore_weights(max(MIN_REGROWTH_COUNT, int(fraction * np.count_nonzero(weights))))
        fit_candidate(candidate, tolerance, regrowth_round_count if origin.weights is None else round_count)
        if spec.prune:
            is_complete = origin.is_complete or not steps
            steps += compute_pruning_path(candidate, replace(path_spec, is_complete=is_complete), budget)
        else:
            steps.append(record_step(candidate, path_spec, budget))
    next(stages, None)
    selected_step, pass_count = select_step(steps), teacher.pass_count + candidate.pass_count
    del candidate  # frees its copy of the rows
    evidence = _estimate_evidence(network, problem.train, selected_step.weights)
    return build_fit(find_pareto_front(steps, selected_step), selected_step, pass_count, evidence)


def _prepare_student(
    problem: Problem, spec: DistillationSpec, rng: np.random.Generator
) -> tuple[Teacher, Candidate, float]:
    """Return the teacher, a candidate on the student's rows, and the nats that a weight must gain."""
    network, rows, groups, times = spec.network, problem.train, problem.groups, problem.times
    row_count = len(rows)
    is_sampled = row_count > MAX_TEACHER_ROW_COUNT
    if is_sampled:
        sample = np.sort(rng.permutation(row_count)[:MAX_TEACHER_ROW_COUNT])
        rows = select_rows(rows, sample)
        groups, times = (None if values is None else values[sample] for values in (groups, times))
    folds = build_folds(rows, groups, times, problem.shape.regression, int(rng.integers(2**31)))
    queries = rows.inputs
    if row_count < MIN_STUDENT_ROW_COUNT:
        synthetic_count = MIN_STUDENT_ROW_COUNT - row_count
        queries = np.hstack(
            [queries, jitter_inputs(queries, get_input_columns(problem), synthetic_count, rng)]
        )
    teacher = fit_teacher(
        network, rows, folds, queries, times is not None and not is_sampled, spec.is_large, rng
    )

    student_rows = problem.train if is_sampled else Rows(queries, teacher.outputs)
    candidate = create_candidate(network, student_rows, teacher.dense_weights[0])
    candidate.precision = (
        teacher.precision * row_count / len(student_rows)
    )  # the cost is that of the real rows
    candidate.penalty = teacher.penalty * (1.0 if is_sampled else PENALTY_RATIO)
    if is_sampled:
        return teacher, candidate, 0.5 * log(row_count)  # the BIC
    nats = SQUARED_ERROR_NATS_PER_WEIGHT if candidate.is_squared_error else CROSS_ENTROPY_NATS_PER_WEIGHT
    return teacher, candidate, nats * sqrt(max(1.0, row_count / REFERENCE_ROW_COUNT))


def compute_nats_per_shortcut(nats_per_weight: float, gain_over_linear: float) -> float:
    """Return the nats that a shortcut must gain: less than `nats_per_weight` if the teacher is nearly linear.

    The removal of each weak input costs up to that much. Unless the total is a small part of
    `gain_over_linear`, the pruned network is less accurate than the linear model.
    """
    nats = SHORTCUT_GAIN_FRACTION * gain_over_linear
    return min(max(nats, MIN_SHORTCUT_NATS_RATIO * nats_per_weight), nats_per_weight)


def add_hidden_units(network: Network, weights: Array, unit_count: int, rng: np.random.Generator) -> Array:
    """Return `weights` with up to `unit_count` removed units of each hidden layer redrawn.

    They read only the inputs that `weights` uses. Regrowth by the gradient cannot restore a removed unit,
    because the gradient of all its weights is zero.
    """
    redrawn_weights, grown_weights = weights.copy(), weights.copy()
    reinitialize_collapsed_units(network, redrawn_weights, rng)
    layers, redrawn_layers = network.layers(grown_weights), network.layers(redrawn_weights)
    is_used = network.find_used_inputs(weights)
    for index, layer in enumerate(network.layers(weights)[:-1]):
        units = np.flatnonzero(~layer.any(axis=1))[:unit_count]
        layers[index][units] = redrawn_layers[index][units] * np.append(is_used, True)
        layers[index + 1][:, units] = redrawn_layers[index + 1][:, units]
        is_used = layers[index].any(axis=1)
    return grown_weights


def jitter_inputs(inputs: Array, input_columns: Array, row_count: int, rng: np.random.Generator) -> Array:
    """Return `row_count` rows near those of `inputs` (input_count + 1, ·).

    Numeric inputs move by a fraction of the difference of two other rows, which preserves their correlations.
    The binary inputs of a source column are occasionally copied together from another row.
    """
    base = inputs[:, np.resize(rng.permutation(inputs.shape[1]), row_count)]
    first, second = (inputs[:, rng.integers(inputs.shape[1], size=row_count)] for _ in range(2))
    is_swapped = rng.random((input_columns.max() + 1, row_count)) < SWAP_PROBABILITY
    swapped = np.where(is_swapped[np.append(input_columns, 0)], first, base)
    return np.where(find_binary_inputs(inputs)[:, None], swapped, base + JITTER_SCALE * (first - second))


def _generate_origins(
    teacher: Teacher, spec: DistillationSpec, rng: np.random.Generator
) -> Iterator[PathOrigin]:
    """Yield the folds' networks, dense and pruned in turn, and then random ones."""
    for index in count():
        if index < len(teacher.dense_weights):
            weights = teacher.dense_weights[index].copy()
            reinitialize_collapsed_units(spec.network, weights, rng)
        else:
            weights = initialize_weights(spec.network, rng)
        mask = teacher.masks[index % len(teacher.masks)]
        yield PathOrigin(np.where(weights == 0, 1e-9, weights) * mask)  # a weight of 0 would be inactive
        if spec.prune and index < len(teacher.pruned_weights):
            yield PathOrigin(teacher.pruned_weights[-1 - index], regrowth_fraction=1.0)


def _embed_linear_weights(network: Network, linear_weights: Array) -> Array:
    """Return the weights of `network` that compute the linear model through the shortcuts."""
    weights, layer = np.zeros(network.size), linear_weights.reshape(network.sizes[-1], -1)
    network.get_shortcut_weights(weights)[:] = layer[:, :-1]
    network.layers(weights)[-1][:, -1] = layer[:, -1]
    return weights


def find_pareto_front(steps: Sequence[Step], selected_step: Step) -> list[Step]:
    """Return, by decreasing size, the steps within the input budget that cost less than all smaller ones.

    `selected_step` represents its size even if another step costs less, which fewer shortcuts allow.
    """
    front: list[Step] = []
    min_cost = inf
    for step in sorted(steps, key=lambda step: (step.weight_count, step.cost)):
        is_eligible = not step.excess_column_count and step.weight_count != selected_step.weight_count
        if step is selected_step or (is_eligible and step.cost < min_cost):
            front.append(step)
            min_cost = min(min_cost, step.cost)
    return front[::-1]


def _estimate_evidence(network: Network, rows: Rows, weights: Array) -> float:
    """Return the negative log evidence of `weights` on the real `rows`, which ranks the seeds of a cell."""
    candidate = create_candidate(network, rows, weights, weights != 0)
    candidate.evaluate()
    for _ in range(3):
        candidate.update_hyperparameters(include_penalty=True)
    return candidate.compute_evidence()
