"""Published values, and their percentiles among the runs of a cell."""

from typing import Any

import numpy as np

from nnexp.analysis import aggregates
from nnexp.metrics import EPOCHS, is_metric
from nnexp.network import Array
from nnexp.store.stored_cell import StoredCell


def get_published_values(cell: StoredCell) -> dict[str, float | str]:
    """Return the published values of those metrics that the runs of `cell` record."""
    return {
        name: value for name, value in cell.info.published.items() if is_metric(name) and name in cell.runs
    }


def compute_percentile(cell: StoredCell, column: str) -> float | None:
    """Return the percentage of runs below the published value of `column`. A tie counts as one half."""
    value = cell.info.published[column]
    if isinstance(value, str) or cell.missing_run_count:
        return None
    run_values = round_to_published(cell, column, value)
    if np.isnan(run_values).any():
        return None
    if column == EPOCHS and np.isinf(run_values).any() and value > cell.info.settings.get("max_epochs", 0):
        return None  # the unsolved runs may lie on either side
    return 100 * float((run_values < value).sum() + (run_values == value).sum() / 2) / len(run_values)


def round_to_published(cell: StoredCell, column: str, value: float) -> Array:
    """Return the runs' values at the precision of the published `value`: 97.2 also stands for 97.22."""
    decimal_count = len(np.format_float_positional(value).partition(".")[2])
    return aggregates.get_metric_values(cell, column).round(max(1, decimal_count))


def build_published_record(cell: StoredCell) -> dict[str, Any]:
    record = {f"published_{key}": value for key, value in cell.info.published.items()}
    return record | {
        f"published_{column}_percentile": compute_percentile(cell, column)
        for column in get_published_values(cell)
    }
