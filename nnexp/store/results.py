"""Reads a results directory: the selected cells of each experiment, each with its runs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from nnexp.errors import InputError, Notify, format_count, format_list, format_suggestion
from nnexp.paths import decode_path
from nnexp.store.batches import has_stored_files, list_cell_ids, read_cell
from nnexp.store.files import list_names
from nnexp.store.history import CellEntry, History, get_experiment_name
from nnexp.store.invocation_log import LOG_DIRECTORY
from nnexp.store.invocations import PATH_OPTIONS
from nnexp.store.objects import find_damaged_objects
from nnexp.store.records import Json
from nnexp.store.selection import Selection
from nnexp.store.stored_cell import StoredCell, merge_batches, sort_cells


@dataclass(frozen=True)
class Results:
    """The selected cells of one experiment."""

    history: History
    cells: list[StoredCell]

    @property
    def directory(self) -> Path:
        return self.history.directory

    @property
    def name(self) -> str:
        return self.history.name

    @property
    def commands(self) -> list[str]:
        """The distinct commands, oldest first."""
        return list(dict.fromkeys(invocation.command for invocation in self.history.invocations))

    @property
    def configs(self) -> list[str]:
        """The distinct texts of the configs, newest first."""
        return self.history.read_texts(
            p.config for each in self.history.invocations[::-1] for p in each.plans
        )

    @property
    def plugins(self) -> list[str]:
        """The newest source texts of the plugins that `cells` use. They are never executed."""
        sources = {key: names for i in self.history.invocations for key, names in i.plugin_sources.items()}
        return self.history.read_texts(n for cell in self.cells for n in sources.get(cell.info.code_key, ()))

    @property
    def input_paths(self) -> list[Path]:
        return self.history.list_input_paths()

    def load_data_spec(self, cell: StoredCell) -> Json | None:
        """Return the options of the data file of `cell` with usable paths, or None if it has no file."""
        source = cell.info.data.source
        if "path" not in source:
            return None
        for snapshot in reversed(self.history.state.snapshots):
            paths = [decode_path(file.path, self.directory) for file in snapshot.files]
            if snapshot.digest == cell.info.data.digest and paths and all(map(Path.is_file, paths)):
                return snapshot.source | dict(zip(PATH_OPTIONS, map(str, paths), strict=False))
        # The caller verifies the data's hash, so it is safe to try a file of the same name.
        existing_paths = {path.name: str(path) for path in self.input_paths}
        return source | {
            option: existing_paths.get(Path(source[option]).name, source[option])
            for option in source.keys() & PATH_OPTIONS
        }


def is_experiment(directory: Path) -> bool:
    return bool(list_cell_ids(directory)) or any(
        name.endswith(".copy") for name in list_names(directory / LOG_DIRECTORY)
    )


def list_experiments(directory: Path) -> list[Path]:
    """Return the experiments in `directory`, which may itself be one."""
    return list(filter(is_experiment, [directory, *(directory / name for name in list_names(directory))]))


def find_experiments(directory: Path, names: Iterable[str] = ()) -> list[Path]:
    """Return the experiments in `directory` that have one of `names`, or all if there are no `names`."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. Give the one that `nnexp run --out` wrote to.")
    if not (paths := list_experiments(directory)):
        raise _build_empty_error(directory)
    known_names = list(map(get_experiment_name, paths))
    for name in names:
        if name not in known_names:
            raise InputError(
                f"{directory} has no experiment '{name}'. {format_suggestion(name, known_names)}"
            )
    selected = [path for name in names for path in paths if get_experiment_name(path) == name] or paths
    # A link to another selected experiment adds nothing.
    by_target = {path.resolve(): path for path in sorted(selected, key=Path.is_symlink, reverse=True)}
    return [path for path in dict.fromkeys(selected) if by_target[path.resolve()] == path]


def _build_empty_error(directory: Path) -> InputError:
    return InputError(
        f"{directory} holds no finished runs. Create some with `nnexp run CONFIG --out {directory}`."
    )


def select_entries(directory: Path, selection: Selection) -> dict[History, list[CellEntry]]:
    """Return the planned and stored cells that `selection` covers, including the superseded ones."""
    histories = map(History, find_experiments(directory, selection.experiments))
    entries = {h: list((h.latest_entries if selection.latest else h.entries).values()) for h in histories}
    matches = set(map(id, selection.filter_cells([e.info for group in entries.values() for e in group])))
    return {history: [e for e in group if id(e.info) in matches] for history, group in entries.items()}


def read_results(directory: Path, selection: Selection, notify: Notify) -> list[Results]:
    """Return the experiments in `directory` that have stored cells in `selection`."""
    all_results = []
    for history, entries in select_entries(directory, selection).items():
        name = history.name
        report_problems(history, notify)
        if not selection.include_superseded:
            if count := sum(e.superseded and has_stored_files(history.directory, e.info.id) for e in entries):
                notify(
                    f"{name}: excluded {format_count(count, 'cell')} of older data, an older method or older "
                    "defaults. --all shows them."
                )
            entries = [entry for entry in entries if not entry.superseded]
        cells = read_cells(history, entries, notify, only_planned_seeds=selection.latest)
        if count := sum(e.seeds.count > 0 and not e.superseded and e.info.id not in cells for e in entries):
            notify(f"{name}: {format_count(count, 'planned cell')} without any finished run.")
        if cells:
            planned_cells = (entry.info for entry in history.entries.values())
            infos = sort_cells((c.info for c in cells.values()), history.list_config_cells(), planned_cells)
            all_results.append(Results(history, [cells[info.id] for info in infos]))
    if not all_results:
        if selection.where or selection.latest:
            raise InputError(f"{directory} holds no finished runs in this selection. See `nnexp status`.")
        raise _build_empty_error(directory)
    return all_results


def read_cells(
    history: History, entries: list[CellEntry], notify: Notify, only_planned_seeds: bool = False
) -> dict[str, StoredCell]:
    """Return those of `entries` that have stored runs, by ID, and report their damaged batches."""
    name, cells = history.name, {}
    for entry in entries:
        batches, damaged_paths = read_cell(history.directory, entry.info.id)
        for path in damaged_paths:
            notify(f"{path} is damaged and was skipped. Repeat its `nnexp run` command to replace it.")
        if cell := merge_batches(name, entry.info, batches, entry.seeds, only_planned_seeds):
            is_latest = entry.info.id in history.latest_entries
            cells[entry.info.id] = replace(cell, superseded=entry.superseded, is_latest=is_latest)
    return cells


def report_problems(history: History, notify: Notify) -> None:
    """Report the damaged records of an experiment, and what its invocations leave undecided."""
    for path in history.log.intact_copies:
        notify(f"{path} is damaged, so its copy was read. The next `nnexp run` here repairs it.")
    for path in (*history.log.damaged_paths, *find_damaged_objects(history.directory)):
        notify(f"{path} is damaged and was skipped. Repeat its `nnexp run` command to replace it.")
    if names := sorted(history.state.ambiguous_names):
        notify(
            f"{history.name}: merged results used different versions of {format_list(names)}, "
            "and only their timestamps show which is newer. Repeat `nnexp run` to resolve this."
        )
