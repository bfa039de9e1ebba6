"""A sweep of learning rate against momentum: one grid for each method and each value of other settings."""

from collections import defaultdict
from dataclasses import dataclass, replace

from nnexp.analysis import summary
from nnexp.analysis.groups import (
    RATES,
    Group,
    describe_missing_runs,
    format_cell_name,
    is_comparable,
    is_trial,
)
from nnexp.csv_output import format_setting
from nnexp.metrics import EPOCHS, ERROR, VALIDATION_LOSS, get_description
from nnexp.reporting.tables.table import NONE, Table, compute_rounded_loss, format_short_percent, mark_best
from nnexp.store.stored_cell import StoredCell


@dataclass(frozen=True)
class Grid:
    name: str
    cells: dict[tuple[float, float], StoredCell]  # by learning rate and momentum

    @property
    def axes(self) -> tuple[list[float], list[float]]:
        return sorted({rate for rate, _ in self.cells}), sorted({momentum for _, momentum in self.cells})


def find_grids(group: Group) -> list[Grid]:
    """Return the grids of two or more cells in `group`. Trials lie on no grid."""
    other_settings = [name for name in group.differing if name not in RATES]
    grids: dict[str, dict[tuple[float, float], StoredCell]] = defaultdict(dict)
    for cell in group.cells:
        if not is_trial(cell) and all(isinstance(cell.info.settings.get(name), float) for name in RATES):
            name = format_cell_name(replace(cell, info=replace(cell.info, label=None)), other_settings, set())
            grids[name][cell.info.settings["learning_rate"], cell.info.settings["momentum"]] = cell
    return [Grid(name, cells) for name, cells in grids.items() if len(cells) > 1]


def get_grid_metric(group: Group) -> tuple[str, str]:
    """Return the column that a grid shows, and its description. A grid never shows a test score."""
    if group.compares_convergence:
        column = EPOCHS if group.has_target_error else ERROR
    elif all(VALIDATION_LOSS in cell.runs for cell in group.cells):
        column = VALIDATION_LOSS
    else:
        column = summary.get_main_score(group.cells[0], "train")
    return column, f"median {get_description(column)}"


def build_grid_table(group: Group, grid: Grid) -> Table:
    column, description = get_grid_metric(group)
    cells = list(grid.cells.values())
    entries, losses = [], []
    for cell in cells:
        median = summary.compute_median(cell, column)
        solved = f" ({format_short_percent(summary.compute_solved_percent(cell))})" * group.has_target_error
        marks = "†" * bool(summary.count_diverged_runs(cell)) + "?" * bool(cell.missing_run_count)
        entries.append(summary.format_value(cell, column, median) + solved + marks)
        losses.append(compute_rounded_loss(median, column) if is_comparable(cell) else None)
    by_position = dict(zip(grid.cells, mark_best(entries, losses), strict=True))
    rates, momenta = grid.axes
    rows = [[format_setting(rate), *(by_position.get((rate, m), NONE) for m in momenta)] for rate in rates]
    suffix = ", with the share solved." if group.has_target_error else "."
    notes = [f"Momentum across. Each entry is the {description}{suffix}"]
    notes += ["† Some runs diverged."] * any(map(summary.count_diverged_runs, cells))
    notes += [f"? {note}" for note in describe_missing_runs(cells)]
    return Table(
        f"{grid.name} on {group.title}", ["Learning rate", *map(format_setting, momenta)], rows, notes
    )
