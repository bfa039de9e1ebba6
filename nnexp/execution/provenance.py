"""Records one call of `run`: its plans, and the files and method versions that it found."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from nnexp.config.cells import Cell, Experiment
from nnexp.data.dataset import VERSION, Dataset
from nnexp.data.loading import load_file
from nnexp.data.spec import PARSING_OPTIONS, DataSpec
from nnexp.errors import InputError
from nnexp.store import objects
from nnexp.store.calls import Call, DataReading, FileVersion, Plan, describe_file
from nnexp.store.files import hash_file
from nnexp.store.history import History
from nnexp.store.records import CellInfo, DataInfo
from nnexp.version import __version__

READER_VERSION = f"{__version__}+{VERSION}"


def build_cell_info(cell: Cell) -> CellInfo:
    dataset, method = cell.dataset, cell.method
    return CellInfo(
        id=cell.id,
        method=method.name,
        version=cell.version,
        settings=cell.settings,
        non_default_names=list(cell.non_default_names),
        layers=list(method.network(dataset.info).sizes),
        data=DataInfo(
            dataset.name, dataset.source, dataset.digest, dataset.generated, dataset.regression, dataset.folds
        ),
        label=cell.label,
        published=cell.published,
        added_settings=method.get_added_settings(),
        trial=cell.trial,
        searched=cell.searched,
        protocol=cell.protocol,
        protocol_deviations=cell.protocol_deviations,
    )


def record_call(
    history: History,
    experiments: Sequence[tuple[Experiment, list[CellInfo]]],
    command: str,
    plugin_paths: Sequence[Path],
) -> None:
    """Append a call to `history` that plans `experiments`, which all have its name."""
    directory = history.directory
    cells = [cell for experiment, _ in experiments for cell in experiment.cells]
    plans = [
        Plan(
            objects.write_cell_list(directory, infos),
            objects.write_object(directory, experiment.config.encode(errors="replace"), ".yaml"),
            experiment.seed_count,
            as_written=not experiment.has_overrides,
        )
        for experiment, infos in experiments
    ]
    readings, moved_paths = _build_readings(history, list(dict.fromkeys(cell.dataset for cell in cells)))
    methods = {cell.method.name: cell.method for cell in cells}
    config_paths = [experiment.config_path for experiment, _ in experiments if experiment.config_path]
    history.append_call(
        Call(
            name="",
            command=command,
            parents=(),
            plans=tuple(plans),
            readings=tuple(readings),
            moved_paths=tuple(sorted(moved_paths)),
            method_versions={cell.method.name: cell.version for cell in cells},
            plugin_sources={
                name: objects.write_object(directory, method.source, ".py")
                for name, method in methods.items()
                if method.source is not None
            },
            input_files=tuple(describe_file(path, directory) for path in (*config_paths, *plugin_paths)),
        )
    )


def _build_readings(history: History, datasets: list[Dataset]) -> tuple[list[DataReading], set[str]]:
    """Return the readings of `datasets` and of earlier variants, and the earlier paths of their files."""

    @cache
    def describe_data_file(path: str) -> FileVersion:
        return describe_file(Path(path), history.directory, hash_file(Path(path)))

    readings, tables = [], {}
    for dataset in datasets:
        files: tuple[FileVersion, ...] = ()
        if dataset.spec is not None:
            files = tuple(describe_data_file(path) for path in (dataset.spec.path, dataset.spec.test) if path)
            tables[files[0]] = dataset.spec, dataset.source["path"]
        elif dataset.content_hash is not None:
            files = (FileVersion(f"<memory>/{dataset.name}", None, dataset.content_hash),)
        readings.append(DataReading(dataset.source, dataset.digest, files, READER_VERSION))

    moved_paths: set[str] = set()
    digests = {reading.input_key: reading.digest for reading in readings}
    for table, (spec, written_path) in tables.items():
        earlier_paths = _find_earlier_paths(history, table)
        moved_paths |= earlier_paths
        for earlier in _find_unverified_readings(history, table, earlier_paths, written_path):
            paths = {"path": spec.path}
            if "test" in earlier.source:  # it keeps its position relative to the table
                written_table = Path(earlier.source["path"]).expanduser()
                offset = os.path.relpath(Path(earlier.source["test"]).expanduser(), written_table.parent)
                candidates = earlier.files[1].get_locations(history.directory) if earlier.files else []
                fallback = Path(spec.path).parent / offset
                paths["test"] = str(next(filter(Path.is_file, candidates), fallback))
            reading = DataReading(earlier.source, None, tuple(map(describe_data_file, paths.values())))
            if reading.input_key not in digests:
                options = spec.model_dump(include=PARSING_OPTIONS) | earlier.source | paths
                digests[reading.input_key] = _compute_digest(options)
            readings.append(
                replace(reading, digest=digests[reading.input_key], reader_version=READER_VERSION)
            )
    distinct_readings = {(each.input_key, each.source_key, each.digest): each for each in readings}
    return list(distinct_readings.values()), moved_paths - {table.path for table in tables}


def _find_earlier_paths(history: History, table: FileVersion) -> set[str]:
    """Return the other relative paths under which `history` knows the file `table`.

    They arise when the file, or the results directory, is moved without the other.
    """
    others = [file for file in history.state.files if file.path != table.path and file.absolute_path]
    missing = [f for f in others if not any(map(Path.is_file, f.get_locations(history.directory)))]
    known_digests = {
        file.digest
        for call in history.log.calls
        for reading in call.readings
        for file in reading.files
        if file.path == table.path
    }
    name_parts = PurePosixPath(table.path).parts[-2:]
    matches = [
        file
        for file in missing
        if file.digest in {table.digest, *known_digests} or PurePosixPath(file.path).parts[-2:] == name_parts
    ]
    if not matches and not known_digests:
        matches = [file for file in missing if PurePosixPath(file.path).name == name_parts[-1]]
    return {file.path for file in others if file in matches or file.absolute_path == table.absolute_path}


def _find_unverified_readings(
    history: History, table: FileVersion, earlier_paths: set[str], written_path: str
) -> Iterator[DataReading]:
    """Yield the earlier readings of `table` that were not made from its present content by this version.

    Reading the file again with their options tells exactly which of them the change affects.
    """
    past_readings = [reading for call in history.log.calls for reading in call.readings]
    same_content = [reading for reading in past_readings if reading.files[:1] == (table,)]
    verified = {each.options_key for each in same_content if each.reader_version == READER_VERSION}
    for reading in (*history.state.readings, *same_content):
        if reading.files:
            is_same_file = reading.files[0].path in {table.path, *earlier_paths}
            if is_same_file and reading.digest and reading.options_key not in verified:
                yield reading
        elif os.path.normpath(reading.source.get("path", "")) == os.path.normpath(written_path):
            yield reading


def _compute_digest(options: dict[str, object]) -> str | None:
    """Return the digest of the data set with the `DataSpec` `options`, or None if they no longer fit."""
    try:
        return load_file(DataSpec.model_validate(options), Path()).digest
    except InputError, ValidationError:
        return None
