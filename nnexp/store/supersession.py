"""A cell is current while its code and its data files have the versions that `run` last found."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from nnexp.paths import decode_path
from nnexp.store.files import hash_file
from nnexp.store.invocations import FILE_PREFIX, DatasetSnapshot, FileVersion, Invocation
from nnexp.store.records import CellInfo


class CurrentState:
    def __init__(self, directory: Path, invocations: list[Invocation], is_log_damaged: bool) -> None:
        self._directory, self._is_log_damaged = directory, is_log_damaged
        # For each name, the versions that no invocation replaced, with the index of the last that found each.
        self.candidates: dict[str, dict[str, int]] = defaultdict(dict)
        snapshots: dict[str, list[DatasetSnapshot]] = {}
        for index, invocation in enumerate(invocations):
            for name, versions in invocation.versions.items():
                replaced = (
                    self.candidates if invocation.replaced_versions is None else invocation.replaced_versions
                )
                kept = {
                    old: i for old, i in self.candidates[name].items() if old not in replaced.get(name, ())
                }
                self.candidates[name] = kept | dict.fromkeys(versions, index)
            for snapshot in invocation.snapshots:
                snapshots[snapshot.key] = []
                snapshots[snapshot.source_key] = []  # that of an earlier snapshot whose files are unknown
            for snapshot in invocation.snapshots:
                snapshots[snapshot.key].append(snapshot)
        self.ambiguous_names: list[str] = []  # on which merged invocations disagree
        self._versions = {name: self._select_versions(name, found) for name, found in self.candidates.items()}
        recorded = [snapshot for invocation in invocations for snapshot in invocation.snapshots]
        digests_with_files = {snapshot.digest for snapshot in recorded if snapshot.files}
        # Once a snapshot names the files of a data set, one that has only their configured path is ignored.
        self.snapshots = [
            snapshot
            for group in snapshots.values()
            for snapshot in group
            if all(file.digest in self._versions[FILE_PREFIX + file.path] for file in snapshot.files)
            and (snapshot.files or "path" not in snapshot.source or snapshot.digest not in digests_with_files)
        ]
        self.files: set[FileVersion] = {file for snapshot in self.snapshots for file in snapshot.files}
        self._digests = {snapshot.digest for snapshot in self.snapshots}

    def _select_versions(self, name: str, candidates: dict[str, int]) -> set[str]:
        """The file on disk is consulted only where the log cannot decide."""
        indices = set(candidates.values())
        if name.startswith(FILE_PREFIX) and indices and (len(indices) > 1 or self._is_log_damaged):
            digest = hash_file(decode_path(name.removeprefix(FILE_PREFIX), self._directory))
            if digest and (digest in candidates or self._is_log_damaged):
                return {digest}
        if len(indices) > 1:
            if ":" not in name and all(map(str.isdecimal, candidates)):  # a built-in's version only rises
                return {max(candidates, key=int)}
            self.ambiguous_names.append(name.removeprefix(FILE_PREFIX).rpartition("/")[2])
        return {version for version, index in candidates.items() if index == max(indices)}

    def is_superseded(self, cell: CellInfo) -> bool:
        return cell.data.digest not in self._digests or any(
            version not in self._versions.get(name, {version}) for name, version in cell.code_versions.items()
        )


def find_replaced_cells(cells: Iterable[tuple[CellInfo, int]]) -> list[tuple[CellInfo, CellInfo]]:
    """Return (older, newer) for each pair of `cells` that stand for the same request under two IDs.

    That happens when a default changes, or when a release changes how it derives an ID.
    `cells` holds each cell with the index of the last invocation that planned it.
    """
    by_request = defaultdict(list)
    for cell, index in cells:
        non_default_values = {name: cell.settings[name] for name in cell.non_default_names}
        for values in ([non_default_values, cell.protocol], [cell.settings]):
            by_request[json.dumps([cell.code_key, cell.data.digest, *values], sort_keys=True)].append(
                (cell, index)
            )
    pairs = []
    for group in by_request.values():
        newest_cell, newest_index = max(group, key=lambda entry: entry[1])
        pairs += [(cell, newest_cell) for cell, index in group if index < newest_index]
    return pairs
