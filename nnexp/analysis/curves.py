"""Aggregates of a cell's runs against epochs."""

from dataclasses import dataclass, replace

import numpy as np

from nnexp.analysis import summary
from nnexp.metrics import EPOCHS, VALIDATION_LOSS, get_metric
from nnexp.network import Array
from nnexp.status import MAX_EPOCHS, STOPPED
from nnexp.store.stored_cell import Curves, StoredCell

SLOPES, OUTPUTS = "slopes", "outputs"  # the curves that are no metric
DIVERGED_VALUE = 1e300
MIN_CHANGE = 1e-9


@dataclass(frozen=True)
class Band:
    epochs: Array  # (point_count,)
    quartiles: Array  # (3, point_count, ...); NaN where diverged runs decide the quartile
    run_count: int
    last_epoch: int  # of the longest run


def load_curves(cell: StoredCell, name: str) -> Curves | None:
    """Return the curves `name` of `cell`, or None if they have no point after epoch 0.

    Format 1, which has no validation curves, continues an early-stopped run's curve with the value of its
    restored weights, which belongs to an earlier epoch. Those points get the last value recorded in training.
    """
    curves = cell.load_curves(name)
    if curves is None or len(curves.epochs) < 2:
        return None
    values = curves.values.astype(float)
    for row, run_index in enumerate(curves.run_indices if VALIDATION_LOSS in cell.runs else ()):
        is_format_1 = f"curve_{VALIDATION_LOSS}" not in cell.locate_run(run_index)[0].header.array_names
        if is_format_1 and cell.runs["status"][run_index] in (STOPPED, MAX_EPOCHS):
            end = max(1, int(curves.epochs.searchsorted(cell.runs[EPOCHS][run_index])))
            values[row, end:] = values[row, end - 1]
    return replace(curves, values=values)


def compute_band(cell: StoredCell, name: str) -> Band | None:
    """Return the quartiles of the curves `name` from epoch 1. A diverged run has the worst value."""
    if (curves := load_curves(cell, name)) is None:
        return None
    worst_value = DIVERGED_VALUE if name == SLOPES else min(get_metric(name).worst_value, DIVERGED_VALUE)
    is_shown = curves.epochs > 0
    values = np.nan_to_num(
        curves.values[:, is_shown], nan=worst_value, posinf=worst_value, neginf=worst_value
    )
    quartiles = np.quantile(values, (0.25, 0.5, 0.75), axis=0)
    quartiles[np.abs(quartiles) > 1e30] = np.nan
    last_epoch = int(cell.runs[EPOCHS][curves.run_indices].max())
    return Band(curves.epochs[is_shown], quartiles, len(values), last_epoch)


@dataclass(frozen=True)
class OutputChanges:
    epochs: Array  # (point_count,)
    values: Array  # (run_count, point_count, unit_count); NaN after a run has ended
    is_solved: Array  # (run_count,)


def compute_output_changes(cell: StoredCell) -> OutputChanges | None:
    """Return the changes between consecutive epochs, or None if no run of `cell` has any."""
    if (curves := load_curves(cell, OUTPUTS)) is None:
        return None
    indices = np.flatnonzero(np.diff(curves.epochs) == 1) + 1
    values = np.abs(curves.values[:, indices] - curves.values[:, indices - 1]).clip(MIN_CHANGE)
    values[curves.epochs[indices] > cell.runs[EPOCHS][curves.run_indices, None]] = np.nan
    if not np.isfinite(values).any():
        return None
    return OutputChanges(curves.epochs[indices], values, summary.get_converged_mask(cell)[curves.run_indices])


def compute_solved_steps(cell: StoredCell, last_epoch: int) -> tuple[Array, Array]:
    """Return epochs from 1 to `last_epoch`, and the percentage of runs solved by each of them."""
    solved_epochs = np.sort(cell.runs[EPOCHS][summary.get_converged_mask(cell)])
    epochs = np.union1d(solved_epochs.clip(1), [1, last_epoch])
    return epochs, 100 * solved_epochs.searchsorted(epochs, side="right") / len(cell)
