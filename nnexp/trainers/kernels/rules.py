"""The built-in update rules, each written once. This module does not import Numba.

A rule maps (gradient, first, second, coefficients) to (change, first, second), where `first` and `second` are
its state for each weight. As written, it runs on NumPy arrays. `updates.py` compiles the same code for SIMD
vectors, so a rule uses only arithmetic operators and the primitives below.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

type Values = Any  # an array, a SIMD vector or a float
type Coefficients = tuple[Values, Values, Values, Values, Values]
type Update = tuple[Values, Values, Values]

MOMENTUM, RPROP, ADAM = range(3)
COEFFICIENT_COUNT = 5

# State that decays below this becomes 0 before it reaches the subnormal numbers, which are slow.
MIN_STATE = 1e-290
MIN_RPROP_STEP = 1e-6
ADAM_EPSILON = 1e-8

square_root, minimum, maximum = np.sqrt, np.minimum, np.maximum


def fma(a: Values, b: Values, c: Values) -> Values:
    return a * b + c


def select_positive(test: Values, a: Values, b: Values) -> Values:
    return np.where(test > 0, a, b)


def zero_below(a: Values, threshold: float) -> Values:
    return np.where(np.abs(a) < threshold, 0.0, a)


def update_momentum(gradient: Values, velocity: Values, unused: Values, coefficients: Coefficients) -> Update:
    learning_rate, momentum, _, _, _ = coefficients
    velocity = zero_below(fma(0.0 - learning_rate, gradient, momentum * velocity), MIN_STATE)
    return velocity, velocity, unused


def update_rprop(
    gradient: Values, last_sign: Values, step_size: Values, coefficients: Coefficients
) -> Update:
    increase, decrease, max_step, _, _ = coefficients
    sign = select_positive(gradient, 1.0, select_positive(0.0 - gradient, -1.0, 0.0))
    agreement = sign * last_sign
    factor = select_positive(agreement, increase, select_positive(0.0 - agreement, decrease, 1.0))
    step_size = minimum(max_step, maximum(MIN_RPROP_STEP, step_size * factor))
    sign = select_positive(0.0 - agreement, 0.0, sign)
    return 0.0 - sign * step_size, sign, step_size


def update_adam(gradient: Values, mean: Values, mean_square: Values, coefficients: Coefficients) -> Update:
    learning_rate, beta1, beta2, beta1_power, beta2_power = coefficients
    mean = zero_below(fma(1.0 - beta1, gradient, beta1 * mean), MIN_STATE)
    mean_square = zero_below(fma((1.0 - beta2) * gradient, gradient, beta2 * mean_square), MIN_STATE)
    denominator = square_root(mean_square * (1.0 / (1.0 - beta2_power))) + ADAM_EPSILON
    return learning_rate / (beta1_power - 1.0) * mean / denominator, mean, mean_square


def advance_adam(coefficients: Coefficients) -> Coefficients:
    """Return the coefficients of the next step."""
    learning_rate, beta1, beta2, beta1_power, beta2_power = coefficients
    beta1_power = zero_below(beta1_power * beta1, MIN_STATE)
    return learning_rate, beta1, beta2, beta1_power, zero_below(beta2_power * beta2, MIN_STATE)


_UPDATES: dict[int, Callable[..., Update]] = {
    MOMENTUM: update_momentum,
    RPROP: update_rprop,
    ADAM: update_adam,
}


@dataclass(frozen=True)
class BuiltInRule:
    kind: int  # MOMENTUM, RPROP or ADAM
    coefficients: Coefficients  # of the first step
    initial_second: float = 0.0  # `first` starts at 0

    def compute_change(self, gradient: np.ndarray, state: dict[str, Any]) -> np.ndarray:
        """Run one step on NumPy arrays. `state` starts empty and lasts for the run."""
        coefficients = state.get("coefficients", self.coefficients)
        change, state["first"], state["second"] = _UPDATES[self.kind](
            gradient, state.get("first", 0.0), state.get("second", self.initial_second), coefficients
        )
        if self.kind == ADAM:
            state["coefficients"] = tuple(map(float, advance_adam(coefficients)))
        return change
