"""The options of a figure, and the cells that it shows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from nnexp.analysis.best import select_best_settings
from nnexp.analysis.groups import Group, format_assignments, is_trial
from nnexp.errors import InputError, format_count
from nnexp.reporting.descriptions import describe_tuning, join_sentences
from nnexp.store.stored_cell import StoredCell

MAX_CELL_COUNT = 20  # in one figure


@dataclass(frozen=True)
class PlotOptions:
    best: bool = False  # show each method at its best setting only
    settings: tuple[str, ...] = ()  # the one or two settings of a sweep figure; empty selects them


@dataclass(frozen=True)
class PlottedCells:
    cells: dict[str, StoredCell]  # by name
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
    cell_count, notes = sum(map(predicate, group.cells)), []
    if cell_count and (options.best or group.has_trials or cell_count > max_count):
        try:
            group = select_best_settings(group)  # among all cells, as in `table --best`
        except InputError:
            if options.best:
                raise
    cells: dict[str, StoredCell] = {}
    for name, cell in zip(group.names, group.cells, strict=True):
        if predicate(cell):
            cells[f"{name} ({cell.info.id[:6]})" if name in cells else name] = cell
    if group.tuning:
        notes += [describe_tuning(group.tuning), _describe_settings(cells, group.tuned_settings)]
        notes += group.notes
    if len(cells) > max_count:
        notes.append(f"The first {max_count} of {len(cells)} cells.")
    return PlottedCells(dict(islice(cells.items(), max_count)), join_sentences(*notes), bool(group.tuning))


def _describe_settings(cells: dict[str, StoredCell], settings: tuple[str, ...]) -> str:
    """Return a sentence with the selected values of `cells`. Those of trials are too many for a caption."""
    parts = [
        " ".join([name, *assignments])
        for name, cell in cells.items()
        if not is_trial(cell) and (assignments := format_assignments(cell, settings))
    ]
    return f"Settings: {'; '.join(parts)}." if parts else ""


def format_run_counts(counts: list[int]) -> str:
    return (f"{min(counts):,} to " if len(set(counts)) > 1 else "") + format_count(max(counts), "run")
