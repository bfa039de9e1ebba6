"""The built-in update rules, each written once. This module does not import Numba.

A rule maps (gradient, first, second, *coefficients) to (change, first, second), where `first` and `second`
are its state for each weight. As written, it runs on NumPy arrays. `updates.py` traces it for SIMD vectors.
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

MIN_RPROP_STEP = 1e-6
ADAM_EPSILON = 1e-8


def update_momentum(gradient: Values, velocity: Values, unused: Values, *coefficients: Values) -> Update:
    learning_rate, momentum, *_ = coefficients
    velocity = momentum * velocity - learning_rate * gradient
    return velocity, velocity, unused


def update_rprop(gradient: Values, last_sign: Values, step_size: Values, *coefficients: Values) -> Update:
    increase, decrease, max_step, *_ = coefficients
    sign = np.sign(gradient)
    agreement = sign * last_sign
    factor = np.where(agreement > 0.0, increase, np.where(agreement < 0.0, decrease, 1.0))
    step_size = np.maximum(step_size * factor, MIN_RPROP_STEP)
    step_size = np.where(max_step < step_size, max_step, step_size)
    sign = np.where(agreement < 0.0, 0.0, sign)
    return -sign * step_size, sign, step_size


def update_adam(gradient: Values, mean: Values, mean_square: Values, *coefficients: Values) -> Update:
    learning_rate, beta1, beta2, beta1_power, beta2_power = coefficients
    mean = (1.0 - beta1) * gradient + beta1 * mean
    mean_square = (1.0 - beta2) * gradient * gradient + beta2 * mean_square
    denominator = np.sqrt(mean_square * (1.0 / (1.0 - beta2_power))) + ADAM_EPSILON
    return learning_rate / (beta1_power - 1.0) * mean / denominator, mean, mean_square


def advance_adam(*coefficients: Values) -> Coefficients:
    """Return the coefficients of the next step."""
    learning_rate, beta1, beta2, beta1_power, beta2_power = coefficients
    return learning_rate, beta1, beta2, beta1_power * beta1, beta2_power * beta2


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
            gradient, state.get("first", 0.0), state.get("second", self.initial_second), *coefficients
        )
        if self.kind == ADAM:
            state["coefficients"] = tuple(map(float, advance_adam(*coefficients)))
        return change
