"""The shared start, objective and stopping rule, for a plugin with a custom training loop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnexp.data.problem import Problem
from nnexp.network import Array
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.method import Fit, NetworkMethod
from nnexp.trainers.monitor import Monitor
from nnexp.trainers.spec import CellRuns

_RUN_INDICES = np.array([0])


class IterativeMethod(Iterative, NetworkMethod):
    """A method whose `fit` trains through `start_run`."""

    def start_run(
        self, problem: Problem, seed: int, weights: Array | None = None, mask: Array | None = None
    ) -> TrainingRun:
        """Start from `weights`, by default the seed's. Where `mask` is False, a weight stays 0."""
        return TrainingRun(problem, self.build_cell_runs(problem.shape, range(seed, seed + 1)), weights, mask)


class TrainingRun:
    """One run. Weights and gradients are flat arrays of shape (weight_count,)."""

    def __init__(self, problem: Problem, cell: CellRuns, weights: Array | None, mask: Array | None) -> None:
        self._mask = _validate_mask(mask, cell.spec.network.size)
        self._weights = self._copy_weights(cell.initial_parameters[0] if weights is None else weights)
        self._monitor = Monitor(problem, [replace(cell, initial_parameters=self._weights)])
        self._monitor.track_pruning(np.ones(self._weights.shape, bool))
        self._rows, self._max_epochs = problem.train, cell.spec.max_epochs
        self._initial_weights = self._weights[0].copy()
        self._epoch, self._evaluation_count = 0, 0
        self._evaluated_weights: Array | None = None  # of the last evaluation
        # `_weights` (1, weight_count) and `_error` are the last recorded ones.
        self._error = self._monitor.objective.compute_error(self._weights, self._rows)
        self.is_active = self._record_state()

    @property
    def initial_weights(self) -> Array:
        """A new array each time, so that training in place leaves the start for rewinding."""
        return self._initial_weights.copy()

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        """Return the objective and its gradient on all training rows. Each call counts as an epoch."""
        self._evaluated_weights = self._copy_weights(weights)
        self._evaluation_count += 1
        if self.is_active and self._evaluation_count - 1 > self._max_epochs:  # no step could be recorded now
            self._epoch = self._max_epochs
            self.is_active = self._record_state()
        evaluation = self._monitor.objective.evaluate(
            self._evaluated_weights, self._rows.inputs, self._rows.targets, value=True
        )
        return float(evaluation.value[0]), np.where(self._mask, evaluation.gradient[0], 0.0)

    def record_step(self, weights: Array) -> None:
        """Move the run to `weights`, apply the stopping rule, and update `is_active`."""
        if not self.is_active:
            return
        new_weights = self._copy_weights(weights)
        # An evaluation at the new weights belongs to the next step, as the gradient of an update rule does.
        is_evaluated = self._evaluated_weights is not None and (self._evaluated_weights == new_weights).all()
        epoch = max(self._epoch + 1, self._evaluation_count - bool(is_evaluated))
        if epoch <= self._max_epochs:  # otherwise the step has exceeded the budget, and is discarded
            self._weights, self._error = (
                new_weights,
                self._monitor.objective.compute_error(new_weights, self._rows),
            )
        self._epoch = min(epoch, self._max_epochs)
        self.is_active = self._record_state()

    def build_fit(self, path: Sequence[Array] = ()) -> Fit:
        """Return the result, with its status and curves. A run that is still active ends as `stopped`."""
        if self.is_active:
            epoch = max(self._epoch, self._evaluation_count - 1)
            self._monitor.stop_run(0, epoch, self._weights[0], self._error[0])
            self.is_active = False
        return replace(self._monitor.build_fits().get_fit(0), path=path)

    def _record_state(self) -> bool:
        return bool(self._monitor.record_epoch(_RUN_INDICES, self._epoch, self._weights, self._error)[0])

    def _copy_weights(self, weights: Array) -> Array:
        if np.shape(weights) != self._mask.shape:
            raise ValueError(f"weights has shape {np.shape(weights)}, expected {self._mask.shape}.")
        return np.where(self._mask, np.asarray(weights, float), 0.0)[None]


def _validate_mask(mask: Array | None, weight_count: int) -> Array:
    if mask is None:
        return np.ones(weight_count, bool)
    if np.shape(mask) != (weight_count,) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"mask must have shape {(weight_count,)}, with True to keep a weight and False to prune it."
        )
    return np.array(mask, bool)
