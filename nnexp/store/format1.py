"""Reads the plans of format 1, which repeat all their cells and have no checksum."""

import json
import shlex
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from nnexp.store.calls import Call, InlinePlan, infer_call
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
