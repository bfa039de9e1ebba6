"""Calls a rule's `step` for the active runs of one cell, and keeps the rule's state."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnexp.data.problem import Problem
from nnexp.network import Array
from nnexp.trainers import slopes
from nnexp.trainers.objective import build_objective
from nnexp.trainers.optimizers.context import EpochsExhausted, SharedContext, StepContext, get_layer_slices
from nnexp.trainers.schedules import CONSTANT_SCHEDULE, get_step_scale
from nnexp.trainers.spec import TrainingSpec

CHECKED_STEP_COUNT = 5  # `elementwise` is checked on these first steps, and then at each power of two


@dataclass(frozen=True)
class CompiledRule:
    """See `kernels.rule_compiler`."""

    address: int
    setting_names: tuple[str, ...]
    scalar_count: int
    array_count: int


@dataclass(frozen=True)
class StepRule:
    """An update rule: `step` has the signature of `UpdateRule.step`."""

    name: str
    step: Callable[..., Array]
    elementwise: bool
    has_context: bool
    is_built_in: bool
    compiled: CompiledRule | None = None  # the same rule, if the lane kernel can run it
    settings: tuple[float, ...] = ()  # the values of `compiled.setting_names`


class Stepper:
    """Arrays have shape (run_count, ...), with a row for each active run."""

    def __init__(self, rule: StepRule, spec: TrainingSpec, problem: Problem, seeds: list[int]) -> None:
        self.rule, self.spec, self.run_count = rule, spec, len(seeds)
        self._step_index = 0
        self._has_schedule = spec.schedule != CONSTANT_SCHEDULE
        self._states: list[dict[str, Any]] = [{} for _ in range(1 if rule.elementwise else len(seeds))]
        self.contexts: list[StepContext] = []
        if rule.has_context:
            self._layer_slices = get_layer_slices(spec.network)
            if not rule.elementwise:
                objective = build_objective(spec, problem)
                self.contexts = [StepContext(objective, problem.train, seed, spec) for seed in seeds]

    def compute_change(self, parameters: Array, gradient: Array, batches: Array | None, epoch: int) -> Array:
        """Return the change to `parameters`. `batches` holds each run's row indices, or is None for all."""
        if (slope_learning_rate := self.spec.slope_learning_rate) is None:
            change = self._compute_weight_change(parameters, gradient, batches)
        else:
            gradient, slope_gradient = slopes.split_gradient(self.spec.network, parameters, gradient)
            change = self._compute_weight_change(parameters[:, : self.spec.network.size], gradient, batches)
            change = np.concatenate([change, -slope_learning_rate * slope_gradient], axis=1)
        if not self._has_schedule:
            return change
        if self.contexts:  # each of these runs counts its own epochs
            return change * np.array([[context.step_scale] for context in self.contexts])
        return change * get_step_scale(self.spec.schedule, epoch)

    def filter_runs(self, is_active: Array) -> None:
        if self.rule.elementwise:
            self._states = [_select_runs(self._states[0], is_active, self.run_count)]
        else:
            self._states = [self._states[run] for run in np.flatnonzero(is_active)]
            self.contexts = self.contexts and [self.contexts[run] for run in np.flatnonzero(is_active)]
        self.run_count = int(np.count_nonzero(is_active))

    def _compute_weight_change(self, weights: Array, gradient: Array, batches: Array | None) -> Array:
        index, rule = self._step_index, self.rule
        self._step_index += 1
        if not rule.elementwise:
            change = np.empty(weights.shape)
            for run, state in enumerate(self._states):
                if self.contexts:
                    self.contexts[run].begin_step(weights[run], None if batches is None else batches[run])
                    change[run] = self._step_with_context(
                        weights[run], gradient[run], state, self.contexts[run]
                    )
                else:
                    change[run] = self._validate_change(
                        rule.step(weights[run], gradient[run], state), weights[run]
                    )
            return change
        context = (SharedContext(self._layer_slices, index),) if rule.has_context else ()
        is_checked = index < CHECKED_STEP_COUNT or index & (index - 1) == 0
        if is_checked and not rule.is_built_in and self.run_count > 1:
            return self._step_with_check(weights, gradient, context)
        return self._validate_change(rule.step(weights, gradient, self._states[0], *context), weights)

    def _step_with_context(
        self, weights: Array, gradient: Array, state: dict[str, Any], context: StepContext
    ) -> Array | float:
        try:
            change = self._validate_change(self.rule.step(weights, gradient, state, context), weights)
        except EpochsExhausted:
            return 0.0
        return change if context.accept_step(change * context.step_scale) else 0.0

    def _step_with_check(self, weights: Array, gradient: Array, context: tuple[SharedContext, ...]) -> Array:
        """Step all runs at once. Raise unless the first and the last get the same change in isolation."""
        expected = {}
        for run in (0, self.run_count - 1):
            state = deepcopy(_select_runs(self._states[0], [run], self.run_count))
            expected[run] = self.rule.step(weights[[run]], gradient[[run]], state, *context)
        change = self._validate_change(self.rule.step(weights, gradient, self._states[0], *context), weights)
        for run, expected_change in expected.items():
            if not np.allclose(change[run], expected_change, rtol=1e-9, atol=0, equal_nan=True):
                raise ValueError(
                    f"{self.rule.name} sets elementwise = True, but in update {self._step_index} a run's "
                    "change depended on the other runs: step sums or compares across an array, or keeps a "
                    "run's state elsewhere than in a row of an array in state. "
                    "Remove elementwise = True."
                )
        return change

    def _validate_change(self, change: Any, weights: Array) -> Array:
        if getattr(change, "shape", None) == weights.shape:
            return change
        if change is None or np.size(change) not in (1, weights.shape[-1]):
            actual = "None" if change is None else f"shape {np.shape(change)}"
            raise ValueError(
                f"step must return the change to the weights, of shape {weights.shape}, not {actual}"
            )
        return np.broadcast_to(change, weights.shape)


def _map_arrays(state: Any, function: Callable[[Array], Array]) -> Any:
    """Return a copy of the nested containers `state`, with `function` applied to each array."""
    if isinstance(state, np.ndarray):
        return function(state)
    if isinstance(state, dict):
        mapped = copy(state)
        mapped.update((key, _map_arrays(value, function)) for key, value in state.items())
        return mapped
    if type(state) in (list, tuple):
        return type(state)(_map_arrays(value, function) for value in state)
    return state


def _select_runs(state: dict[str, Any], runs: Any, run_count: int) -> dict[str, Any]:
    return _map_arrays(
        state, lambda array: array[runs] if array.ndim >= 2 and len(array) == run_count else array
    )
