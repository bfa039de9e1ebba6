"""Runs a compiled training loop on each seed in turn."""

from collections.abc import Callable
from itertools import count
from typing import Any

from nnexp.data.problem import Problem
from nnexp.status import RUNNING
from nnexp.trainers import progress
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.kernels.simd import TILE
from nnexp.trainers.kernels.sparse_pass import SparseObjective
from nnexp.trainers.measures import build_measures
from nnexp.trainers.method import Fits
from nnexp.trainers.sparse_objective import ObjectiveBuilder
from nnexp.trainers.spec import TrainingSpec

SECONDS_PER_CALL = 0.2  # between calls, progress is reported and an interrupt takes effect


def train_runs(
    method: Iterative, problem: Problem, seeds: range, train_epochs: Callable[..., int], state: Any
) -> Fits:
    """Fit `seeds` with the kernel `train_epochs`, which resets its `state` at epoch 0."""
    monitor = method.create_monitor(problem, seeds)
    objective = _build_objective(monitor.spec, problem)
    validation_blocks = problem.validation.to_blocks(TILE) if problem.validation else objective.blocks[:0]
    measures = build_measures(method.error_measure, problem)
    arguments = objective, validation_blocks, measures, state, monitor.records
    seconds_per_epoch = method.estimate_cost(problem.shape).seconds_per_run / (method.max_epochs + 1)
    epochs_per_call = max(1, int(SECONDS_PER_CALL / seconds_per_epoch))
    for run_index in progress.track_steps(range(len(seeds))):
        for start in count(0, epochs_per_call):
            stop = start + epochs_per_call
            if train_epochs(*arguments, run_index, (start, stop)) != RUNNING:
                break
            progress.report_progress(stop / (method.max_epochs + 1))
    return monitor.build_fits()


def _build_objective(spec: TrainingSpec, problem: Problem) -> SparseObjective:
    """The cost is a multiple of the method's objective, with the loss summed over the rows."""
    builder = ObjectiveBuilder(spec.network, problem.train, spec.cross_entropy)
    penalty = spec.weight_decay * (len(problem.train) if spec.mean else 1)
    return builder.build_objective(builder.order, 1.0, penalty)
