"""The shared start, objective and stopping rule, for a plugin with a custom training loop."""

import numpy as np

from nnexp.data.problem import Problem
from nnexp.network import Array
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.method import Fit

_RUN_INDICES = np.array([0])


class IterativeMethod(Iterative):
    """A method whose `fit` trains through `start_run`."""

    def start_run(self, problem: Problem, seed: int) -> TrainingRun:
        return TrainingRun(self, problem, seed)


class TrainingRun:
    """One run. Weights and gradients are flat arrays of shape (weight_count,)."""

    def __init__(self, method: Iterative, problem: Problem, seed: int) -> None:
        self._monitor = method.create_monitor(problem, range(seed, seed + 1))
        self._rows, self._max_epochs = problem.train, method.max_epochs
        self.initial_weights: Array = self._monitor.parameters[0].copy()
        self._epoch, self._evaluation_count = 0, 0
        self._evaluated_weights: Array | None = None  # of the last evaluation
        self._weights = self.initial_weights[None].copy()  # the last recorded ones, and their error
        self._error = self._monitor.objective.compute_error(self._weights, self._rows)
        self.is_active = self._record_state()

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
        return float(evaluation.value[0]), evaluation.gradient[0]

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

    def build_fit(self) -> Fit:
        """Return the result, with its status and curves. A run that is still active ends as `stopped`."""
        if self.is_active:
            epoch = max(self._epoch, self._evaluation_count - 1)
            self._monitor.stop_run(0, epoch, self._weights[0], self._error[0])
            self.is_active = False
        return self._monitor.build_fits().get_fit(0)

    def _record_state(self) -> bool:
        return bool(self._monitor.record_epoch(_RUN_INDICES, self._epoch, self._weights, self._error)[0])

    def _copy_weights(self, weights: Array) -> Array:
        if np.shape(weights) != self.initial_weights.shape:
            raise ValueError(f"weights has shape {np.shape(weights)}, expected {self.initial_weights.shape}.")
        return np.array([weights], dtype=float)
