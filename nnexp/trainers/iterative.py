"""The base classes of methods that follow the gradient epoch by epoch: settings, defaults and the start."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from inspect import signature
from itertools import pairwise
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from nnexp.activations import OutputActivation
from nnexp.data.problem import DatasetInfo, Problem
from nnexp.network import Array
from nnexp.trainers.initializers import INITIALIZERS
from nnexp.trainers.kernels.rules import BuiltInRule
from nnexp.trainers.measures import ErrorMeasure
from nnexp.trainers.method import CostEstimate, Fits, NetworkMethod, get_canonical_output
from nnexp.trainers.monitor import Monitor
from nnexp.trainers.optimizers import training
from nnexp.trainers.spec import CellRuns, Layout, StepRule, TrainingSpec


class Iterative(NetworkMethod):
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
        training.load_monitor_kernel()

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


class UpdateRule(Iterative):
    """A method that is given by its `step`."""

    version = "3"

    # True lets `step` take many runs at once, as arrays (run_count, weight_count). That is faster, and
    # correct as long as the rule never sums or compares across an array.
    elementwise: ClassVar[bool] = False

    batch_size: int = Field(0, ge=0, description="rows in each update; 0 is all of them")

    def step(self, weights: Array, gradient: Array, state: dict[str, Any]) -> Array:
        """Return the change to `weights`. `state` starts empty and lasts for the run.

        An override may take a fourth parameter, `context`, which is a `StepContext`.
        """
        raise NotImplementedError(f"{self.name} must define step(self, weights, gradient, state)")

    def build_spec(self, shape: DatasetInfo) -> TrainingSpec:
        batch_size = self.batch_size if self.batch_size < shape.row_count else 0
        return replace(super().build_spec(shape), batch_size=batch_size)

    def build_step_rule(self) -> StepRule:
        return StepRule(self.name, self.step, self.elementwise, _has_context(type(self).step))

    def choose_layout(self, shape: DatasetInfo) -> Layout:
        return training.choose_layout(self.build_spec(shape), shape.row_count)

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        layout = self.choose_layout(shape)
        return training.estimate_cost(self.build_spec(shape), self.build_step_rule(), layout, shape)

    def load_kernels(self, shape: DatasetInfo) -> None:
        layout = self.choose_layout(shape)
        training.load_kernels(self.build_spec(shape), self.build_step_rule(), layout)

    def fit_seeds(self, problem: Problem, seeds: range) -> Fits:
        return _train_cells(problem, [(self, seeds)])[0]

    @classmethod
    def fit_cells(cls, problem: Problem, cells: Sequence[tuple[Self, range]]) -> list[Fits]:
        return _train_cells(problem, cells)


class BuiltInUpdateRule(UpdateRule):
    """An update rule from `kernels/rules.py`, which the lane driver can run without calling `step`."""

    elementwise = True

    def build_rule(self) -> BuiltInRule:
        raise NotImplementedError

    def step(self, weights: Array, gradient: Array, state: dict[str, Any]) -> Array:
        return self.build_rule().compute_change(gradient, state)

    def build_step_rule(self) -> StepRule:
        is_overridden = (
            type(self).step is not BuiltInUpdateRule.step
        )  # by a plugin that derives from a built-in
        return replace(super().build_step_rule(), built_in=None if is_overridden else self.build_rule())


def _train_cells(problem: Problem, cells: Sequence[tuple[UpdateRule, range]]) -> list[Fits]:
    shape = problem.shape
    return training.train_cells(
        problem,
        [
            (method.build_cell_runs(shape, seeds), method.build_step_rule(), method.choose_layout(shape))
            for method, seeds in cells
        ],
    )


@cache
def _has_context(step: Callable[..., Array]) -> bool:
    """Whether the unbound `step` has a fourth parameter that is required or named `context`."""
    parameters = list(signature(step).parameters.values())[4:5]
    return any(
        parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and (parameter.name == "context" or parameter.default is parameter.empty)
        for parameter in parameters
    )
