"""The options of a figure, and the cells that it shows."""

from collections.abc import Callable
from dataclasses import dataclass

from nnexp.analysis.best import select_best_settings
from nnexp.analysis.groups import Group, format_assignments, is_trial
from nnexp.errors import InputError, format_count
from nnexp.reporting.plots.palette import Palette
from nnexp.store.stored_cell import StoredCell

MAX_CELL_COUNT = 20  # in one figure


@dataclass(frozen=True)
class PlotOptions:
    palette: Palette
    best: bool = False  # show each method at its best setting only
    settings: tuple[str, ...] = ()  # the one or two settings of a sweep figure; empty selects them


@dataclass(frozen=True)
class PlottedCells:
    cells: list[StoredCell]
    names: list[str]
    note: str = ""  # for the caption, if cells were excluded
    is_best: bool = False  # whether each cell is the best of its method


def select_cells(
    group: Group,
    options: PlotOptions,
    predicate: Callable[[StoredCell], bool],
    max_count: int = MAX_CELL_COUNT,
) -> PlottedCells:
    """Return the cells of `group` that meet `predicate`, or of those each method's best.

    The best are taken under `options.best`, for trials, and where there are more than `max_count` cells.
    """
    cells, is_best, notes = list(filter(predicate, group.cells)), False, []
    if cells and (options.best or group.has_trials or len(cells) > max_count):
        try:
            # Selected among all cells, so that a figure shows the same cells as `table --best`.
            best = select_best_settings(group)
        except InputError:
            if options.best:
                raise
        else:
            assert best.tuning is not None
            group, cells, is_best = best, list(filter(predicate, best.cells)), True
            notes += [best.tuning.criterion, *_describe_settings(best, cells), *best.notes]
    if len(cells) > max_count:
        notes.append(f"The first {max_count} of {len(cells)} cells.")
    cells = cells[:max_count]
    return PlottedCells(cells, list(map(group.get_cell_name, cells)), " ".join(notes), is_best)


def _describe_settings(best: Group, cells: list[StoredCell]) -> list[str]:
    """Return a sentence with the selected values of `cells`. Those of trials are too many for a caption."""
    parts = [
        " ".join([best.get_cell_name(cell), *assignments])
        for cell in cells
        if not is_trial(cell) and (assignments := format_assignments(cell, best.tuned_settings))
    ]
    return [f"Settings: {'; '.join(parts)}."] if parts else []


def format_run_counts(counts: list[int]) -> str:
    return f"{min(counts):,} to " * (len(set(counts)) > 1) + format_count(max(counts), "run")
