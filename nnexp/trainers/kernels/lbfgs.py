"""L-BFGS by reverse communication: the caller evaluates `trial_weights` and passes in the result."""

from typing import NamedTuple

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import line_search
from nnexp.trainers.kernels.convergence import CONVERGENCE_FIELDS, record_step
from nnexp.trainers.kernels.jit import jit_internal, jit_kernel
from nnexp.trainers.kernels.products import dot
from nnexp.trainers.kernels.two_loop import run_first_loop, run_second_loop

_FIELDS = [
    *line_search.SEARCH_FIELDS,
    *CONVERGENCE_FIELDS,
    ("initial_step", np.float64),
    ("pair_count", np.int64),
]


class LbfgsState(NamedTuple):
    scalars: Array  # one record of _FIELDS; a `step_count` of 0 starts a run at `trial_weights`
    weights: Array  # the last accepted point
    gradient: Array
    direction: Array
    trial_weights: Array
    weight_changes: Array  # (history_size, weight_count)
    gradient_changes: Array


def allocate_state(weight_count: int, history_size: int, initial_step: float, tolerance: float) -> LbfgsState:
    scalars = np.zeros(1, _FIELDS)
    scalars["initial_step"], scalars["tolerance"] = initial_step, tolerance
    return LbfgsState(scalars, *np.zeros((4, weight_count)), *np.zeros((2, history_size, weight_count)))


@jit_internal
def update_state(state: LbfgsState, cost: float, gradient: Array) -> tuple[bool, bool]:
    """Take the `cost` and `gradient` at `state.trial_weights`, and set the next trial.

    Return whether the trial was accepted as `state.weights`, and whether the run has converged.
    """
    scalars = state.scalars[0]
    outcome, has_converged = line_search.ACCEPTED, False
    if scalars.step_count:
        outcome = line_search.update_search(scalars, cost, dot(gradient, state.direction))
    else:
        scalars.pair_count = 0
    if outcome == line_search.ACCEPTED:
        if scalars.step_count:
            _store_pair(state, gradient)
        for i in range(len(gradient)):
            state.weights[i], state.gradient[i] = state.trial_weights[i], gradient[i]
        has_converged = record_step(scalars, cost) or not _start_search(state, cost)
    elif outcome == line_search.FAILED:  # restart along the gradient, unless that is what has failed
        has_converged, scalars.pair_count = scalars.pair_count == 0, 0
        has_converged = has_converged or not _start_search(state, scalars.initial_value)
    for i in range(len(gradient)):
        state.trial_weights[i] = state.weights[i] + scalars.length * state.direction[i]
    return outcome == line_search.ACCEPTED, has_converged


@jit_kernel
def submit_evaluation(state: LbfgsState, cost: float, gradient: Array) -> tuple[bool, bool]:
    """`update_state` for a caller in Python."""
    return update_state(state, cost, gradient)


@jit_internal
def _store_pair(state: LbfgsState, gradient: Array) -> None:
    scalars = state.scalars[0]
    curvature = scalars.length * (dot(gradient, state.direction) - scalars.initial_slope)
    if not curvature > -1e-10 * scalars.length * scalars.initial_slope:
        return  # the update would not be positive definite
    slot, scale = scalars.pair_count % len(state.weight_changes), 1 / np.sqrt(curvature)
    for i in range(len(gradient)):
        state.weight_changes[slot, i] = scale * scalars.length * state.direction[i]
        state.gradient_changes[slot, i] = scale * (gradient[i] - state.gradient[i])
    scalars.pair_count += 1


@jit_internal
def _start_search(state: LbfgsState, cost: float) -> bool:
    """Set the direction from `state.weights`. Return False if the cost does not decrease along it."""
    scalars, direction, pair_count = state.scalars[0], state.direction, state.scalars[0].pair_count
    for i in range(len(direction)):
        direction[i] = -state.gradient[i]
    coefficients = run_first_loop(state.weight_changes, state.gradient_changes, pair_count, direction)
    if pair_count:  # the initial inverse Hessian is sᵀy / yᵀy of the newest pair
        newest_change = state.gradient_changes[(pair_count - 1) % len(state.gradient_changes)]
        scale = 1 / dot(newest_change, newest_change)
    else:
        scale = scalars.initial_step / np.sqrt(dot(direction, direction))
    for i in range(len(direction)):
        direction[i] *= scale
    run_second_loop(state.weight_changes, state.gradient_changes, pair_count, coefficients, direction)
    slope = dot(state.gradient, direction)
    line_search.start_search(scalars, cost, slope)
    return bool(slope < 0)
