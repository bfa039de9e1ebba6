"""Keeps the tables that `run` saves in an experiment's directory from outliving their numbers."""

import csv

from nnexp.store.history import History

SAVED_TABLE_FORMATS = {"table.md": "markdown", "table.tex": "latex", "table.csv": "csv"}  # by file name


def remove_stale_tables(history: History) -> None:
    """Remove the saved tables if they show a superseded or deleted cell, or the config has other cells."""
    paths = [history.directory / name for name in SAVED_TABLE_FORMATS]
    if any(path.is_file() for path in paths) and _has_stale_tables(history):
        for path in paths:
            path.unlink(missing_ok=True)


def _has_stale_tables(history: History) -> bool:
    entries = history.entries
    try:
        with (history.directory / "table.csv").open(encoding="utf-8", newline="") as file:
            shown_ids = {row["cell"] for row in csv.DictReader(file)}
    except FileNotFoundError, KeyError, UnicodeDecodeError, csv.Error:
        return any(entry.superseded or not entry.seed_count for entry in entries.values())
    current_ids = {cell_id for cell_id, entry in entries.items() if entry.seed_count and not entry.superseded}
    config_ids = {cell.id for cell in history.list_config_cells()}
    return not shown_ids <= current_ids or bool(config_ids and shown_ids != config_ids)
