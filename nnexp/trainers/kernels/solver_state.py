"""What all solvers share. A solver is a descent, which proposes a trial point, and a search, which judges it.

    propose_trial(state, objective) -> bool   sets `trial_weights`; False if no step promises a decrease
    judge_trial(state, cost) -> bool          whether to accept them, given `trial_gradient` and `cost`

A state is a tuple with `tolerances`, a one-element record array `scalars`, the `weights` and `gradient` of
the last accepted point, `trial_weights` and `trial_gradient`. A run starts with a `step_count` of 0.
"""

from typing import Any, NamedTuple

import numpy as np

from nnexp.trainers.kernels.jit import jit_internal

MAX_WINDOW_SIZE = 10

COMMON_FIELDS = [
    *((name, np.float64) for name in ("cost", "error", "validation_loss")),  # of the last accepted point
    ("first_window_cost", np.float64),
    ("window_costs", np.float64, MAX_WINDOW_SIZE),
    ("step_count", np.int64),  # of accepted points
    ("round_count", np.int64),  # the points at which the descent has built a model of the cost
]


class Tolerances(NamedTuple):
    """A run ends when a step promises at most `min_decrease`, or `window_size` steps gain too little."""

    min_decrease: float = 0.0
    absolute: float = 0.0
    relative: float = 0.0
    window_size: int = MAX_WINDOW_SIZE


@jit_internal
def accept_trial(state: Any, cost: float) -> bool:
    """Move to the trial point, and return whether the last window of steps has gained too little.

    The relative tolerance applies to the cost and to its decrease since the first window. The latter is small
    on an initial plateau, so that a run does not end there.
    """
    scalars, tolerances = state.scalars[0], state.tolerances
    for i in range(len(state.weights)):
        state.weights[i], state.gradient[i] = state.trial_weights[i], state.trial_gradient[i]
    step_index, slot = scalars.step_count, scalars.step_count % tolerances.window_size
    decrease = scalars.window_costs[slot] - cost
    scalars.cost = scalars.window_costs[slot] = cost
    scalars.step_count += 1
    if step_index <= tolerances.window_size:
        scalars.first_window_cost = cost
    tolerance = tolerances.absolute + tolerances.relative * min(cost, scalars.first_window_cost - cost)
    return bool(step_index >= tolerances.window_size and decrease < tolerance)
