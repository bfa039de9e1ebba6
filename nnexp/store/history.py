"""An experiment's cells, derived from its invocations: how each is shown, and whether it is current."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.paths import decode_path, remove_absolute_paths
from nnexp.store import objects
from nnexp.store.batches import has_stored_files, list_cell_ids, read_cell
from nnexp.store.invocation_log import InvocationLog
from nnexp.store.invocations import Invocation, infer_invocation
from nnexp.store.records import CellInfo, Json, PlannedSeeds
from nnexp.store.supersession import CurrentState, find_replaced_cells


@dataclass(frozen=True)
class CellEntry:
    """A cell as the last invocation that names it describes it."""

    info: CellInfo
    seeds: PlannedSeeds  # none if it was deleted
    invocation_index: int  # -1 if no readable plan names it
    superseded: bool = False


class History:
    """Everything is derived on first use, and again after `append_invocation`."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.name = directory, get_experiment_name(directory)
        self.log = InvocationLog(directory)
        self.invocations = self.log.invocations

    def append_invocation(self, invocation: Invocation) -> Path:
        """Store `invocation` as replacing the versions that are known so far, and return its file."""
        replaced_versions = {
            name: sorted(earlier)
            for name, versions in invocation.versions.items()
            if (earlier := self.state.candidates.get(name, {}).keys() - versions)
        }
        for name in ("state", "entries", "latest_entries", "_recorded_entries"):
            vars(self).pop(name, None)
        command = remove_absolute_paths(invocation.command, Path())
        return self.log.append_invocation(
            replace(invocation, command=command, replaced_versions=replaced_versions)
        )

    @cached_property
    def state(self) -> CurrentState:
        """Stored cells that no plan names count as the oldest, or as the newest while a plan is damaged."""
        unplanned = infer_invocation(
            [e.info for e in self._recorded_entries.values() if e.invocation_index < 0]
        )
        is_damaged = bool(self.log.damaged_paths)
        invocations = [*self.invocations, unplanned] if is_damaged else [unplanned, *self.invocations]
        return CurrentState(self.directory, invocations, is_damaged)

    @cached_property
    def entries(self) -> dict[str, CellEntry]:
        """Every planned or stored cell by its ID, from the newest plan to the oldest."""
        earlier_values: dict[str, Json] = defaultdict(dict)
        for entry in self._recorded_entries.values():
            earlier_values[entry.info.method] |= entry.info.added_settings
        entries = {
            cell_id: replace(entry, info=_fill_settings(entry.info, earlier_values[entry.info.method]))
            for cell_id, entry in self._recorded_entries.items()
        }
        replaced_ids, earlier_defaults = set(), defaultdict[tuple[str, str], Json](dict)
        for older, newer in find_replaced_cells((e.info, e.invocation_index) for e in entries.values()):
            replaced_ids.add(older.id)
            earlier_defaults[older.method, older.data.digest] |= {
                name: value for name, value in older.settings.items() if newer.settings.get(name) != value
            }
        return {
            cell_id: replace(
                entry,
                info=_mark_non_default(
                    entry.info, earlier_defaults[entry.info.method, entry.info.data.digest]
                ),
                superseded=cell_id in replaced_ids or self.state.is_superseded(entry.info),
            )
            for cell_id, entry in entries.items()
        }

    @cached_property
    def latest_entries(self) -> dict[str, CellEntry]:
        """The entries of the last `run`, except those that were deleted since."""
        last_index = max((index for index, each in enumerate(self.invocations) if each.plans), default=-1)
        return {i: e for i, e in self.entries.items() if e.invocation_index == last_index and e.seeds.count}

    @cached_property
    def _recorded_entries(self) -> dict[str, CellEntry]:
        entries: dict[str, CellEntry] = {}
        deleted_ids: set[str] = set()
        visited_lists = set()
        for index, invocation in reversed(list(enumerate(self.invocations))):
            # A `run` that is in progress may store more runs of a deleted cell, which then is planned again.
            deleted_cells = self._iterate_cells(invocation.deleted_cell_list or "", entries)
            deleted_ids.update(c.id for c in deleted_cells if not has_stored_files(self.directory, c.id))
            for plan in sorted(invocation.plans, key=lambda plan: -plan.seed_count):
                if plan.cell_list not in visited_lists:
                    visited_lists.add(plan.cell_list)
                    seeds = PlannedSeeds(plan.seed_count, plan.evaluation_seed_count)
                    for cell in self._iterate_cells(plan.cell_list, entries):
                        entries[cell.id] = CellEntry(
                            cell, PlannedSeeds(0) if cell.id in deleted_ids else seeds, index
                        )
        for cell_id in list_cell_ids(self.directory):
            if cell_id not in entries and (batches := read_cell(self.directory, cell_id)[0]):
                stops = [batch.seeds.stop for batch in batches]
                count = max((stop for stop in stops if stop <= FIRST_EVALUATION_SEED), default=1)
                seeds = PlannedSeeds(count, max(max(stops) - FIRST_EVALUATION_SEED, 0))
                entries[cell_id] = CellEntry(batches[0].header.cell, seeds, -1)
        return entries

    def _read_object(self, name: str) -> bytes | None:
        return self.log.old_reader.objects.get(name) or objects.read_object(self.directory, name)

    def _iterate_cells(self, cell_list: str, skipped_ids: Container[str] = ()) -> Iterator[CellInfo]:
        return objects.iterate_cell_list(self._read_object(cell_list) or b"", skipped_ids)

    def read_texts(self, object_names: Iterable[str]) -> list[str]:
        """Return the distinct texts of those of the objects that are intact."""
        contents = filter(None, map(self._read_object, dict.fromkeys(object_names)))
        return list(dict.fromkeys(content.decode(errors="replace") for content in contents))

    def list_config_cells(self) -> list[CellInfo]:
        """Return the cells of the config that last ran without overrides, in its order."""
        for invocation in reversed(self.invocations):
            if plans := [plan for plan in invocation.plans if plan.as_written]:
                return [cell for plan in plans for cell in self._iterate_cells(plan.cell_list)]
        return []

    def get_encoded_input_paths(self) -> set[str]:
        """Return the data files, configs and plugins that any invocation names, as it stores them."""
        snapshots = [snapshot for invocation in self.invocations for snapshot in invocation.snapshots]
        data_paths = {file.path for snapshot in snapshots for file in snapshot.files}
        return data_paths.union(*(invocation.input_paths for invocation in self.invocations))

    def list_input_paths(self) -> list[Path]:
        """Return the existing data files, configs and plugins that any invocation names."""
        paths = {decode_path(path, self.directory) for path in self.get_encoded_input_paths()}
        return sorted(filter(Path.is_file, paths | self.log.old_reader.list_candidate_input_paths()))


def get_experiment_name(directory: Path) -> str:
    """A link has its own name, not that of its target."""
    return Path(os.path.abspath(directory)).name  # noqa: PTH100


def _fill_settings(cell: CellInfo, earlier_values: Json) -> CellInfo:
    """Give `cell` the settings that it predates, at the values that reproduce it."""
    missing_values = {name: value for name, value in earlier_values.items() if name not in cell.settings}
    return replace(cell, settings=cell.settings | missing_values) if missing_values else cell


def _mark_non_default(cell: CellInfo, earlier_defaults: Json) -> CellInfo:
    """A value that has ceased to be the default must be shown, like any other that differs from it."""
    names = [
        name
        for name, value in earlier_defaults.items()
        if name not in cell.non_default_names and name in cell.settings and cell.settings[name] == value
    ]
    return replace(cell, non_default_names=[*cell.non_default_names, *names]) if names else cell
