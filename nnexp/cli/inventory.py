"""`nnexp status` and `delete`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnexp.cli.run import format_command, format_settings
from nnexp.cli.selection_options import build_selection_options
from nnexp.cli.streams import print_message, write_output
from nnexp.errors import InputError, format_count, format_list
from nnexp.store.selection import Selection

if TYPE_CHECKING:
    from nnexp.reporting.tables.table import Table
    from nnexp.store.history import History
    from nnexp.store.inventory import CellInventory

MAX_LISTED_CELL_COUNT = 30  # for each experiment


@click.command("status")
@build_selection_options(has_all=False)
def show_status(directory: Path, selection: Selection) -> None:
    """Show each experiment's cells and runs, how many runs are missing or superseded, and its size."""
    from tqdm import tqdm

    from nnexp.reporting.tables.formats import render_text
    from nnexp.reporting.tables.table import Table
    from nnexp.store.inventory import describe_changed_files, list_inventory, measure_size
    from nnexp.store.results import report_problems, select_entries

    rows, notes = [], []
    for history, entries in select_entries(directory, selection).items():
        report_problems(history, print_message)
        inventory = list_inventory(history, entries, print_message, selection.latest)
        current = [cell for cell in inventory if not cell.entry.superseded]
        counts = (
            len(current),
            sum(cell.run_count for cell in current),
            sum(cell.missing_run_count for cell in current) + _count_unstarted_evaluation_runs(current),
            sum(cell.run_count for cell in inventory if cell.entry.superseded),
        )
        size = tqdm.format_sizeof(measure_size(history.directory), "B")
        rows.append([history.name, *(f"{count:,}" for count in counts), size])
        notes += [f"{history.name}: {note}" for note in describe_changed_files(history)]
    header = ["Experiment", "Cells", "Runs", "Missing runs", "Superseded runs", "Size"]
    write_output([render_text([Table(str(directory), header, rows)]), *(f"{note}\n" for note in notes)], None)


def _count_unstarted_evaluation_runs(inventory: list[CellInventory]) -> int:
    """Count the evaluation runs of the selected trials that have none yet."""
    from nnexp.analysis.best import select_trials

    trials = [each.cell for each in inventory if each.cell and each.cell.evaluation_seed_count]
    return sum(
        cell.evaluation_seed_count * (cell.info.data.folds or 1)
        for cell in select_trials(trials)
        if not cell.has_evaluation_runs
    )


@click.command("delete")
@build_selection_options(has_all=False, has_latest=False)
@click.option("--superseded", "only_superseded", is_flag=True, help="Only superseded cells.")
@click.option("--yes", "-y", "is_confirmed", is_flag=True, help="Do not ask for confirmation.")
def delete_results(directory: Path, selection: Selection, only_superseded: bool, is_confirmed: bool) -> None:
    """Delete an experiment, or some of its cells. Lists them and asks first."""
    from nnexp.reporting.tables.formats import render_text
    from nnexp.store.inventory import delete_cells, delete_experiment

    if not selection.experiments and not only_superseded:
        raise InputError("name the experiment to delete from with -e NAME. `nnexp status` lists them.")
    inventories = _list_deletions(directory, selection, only_superseded)
    if not inventories:
        print_message("Nothing to delete.")
        return
    tables = [
        _build_listing(history.directory, inventory)
        for history, inventory in inventories.items()
        if inventory
    ]
    write_output([render_text(tables)], None)
    cells = [cell for inventory in inventories.values() for cell in inventory]
    summary = (
        f"{format_count(len(cells), 'cell')} with {format_count(sum(c.run_count for c in cells), 'run')}"
    )
    if not is_confirmed:
        if not _ask_confirmation(f"Delete {summary}?"):
            raise InputError("Nothing was deleted. Answer y, or add --yes.")
        inventories = _list_deletions(directory, selection, only_superseded)
        if _count_runs(cell for own in inventories.values() for cell in own) != _count_runs(cells):
            raise InputError(
                "Nothing was deleted: the results changed after they were listed. Repeat the command."
            )
    for history, inventory in inventories.items():
        if selection.where or only_superseded:
            delete_cells(history, [cell.entry for cell in inventory], format_command(), print_message)
        elif kept_names := delete_experiment(history.directory):
            print_message(f"Kept in {history.directory}: {format_list(kept_names)}.")
    print_message(f"Deleted {summary}.")


def _list_deletions(
    directory: Path, selection: Selection, only_superseded: bool
) -> dict[History, list[CellInventory]]:
    from nnexp.store.inventory import list_inventory
    from nnexp.store.results import report_problems, select_entries

    inventories = {}
    for history, entries in select_entries(directory, selection).items():
        if only_superseded and (history.state.ambiguous_names or history.log.damaged_paths):
            report_problems(history, print_message)
            raise InputError(f"Nothing was deleted: it is unclear what is superseded in {history.directory}.")
        selected_entries = [entry for entry in entries if entry.superseded or not only_superseded]
        inventory = list_inventory(history, selected_entries, lambda message: None)
        if inventory or not (selection.where or only_superseded):
            inventories[history] = inventory
    return inventories


def _count_runs(cells: Iterable[CellInventory]) -> list[tuple[str, int]]:
    return [(cell.entry.info.id, cell.run_count) for cell in cells]


def _ask_confirmation(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # standard input is closed, or Ctrl-C
        print_message("")
        return False


def _build_listing(directory: Path, inventory: list[CellInventory]) -> Table:
    from nnexp.reporting.tables.table import Table

    rows = [
        [
            info.data.name,
            (info.label or info.method) + (" (superseded)" if cell.entry.superseded else ""),
            format_settings(info.settings, info.non_default_names),
            info.id,
            f"{cell.run_count:,}",
        ]
        for cell in inventory[:MAX_LISTED_CELL_COUNT]
        for info in [cell.entry.info]
    ]
    unlisted_count = len(inventory) - len(rows)
    notes = [f"And {format_count(unlisted_count, 'more cell')}."] if unlisted_count else []
    header = ["Data", "Method", "Settings", "Cell", "Runs"]
    return Table(f"To delete from {directory.resolve()}", header, rows, notes, left=4)
