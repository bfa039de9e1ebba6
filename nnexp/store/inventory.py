"""What `status` and `delete` need: an inventory of each experiment, and the removal of cells."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nnexp.errors import Notify
from nnexp.paths import decode_path
from nnexp.store import objects
from nnexp.store.batches import get_cell_directory, has_stored_files, list_cell_ids
from nnexp.store.files import STORED_FILE_NAME, hash_file, list_names
from nnexp.store.history import CellEntry, History
from nnexp.store.invocation_log import LOG_DIRECTORY
from nnexp.store.invocations import Invocation
from nnexp.store.results import read_cells
from nnexp.store.saved_tables import list_saved_tables, remove_stale_tables
from nnexp.store.stored_cell import StoredCell


@dataclass(frozen=True)
class CellInventory:
    entry: CellEntry
    run_count: int
    missing_run_count: int
    cell: StoredCell | None = None  # None without an intact run


def list_inventory(
    history: History, entries: list[CellEntry], notify: Notify, only_planned_seeds: bool = False
) -> list[CellInventory]:
    """Count the runs of those of `entries` that are stored, or planned and still current."""
    inventory = []
    for entry in entries:
        if cell := read_cells(history, [entry], notify, only_planned_seeds).get(entry.info.id):
            missing_run_count = cell.missing_run_count + cell.missing_evaluation_run_count
            inventory.append(CellInventory(entry, len(cell), missing_run_count, cell))
        elif has_stored_files(history.directory, entry.info.id) or (
            entry.seeds.count and not entry.superseded
        ):
            inventory.append(CellInventory(entry, 0, entry.seeds.count * (entry.info.data.folds or 1)))
    return inventory


def measure_size(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`."""
    size = 0
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(FileNotFoundError):  # a temporary file of a `run` in progress
                size += (parent / name).lstat().st_size
    return size


def describe_changed_files(history: History) -> Iterator[str]:
    """Yield a sentence for each data file that is not as the last `run` found it."""
    for file in sorted(history.state.files, key=str):
        path = decode_path(file.path, history.directory)
        if file.digest and not file.path.startswith("<") and (digest := hash_file(path)) != file.digest:
            yield f"{path} has changed since its last run." if digest else f"{path} is missing."


def delete_cells(history: History, entries: list[CellEntry], command: str, notify: Notify) -> None:
    """Remove the runs of `entries`, and record that they are no longer planned."""
    cell_list = objects.write_cell_list(history.directory, (entry.info for entry in entries))
    history.append_invocation(Invocation(command, deleted_cell_list=cell_list))
    for entry in entries:
        _remove_stored_files(get_cell_directory(history.directory, entry.info.id))
    remove_stale_tables(history, notify)


def delete_experiment(directory: Path) -> list[str]:
    """Remove what `run` wrote into `directory`, and return the names of the other entries, which stay."""
    for path in list_saved_tables(directory):
        path.unlink(missing_ok=True)
    # Runs go first, since without their plans superseded ones would look current. They also go after the
    # plans, since a `run` in progress records its plan again only if it stores a batch after that.
    for names in ([objects.OBJECT_DIRECTORY, LOG_DIRECTORY], ["runs"]):
        for cell_id in list_cell_ids(directory):
            _remove_stored_files(get_cell_directory(directory, cell_id))
        for name in names:
            _remove_stored_files(directory / name)
    with suppress(OSError):  # it holds other files
        directory.rmdir()
    return list_names(directory)


def _remove_stored_files(directory: Path) -> None:
    """Remove the stored files from `directory`, and then `directory` unless it holds others."""
    if directory.is_symlink():  # the files belong to its target
        directory.unlink()
    for name in filter(STORED_FILE_NAME.fullmatch, list_names(directory)):
        (directory / name).unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()
