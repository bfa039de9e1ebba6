"""A line search for the Wolfe conditions that takes one evaluation at a time (Nocedal and Wright, ch. 3)."""

from typing import Any

import numpy as np

from nnexp.trainers.kernels.jit import jit_internal

# φ(t) is the objective at step length t. `low` is the best length so far that decreases φ sufficiently, and
# the minimum lies between it and `high`, which is infinite until the minimum is bracketed.
SEARCH_FIELDS = [
    *((name, np.float64) for name in ("length", "initial_value", "initial_slope")),
    *((f"{end}_{name}", np.float64) for end in ("low", "high") for name in ("length", "value", "slope")),
    *((name, np.int64) for name in ("trial_count", "outcome")),
]
type Search = Any  # a record with SEARCH_FIELDS

SEARCHING, ACCEPTED, FAILED = range(3)

DECREASE_FACTOR, CURVATURE_FACTOR = 1e-4, 0.9  # c₁ and c₂
EXTRAPOLATION_FACTOR = 4.0
BRACKET_MARGIN = 0.1  # the fraction of the bracket, at each end, in which no trial lies
MAX_TRIAL_COUNT = 20
MAX_CURVATURE_TRIAL_COUNT = 10  # later trials need only decrease φ: at a ReLU kink no slope is small


@jit_internal
def start_search(search: Search, value: float, slope: float) -> None:
    """Start from φ(0) = `value` and φ'(0) = `slope`, with a first trial at length 1."""
    search.length, search.initial_value, search.initial_slope = 1.0, value, slope
    search.low_length, search.low_value, search.low_slope = 0.0, value, slope
    search.high_length, search.trial_count = np.inf, 0


@jit_internal
def update_search(search: Search, value: float, slope: float) -> int:
    """Take φ and φ' at `search.length`. Return ACCEPTED, FAILED, or SEARCHING with the next length set."""
    search.trial_count += 1
    length = search.length
    value_limit = search.initial_value + DECREASE_FACTOR * length * search.initial_slope
    if not (value <= value_limit and value < search.low_value):
        search.high_length, search.high_value, search.high_slope = length, value, slope
    elif (
        abs(slope) <= -CURVATURE_FACTOR * search.initial_slope
        or search.trial_count >= MAX_CURVATURE_TRIAL_COUNT
    ):
        return ACCEPTED
    else:
        if (slope > 0) == (search.high_length > length):
            search.high_length = search.low_length
            search.high_value, search.high_slope = search.low_value, search.low_slope
        search.low_length, search.low_value, search.low_slope = length, value, slope
    if search.trial_count >= MAX_TRIAL_COUNT:
        return FAILED
    search.length = EXTRAPOLATION_FACTOR * length if search.high_length == np.inf else _interpolate(search)
    return SEARCHING


@jit_internal
def _interpolate(search: Search) -> float:
    """Return the minimiser of the cubic through the values and slopes at both ends of the bracket."""
    width = search.high_length - search.low_length
    low_slope, high_slope = width * search.low_slope, width * search.high_slope
    mixed = low_slope + high_slope - 3 * (search.high_value - search.low_value)
    root = np.sqrt(mixed * mixed - low_slope * high_slope)
    fraction = 1 - (high_slope + root - mixed) / (high_slope - low_slope + 2 * root)
    if not fraction > BRACKET_MARGIN:  # also NaN, after an overflow
        fraction = BRACKET_MARGIN
    elif fraction > 1 - BRACKET_MARGIN:
        fraction = 1 - BRACKET_MARGIN
    return search.low_length + fraction * width
