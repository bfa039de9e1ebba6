"""The base class of methods that follow the gradient epoch by epoch: settings, defaults and the start."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from nnexp.activations import OutputActivation
from nnexp.data.problem import DatasetInfo, Problem
from nnexp.network import Array
from nnexp.trainers.initializers import INITIALIZERS
from nnexp.trainers.measures import ErrorMeasure
from nnexp.trainers.method import CostEstimate, LayeredMethod, get_canonical_output
from nnexp.trainers.monitor import Monitor, load_monitor_kernel
from nnexp.trainers.spec import CellRuns, TrainingSpec


class Iterative(LayeredMethod):
    """Minimises reduction(loss over rows) + ½ weight_decay ‖w‖².

    A run's parameters are its weights, followed by anything else that the method learns.
    """

    added_settings: ClassVar[dict[str, Any]] = {"initializer": "uniform"}

    activation: str = Field("logistic", description="of the hidden units")
    loss: Literal["squared_error", "cross_entropy"] = Field("squared_error", description="what is minimised")
    output: OutputActivation = Field("logistic", description="of the output units")
    reduction: Literal["sum", "mean"] = Field("sum", description="of the loss over rows")
    weight_decay: float = Field(0.0, ge=0, description="adds ½ · decay · ‖w‖² to the loss")
    initializer: str = Field("uniform", description="how the initial weights are drawn")
    init_range: float = Field(0.3, ge=0, description="uniform initial weights are within ± this")
    initial_weights: list[list[list[float]]] | None = Field(
        None, description="per layer, a row per unit, bias last"
    )
    target_error: float = Field(0.1, ge=0, description="stop below this error; 0 never does")
    error_measure: ErrorMeasure = Field("half_sse", description="for the target and the reported error")
    max_epochs: int = Field(5000, ge=0, le=2**31 - 1, description="the limit on passes over the rows")
    patience: int = Field(50, ge=1, description="epochs without a better validation loss before stopping")
    trace_row: int = Field(0, ge=0, description="record unit outputs on this training row (from 1)")

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        if shape.generated:
            return {}
        defaults = get_file_defaults(shape) | {"activation": "tanh", "validation_fraction": 0.2}
        return defaults | ({} if shape.regression else {"loss": "cross_entropy"})

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if shape.regression and self.loss == "cross_entropy":
            yield "loss", "cross_entropy needs classes, and this is a regression. Use squared_error."
        elif shape.regression and self.output != "linear":
            yield "output", "a regression needs linear outputs. Use linear."
        elif self.loss == "cross_entropy" and self.output == "linear":
            yield "output", "cross_entropy needs probabilities. Use logistic or softmax."
        elif self.output == "softmax" and (self.loss == "squared_error" or shape.output_count == 1):
            yield "output", "softmax needs loss: cross_entropy and three classes or more. Use logistic."
        if self.trace_row > shape.row_count:
            yield "trace_row", f"there are only {shape.row_count} training rows."
        if self.initial_weights is not None:
            sizes = self.network(shape).sizes
            expected = [(units, {fan_in + 1}) for fan_in, units in pairwise(sizes)]
            if [(len(layer), set(map(len, layer))) for layer in self.initial_weights] != expected:
                layers = ", then ".join(f"{units} × {width}" for units, (width,) in expected)
                yield "initial_weights", f"this network needs layers of {layers} (a row per unit, bias last)."

    @classmethod
    def get_derived_defaults(cls, settings: dict[str, Any], shape: DatasetInfo) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        if settings.get("loss") == "cross_entropy":
            defaults["output"] = get_canonical_output(shape)
        if settings.get("target_error"):  # early stopping and decay would keep a run from its target
            defaults |= {"validation_fraction": 0.0, "weight_decay": 0.0}
        return defaults

    def get_output_activation(self, shape: DatasetInfo) -> str:
        return self.output

    def load_kernels(self, shape: DatasetInfo) -> None:
        from nnexp.trainers.kernels.activation_compiler import compile_activation  # imports Numba

        compile_activation(self.network(shape))
        load_monitor_kernel()

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        network = self.network(shape)
        row_seconds = 2e-10 * network.size + 5e-9 * sum(network.sizes[1:])
        epoch_seconds = 3e-7 + shape.row_count * row_seconds
        return CostEstimate(self.max_epochs * epoch_seconds, max(1, int(3e-5 / epoch_seconds)))

    def initialize_parameters(self, shape: DatasetInfo, seeds: range) -> Array:
        """Return the initial parameters, of shape (len(seeds), parameter_count)."""
        if self.initial_weights is not None:
            weights = np.concatenate([np.ravel(layer) for layer in self.initial_weights])
            return np.tile(weights, (len(seeds), 1))
        initializer = self.components.get("initializer") or INITIALIZERS[self.initializer]
        return initializer.draw_weights(self.network(shape), self.init_range, seeds)

    def build_spec(self, shape: DatasetInfo) -> TrainingSpec:
        return TrainingSpec(
            self.network(shape),
            self.loss == "cross_entropy",
            self.reduction == "mean",
            self.weight_decay,
            self.error_measure,
            self.target_error,
            self.max_epochs,
            self.patience,
            self.trace_row,
        )

    def build_cell_runs(self, shape: DatasetInfo, seeds: range) -> CellRuns:
        return CellRuns(self.build_spec(shape), seeds, self.initialize_parameters(shape, seeds))

    def create_monitor(self, problem: Problem, seeds: range) -> Monitor:
        return Monitor(problem, [self.build_cell_runs(problem.shape, seeds)])


def get_file_defaults(shape: DatasetInfo) -> dict[str, Any]:
    """Data from a file has no known target error, and a rate should not depend on its row count."""
    defaults = {"reduction": "mean", "target_error": 0.0, "max_epochs": 1000}
    return defaults | ({"output": "linear"} if shape.regression else {})
