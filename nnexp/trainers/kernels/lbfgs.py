"""Limited-memory BFGS: the two-loop recursion as the descent, and a Wolfe line search.

The initial Hessian is a diagonal that the newest pair scales, or a Fisher matrix. That matrix may be stale,
since the updates correct it, so a step costs one gradient where a Gauss-Newton step costs a new matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import cholesky, line_search
from nnexp.trainers.kernels.jit import jit_internal
from nnexp.trainers.kernels.products import add_scaled, dot
from nnexp.trainers.kernels.solver_state import COMMON_FIELDS, Tolerances

_DTYPE = np.dtype([*COMMON_FIELDS, *line_search.SEARCH_FIELDS, ("pair_count", np.int64)])
_NO_FACTOR = np.empty((0, 0, 0))


class LbfgsState(NamedTuple):
    tolerances: Tolerances
    initial_step: float  # the length of the first trial step; with 0, the initial Hessian alone sets it
    scalars: Array
    weights: Array
    gradient: Array
    trial_weights: Array
    trial_gradient: Array
    direction: Array
    # Ring buffers (history_size, weight_count). Each pair is scaled so that its dot product is 1.
    weight_changes: Array
    gradient_changes: Array
    coefficients: Array  # (history_size,)
    factor: Array  # of a dense initial Hessian; else empty
    inverse_diagonal: Array  # of a diagonal one; else empty


def allocate_state(
    initial_hessian: Array,
    weight_count: int,
    history_size: int,
    tolerances: Tolerances,
    initial_step: float = 0.0,
) -> LbfgsState:
    """`initial_hessian` is a Cholesky factor or an inverse diagonal."""
    arrays = [np.zeros(1, _DTYPE), *(np.zeros(weight_count) for _ in range(5))]
    arrays += [*np.empty((2, history_size, weight_count)), np.empty(history_size)]
    factor, diagonal = (
        (initial_hessian, np.empty(0)) if initial_hessian.ndim > 1 else (_NO_FACTOR, initial_hessian)
    )
    return LbfgsState._make((tolerances, initial_step, *arrays, factor, diagonal))


@jit_internal
def judge_trial(state: LbfgsState, cost: float) -> bool:
    scalars, direction = state.scalars[0], state.direction
    if not scalars.step_count:
        scalars.pair_count, scalars.outcome = 0, line_search.ACCEPTED
        return True
    slope = dot(state.trial_gradient, direction)
    scalars.outcome = line_search.update_search(scalars, cost, slope)
    if scalars.outcome != line_search.ACCEPTED:
        return False
    curvature = scalars.length * (slope - scalars.initial_slope)
    if curvature > -1e-10 * scalars.length * scalars.initial_slope:  # else H would not be positive definite
        slot, scale = scalars.pair_count % len(state.coefficients), 1 / np.sqrt(curvature)
        for i in range(len(direction)):
            state.weight_changes[slot, i] = scale * scalars.length * direction[i]
            state.gradient_changes[slot, i] = scale * (state.trial_gradient[i] - state.gradient[i])
        scalars.pair_count += 1
    return True


@jit_internal
def propose_trial(state: LbfgsState, objective: Any) -> bool:
    scalars = state.scalars[0]
    if scalars.outcome == line_search.FAILED:  # restart without the history, unless that is what has failed
        if not scalars.pair_count:
            return False
        scalars.pair_count = 0
    if scalars.outcome != line_search.SEARCHING:
        _compute_direction(state)
        line_search.start_search(scalars, scalars.cost, dot(state.gradient, state.direction))
        scalars.round_count += 1
    for i in range(len(state.weights)):
        state.trial_weights[i] = state.weights[i] + scalars.length * state.direction[i]
    return bool(-scalars.initial_slope > state.tolerances.min_decrease)


@jit_internal
def _compute_direction(state: LbfgsState) -> None:
    """Set the direction to −H⁻¹ g."""
    direction, coefficients, scalars = state.direction, state.coefficients, state.scalars[0]
    pair_count, history_size = scalars.pair_count, len(coefficients)
    oldest_pair = pair_count - history_size if pair_count > history_size else 0
    for i in range(len(direction)):
        direction[i] = -state.gradient[i]
    for pair in range(pair_count - 1, oldest_pair - 1, -1):
        slot = pair % history_size
        coefficients[slot] = dot(state.weight_changes[slot], direction)
        add_scaled(direction, -coefficients[slot], state.gradient_changes[slot])
    if len(state.factor):
        cholesky.solve(state.factor, direction)
    else:
        # A diagonal D underestimates the curvature of correlated inputs, so it is scaled by yᵀD⁻¹y / sᵀy.
        inverse_diagonal, scale = state.inverse_diagonal, 1.0
        if pair_count:
            change = state.gradient_changes[(pair_count - 1) % history_size]
            scaled_change = state.trial_weights  # unused until the direction is known
            for i in range(len(direction)):
                scaled_change[i] = inverse_diagonal[i] * change[i]
            scale = 1 / dot(change, scaled_change)
        elif state.initial_step:
            scale = state.initial_step / np.sqrt(dot(direction, direction))
        for i in range(len(direction)):
            direction[i] *= scale * inverse_diagonal[i]
    for pair in range(oldest_pair, pair_count):
        slot = pair % history_size
        scale = coefficients[slot] - dot(state.gradient_changes[slot], direction)
        add_scaled(direction, scale, state.weight_changes[slot])
