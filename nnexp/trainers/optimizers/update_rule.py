"""The base class of methods that are given by their step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from inspect import signature
from typing import Any, ClassVar, Self

from pydantic import Field

from nnexp.data.problem import DatasetInfo, Problem
from nnexp.limits import MAX_EPOCH_COUNT
from nnexp.network import Array
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.method import CostEstimate, Fits
from nnexp.trainers.optimizers import training
from nnexp.trainers.optimizers.steppers import StepRule
from nnexp.trainers.schedules import ScheduleName, build_schedule
from nnexp.trainers.spec import LaneLayout, TrainingSpec


class UpdateRule(Iterative):
    """A method that is given by its `step`."""

    version = "3"
    added_settings: ClassVar[dict[str, Any]] = {"schedule": "constant", "warmup_epochs": 0}

    # True lets `step` take many runs at once, as arrays (run_count, weight_count). That is faster, and
    # correct as long as the rule never sums or compares across an array. Where it can, nnexp compiles it.
    elementwise: ClassVar[bool] = False

    batch_size: int = Field(0, ge=0, description="rows in each update; 0 is all of them")
    schedule: ScheduleName = Field("constant", description="how the step decays to 0 at max_epochs")
    warmup_epochs: int = Field(
        0, ge=0, le=MAX_EPOCH_COUNT, description="epochs in which the step rises from 0"
    )

    def step(self, weights: Array, gradient: Array, state: dict[str, Any]) -> Array:
        """Return the change to `weights`. `state` starts empty and lasts for the run.

        An override may take a fourth parameter, `context`, which is a `StepContext`.
        """
        raise NotImplementedError(f"{self.name} must define step(self, weights, gradient, state)")

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if self.warmup_epochs > self.max_epochs:
            yield "warmup_epochs", f"it exceeds max_epochs ({self.max_epochs}). Use fewer warm-up epochs."

    def build_spec(self, shape: DatasetInfo) -> TrainingSpec:
        batch_size = self.batch_size if self.batch_size < shape.row_count else 0
        schedule = build_schedule(self.schedule, self.warmup_epochs, self.max_epochs)
        return replace(super().build_spec(shape), batch_size=batch_size, schedule=schedule)

    def build_step_rule(self, layout: LaneLayout) -> StepRule:
        step = type(self).step
        is_built_in = step.__module__.startswith("nnexp.")  # a plugin may derive from a built-in rule
        rule = StepRule(self.name, self.step, self.elementwise, _has_context(step), is_built_in)
        if layout == "runs" and self.elementwise:
            from nnexp.trainers.optimizers.compiled_rules import compile_rule  # imports Numba

            if compiled := compile_rule(self, rule.has_context):
                settings = tuple(getattr(self, name) for name in compiled.setting_names)
                return replace(rule, compiled=compiled, settings=settings)
        return rule

    def choose_layout(self, shape: DatasetInfo) -> LaneLayout:
        return training.choose_layout(self.build_spec(shape), shape.row_count)

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        layout = self.choose_layout(shape)
        return training.estimate_cost(self.build_spec(shape), self.build_step_rule(layout), layout, shape)

    def load_kernels(self, shape: DatasetInfo) -> None:
        layout = self.choose_layout(shape)
        training.load_kernels(self.build_spec(shape), self.build_step_rule(layout), layout)

    def fit_seeds(self, problem: Problem, seeds: range) -> Fits:
        return _train_cells(problem, [(self, seeds)])[0]

    @classmethod
    def fit_cells(cls, problem: Problem, cells: Sequence[tuple[Self, range]]) -> list[Fits]:
        return _train_cells(problem, cells)


def _train_cells(problem: Problem, cells: Sequence[tuple[UpdateRule, range]]) -> list[Fits]:
    prepared = []
    for method, seeds in cells:
        layout = method.choose_layout(problem.shape)
        prepared.append(
            (method.build_cell_runs(problem.shape, seeds), method.build_step_rule(layout), layout)
        )
    return training.train_cells(problem, prepared)


@cache
def _has_context(step: Callable[..., Array]) -> bool:
    """Whether the unbound `step` has a fourth parameter that is required or named `context`."""
    parameters = list(signature(step).parameters.values())[4:5]
    return any(
        parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and (parameter.name == "context" or parameter.default is parameter.empty)
        for parameter in parameters
    )
