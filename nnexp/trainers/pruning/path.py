"""The pruning loop, which every method shares, and the selection of one of its networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from nnexp.network import Array, Network
from nnexp.trainers import progress
from nnexp.trainers.method import Fit
from nnexp.trainers.pruning.saliency import SALIENCIES, Full, RemovalRule

if TYPE_CHECKING:
    from nnexp.trainers.pruning.candidate import Candidate

RETRY_COST_RATIO = 3  # of a removal's actual cost to the saliency that was allowed
LARGE_WEIGHT_COUNT = 100  # past this, a step may remove twice `max_prune_fraction`
COLUMN_PRUNE_FRACTION = 0.25  # of the columns in excess of the budget, in one step


@dataclass(frozen=True, eq=False)
class Budget:
    """Upper limits on the selected network."""

    weight_count: float = inf
    column_count: float = inf
    input_columns: Array | None = None  # (input_count,): each input's source column; None for no column limit

    def get_weight_limit(self, network: Network, weights: Array) -> float:
        """Return the most weights that a network like `weights` may keep. It is called once in a step."""
        return self.weight_count

    def count_excess_columns(self, network: Network, weights: Array) -> int:
        if self.input_columns is None:
            return 0
        used_count = len(np.unique(self.input_columns[network.find_used_inputs(weights)]))
        return int(max(used_count - self.column_count, 0))


@dataclass(frozen=True, eq=False)
class Step:
    """One network of a pruning path."""

    weights: Array
    weight_count: int
    excess_column_count: int
    is_within_budget: bool
    loss: float
    cost: float
    criterion: float
    penalty: float
    precision: float
    weight_limit: float = inf


@dataclass(frozen=True)
class PathSpec:
    """The parts in which the methods' pruning loops differ. The defaults remove one weight in a step."""

    retrain: Callable[[Candidate], None]
    compute_criterion: Callable[[Candidate], float]
    removal: RemovalRule = field(default_factory=RemovalRule)
    max_prune_fraction: float = 0.0
    max_mean_saliency: float = 0.0  # nats, over the weights removed in one step
    max_criterion_gap: float = inf  # a path ends this far above its least criterion within the budget
    is_complete: bool = False  # past `max_criterion_gap`, continue to the empty network in large steps


def compute_pruning_path(candidate: Candidate, spec: PathSpec, budget: Budget) -> list[Step]:
    """Prune and retrain the fitted `candidate` repeatedly, and return every network, starting with itself."""
    path, initial_count = [record_step(candidate, spec, budget)], len(candidate.active_indices)
    min_criterion, is_full = inf, type(spec.removal.saliency) is Full
    while active_count := len(candidate.active_indices):
        step = path[-1]
        if step.is_within_budget:
            min_criterion = min(min_criterion, step.criterion)
        is_past_minimum = step.criterion > min_criterion + spec.max_criterion_gap
        if is_past_minimum and not spec.is_complete:
            break
        if step.excess_column_count and budget.input_columns is not None and candidate.has_dense_fisher:
            count = max(1, int(COLUMN_PRUNE_FRACTION * step.excess_column_count))
            candidate.remove_columns(budget.input_columns, count)
            spec.retrain(candidate)
        else:
            fraction = spec.max_prune_fraction * (2 if active_count > LARGE_WEIGHT_COUNT else 1)
            count = max(1, int(fraction * active_count))
            if active_count > step.weight_limit:
                count = max(1, int(min(count, active_count - step.weight_limit)))
            is_far_from_selection = is_past_minimum or active_count > 2 * step.weight_limit
            max_saliency = inf if is_far_from_selection else spec.max_mean_saliency * count
            may_retry = is_full and step.weight_limit < active_count <= LARGE_WEIGHT_COUNT
            _remove_and_retrain(candidate, spec, count, max_saliency, may_retry)
        progress.report_progress(1 - min(len(candidate.active_indices) / initial_count, 1) ** 3)
        path.append(record_step(candidate, spec, budget))
    return path


def _remove_and_retrain(
    candidate: Candidate, spec: PathSpec, count: int, max_saliency: float, may_retry: bool
) -> None:
    """Remove up to `count` weights and retrain. If that is costly and `may_retry`, try the diagonal saliency.

    The full saliency underrates a weight that another one in series seems able to replace, and in a small
    network its removal can disconnect the inputs.
    """
    initial_state = candidate.save_state() if may_retry else None
    candidate.remove_weights(spec.removal, count, max_saliency)
    spec.retrain(candidate)
    if initial_state and candidate.cost > initial_state.cost + RETRY_COST_RATIO * max_saliency:
        first_state = candidate.save_state()
        candidate.load_state(initial_state)
        candidate.remove_weights(replace(spec.removal, saliency=SALIENCIES["diagonal"], compensate=False))
        spec.retrain(candidate)
        if not candidate.cost < first_state.cost:
            candidate.load_state(first_state)


def record_step(candidate: Candidate, spec: PathSpec, budget: Budget) -> Step:
    weight_count = int(np.count_nonzero(candidate.weights))
    weight_limit = budget.get_weight_limit(candidate.network, candidate.weights)
    excess_column_count = budget.count_excess_columns(candidate.network, candidate.weights)
    return Step(
        weights=candidate.weights.copy(),
        weight_count=weight_count,
        weight_limit=weight_limit,
        excess_column_count=excess_column_count,
        is_within_budget=weight_count <= weight_limit and not excess_column_count,
        loss=candidate.loss,
        cost=candidate.cost,
        criterion=spec.compute_criterion(candidate),
        penalty=candidate.penalty,
        precision=candidate.precision,
    )


def select_step(steps: Sequence[Step], margin: float = 0.0) -> Step:
    """Return the smallest network within the budget whose criterion is within `margin` of the least."""
    eligible_steps = [step for step in steps if step.is_within_budget]
    max_criterion = min(step.criterion for step in eligible_steps) + margin
    return min(
        (step for step in eligible_steps if not step.criterion > max_criterion),
        key=lambda step: (step.weight_count, step.criterion),
    )


def build_fit(path: Sequence[Step], selected_step: Step, pass_count: int, evidence: float) -> Fit:
    columns = {
        name: np.array([getattr(step, name) for step in path]) for name in ("loss", "criterion", "penalty")
    }
    path_weights = np.array([step.weights for step in path])
    return Fit(selected_step.weights, pass_count, path=path_weights, path_columns=columns, evidence=evidence)


def initialize_weights(network: Network, rng: np.random.Generator) -> Array:
    """Return weights drawn from N(0, 1 / (fan_in + 1)), with shortcut weights of zero."""
    weights = rng.standard_normal(network.size)
    for layer in network.layers(weights):
        layer /= np.sqrt(layer.shape[1])
    weights[network.layer_weight_count :] = 0.0
    return weights
