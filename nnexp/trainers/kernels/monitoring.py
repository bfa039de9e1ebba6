"""The bookkeeping after each epoch, for all drivers: stopping, the best parameters, and curves."""

from nnexp.network import Array
from nnexp.status import CONVERGED, DIVERGED, RUNNING, STOPPED
from nnexp.trainers import stopping
from nnexp.trainers.kernels.jit import jit_kernel, jit_part
from nnexp.trainers.stopping import CURVE_LOSS_COUNT, Records

_get_status = jit_part(stopping.get_status)
_should_stop_early = jit_part(stopping.should_stop_early)


@jit_part
def _has_pruned_best_parameter(records: Records, run: int, parameters: Array) -> bool:
    for index in range(records.is_prunable.shape[1]):
        if parameters[index] == 0 and records.parameters[run, index] != 0 and records.is_prunable[run, index]:
            return True
    return False


@jit_part
def record_epoch(
    records: Records,
    run: int,
    epoch: int,
    error: float,
    validation_loss: float,
    parameters: Array,
    should_stop: bool,
) -> int:
    """Record that `run` is at `parameters` (parameter_count,) after `epoch` epochs, and return its status.

    `should_stop` ends the run by the method's own rule. After a run's end, its curves keep the values of its
    last epoch, even where early stopping restores earlier parameters.
    """
    state = records.runs[run]
    status = _get_status(error, epoch, state.target_error, state.max_epochs)
    if status == RUNNING and should_stop:
        status = STOPPED
    is_result = status != RUNNING
    if records.has_validation:
        is_result = (status == CONVERGED) | (status == DIVERGED)
        if validation_loss < state.best_loss or _has_pruned_best_parameter(records, run, parameters):
            state.best_loss, state.best_epoch, is_result = validation_loss, epoch, True
        elif status == RUNNING and _should_stop_early(
            epoch - state.best_epoch, state.patience, state.best_loss, records.plateau_loss
        ):
            status = STOPPED
    if is_result:
        state.error = error
        for index in range(len(parameters)):
            records.parameters[run, index] = parameters[index]
    if status != RUNNING:
        state.status, state.epochs = status, epoch
    if state.curve_index >= 0:
        _, point_count, value_count = records.curves.shape
        while state.point_index < point_count and (
            status != RUNNING or records.curve_epochs[state.cell_index, state.point_index] <= epoch
        ):
            point = records.curves[state.curve_index, state.point_index]
            point[0], point[1] = error, validation_loss
            for index in range(CURVE_LOSS_COUNT, value_count):
                point[index] = parameters[len(parameters) - value_count + index]
            state.point_index += 1
    return status


@jit_kernel
def record_runs(
    records: Records, runs: Array, epochs: Array, losses: Array, parameters: Array, should_stop: bool
) -> int:
    """Call `record_epoch` for each of `runs`, and return how many of them ended.

    `losses` (2, run_count) holds their errors and validation losses.
    """
    ended_count = 0
    for index in range(len(runs)):
        error, validation_loss = losses[0, index], losses[1, index]
        status = record_epoch(
            records, runs[index], epochs[index], error, validation_loss, parameters[index], should_stop
        )
        ended_count += status != RUNNING
    return ended_count
