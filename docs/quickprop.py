import numpy as np
from pydantic import Field

from nnexp import UpdateRule


class Quickprop(UpdateRule):
    """Quickprop (Fahlman, 1988): each weight jumps to the minimum of a parabola through two gradients."""

    name = "quickprop"

    learning_rate: float = Field(0.5, gt=0)
    max_growth: float = Field(1.75, gt=1)

    def step(self, weights, gradient, state):
        last, last_gradient = state.get("step", 0 * weights), state.get("gradient", 0 * weights)
        downhill = gradient * last <= 0  # the minimum is still ahead
        factor = np.where(last == 0, 0, gradient / (last_gradient - gradient + 1e-300))
        factor = np.where(downhill & (factor < 0), self.max_growth, factor.clip(-1, self.max_growth))
        step = factor * last - self.learning_rate * gradient * downhill
        state.update(step=step, gradient=gradient)
        return step
