"""Records one invocation of `run`: its plans, and the versions of code and data that it found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from nnexp.config.cells import Cell, Experiment
from nnexp.data.dataset import VERSION, Dataset
from nnexp.data.loading import load_file
from nnexp.data.spec import PARSING_OPTIONS, DataSpec
from nnexp.errors import InputError
from nnexp.paths import decode_path, encode_path, remove_absolute_paths
from nnexp.plugins.sources import PluginSource
from nnexp.plugins.versions import get_component_versions, get_method_version, list_sources
from nnexp.store import objects
from nnexp.store.files import hash_file
from nnexp.store.history import History
from nnexp.store.invocations import PATH_OPTIONS, DatasetSnapshot, FileVersion, Invocation, Plan
from nnexp.store.records import CellInfo, DataInfo, Json
from nnexp.version import __version__

READER_VERSION = f"{__version__}+{VERSION}"


def build_cell_info(cell: Cell) -> CellInfo:
    dataset, method = cell.dataset, cell.method
    source, components = _encode_source(dataset.source), get_component_versions(method)
    return CellInfo(
        id=cell.id,
        method=method.name,
        version=cell.version,
        settings=cell.settings,
        non_default_names=list(cell.non_default_names),
        layers=list(method.network(dataset.info).sizes),
        data=DataInfo(
            dataset.name,
            source,
            dataset.digest,
            dataset.generated,
            dataset.regression,
            dataset.folds,
            dataset.parsing_options,
        ),
        label=cell.label,
        published=cell.published,
        added_settings=method.get_added_settings(),
        trial=cell.trial,
        searched=cell.searched,
        protocol=cell.protocol,
        protocol_deviations=cell.protocol_deviations,
        version_parts=components and {method.name: get_method_version(type(method))} | components,
    )


def _encode_source(source: Json) -> Json:
    paths = {option: Path(source[option]) for option in source.keys() & PATH_OPTIONS}
    return source | {
        option: encode_path(path, Path()) for option, path in paths.items() if path.is_absolute()
    }


class InvocationRecorder:
    """Records in `history` that `command` plans `experiments`, which all have its name."""

    def __init__(
        self,
        history: History,
        experiments: Sequence[Experiment],
        infos: dict[Cell, CellInfo],
        command: str,
        plugin_paths: Sequence[Path],
    ) -> None:
        self._history, self._experiments, self._infos, self._command = history, experiments, infos, command
        self._plugin_paths = plugin_paths
        self._cells = [cell for experiment in experiments for cell in experiment.cells]
        self._data = _DataVersions(history, list(dict.fromkeys(cell.dataset for cell in self._cells)))
        self._path: Path | None = None

    def ensure_recorded(self) -> None:
        """Store the record: at the start, and again if `delete` has removed the experiment meanwhile."""
        if self._path and self._path.exists():
            return
        directory = self._history.directory
        sources = {self._infos[cell].code_key: list_sources(cell.method) for cell in self._cells}
        module_paths = [
            module.path for group in sources.values() for each in group for module in each.modules
        ]
        input_paths = [*self._plugin_paths, *module_paths, *(each.config_path for each in self._experiments)]
        invocation = Invocation(
            command=self._command,
            plans=tuple(map(self._write_plan, self._experiments)),
            snapshots=tuple(self._data.snapshots),
            moved_paths=tuple(self._data.moved_paths),
            code_versions={n: v for cell in self._cells for n, v in self._infos[cell].code_versions.items()},
            plugin_sources={key: self._write_sources(group) for key, group in sources.items() if group},
            input_paths=tuple(dict.fromkeys(encode_path(Path(p), directory) for p in input_paths if p)),
        )
        self._path = self._history.append_invocation(invocation)

    def _write_sources(self, sources: Sequence[PluginSource]) -> list[str]:
        """Store the plugins' own files. The modules that they import may be private, and stay out."""
        return [objects.write_object(self._history.directory, source.code, ".py") for source in sources]

    def _write_plan(self, experiment: Experiment) -> Plan:
        directory, config_path = self._history.directory, experiment.config_path
        config = remove_absolute_paths(experiment.config, config_path.parent if config_path else Path())
        return Plan(
            objects.write_cell_list(directory, (self._infos[cell] for cell in experiment.cells)),
            objects.write_object(directory, config.encode(errors="replace"), ".yaml"),
            experiment.seed_count,
            as_written=not experiment.has_overrides,
            evaluation_seed_count=experiment.evaluation_seed_count,
        )


class _DataVersions:
    """The snapshots of `datasets`, and new ones of the other variants of their files where those changed."""

    def __init__(self, history: History, datasets: list[Dataset]) -> None:
        self._directory = history.directory
        self._describe_file = cache(
            lambda path: FileVersion(
                encode_path(path, self._directory, allow_root=True), hash_file(path) or ""
            )
        )
        self._datasets: dict[Path, Dataset] = {}  # by each of their files
        self.snapshots = list(map(self._build_snapshot, datasets))
        paths = {self._describe_file(path).path: path for path in self._datasets}
        paths_by_digest = {self._describe_file(path).digest: path for path in self._datasets}
        paths_by_digest.pop("", None)  # that of a pipe
        self.moved_paths = {
            file.path: paths_by_digest[file.digest]
            for file in history.state.files
            if file.digest in paths_by_digest
            and file.path not in paths
            and not decode_path(file.path, self._directory).exists()
        }
        self._paths, keys = paths | self.moved_paths, {snapshot.key for snapshot in self.snapshots}
        for earlier in {(each.key, each.source_key): each for each in history.state.snapshots}.values():
            self.snapshots += self._update_snapshot(earlier, keys)

    def _build_snapshot(self, dataset: Dataset) -> DatasetSnapshot:
        paths = (
            [Path(path) for path in (dataset.spec.path, dataset.spec.test) if path] if dataset.spec else []
        )
        self._datasets |= dict.fromkeys(paths, dataset)
        files = tuple(map(self._describe_file, paths))
        if dataset.content_hash is not None:
            files = (FileVersion(f"<memory>/{dataset.name}", dataset.content_hash),)
        return DatasetSnapshot(_encode_source(dataset.source), dataset.digest, files, READER_VERSION)

    def _locate_files(self, snapshot: DatasetSnapshot) -> list[Path]:
        """A snapshot that names no files, such as one of format 1, is matched by its configured path."""
        if snapshot.files or "path" not in snapshot.source:
            return [self._paths.get(f.path) or decode_path(f.path, self._directory) for f in snapshot.files]
        table, *test = (Path(snapshot.source[option]) for option in PATH_OPTIONS if option in snapshot.source)
        for path, dataset in self._datasets.items():
            if dataset.spec and path == Path(dataset.spec.path) and table == Path(dataset.source["path"]):
                config_directory = Path(*path.parts[: -len(table.parts)])
                return [path, *(config_directory / each.expanduser() for each in test)]
        return []

    def _update_snapshot(self, earlier: DatasetSnapshot, keys: set[str]) -> Iterator[DatasetSnapshot]:
        """Yield the present form of `earlier`, if it shares a file with the data sets and is not in `keys`.

        Loading it again tells whether a change affects it. A missing file counts as unchanged.
        """
        paths = self._locate_files(earlier)
        present_paths = list(filter(Path.is_file, paths))
        specs = (d.spec for own, d in self._datasets.items() if any(map(own.samefile, present_paths)))
        if (spec := next(specs, None)) is None:
            return
        files = tuple(
            earlier.files[index] if earlier.files and path not in present_paths else self._describe_file(path)
            for index, path in enumerate(paths)
        )
        snapshot = replace(earlier, source=_encode_source(earlier.source), files=files)
        if snapshot.key in keys:
            return
        is_edited = [file.digest for file in files] != [file.digest for file in earlier.files]
        if is_edited or (earlier.reader_version != READER_VERSION and paths == present_paths):
            options = spec.model_dump(include=PARSING_OPTIONS) | earlier.source
            digest = _compute_digest(options | dict(zip(PATH_OPTIONS, map(str, paths), strict=False)))
            yield replace(snapshot, digest=digest, reader_version=READER_VERSION)
        elif files != earlier.files:
            yield snapshot


def _compute_digest(options: Json) -> str | None:
    """Return the digest of the data set with the `DataSpec` `options`, or None if they no longer fit."""
    try:
        return load_file(DataSpec.model_validate(options), Path()).digest
    except InputError, ValidationError:
        return None
