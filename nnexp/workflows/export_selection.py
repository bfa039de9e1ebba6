"""Selects the stored cell and runs to export or evaluate. No test score is used."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nnexp.analysis import aggregates
from nnexp.analysis.best import select_trials
from nnexp.analysis.groups import group_cells
from nnexp.config.quoting import quote_argument
from nnexp.errors import InputError, Notify, format_list
from nnexp.status import DIVERGED
from nnexp.store.results import Results, read_results
from nnexp.store.selection import Selection
from nnexp.store.stored_cell import StoredCell

MAX_LISTED_CELL_COUNT = 30

# The value that each option matches, from the most convenient option to the least.
_VALUE_GETTERS: dict[str, Callable[[StoredCell], str]] = {
    "method": lambda cell: cell.info.method,
    "dataset": lambda cell: cell.info.data.name,
    "experiment": lambda cell: cell.experiment,
    "label": lambda cell: cell.info.label or "",
    "cell": lambda cell: cell.info.id[:8],
}


def select_cell(directory: Path, selection: Selection, notify: Notify) -> tuple[Results, StoredCell]:
    """Return the one cell of `selection`, preferring the latest config and each method's selected trial."""
    results_by_cell = {
        cell: results
        for results in read_results(directory, selection, notify)
        for cell in _list_candidates(results)
    }
    cells = list(results_by_cell)
    if len(cells) > 1:
        raise InputError(_describe_candidates(cells))
    return results_by_cell[cells[0]], cells[0]


def _list_candidates(results: Results) -> list[StoredCell]:
    cells = [cell for cell in results.cells if cell.is_latest] or results.cells
    selected_ids = {trial.info.id for trial in select_trials(cells)} if len(cells) > 1 else set()
    # An unfinished search has no selected trial, so all its trials remain.
    finished = {_get_search_key(cell) for cell in cells if cell.info.id in selected_ids}
    return [
        cell
        for cell in cells
        if cell.info.trial is None or cell.info.id in selected_ids or _get_search_key(cell) not in finished
    ]


def _get_search_key(cell: StoredCell) -> tuple[str | None, ...]:
    return cell.info.data.digest, cell.info.method, cell.info.label


def _describe_candidates(cells: list[StoredCell]) -> str:
    """List the first of `cells`, each with the simplest option that selects it."""
    counts = {option: Counter(map(get_value, cells)) for option, get_value in _VALUE_GETTERS.items()}
    options = " or ".join(f"--{option}" for option in counts if len(counts[option]) > 1)
    lines = [f"{len(cells):,} cells could be meant. Choose one with {options}:"]
    for group in group_cells(cells[:MAX_LISTED_CELL_COUNT]):
        for cell, name in zip(group.cells, group.names, strict=True):
            values = {option: get_value(cell) for option, get_value in _VALUE_GETTERS.items()}
            unique = [option for option, value in values.items() if value and counts[option][value] == 1]
            arguments = (
                f"--{option} {quote_argument(values[option])}"
                for option in unique[:1] or ["experiment", "cell"]
            )
            lines.append(f"  {' '.join(arguments)}   {group.subject}: {name}")
    if len(cells) > MAX_LISTED_CELL_COUNT:
        lines.append(
            f"  and {len(cells) - MAX_LISTED_CELL_COUNT:,} more. --where KEY=VALUE selects by setting."
        )
    return "\n".join(lines)


def select_run(cell: StoredCell, seed: int | None, fold: int) -> tuple[int, str]:
    """Return the index into `cell.runs` of the run of `fold` to use, and the reason for that choice."""
    is_candidate = cell.runs["fold"] == fold
    if not is_candidate.any():
        raise InputError(f"--fold {fold}: the stored folds are {format_list(np.unique(cell.runs['fold']))}.")
    if seed is not None:
        seeds = cell.runs["seed"][is_candidate]
        if seed not in seeds:
            raise InputError(
                f"--seed {seed} is not stored. The cell has {len(seeds)} seeds, "
                f"from {seeds[0]} to {seeds[-1]}."
            )
        is_candidate &= cell.runs["seed"] == seed
    run_indices = np.flatnonzero(is_candidate & (cell.runs["status"] != DIVERGED))
    if not len(run_indices):
        raise InputError(
            "Training diverged, so there is no network. Choose another seed, or lower the learning rate."
        )
    if seed is not None:
        return int(run_indices[0]), "as requested"
    run_index, criterion = aggregates.select_preferred_run(cell.runs, run_indices)
    return run_index, f"chosen from {int(is_candidate.sum())} by {criterion}"


def select_fold_runs(
    cell: StoredCell, seed: int | None = None, fold: int | None = None
) -> list[tuple[int, str]]:
    """Return `select_run` for `fold`, or by default for each stored fold."""
    folds = np.unique(cell.runs["fold"]).tolist() if fold is None else [fold]
    return [select_run(cell, seed, each) for each in folds]
