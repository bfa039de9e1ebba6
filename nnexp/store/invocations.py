"""The record of one invocation of `run` or `delete` in one experiment; see docs/formats.md."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import ClassVar

from nnexp.store.records import CellInfo, Json, Record

FILE_PREFIX = "file:"  # of a data file among the names of `Invocation.versions`
PATH_OPTIONS = ("path", "test")  # of a data set's source


@dataclass(frozen=True)
class FileVersion(Record):
    _keys: ClassVar = {"digest": "hash"}
    _parsers: ClassVar = {"digest": lambda digest: digest or ""}

    path: str  # from `encode_path` for the experiment's directory, or `<memory>/name` for a DataFrame
    digest: str  # of the content. Empty if unknown


@dataclass(frozen=True)
class DatasetSnapshot(Record):
    """States that loading `files` with the options in `source` gives the data set with `digest`."""

    _keys: ClassVar = {"digest": "hash", "reader_version": "reader"}
    _parsers: ClassVar = {"files": FileVersion.from_json_list}

    source: Json
    digest: str | None  # None if these options no longer fit the files
    files: tuple[FileVersion, ...] = ()  # the table, then any test file. Empty for named data, or if unknown
    reader_version: str = ""

    @cached_property
    def source_key(self) -> str:
        """Equal for two snapshots whose data set the config spells alike."""
        path, test = (self.source.get(option, "") for option in PATH_OPTIONS)
        spelling = {"path": os.path.normpath(path), "test": PurePath(test).name}
        return json.dumps(self.source | spelling, sort_keys=True)

    @cached_property
    def key(self) -> str:
        """Equal for two snapshots of the same content of the same files with the same options."""
        options = {option: value for option, value in self.source.items() if option not in PATH_OPTIONS}
        files = [[file.path, file.digest] for file in self.files]
        return json.dumps([options, files], sort_keys=True) if files else self.source_key


@dataclass(frozen=True)
class Plan(Record):
    """The cells and seeds that one config requested. `cell_list` and `config` name objects."""

    _keys: ClassVar = {
        "cell_list": "cells",
        "seed_count": "seeds",
        "evaluation_seed_count": "evaluation_seeds",
    }

    cell_list: str
    config: str
    seed_count: int
    as_written: bool  # whether the cells are those of the config without overrides, in its order
    evaluation_seed_count: int = 0


@dataclass(frozen=True, eq=False)
class Invocation(Record):
    _keys: ClassVar = {
        "snapshots": "data",
        "moved_paths": "moved",
        "code_versions": "code",
        "replaced_versions": "replaced",
        "plugin_sources": "plugins",
        "input_paths": "inputs",
        "deleted_cell_list": "deleted",
    }
    _parsers: ClassVar = {"plans": Plan.from_json_list, "snapshots": DatasetSnapshot.from_json_list}

    command: str
    plans: tuple[Plan, ...] = ()
    snapshots: tuple[DatasetSnapshot, ...] = ()
    moved_paths: Sequence[str] = ()  # each an earlier `FileVersion.path` of a file in `snapshots`
    code_versions: dict[str, str] = field(default_factory=dict)  # as in `CellInfo`
    replaced_versions: dict[str, list[str]] | None = None  # by the names in `versions`. None: all earlier
    plugin_sources: dict[str, list[str]] = field(default_factory=dict)  # objects by `CellInfo.code_key`
    input_paths: Sequence[str] = ()  # of configs and plugins, like `FileVersion.path`
    deleted_cell_list: str | None = None  # an object

    @property
    def versions(self) -> dict[str, set[str]]:
        """What it found for each method, component and file: one version, but for DataFrames of one name."""
        versions = defaultdict(set, {name: {version} for name, version in self.code_versions.items()})
        for file in (file for snapshot in self.snapshots for file in snapshot.files):
            versions[FILE_PREFIX + file.path].add(file.digest)
        return {FILE_PREFIX + path: set() for path in self.moved_paths} | versions


def infer_invocation(cells: list[CellInfo]) -> Invocation:
    """Return the snapshots and code versions that `cells` imply, where no record states them."""
    data_infos = {(cell.data.digest, str(cell.data.source)): cell.data for cell in cells}
    return Invocation(
        command="",
        snapshots=tuple(DatasetSnapshot(data.source, data.digest) for data in data_infos.values()),
        code_versions={name: version for cell in cells for name, version in cell.code_versions.items()},
    )
