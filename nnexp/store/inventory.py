"""What `status` and `delete` need: an inventory of each experiment, and the removal of cells."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nnexp.errors import Notify
from nnexp.store import objects
from nnexp.store.batches import get_cell_directory, has_stored_files, list_cell_ids
from nnexp.store.calls import Call
from nnexp.store.files import hash_file, list_names
from nnexp.store.history import CellEntry, History
from nnexp.store.results import STORE_DIRECTORIES, read_cells
from nnexp.store.saved_tables import SAVED_TABLE_FORMATS, remove_stale_tables

# Batches, calls and objects, intact or quarantined, and temporary files.
_STORED_FILE_NAME = re.compile(
    r"(f[0-9]+-s[0-9]+-[0-9]+|[0-9]{20,}-[0-9a-f]{8}|[0-9a-f]{20}(\.cells)?)"
    r"\.(npz|json|copy|gz|yaml|py|damaged|copy-damaged)|\.[0-9a-f]{16}\.tmp"
)


@dataclass(frozen=True)
class CellInventory:
    entry: CellEntry
    run_count: int
    missing_run_count: int


def list_inventory(history: History, entries: list[CellEntry], notify: Notify) -> list[CellInventory]:
    """Count the runs of those of `entries` that are stored, or planned and still current."""
    inventory = []
    for entry in entries:
        if cell := read_cells(history, [entry], notify).get(entry.info.id):
            inventory.append(CellInventory(entry, len(cell), cell.missing_run_count))
        elif has_stored_files(history.directory, entry.info.id) or (
            entry.seed_count and not entry.superseded
        ):
            inventory.append(CellInventory(entry, 0, entry.seed_count * (entry.info.data.folds or 1)))
    return inventory


def measure_size(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`."""
    size = 0
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(FileNotFoundError):  # a temporary file of a running call
                size += (parent / name).lstat().st_size
    return size


def find_edited_files(history: History) -> list[Path]:
    """Return the data files whose content differs from that which the last call read."""
    edited_paths = []
    for file in history.state.files:
        path = next(filter(Path.is_file, file.get_locations(history.directory)), None)
        if path and hash_file(path) != file.digest:
            edited_paths.append(path)
    return edited_paths


def delete_cells(history: History, entries: list[CellEntry], command: str) -> None:
    """Remove the runs of `entries`, and record that they are no longer planned."""
    cell_list = objects.write_cell_list(history.directory, (entry.info for entry in entries))
    history.append_call(Call("", command, parents=(), deleted_cell_list=cell_list))
    remove_stale_tables(history)
    for entry in entries:
        _remove_stored_files(get_cell_directory(history.directory, entry.info.id))


def delete_experiment(directory: Path) -> list[str]:
    """Remove what `run` wrote into `directory`, and return the names of the other entries, which stay."""
    for name in SAVED_TABLE_FORMATS:
        (directory / name).unlink(missing_ok=True)
    for cell_id in list_cell_ids(directory):  # first: without their plans, superseded runs would look current
        _remove_stored_files(get_cell_directory(directory, cell_id))
    for name in STORE_DIRECTORIES:
        _remove_stored_files(directory / name)
    with suppress(OSError):  # it holds other files
        directory.rmdir()
    return list_names(directory)


def _remove_stored_files(directory: Path) -> None:
    """Remove the stored files from `directory`, and then `directory` unless it holds others."""
    for name in filter(_STORED_FILE_NAME.fullmatch, list_names(directory)):
        (directory / name).unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()
