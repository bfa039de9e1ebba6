"""Selects the stored cell and run to export. No test score is used."""

from collections import Counter
from collections.abc import Callable, Mapping
from shlex import quote

import numpy as np

from nnexp.analysis import summary
from nnexp.analysis.groups import group_cells
from nnexp.errors import InputError, format_list
from nnexp.model.model import Model, build_model, extract_run_scores
from nnexp.status import DIVERGED
from nnexp.store.results import Results
from nnexp.store.stored_cell import StoredCell

MAX_LISTED_CELL_COUNT = 30

# The value that each option of `export` matches, from the most convenient option to the least.
_VALUE_GETTERS: dict[str, Callable[[StoredCell], str]] = {
    "method": lambda cell: cell.info.method,
    "dataset": lambda cell: cell.info.data.name,
    "experiment": lambda cell: cell.experiment,
    "label": lambda cell: cell.info.label or "",
    "cell": lambda cell: cell.info.id,
}


def select_cell(results: list[Results], filters: Mapping[str, str | None]) -> StoredCell:
    """Return the one cell that matches `filters` (option: value), preferring those of the latest config."""
    cells = [cell for experiment in results for cell in experiment.cells]
    for option, expected in filters.items():
        if expected is not None:
            cells = _filter_cells(cells, option, expected)
    experiments_with_latest = {cell.experiment for cell in cells if cell.is_latest}
    cells = [cell for cell in cells if cell.is_latest or cell.experiment not in experiments_with_latest]
    if len(cells) > 1:
        raise InputError(_describe_candidates(cells))
    return cells[0]


def _filter_cells(cells: list[StoredCell], option: str, expected: str) -> list[StoredCell]:
    values, key = list(map(_VALUE_GETTERS[option], cells)), expected.casefold()
    matches = [
        cell
        for cell, value in zip(cells, values, strict=True)
        if (value.startswith(key) if option == "cell" else value.casefold() == key)
    ]
    if not matches:
        choices = format_list(dict.fromkeys(f"'{value}'" for value in values if value)) or "none"
        raise InputError(f"--{option} {expected}: no cell has that value. The values are: {choices}.")
    return matches


def _describe_candidates(cells: list[StoredCell]) -> str:
    """List the first of `cells`, each with the simplest option that selects it."""
    counts = {option: Counter(map(get_value, cells)) for option, get_value in _VALUE_GETTERS.items()}
    options = " or ".join(f"--{option}" for option in counts if len(counts[option]) > 1)
    lines = [f"{len(cells):,} cells could be meant. Choose one with {options}:"]
    for group in group_cells(cells[:MAX_LISTED_CELL_COUNT]):
        for cell, name in zip(group.cells, group.names, strict=True):
            values = {option: get_value(cell) for option, get_value in _VALUE_GETTERS.items()}
            unique = [option for option, value in values.items() if value and counts[option][value] == 1]
            values["cell"] = values["cell"][:8]
            arguments = (
                f"--{option} {quote(values[option])}" for option in unique[:1] or ["experiment", "cell"]
            )
            lines.append(f"  {' '.join(arguments)}   {group.subject}: {name}")
    if len(cells) > MAX_LISTED_CELL_COUNT:
        lines.append(
            f"  and {len(cells) - MAX_LISTED_CELL_COUNT:,} more. --where KEY=VALUE selects by setting."
        )
    if all(cell.info.data.folds for cell in cells):
        lines.append("These runs have folds: --refit trains the chosen cell on all rows.")
    return "\n".join(lines)


def select_run(cell: StoredCell, seed: int | None, fold: int | None) -> tuple[int, str]:
    """Return the index into `cell.runs` of the run to export, and the reason for that choice."""
    if cell.info.data.folds and fold is None:
        raise InputError(
            f"These runs have {cell.info.data.folds} folds, so each network saw only part of the rows. Add "
            "--refit to train one on all rows, or take one fold's network with --fold 0."
        )
    is_candidate = cell.runs["fold"] == (fold or 0)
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
    run_index, criterion = summary.select_preferred_run(cell, run_indices)
    return run_index, f"chosen from {int(is_candidate.sum())} by {criterion}"


def load_run_model(cell: StoredCell, run_index: int, reason: str) -> Model:
    """Return the model of the run at `run_index` of `cell`. `reason` describes how that run was selected."""
    batch, network, weights = cell.load_network(run_index)
    info = cell.info
    origin = {
        "experiment": cell.experiment,
        "dataset": info.data.name,
        "method": info.method,
        "choice": reason,
    }
    fold = {"fold": batch.header.fold} if info.data.folds else {}
    scores = extract_run_scores(cell.runs, run_index)
    return build_model(
        network, weights, batch.header.encoding, origin | fold | scores | {"settings": info.settings}
    )
