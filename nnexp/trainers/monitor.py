"""Holds the records of a batch of runs: their stopping rules, results and curves."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from nnexp.activations import compute_network_outputs
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.limits import count_curve_seeds
from nnexp.metrics import EPOCHS, ERROR, VALIDATION_LOSS, WEIGHTS
from nnexp.network import Array, Network
from nnexp.status import RUNNING
from nnexp.trainers import progress, slopes, stopping
from nnexp.trainers.method import Fits
from nnexp.trainers.objective import Objective, build_objective
from nnexp.trainers.spec import CellRuns, TrainingSpec
from nnexp.trainers.stopping import CURVE_LOSS_COUNT

MAX_SNAPSHOT_WEIGHT_COUNT = 2_000  # larger networks get no test curves
MAX_PATIENCE = 2**31  # past any `max_epochs`


class Monitor:
    """The runs of `cells`, which have one sharing key, are numbered consecutively from 0."""

    def __init__(self, problem: Problem, cells: Sequence[CellRuns]) -> None:
        self.problem, self.cells, self.spec = problem, cells, cells[0].spec
        self.seeds = np.concatenate([np.arange(cell.seeds.start, cell.seeds.stop) for cell in cells])
        self.parameters = np.concatenate([cell.initial_parameters for cell in cells], dtype=float)
        self.cell_indices = np.repeat(np.arange(len(cells)), [len(cell.seeds) for cell in cells])
        self._has_snapshots = problem.has_test_rows and self.spec.network.size <= MAX_SNAPSHOT_WEIGHT_COUNT

        runs = np.zeros(len(self.seeds), stopping.RUN_DTYPE)
        runs["target_error"] = self.expand_cell_values([cell.spec.target_error for cell in cells])
        runs["max_epochs"] = self.expand_cell_values([cell.spec.max_epochs for cell in cells])
        runs["patience"] = self.expand_cell_values([min(cell.spec.patience, MAX_PATIENCE) for cell in cells])
        has_curve = np.concatenate(
            [np.arange(len(cell.seeds)) < count_curve_seeds(cell.seeds) for cell in cells]
        )
        runs["curve_index"] = np.where(has_curve, has_curve.cumsum() - 1, -1)
        runs["cell_index"], runs["best_loss"] = self.cell_indices, np.inf

        self._epochs = [_get_curve_epochs(cell.spec.max_epochs, bool(cell.spec.trace_row)) for cell in cells]
        curve_epochs = np.full((len(cells), max(map(len, self._epochs))), np.iinfo(np.int64).max)
        for row, epochs in zip(curve_epochs, self._epochs, strict=True):
            row[: len(epochs)] = epochs
        kept_count = self.parameters.shape[1]
        if not (self._has_snapshots or self.spec.trace_row):
            kept_count -= self.spec.network.size
        curves = np.zeros((has_curve.sum(), curve_epochs.shape[1], CURVE_LOSS_COUNT + kept_count))
        is_prunable, has_validation = np.zeros((len(runs), 0), bool), problem.validation is not None
        self.records = stopping.Records(
            runs,
            self.parameters,
            is_prunable,
            curve_epochs,
            curves,
            has_validation,
            _compute_plateau_loss(problem),
        )

    @cached_property
    def objective(self) -> Objective:
        """The first cell's objective."""
        return build_objective(self.spec, self.problem)

    def expand_cell_values(self, values: Sequence[object]) -> Array:
        """Return an array with each run's element of `values`, which has one for each cell."""
        return np.array(values)[self.cell_indices]

    def record_epoch(
        self, runs: Array, epoch: int | Array, parameters: Array, error: Array, should_stop: bool = False
    ) -> Array:
        """Record `parameters` and `error` of `runs` after `epoch` epochs. Return the mask of active runs."""
        from nnexp.trainers.kernels.monitoring import record_runs

        losses = np.zeros((2, len(runs)))
        losses[0] = error
        if (rows := self.problem.validation) is not None:
            losses[1] = self.objective.compute_validation_loss(
                slopes.get_weights(self.spec, parameters), rows
            )
        epochs = np.full(len(runs), epoch, np.int64)
        record_runs(self.records, runs, epochs, losses, np.array(parameters, float, order="C"), should_stop)
        progress.report_progress(epochs[0] / max(self.spec.max_epochs, 1))
        return self.records.runs["status"][runs] == RUNNING

    def track_pruning(self, is_prunable: Array) -> None:
        """Keep early stopping from restoring a parameter that `is_prunable` and has become 0."""
        self.records = self.records._replace(is_prunable=is_prunable)

    def stop_run(self, run: int, epoch: int, parameters: Array, error: float) -> None:
        """End `run` with the status `stopped`, on a criterion that is specific to the method."""
        self.record_epoch(np.array([run]), epoch, parameters[None], np.array([error]), should_stop=True)

    def build_fits(self) -> Fits:
        """Return the results of the only cell."""
        (fits,) = self.build_cell_fits()
        return fits

    def build_cell_fits(self) -> list[Fits]:
        all_fits, stop = [], 0
        for cell, epochs in zip(self.cells, self._epochs, strict=True):
            start, stop = stop, stop + len(cell.seeds)
            runs = self.records.runs[start:stop]
            columns = {name: runs[name].copy() for name in ("status", EPOCHS, ERROR)}
            curves = {}
            if curve_count := np.count_nonzero(runs["curve_index"] >= 0):
                points = self.records.curves[runs["curve_index"][0] :][:curve_count, : len(epochs)]
                curves = {EPOCHS: epochs} | self._build_curves(cell.spec, points)
            all_fits.append(Fits(slopes.get_weights(cell.spec, self.parameters[start:stop]), columns, curves))
        return all_fits

    def _build_curves(self, spec: TrainingSpec, points: Array) -> dict[str, Array]:
        network, parameters = spec.network, points[..., CURVE_LOSS_COUNT:]
        curves = {ERROR: points[..., 0]}
        if self.problem.validation is not None:
            curves[VALIDATION_LOSS] = points[..., 1]
        if self._has_snapshots:
            curves[WEIGHTS] = slopes.get_weights(spec, parameters)
        if spec.trace_row:
            weights = np.ascontiguousarray(slopes.get_weights(spec, parameters)).reshape(-1, network.size)
            values, net = network.forward(weights, self.problem.train.inputs[:, [spec.trace_row - 1]])
            outputs = [*(layer[:, :-1] for layer in values[1:]), compute_network_outputs(network.output, net)]
            curves["outputs"] = np.concatenate(outputs, axis=1).reshape(*points.shape[:2], -1)
        if spec.has_slopes:
            curves["slopes"] = slopes.compute_mean_slopes(network, parameters)
        return curves


@cache
def load_monitor_kernel() -> None:
    problem, cell = build_warmup_cell(0)
    Monitor(problem, [cell]).stop_run(0, 0, np.zeros(2), 0.0)


def build_warmup_cell(batch_size: int) -> tuple[Problem, CellRuns]:
    """Return the smallest cell. Training it loads the kernels that a real one calls."""
    problem = Problem(DatasetInfo(1, 1, 8, False, False), Rows(np.ones((2, 8)), np.ones((1, 8))), None)
    spec = TrainingSpec(Network((1, 1), "tanh", "linear"), False, False, 0.0, "sse", 0.0, 1, 1, 0, batch_size)
    return problem, CellRuns(spec, range(1), np.zeros((1, 2)))


@cache
def _get_curve_epochs(max_epochs: int, has_trace: bool) -> Array:
    epochs = stopping.get_curve_epochs(max_epochs)
    return np.union1d(epochs, epochs[1:] - 1) if has_trace else epochs  # a change needs the previous epoch


def _compute_plateau_loss(problem: Problem) -> float:
    if problem.validation is None:
        return 0.0
    residuals = problem.validation.targets - problem.train.targets.mean(axis=1, keepdims=True)
    return stopping.PLATEAU_LOSS_FRACTION * float(np.mean(residuals * residuals))
