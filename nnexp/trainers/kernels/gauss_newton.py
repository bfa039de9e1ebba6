"""Damped Gauss-Newton: (β G + (λ + μ) I) δ = −g as the descent, and a search that adapts the damping μ.

With G the Fisher matrix this is natural-gradient descent, and for squared error Levenberg-Marquardt.
"""

from typing import NamedTuple

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import cholesky
from nnexp.trainers.kernels.fisher import FisherWorkspace, accumulate_fisher
from nnexp.trainers.kernels.jit import jit_internal
from nnexp.trainers.kernels.solver_state import COMMON_FIELDS, Tolerances
from nnexp.trainers.kernels.sparse_pass import SparseObjective

POOR_GAIN, GOOD_GAIN = 0.25, 0.75  # ratios of the actual to the predicted decrease
ROUNDING_ERROR = 1e-16  # a decrease below this fraction of the cost cannot be measured

_DTYPE = np.dtype(
    [
        *COMMON_FIELDS,
        *((name, np.float64) for name in ("damping", "predicted_decrease", "gain")),
        ("factor_damping", np.float64),  # the μ in `factor`
        ("use_count", np.int64),  # the steps that `factor` has served
        ("fisher_step_count", np.int64),  # the `step_count` at which `fisher` was computed
    ]
)


class DampingRule(NamedTuple):
    initial: float
    minimum: float
    raised_minimum: float  # after a poor step
    max_factor_use_count: int  # above 1, a factor serves further steps while none of them is poor


class GaussNewtonState(NamedTuple):
    tolerances: Tolerances
    scalars: Array
    weights: Array
    gradient: Array
    trial_weights: Array
    trial_gradient: Array
    fisher: Array
    factor: Array
    has_initial_fisher: bool
    rule: DampingRule
    work: FisherWorkspace


def allocate_state(
    weight_count: int, rule: DampingRule, tolerances: Tolerances, work: FisherWorkspace, fisher: Array | None
) -> GaussNewtonState:
    """`fisher` is the matrix at the initial weights, if it is known."""
    shape = weight_count, weight_count
    matrices = np.zeros(shape) if fisher is None else fisher.copy(), cholesky.allocate_factor(weight_count)
    scalars, vectors = np.zeros(1, _DTYPE), [np.zeros(weight_count) for _ in range(4)]
    return GaussNewtonState._make((tolerances, scalars, *vectors, *matrices, fisher is not None, rule, work))


@jit_internal
def judge_trial(state: GaussNewtonState, cost: float) -> bool:
    scalars, rule = state.scalars[0], state.rule
    if not scalars.step_count:
        scalars.damping, scalars.gain, scalars.fisher_step_count = rule.initial, 0.0, 0
        return True
    scalars.gain = (scalars.cost - cost) / scalars.predicted_decrease
    if scalars.use_count == 1:  # later steps test a stale matrix, not the damping
        if scalars.gain > GOOD_GAIN:
            scalars.damping = max(scalars.damping / 3, rule.minimum)
        elif not scalars.gain > POOR_GAIN:
            scalars.damping = max(4 * scalars.damping, rule.raised_minimum)
    return bool(cost < scalars.cost)


@jit_internal
def propose_trial(state: GaussNewtonState, objective: SparseObjective) -> bool:
    scalars, fisher = state.scalars[0], state.fisher
    if scalars.gain > POOR_GAIN and scalars.use_count < state.rule.max_factor_use_count and _take_step(state):
        return True
    if scalars.fisher_step_count != scalars.step_count:
        if scalars.step_count > 1 or not state.has_initial_fisher:
            for row in range(len(fisher)):
                for column in range(row + 1):
                    fisher[row, column] = 0.0
            accumulate_fisher(objective, state.work, state.weights, np.int64(1), fisher)
        scalars.fisher_step_count = scalars.step_count
        scalars.round_count += 1
    shift = objective.penalty + scalars.damping
    scalars.damping += cholesky.factorize(fisher, objective.precision, shift, state.factor) - shift
    scalars.factor_damping, scalars.use_count = scalars.damping, 0
    return _take_step(state)


@jit_internal
def _take_step(state: GaussNewtonState) -> bool:
    """Set the trial from the current factor, and return whether its predicted decrease is large enough."""
    scalars, step, decrease = state.scalars[0], state.trial_weights, 0.0
    for i in range(len(step)):
        step[i] = -state.gradient[i]
    cholesky.solve(state.factor, step)
    for i in range(len(step)):
        decrease += 0.5 * step[i] * (scalars.factor_damping * step[i] - state.gradient[i])
        step[i] += state.weights[i]
    scalars.predicted_decrease = decrease
    scalars.use_count += 1
    # Strong damping shortens a step, however far the minimum is.
    min_decrease = state.tolerances.min_decrease / (10 if scalars.factor_damping > 1 else 1)
    return bool(decrease > min_decrease and decrease > ROUNDING_ERROR * scalars.cost)
