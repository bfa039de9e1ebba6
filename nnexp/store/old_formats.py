"""Converts the invocation records of formats 1 and 2, and the curves of format 1."""

import json
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from nnexp.metrics import EPOCHS, VALIDATION_LOSS
from nnexp.network import Array
from nnexp.paths import encode_path
from nnexp.status import MAX_EPOCHS, STOPPED
from nnexp.store import objects
from nnexp.store.batches import Batch
from nnexp.store.files import hash_bytes
from nnexp.store.invocations import (
    PATH_OPTIONS,
    DatasetSnapshot,
    FileVersion,
    Invocation,
    Plan,
    infer_invocation,
)
from nnexp.store.records import CellInfo, Json


class OldFormatReader:
    """Parses the records of one experiment in the order of their names."""

    def __init__(self, experiment_directory: Path) -> None:
        self.objects: dict[str, bytes] = {}  # the cell lists and configs that records of format 1 contain
        self._directory = experiment_directory
        self._inferred: dict[str, Invocation] = {}  # by cell list, which many records repeat
        self._format_1: dict[Invocation, None] = {}
        self._previous_name: str | None = None  # in format 2

    def parse(self, name: str, record: Json) -> Invocation:
        """Raises LookupError, TypeError or ValueError if `record` is damaged."""
        return self._parse_format_1(record) if record["format"] == 1 else self._parse_format_2(name, record)

    def sort_invocations(self, invocations: Iterable[Invocation]) -> list[Invocation]:
        """Put those of format 1 first, since their timestamps trusted the clock."""
        return sorted(invocations, key=lambda invocation: invocation not in self._format_1)

    def _parse_format_2(self, name: str, record: Json) -> Invocation:
        is_merged = self._previous_name not in (None, *record["parents"])
        self._previous_name, versions = name, record["methods"]
        converted = {
            "code": versions,
            "replaced": {} if is_merged else None,
            "plugins": {f"{method} {versions[method]}": [each] for method, each in record["plugins"].items()},
            "inputs": [file["path"] for file in record["inputs"]],
        }
        return Invocation.from_json(record | converted)

    def _parse_format_1(self, record: Json) -> Invocation:
        cell_list, config = hash_bytes(json.dumps(record["cells"]).encode()), record["config"].encode()
        if cell_list not in self._inferred:
            cells = list(map(_parse_cell, record["cells"]))
            self.objects[cell_list] = objects.encode_cell_list(cells)
            inferred = infer_invocation(cells)
            self._inferred[cell_list] = replace(
                inferred, snapshots=tuple(map(self._add_files, inferred.snapshots))
            )
        self.objects[hash_bytes(config)] = config
        plan = Plan(cell_list, hash_bytes(config), int(record["seeds"]), record["as_written"])
        invocation = replace(self._inferred[cell_list], command=record["command"], plans=(plan,))
        self._format_1[invocation] = None
        return invocation

    def _add_files(self, snapshot: DatasetSnapshot) -> DatasetSnapshot:
        """Format 1 has paths only as the config spells them, which locates the absolute ones."""
        paths = [Path(snapshot.source[option]) for option in PATH_OPTIONS if option in snapshot.source]
        files = (FileVersion(encode_path(path, self._directory, allow_root=True), "") for path in paths)
        return replace(snapshot, files=tuple(files)) if all(map(Path.is_absolute, paths)) else snapshot

    def list_candidate_input_paths(self) -> set[Path]:
        """Return where the configs, plugins and data of format 1 may be."""
        working_directories, candidates = [Path(), *self._directory.resolve().parents[:2]], set()
        for invocation in self._format_1:
            words: list[str] = []
            with suppress(ValueError):
                words = [w.strip(",)]") for w in shlex.split(invocation.command.removeprefix("nnexp.run("))]
            typed_paths = [word for word in words if word.endswith((".yaml", ".yml", ".py"))]
            paths = {directory / path for directory in working_directories for path in typed_paths}
            candidates |= paths | {
                directory / Path(snapshot.source[option]).expanduser()
                for directory in {*working_directories, *(path.parent for path in paths)}
                for snapshot in invocation.snapshots
                for option in snapshot.source.keys() & PATH_OPTIONS
            }
        return {path.resolve() for path in candidates}


def _parse_cell(record: Json) -> CellInfo:
    """Format 1 has no checksum, so the ID serves as one. It omits `max_weights` when pruning."""
    cell = replace(CellInfo.from_json(record), label=record["label"], published=record["published"])
    pruning_settings = {key: value for key, value in cell.settings.items() if key != "max_weights"}
    identities = (
        json.dumps([cell.method, cell.version, settings, cell.data.digest], sort_keys=True)
        for settings in (pruning_settings, cell.settings)
    )
    has_valid_id = any(sha256(identity.encode()).hexdigest()[:16] == cell.id for identity in identities)
    if not has_valid_id or not set(cell.non_default_names) <= set(cell.settings):
        raise ValueError(f"cell {cell.id} does not match its ID")
    return cell


def correct_curves(batch: Batch, epochs: Array, values: Array) -> None:
    """Make each early-stopped run in `values` hold the last value that was recorded in training.

    Format 1, which has no validation curves, continues with the value of the restored weights, which belongs
    to an earlier epoch.
    """
    has_validation_rows = VALIDATION_LOSS in (batch.runs.dtype.names or ())
    if not has_validation_rows or f"curve_{VALIDATION_LOSS}" in batch.header.array_names:
        return
    for run, run_values in zip(batch.runs, values, strict=False):
        if run["status"] in (STOPPED, MAX_EPOCHS):
            end = max(1, int(epochs.searchsorted(run[EPOCHS])))
            run_values[end:] = run_values[end - 1]
