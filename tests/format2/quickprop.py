import numpy as np
from pydantic import Field

from nnexp import UpdateRule


class Quickprop(UpdateRule):
    """Quickprop (Fahlman, 1988): each weight jumps to the minimum of a parabola through two gradients."""

    name = "quickprop"
    elementwise = True
    search_space = {"learning_rate": {"log_uniform": [0.01, 10]}, "max_growth": {"uniform": [1.25, 2.25]}}

    learning_rate: float = Field(0.5, gt=0)
    max_growth: float = Field(1.75, gt=1)

    def step(self, weights, gradient, state):
        last_step, last_gradient = state.get("step", 0 * weights), state.get("gradient", 0 * weights)
        is_descending = gradient * last_step <= 0  # the last step did not overshoot the minimum
        factor = np.where(last_step == 0, 0, gradient / (last_gradient - gradient + 1e-300))
        factor = np.where(is_descending & (factor < 0), self.max_growth, factor.clip(-1, self.max_growth))
        step = factor * last_step - self.learning_rate * gradient * is_descending
        state.update(step=step, gradient=gradient)
        return step
