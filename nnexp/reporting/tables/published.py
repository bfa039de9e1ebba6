"""Published values, and their percentiles among the runs of a cell."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnexp.analysis import summary
from nnexp.errors import format_list
from nnexp.metrics import EPOCHS, is_metric
from nnexp.network import Array
from nnexp.reporting.tables.table import format_short_percent
from nnexp.store.stored_cell import StoredCell

SOLVED, SOURCE = "solved", "source"  # the keys of `published` besides `<column>` and `<column>_sd`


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
    run_values = _get_rounded_values(cell, column, value)
    if np.isnan(run_values).any():
        return None
    if column == EPOCHS and np.isinf(run_values).any() and value > cell.info.settings.get("max_epochs", 0):
        return None  # the unsolved runs may lie on either side
    return 100 * float((run_values < value).sum() + (run_values == value).sum() / 2) / len(run_values)


def _get_rounded_values(cell: StoredCell, column: str, value: float) -> Array:
    """Return the runs' values at the precision of the published `value`: 97.2 also stands for 97.22."""
    decimal_count = len(np.format_float_positional(value).partition(".")[2])
    return summary.get_metric_values(cell, column).round(max(1, decimal_count))


def format_published_value(cell: StoredCell, column: str, *, is_brief: bool = False) -> str:
    """Return the published value of `column` with its sd and its percentile, or "" if there is none."""
    if (value := get_published_values(cell).get(column)) is None:
        return ""
    if isinstance(value, str):
        return f"{value} (like {format_short_percent(100 - summary.compute_solved_percent(cell))} of runs)"
    sd = cell.info.published.get(f"{column}_sd")
    text = f"{value}" if sd is None else f"{value} ± {sd}"
    if (percentile := compute_percentile(cell, column)) is None:
        return text
    if percentile in (0, 100):
        runs = "all" if is_brief else f"all {len(cell):,} runs" if len(cell) > 1 else "our run"
        return f"{text} ({'above' if percentile else 'below'} {runs})"
    if (equal_percent := 100 * float((_get_rounded_values(cell, column, value) == value).mean())) >= 50:
        return f"{text} (like {format_short_percent(equal_percent)}{'' if is_brief else ' of runs'})"
    rank = min(max(round(percentile), 1), 99)
    suffix = "th" if rank // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"{text} ({rank}{suffix} {'pctl' if is_brief else 'percentile'})"


def describe_sources(cells: Sequence[StoredCell]) -> list[str]:
    """Return a note for each published source in `cells`. It names the rows unless it covers all of them."""
    published_cells = [cell for cell in cells if cell.info.published]
    names_by_source: dict[str, list[str]] = defaultdict(list)
    for cell in published_cells:
        if source := cell.info.published.get(SOURCE):
            names_by_source[str(source)].append(cell.info.label or cell.info.method)
    return [
        "Published"
        + f" ({format_list(dict.fromkeys(names))})" * (len(names) < len(published_cells))
        + f": {source}"
        for source, names in names_by_source.items()
    ]


def build_published_record(cell: StoredCell) -> dict[str, Any]:
    record = {f"published_{key}": value for key, value in cell.info.published.items()}
    return record | {
        f"published_{column}_percentile": compute_percentile(cell, column)
        for column in get_published_values(cell)
    }
