"""The optional fourth parameter of `UpdateRule.step`."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nnexp.data.problem import Rows
from nnexp.network import Array, Network
from nnexp.trainers.objective import Objective
from nnexp.trainers.schedules import get_step_scale
from nnexp.trainers.spec import TrainingSpec

RNG_STREAM = 2  # separates `rng` from other generators that the seed starts


class SingleRunRequired(BaseException):
    """A rule that was called with many runs read a part of the context that belongs to one run."""


class EpochsExhausted(BaseException):
    """A rule's re-evaluations passed `max_epochs`."""


def get_layer_slices(network: Network) -> tuple[slice, ...]:
    stops = accumulate((layer.size for layer in network.layers(np.empty(network.size))), initial=0)
    return tuple(slice(start, stop) for start, stop in pairwise(stops))


class SharedContext:
    """The context of a call with many runs: only what all of them have in common."""

    def __init__(self, layer_slices: tuple[slice, ...], step_index: int) -> None:
        self.layer_slices, self.step_index = layer_slices, step_index

    def __getattr__(self, name: str) -> Any:
        if name in ("loss", "rng", "evaluate"):
            raise SingleRunRequired
        raise AttributeError(f"the context has no attribute '{name}'")


class StepContext:
    """What a rule may know of one run, besides its weights and gradient.

    `step_index` counts the updates from 0. `layer_slices` has a slice of the flat weights for each layer.
    """

    def __init__(self, objective: Objective, rows: Rows, seed: int, spec: TrainingSpec) -> None:
        self.layer_slices, self.step_index = get_layer_slices(objective.network), -1
        self._objective, self._rows, self._seed = objective, rows, seed
        self._remaining_row_count = spec.max_epochs * len(rows)
        self._max_epochs, self._schedule = spec.max_epochs, spec.schedule
        self._loss: float | None = None

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that is seeded by the run."""
        return np.random.default_rng([self._seed, RNG_STREAM])

    @property
    def loss(self) -> float:
        """The objective at the current weights, on the current batch."""
        if self._loss is None:
            self._loss = self._evaluate_batch(self._weights)[0]
        return self._loss

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        """Return the objective and its gradient at `weights`, on the current batch. Counts as training."""
        if self._remaining_row_count < 0:
            raise EpochsExhausted
        self._remaining_row_count -= self._batch_row_count
        self._last_trial = np.array(weights, float)
        if self._last_trial.shape != self._weights.shape:
            raise ValueError(
                f"context.evaluate needs weights of shape {self._weights.shape}, not {self._last_trial.shape}"
            )
        return self._evaluate_batch(self._last_trial)

    def _evaluate_batch(self, weights: Array) -> tuple[float, Array]:
        inputs, targets = self._rows.inputs[:, self._batch], self._rows.targets[:, self._batch]
        _, gradient, loss = self._objective.evaluate(weights[None], inputs, targets, value=True)
        return float(loss[0]), gradient[0]

    # The driver's side.

    def begin_step(self, weights: Array, batch: Array | None) -> None:
        """`batch` holds the indices of the mini-batch, or is None for all rows."""
        self.step_index += 1
        completed_epoch_count = self._max_epochs + -self._remaining_row_count // len(self._rows)
        self.step_scale = get_step_scale(self._schedule, min(completed_epoch_count, self._max_epochs))
        self._weights, self._batch = weights, slice(None) if batch is None else batch
        self._batch_row_count = len(self._rows if batch is None else batch)
        self._remaining_row_count -= self._batch_row_count
        self._loss, self._last_trial = None, np.empty(0)

    def accept_step(self, change: Array) -> bool:
        """Return whether the step that gave `change` is within `max_epochs`."""
        is_full_batch = self._batch_row_count == len(self._rows)
        if is_full_batch and np.array_equal(self._last_trial, self._weights + change):
            self._remaining_row_count += self._batch_row_count  # the next gradient repeats that evaluation
        return self._remaining_row_count >= 0

    def count_epochs(self) -> int:
        """Return the rows evaluated so far in epochs, rounded up, and at most `max_epochs`."""
        return self._max_epochs - max(self._remaining_row_count, 0) // len(self._rows)
