"""The NumPy driver: runs any update rule in Python, on the gradients of many runs at a time."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from nnexp.network import Array
from nnexp.status import RUNNING
from nnexp.trainers import progress, slopes
from nnexp.trainers.kernels.batches import shuffle_runs
from nnexp.trainers.kernels.monitoring import record_runs
from nnexp.trainers.monitor import Monitor
from nnexp.trainers.optimizers.backends import BlasBackend, SimdBackend
from nnexp.trainers.optimizers.steppers import Stepper, StepRule
from nnexp.trainers.spec import LaneLayout

PROGRESS_INTERVAL = 8  # epochs


def train_runs(monitor: Monitor, rules: Sequence[StepRule], layout: LaneLayout) -> None:
    """Train all runs of `monitor` to their end. `rules` has one rule for each cell."""
    spec, problem = monitor.spec, monitor.problem
    backend = BlasBackend(spec, problem) if layout == "blas" else SimdBackend(spec, problem, layout)
    runs = np.arange(len(monitor.seeds))
    for start in progress.track_steps(range(0, len(runs), backend.max_run_count)):
        _train_run_group(monitor, rules, backend, runs[start : start + backend.max_run_count])


def _train_run_group(
    monitor: Monitor, rules: Sequence[StepRule], backend: BlasBackend | SimdBackend, runs: Array
) -> None:
    spec, problem, records = monitor.spec, monitor.problem, monitor.records
    cell_indices, seeds, parameters = (
        monitor.cell_indices[runs],
        monitor.seeds[runs],
        monitor.parameters[runs],
    )
    steppers = [
        Stepper(rules[index], monitor.cells[index].spec, problem, seeds[cell_indices == index].tolist())
        for index in range(cell_indices[0], cell_indices[-1] + 1)
    ]
    decays = np.repeat([float(s.spec.weight_decay) for s in steppers], [s.run_count for s in steppers])
    max_epochs, row_count = max(stepper.spec.max_epochs for stepper in steppers), len(problem.train)
    epochs = np.zeros(len(runs), np.int64)
    for epoch in count():
        if epoch % PROGRESS_INTERVAL == 0:
            progress.report_progress(epoch / max(max_epochs, 1))
        epochs.fill(epoch)
        if steppers[0].contexts:
            epochs[:] = [context.count_epochs() for stepper in steppers for context in stepper.contexts]
        losses, gradient = backend.evaluate_runs(slopes.get_weights(spec, parameters), decays)
        if ended_count := record_runs(records, runs, epochs, losses, parameters, False):
            if ended_count == len(runs):
                return
            is_active = records.runs["status"][runs] == RUNNING
            runs, seeds, epochs, decays, parameters, gradient = (
                array[is_active] for array in (runs, seeds, epochs, decays, parameters, gradient)
            )
            steppers = _filter_steppers(steppers, is_active)
        if not spec.batch_size:
            parameters = _update_parameters(steppers, parameters, gradient, None, epoch)
            continue
        orders = np.zeros((len(runs), row_count), np.int32)
        shuffle_runs(orders, seeds, epoch)
        for start in range(0, row_count, spec.batch_size):
            stop, weights = min(start + spec.batch_size, row_count), slopes.get_weights(spec, parameters)
            gradient = backend.compute_batch_gradient(weights, decays, orders, start, stop)
            parameters = _update_parameters(steppers, parameters, gradient, orders[:, start:stop], epoch)


def _update_parameters(
    steppers: list[Stepper], parameters: Array, gradient: Array, batches: Array | None, epoch: int
) -> Array:
    """Return a new array, since a rule may keep the old one in its state."""
    updated, stop = np.empty(parameters.shape), 0
    for stepper in steppers:
        rows = slice(stop, stop := stop + stepper.run_count)
        cell_parameters = parameters[rows]
        change = stepper.compute_change(
            cell_parameters, gradient[rows], None if batches is None else batches[rows], epoch
        )
        np.add(cell_parameters, change, out=updated[rows])
    return updated


def _filter_steppers(steppers: list[Stepper], is_active: Array) -> list[Stepper]:
    stop = 0
    for stepper in steppers:
        is_cell_run_active = is_active[stop : (stop := stop + stepper.run_count)]
        if not is_cell_run_active.all():
            stepper.filter_runs(is_cell_run_active)
    return [stepper for stepper in steppers if stepper.run_count]
