"""Errors and gradients of many runs at once, for the NumPy driver: from the SIMD kernels, or from BLAS.

`weights` has shape (run_count, weight_count), `decays` (run_count,) and `orders` (run_count, row_count).
"""

from dataclasses import replace

import numpy as np

from nnexp.data.problem import Problem
from nnexp.network import Array
from nnexp.trainers import workspace
from nnexp.trainers.kernels import gradients
from nnexp.trainers.objective import build_objective
from nnexp.trainers.spec import LaneLayout, TrainingSpec

# Values that the runs trained together hold in one array, so that NumPy's temporaries stay in cache.
MAX_BLAS_VALUE_COUNT, MAX_SIMD_VALUE_COUNT = 131_072, 16_000
MAX_ORDER_VALUE_COUNT = 10_000_000


class SimdBackend:
    def __init__(self, spec: TrainingSpec, problem: Problem, layout: LaneLayout) -> None:
        self._work = workspace.build_workspace(spec, problem)
        self._blocks = workspace.build_blocks(problem, layout)
        self._batches = workspace.build_batches(problem, spec.batch_size) if spec.batch_size else None
        self._splits_rows = layout == "rows"
        run_count = min(
            MAX_SIMD_VALUE_COUNT // spec.network.size, MAX_ORDER_VALUE_COUNT // len(problem.train)
        )
        self.max_run_count = max(1, run_count // workspace.LANES) * workspace.LANES

    def evaluate_runs(self, weights: Array, decays: Array) -> tuple[Array, Array]:
        """Return errors and validation losses (2, run_count), and, without mini-batches, the gradient."""
        losses, gradient = np.empty((2, len(weights))), np.empty(weights.shape)
        gradients.evaluate_runs(
            self._work, self._blocks, weights, decays, losses, gradient, not self._batches
        )
        return losses, gradient

    def compute_batch_gradient(
        self, weights: Array, decays: Array, orders: Array, start: int, stop: int
    ) -> Array:
        """Return each run's gradient on its rows `orders[run, start:stop]`."""
        gradient = np.empty(weights.shape)
        gradients.compute_batch_gradients(
            self._work, self._batches, weights, decays, orders, start, stop, gradient, self._splits_rows
        )
        return gradient


class BlasBackend:
    """Has the methods of `SimdBackend`."""

    def __init__(self, spec: TrainingSpec, problem: Problem) -> None:
        self._spec, self._problem, network = spec, problem, spec.network
        self._objective = build_objective(replace(spec, weight_decay=0.0), problem)
        value_count = min(len(problem.train), network.block_row_count) * sum(network.sizes) + network.size
        run_count = min(MAX_BLAS_VALUE_COUNT // value_count, MAX_ORDER_VALUE_COUNT // len(problem.train))
        self.max_run_count = max(1, run_count)

    def evaluate_runs(self, weights: Array, decays: Array) -> tuple[Array, Array]:
        problem, losses = self._problem, np.zeros((2, len(weights)))
        if self._spec.batch_size:
            losses[0], gradient = (
                self._objective.compute_error(weights, problem.train),
                np.empty(weights.shape),
            )
        else:
            losses[0], gradient, _ = self._objective.evaluate(
                weights, problem.train.inputs, problem.train.targets
            )
            _add_decay(gradient, weights, decays)
        if problem.validation is not None:
            losses[1] = self._objective.compute_validation_loss(weights, problem.validation)
        return losses, gradient

    def compute_batch_gradient(
        self, weights: Array, decays: Array, orders: Array, start: int, stop: int
    ) -> Array:
        inputs, targets = (
            np.ascontiguousarray(part.take(orders[:, start:stop], axis=1).swapaxes(0, 1))
            for part in (self._problem.train.inputs, self._problem.train.targets)
        )
        gradient = self._objective.evaluate(weights, inputs, targets).gradient
        _add_decay(gradient, weights, decays)
        return gradient


def _add_decay(gradient: Array, weights: Array, decays: Array) -> None:
    if decays.any():
        gradient += decays[:, None] * weights
