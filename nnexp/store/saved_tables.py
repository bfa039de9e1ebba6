"""The tables that `run` saves in an experiment's directory.

A user's file may have the same name, so each table has a receipt: `objects/<hash of the table>.table`,
which lists the IDs of its cells. A file without a receipt is never replaced or removed.
"""

from collections.abc import Iterable
from pathlib import Path

from nnexp.errors import Notify
from nnexp.store.files import hash_bytes, hash_file, write_atomically
from nnexp.store.history import History
from nnexp.store.objects import OBJECT_DIRECTORY

SAVED_TABLE_FORMATS = {"table.md": "markdown", "table.tex": "latex", "table.csv": "csv"}  # by file name


def _get_receipt_path(table_path: Path, digest: str | None) -> Path:
    return table_path.parent / OBJECT_DIRECTORY / f"{digest}.table"


def save_table(path: Path, content: bytes, cell_ids: Iterable[str], notify: Notify) -> None:
    """Write `content` to `path`, or report why not. The runs are stored either way."""
    digest, old_digest = hash_bytes(content), hash_file(path)
    if path.exists() and old_digest != digest and not _get_receipt_path(path, old_digest).exists():
        notify(f"{path} is not updated: nnexp has no record of writing it. Move it away to get a new one.")
        return
    try:
        write_atomically(_get_receipt_path(path, digest), [" ".join(cell_ids).encode()])
        if old_digest != digest:
            write_atomically(path, [content])
    except OSError as error:
        notify(f"{path} is not updated: {error.strerror}. If it is open, close it and repeat the command.")


def list_saved_tables(directory: Path) -> dict[Path, set[str]]:
    """Return the tables in `directory` that have a receipt, each with the IDs of its cells."""
    paths = [directory / name for name in SAVED_TABLE_FORMATS]
    receipts = {path: _get_receipt_path(path, hash_file(path)) for path in paths}
    return {path: set(each.read_text("latin-1").split()) for path, each in receipts.items() if each.exists()}


def remove_stale_tables(history: History, notify: Notify) -> None:
    """Remove the saved tables if they show a superseded or deleted cell, or the config has other cells."""
    if tables := list_saved_tables(history.directory):
        current_ids = {
            i for i, entry in history.entries.items() if entry.seeds.count and not entry.superseded
        }
        config_ids = {cell.id for cell in history.list_config_cells()}
        for path, cell_ids in tables.items():
            if not cell_ids <= current_ids or (config_ids and cell_ids != config_ids):
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    notify(f"{path} is out of date, and cannot be removed: {error.strerror}.")
