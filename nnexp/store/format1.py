"""Reads the plans of format 1, which repeat all their cells and have no checksum."""

import json
import os
import shlex
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from nnexp.errors import InputError
from nnexp.store.calls import Call, DataReading, InlinePlan, infer_call
from nnexp.store.records import CellInfo, Json


class PlanParser:
    """Parses the plans of one experiment, and keeps one copy of each cell that several of them name."""

    def __init__(self) -> None:
        self._cells: dict[str, tuple[Json, CellInfo]] = {}

    def parse_plan(self, name: str, record: Json) -> Call:
        """Raises LookupError, TypeError or ValueError if `record` is damaged."""
        cells = [self._parse_cell(cell) for cell in record["cells"]]
        plan = InlinePlan(cells, record["config"], int(record["seeds"]), record["as_written"])
        return replace(infer_call(name, record["command"], cells), plans=(plan,))

    def _parse_cell(self, record: Json) -> CellInfo:
        known_record, cell = self._cells.get(record["id"], (None, None))
        if cell is None or known_record != record:
            cell = replace(CellInfo.from_json(record), label=record["label"], published=record["published"])
            if not _has_valid_id(cell) or not set(cell.non_default_names) <= set(cell.settings):
                raise ValueError(f"cell {cell.id} does not match its ID")
            self._cells[cell.id] = record, cell
        return cell


def _has_valid_id(cell: CellInfo) -> bool:
    """The ID serves as the checksum of everything that it hashes. `max_weights` is omitted when pruning."""
    pruning_settings = {key: value for key, value in cell.settings.items() if key != "max_weights"}
    identities = (
        json.dumps([cell.method, cell.version, settings, cell.data.digest], sort_keys=True)
        for settings in (pruning_settings, cell.settings)
    )
    return any(sha256(identity.encode()).hexdigest()[:16] == cell.id for identity in identities)


def _list_candidate_directories(call: Call, experiment_directory: Path) -> tuple[list[Path], list[Path]]:
    """Return where the configs and plugins of `call` may be, and where its data paths may start."""
    words: list[str] = []
    with suppress(ValueError):
        words = [word.strip(",)]") for word in shlex.split(call.command.removeprefix("nnexp.run("))]
    typed_paths = [word for word in words if word.endswith((".yaml", ".yml", ".py"))]
    working_directories = [Path(), *experiment_directory.resolve().parents[:2]]
    paths = [directory / path for directory in working_directories for path in typed_paths]
    return paths, list({path.resolve() for path in (*working_directories, *(p.parent for p in paths))})


def list_candidate_input_paths(call: Call, experiment_directory: Path) -> list[Path]:
    """Return where the configs, plugins and data of `call` may be, since it records paths only as typed."""
    paths, data_directories = _list_candidate_directories(call, experiment_directory)
    return paths + [
        directory / Path(reading.source[key]).expanduser()
        for directory in data_directories
        for reading in call.readings
        for key in ("path", "test")
        if key in reading.source
    ]


def find_outdated_digests(
    readings: list[DataReading], calls: list[Call], experiment_directory: Path
) -> set[str | None]:
    """Return the digests of those of `readings` that were made from an earlier content of their file.

    Format 1 has no hash of a file, only of each variant's data. So where a path has several variants, and the
    file on disk gives the newest of them, each of the others is checked by reading the file with its options.
    """
    unverified = {id(reading) for reading in readings if not reading.files and "path" in reading.source}
    variants_by_path = defaultdict(list)
    for call in calls:
        for reading in call.readings:
            if id(reading) in unverified:
                variants_by_path[os.path.normpath(reading.source["path"])].append((reading, call))

    def read_digests(reading: DataReading, call: Call) -> dict[Path, str | None]:
        path = Path(reading.source["path"]).expanduser()
        directories = {
            (directory / path).resolve(): directory
            for directory in _list_candidate_directories(call, experiment_directory)[1]
            if (directory / path).is_file()
        }
        return {file: _compute_digest(reading.source, directory) for file, directory in directories.items()}

    outdated_digests = set()
    for *variants, (newest, newest_call) in variants_by_path.values():
        if variants := [(reading, call) for reading, call in variants if call is not newest_call]:
            files = {
                file for file, digest in read_digests(newest, newest_call).items() if digest == newest.digest
            }
            for reading, call in variants if files else ():
                digests = read_digests(reading, call)
                if not files.isdisjoint(digests) and reading.digest not in digests.values():
                    outdated_digests.add(reading.digest)
    return outdated_digests


def _compute_digest(source: Json, directory: Path) -> str | None:
    """Return the hash that format 1 has for the data set `source`, or None if its options no longer fit."""
    from nnexp.data.loading import load_file  # imports pandas and pydantic
    from nnexp.data.spec import DataSpec

    try:
        dataset = load_file(DataSpec.model_validate(source), directory)
    except InputError, ValueError:
        return None
    # Format 1 hashed a missing number as infinity, and had no mark for its indicator input.
    inputs = [replace(column, values=np.nan_to_num(column.values, nan=np.inf)) for column in dataset.inputs]
    return replace(dataset, inputs=inputs).digest
