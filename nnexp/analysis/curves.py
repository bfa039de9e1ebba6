"""Aggregates of a cell's runs against epochs."""

from dataclasses import dataclass

import numpy as np

from nnexp.analysis import aggregates
from nnexp.metrics import EPOCHS, get_metric
from nnexp.network import Array
from nnexp.store.stored_cell import StoredCell

SLOPES, OUTPUTS = "slopes", "outputs"  # the curves that are no metric
DIVERGED_VALUE = 1e300
MIN_CHANGE = 1e-9


@dataclass(frozen=True)
class Band:
    epochs: Array  # (point_count,)
    quartiles: Array  # (3, point_count, ...); NaN where diverged runs decide the quartile
    run_count: int
    last_epoch: int  # of the longest run


def compute_band(cell: StoredCell, name: str) -> Band | None:
    """Return the quartiles of the curves `name` from epoch 1. A diverged run has the worst value."""
    if (curves := cell.load_curves(name)) is None or len(curves.epochs) < 2:
        return None
    worst_value = DIVERGED_VALUE if name == SLOPES else min(get_metric(name).worst_value, DIVERGED_VALUE)
    is_shown = curves.epochs > 0
    values = curves.values[:, is_shown].astype(float)
    values[~np.isfinite(values)] = worst_value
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
    if (curves := cell.load_curves(OUTPUTS)) is None:
        return None
    indices = np.flatnonzero(np.diff(curves.epochs) == 1) + 1
    values = np.abs(curves.values[:, indices].astype(float) - curves.values[:, indices - 1]).clip(MIN_CHANGE)
    values[curves.epochs[indices] > cell.runs[EPOCHS][curves.run_indices, None]] = np.nan
    if not np.isfinite(values).any():
        return None
    return OutputChanges(
        curves.epochs[indices], values, aggregates.get_converged_mask(cell)[curves.run_indices]
    )


def compute_solved_steps(cell: StoredCell, last_epoch: int) -> tuple[Array, Array]:
    """Return epochs from 1 to `last_epoch`, and the percentage of runs solved by each of them."""
    solved_epochs = np.sort(cell.runs[EPOCHS][aggregates.get_converged_mask(cell)])
    epochs = np.union1d(solved_epochs.clip(1), [1, last_epoch])
    return epochs, 100 * solved_epochs.searchsorted(epochs, side="right") / len(cell)
