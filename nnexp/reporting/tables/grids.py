"""A sweep of learning rate against momentum: one grid for each method and each value of other settings."""

from dataclasses import replace

from nnexp.analysis import aggregates
from nnexp.analysis.groups import RATES, Group, format_method_name, is_comparable
from nnexp.analysis.sweeps import group_into_sweeps, list_distinct_values
from nnexp.csv_output import format_setting
from nnexp.metrics import get_description
from nnexp.reporting.descriptions import describe_missing_runs, format_title, format_value
from nnexp.reporting.number_formats import NONE, compute_rounded_loss, format_short_percent
from nnexp.reporting.tables.table import Table, mark_best


def build_grid_tables(group: Group) -> list[Table]:
    """Return a table for each grid of two or more cells in `group`. Trials lie on no grid."""
    return [
        _build_grid_table(replace(group, cells=grid.cells))
        for sweep in group_into_sweeps(group.cells)
        if not sweep.has_trials and sweep.cells[0].info.settings.keys() >= set(RATES)
        for grid in sweep.split_into_grids(RATES)
    ]


def _build_grid_table(grid: Group) -> Table:
    cells, column = grid.cells, grid.sensitivity_column
    entries, losses = [], []
    for cell in cells:
        median = aggregates.compute_median(cell, column)
        entry = format_value(cell, column, median)
        if grid.has_target_error:
            entry += f" ({format_short_percent(aggregates.compute_solved_percent(cell))})"
        entry += "†" if aggregates.count_diverged_runs(cell) else ""
        entries.append(f"{entry}?" if cell.missing_run_count else entry)
        losses.append(compute_rounded_loss(median, column) if is_comparable(cell) else None)
    positions = [tuple(cell.info.settings[name] for name in RATES) for cell in cells]
    by_position = dict(zip(positions, mark_best(entries, losses), strict=True))
    rates, momenta = (list_distinct_values(cells, name) for name in RATES)
    rows = [[format_setting(rate), *(by_position.get((rate, m), NONE) for m in momenta)] for rate in rates]
    suffix = ", with the share solved." if grid.has_target_error else "."
    notes = [f"Momentum across. Each entry is the median {get_description(column)}{suffix}"]
    notes += ["† Some runs diverged."] if any(map(aggregates.count_diverged_runs, cells)) else []
    notes += [f"? {note}" for note in describe_missing_runs(cells)]
    title = f"{format_method_name(cells[0])} on {format_title(grid)}"
    return Table(title, ["Learning rate", *map(format_setting, momenta)], rows, notes)
