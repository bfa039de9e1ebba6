"""Update rules with a step size for each weight."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from nnexp.data.problem import DatasetInfo
from nnexp.network import Array
from nnexp.trainers.optimizers.update_rule import UpdateRule
from nnexp.trainers.search_space import SearchSpace

MIN_RPROP_STEP = 1e-6
ADAM_EPSILON = 1e-8


class Rprop(UpdateRule):
    """Resilient back-propagation: steps by the gradient's sign alone.

    A weight's step grows by `increase` while its gradient keeps its sign. When the sign flips, the step
    shrinks by `decrease` and the weight skips one update (the variant iRprop−).

    Riedmiller and Braun (1993); Igel and Hüsken (2000).
    """

    name = "rprop"
    elementwise = True
    search_space: ClassVar[SearchSpace] = {
        "initial_step": {"log_uniform": [0.002, 2]},
        "max_step": {"log_uniform": [0.01, 50]},
        "increase": {"uniform": [1.05, 2]},
        "decrease": {"uniform": [0.2, 0.95]},
    }

    initial_step: float = Field(0.05, gt=0, description="every weight's first step")
    max_step: float = Field(50.0, gt=0, description="the largest step")
    increase: float = Field(1.2, ge=1, description="factor while the sign holds")
    decrease: float = Field(0.5, gt=0, le=1, description="factor when the sign flips")

    def step(self, weights: Array, gradient: Array, state: dict[str, Any]) -> Array:
        sign = np.sign(gradient)
        agreement = sign * state.get("sign", 0.0)
        factor = np.where(agreement > 0.0, self.increase, np.where(agreement < 0.0, self.decrease, 1.0))
        size = np.maximum(state.get("size", self.initial_step) * factor, MIN_RPROP_STEP)
        state["size"] = np.where(self.max_step < size, self.max_step, size)
        state["sign"] = np.where(agreement < 0.0, 0.0, sign)
        return -state["sign"] * state["size"]


class Adam(UpdateRule):
    """Adam: steps by the gradient's running mean over its running root mean square.

        m ← β₁ m + (1 − β₁) g,   v ← β₂ v + (1 − β₂) g²
        Δw = −learning_rate · m̂ / (√v̂ + 1e-8),   with m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ)

    Kingma and Ba (2015).
    """

    name = "adam"
    elementwise = True
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": {"log_uniform": [0.002, 2]},
        "beta1": {"uniform": [0, 0.99]},
    }

    learning_rate: float = Field(0.01, ge=0, description="step size")
    beta1: float = Field(0.9, ge=0, lt=1, description="decay rate of the gradient's mean")
    beta2: float = Field(0.999, ge=0, lt=1, description="decay rate of the gradient's mean square")

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        return super().get_data_defaults(shape) | ({} if shape.generated else {"batch_size": 200})

    def step(self, weights: Array, gradient: Array, state: dict[str, Any]) -> Array:
        mean = (1.0 - self.beta1) * gradient + self.beta1 * state.get("mean", 0.0)
        mean_square = (1.0 - self.beta2) * gradient * gradient + self.beta2 * state.get("mean_square", 0.0)
        beta1_power = self.beta1 * state.get("beta1_power", 1.0)
        beta2_power = self.beta2 * state.get("beta2_power", 1.0)
        state.update(mean=mean, mean_square=mean_square, beta1_power=beta1_power, beta2_power=beta2_power)
        denominator = np.sqrt(mean_square * (1.0 / (1.0 - beta2_power))) + ADAM_EPSILON
        return self.learning_rate / (beta1_power - 1.0) * mean / denominator
