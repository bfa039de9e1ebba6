"""An experiment's cells, derived from its calls: how each is shown, and whether it is current."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nnexp.store import format1, objects
from nnexp.store.batches import list_cell_ids, read_cell
from nnexp.store.call_log import read_call_log
from nnexp.store.calls import Call, InlinePlan, Plan, infer_call
from nnexp.store.records import CellInfo, Json
from nnexp.store.supersession import CurrentState, find_replaced_cells


@dataclass(frozen=True)
class CellEntry:
    """A cell as the last call that names it describes it."""

    info: CellInfo
    seed_count: int  # 0 if it was deleted, or if no readable plan names it
    call_index: int  # -1 if no readable plan names it
    superseded: bool = False


class History:
    """Everything is read on first use. After `append_call`, it is derived again."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = directory.resolve().name
        self.log = read_call_log(directory)

    def append_call(self, call: Call) -> None:
        self.log.append_call(call)
        for name in ("state", "entries", "latest_entries", "_recorded_entries"):
            vars(self).pop(name, None)

    @cached_property
    def state(self) -> CurrentState:
        calls = list(self.log.calls)
        if unreadable_indices := [index for index, call in enumerate(calls) if call.is_unreadable]:
            # The stored cells that no readable call names must come from an unreadable one.
            index = unreadable_indices[-1]
            cells = [entry.info for entry in self._recorded_entries.values() if entry.call_index < 0]
            calls[index] = replace(infer_call(calls[index].name, "", cells), is_unreadable=True)
        return CurrentState(replace(self.log, calls=calls))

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
        for older, newer in find_replaced_cells((e.info, e.call_index) for e in entries.values()):
            replaced_ids.add(older.id)
            earlier_defaults[older.method, older.data.digest] |= {
                name: value for name, value in older.settings.items() if newer.settings.get(name) != value
            }
        return {
            cell_id: replace(
                entry,
                info=_mark_chosen(entry.info, earlier_defaults[entry.info.method, entry.info.data.digest]),
                superseded=cell_id in replaced_ids or self.state.is_superseded(entry.info),
            )
            for cell_id, entry in entries.items()
        }

    @cached_property
    def latest_entries(self) -> dict[str, CellEntry]:
        """The entries of the last call of `run`, except those that were deleted since."""
        last_index = max((index for index, call in enumerate(self.log.calls) if call.plans), default=None)
        return {
            cell_id: entry
            for cell_id, entry in self.entries.items()
            if last_index is None or (entry.call_index == last_index and entry.seed_count)
        }

    @cached_property
    def _recorded_entries(self) -> dict[str, CellEntry]:
        entries: dict[str, CellEntry] = {}
        deleted_ids: set[str] = set()
        visited_lists = set()
        for index, call in reversed(list(enumerate(self.log.calls))):
            if content := objects.read_object(self.directory, call.deleted_cell_list or ""):
                deleted_ids.update(cell.id for cell in objects.iterate_cell_list(content, entries))
            for plan in sorted(call.plans, key=lambda plan: -plan.seed_count):
                if isinstance(plan, Plan):
                    if plan.cell_list in visited_lists:
                        continue
                    visited_lists.add(plan.cell_list)
                for cell in self._iterate_cells(plan, entries):
                    entries[cell.id] = CellEntry(
                        cell, 0 if cell.id in deleted_ids else plan.seed_count, index
                    )
        for cell_id in list_cell_ids(self.directory):
            if cell_id not in entries and (batches := read_cell(self.directory, cell_id)[0]):
                entries[cell_id] = CellEntry(batches[0].header.cell, 0, -1)
        return entries

    def _iterate_cells(self, plan: Plan | InlinePlan, skipped_ids: Container[str] = ()) -> Iterator[CellInfo]:
        if isinstance(plan, InlinePlan):
            yield from (cell for cell in plan.cells if cell.id not in skipped_ids)
        elif content := objects.read_object(self.directory, plan.cell_list):
            yield from objects.iterate_cell_list(content, skipped_ids)

    def list_config_cells(self) -> list[CellInfo]:
        """Return the cells of the config that last ran without overrides, in its order."""
        for call in reversed(self.log.calls):
            if plans := [plan for plan in call.plans if plan.as_written]:
                return [cell for plan in plans for cell in self._iterate_cells(plan)]
        return []

    def read_config_texts(self) -> list[str]:
        """Return the distinct texts of the configs, newest first."""
        plans = [plan for call in reversed(self.log.calls) for plan in call.plans]
        texts = self._read_texts([plan.config for plan in plans if isinstance(plan, Plan)])
        return list(dict.fromkeys(texts + [p.config_text for p in plans if isinstance(p, InlinePlan)]))

    def read_plugin_texts(self, method_versions: Container[tuple[str, str]]) -> list[str]:
        """Return the newest source of the plugin of each (method, version) in `method_versions`."""
        names = {
            (method, call.method_versions[method]): name
            for call in self.log.calls
            for method, name in call.plugin_sources.items()
        }
        return self._read_texts([name for key, name in names.items() if key in method_versions])

    def iterate_method_sources(self, method: str) -> Iterator[tuple[str, bytes | None]]:
        """Yield each recorded version of `method` with its stored plugin source, if any, newest first."""
        records = dict.fromkeys(
            (call.method_versions[method], call.plugin_sources.get(method, ""))
            for call in reversed(self.log.calls)
            if method in call.method_versions
        )
        for version, object_name in records:
            yield version, objects.read_object(self.directory, object_name)

    def _read_texts(self, object_names: list[str]) -> list[str]:
        contents = (objects.read_object(self.directory, name) for name in dict.fromkeys(object_names))
        return [content.decode(errors="replace") for content in contents if content is not None]

    def list_input_paths(self) -> list[Path]:
        """Return the existing data files, configs and plugins that any call names."""
        files = {file for call in self.log.calls for file in call.input_files}
        files.update(file for call in self.log.calls for reading in call.readings for file in reading.files)
        paths = {path for file in files for path in file.get_locations(self.directory)}
        for call in self.log.calls:
            if call.parents is None:
                paths.update(format1.list_candidate_input_paths(call, self.directory))
        return sorted({path.resolve() for path in paths if path.is_file()})


def _fill_settings(cell: CellInfo, earlier_values: Json) -> CellInfo:
    """Give `cell` the settings that it predates, at the values that reproduce it."""
    missing_values = {name: value for name, value in earlier_values.items() if name not in cell.settings}
    return replace(cell, settings=cell.settings | missing_values) if missing_values else cell


def _mark_chosen(cell: CellInfo, earlier_defaults: Json) -> CellInfo:
    """A value that has ceased to be the default must be shown, like any other that differs from it."""
    names = [
        name
        for name, value in earlier_defaults.items()
        if name not in cell.non_default_names and name in cell.settings and cell.settings[name] == value
    ]
    return replace(cell, non_default_names=[*cell.non_default_names, *names]) if names else cell
