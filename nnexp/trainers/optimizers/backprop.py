"""Back-propagation with momentum, with fixed or learned activation slopes."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from nnexp.data.problem import DatasetInfo
from nnexp.network import Array
from nnexp.trainers.iterative import get_file_defaults
from nnexp.trainers.optimizers.update_rule import UpdateRule
from nnexp.trainers.search_space import SearchSpace
from nnexp.trainers.spec import TrainingSpec


class Backprop(UpdateRule):
    """Back-propagation with momentum.

        Δw ← −learning_rate · ∂E/∂w + momentum · Δw

    Rumelhart, Hinton and Williams (1986), in Parallel Distributed Processing, volume 1.
    """

    name = "bp"
    elementwise = True
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": {"log_uniform": [0.02, 20]},
        "momentum": {"uniform": [0, 0.99]},
    }

    learning_rate: float = Field(0.5, ge=0, description="step size")
    momentum: float = Field(0.9, ge=0, lt=1, description="fraction of the last step that is kept")

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        if shape.generated:
            return {}
        return get_file_defaults(shape) | ({"learning_rate": 0.05} if shape.regression else {})

    def step(self, weights: Array, gradient: Array, state: dict[str, Any]) -> Array:
        state["velocity"] = self.momentum * state.get("velocity", 0.0) - self.learning_rate * gradient
        return state["velocity"]


class SlopeBackprop(Backprop):
    """Back-propagation that also learns each unit's slope T in f(T · net).

        Δw ← −learning_rate · ∂E/∂w + momentum · Δw
        ΔT = −slope_learning_rate · ∂E/∂T

    A unit with slope T is a plain unit with weights T · w. With g the gradient for those,
    ∂E/∂w = T · g and ∂E/∂T = w · g.

    Kim, Lee, Kim and Kwon, Improved algorithm for learning speed by using the slope of activation function.
    """

    name = "slope_bp"
    search_space: ClassVar[SearchSpace] = {
        **Backprop.search_space,
        "slope_learning_rate": {"log_uniform": [0.001, 10]},
    }

    hidden_slope: float = Field(1.2, gt=0, description="initial slope of the hidden units")
    output_slope: float = Field(1.0, gt=0, description="initial slope of the output units")
    slope_learning_rate: float = Field(0.5, ge=0, description="follows learning_rate; 0 fixes the slopes")

    @classmethod
    def get_derived_defaults(cls, settings: dict[str, Any], shape: DatasetInfo) -> dict[str, Any]:
        return super().get_derived_defaults(settings, shape) | {
            "slope_learning_rate": settings["learning_rate"]
        }

    def build_spec(self, shape: DatasetInfo) -> TrainingSpec:
        return replace(super().build_spec(shape), slope_learning_rate=self.slope_learning_rate)

    def initialize_parameters(self, shape: DatasetInfo, seeds: range) -> Array:
        slopes = [self.hidden_slope] * sum(self.hidden) + [self.output_slope] * shape.output_count
        return np.hstack([super().initialize_parameters(shape, seeds), np.tile(slopes, (len(seeds), 1))])
