"""Decides which data sets, method versions and defaults are current. docs/formats.md states the rules."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property

from nnexp.store.call_log import CallLog
from nnexp.store.calls import Call, DataReading, FileVersion
from nnexp.store.files import hash_file
from nnexp.store.records import CellInfo


class CurrentState:
    """The file contents, data sets and method versions that the newest calls in `log` found."""

    def __init__(self, log: CallLog) -> None:
        self._log = log
        self.ambiguous_names: set[str] = set()  # files and methods on which unordered calls disagree
        self.files = self._find_current_files()
        self.method_versions = self._find_method_versions()
        self.readings = self._find_current_readings()

    @cached_property
    def _superseded_digests(self) -> set[str | None]:
        calls = self._log.calls
        known_digests = {reading.digest for call in calls for reading in call.readings}
        return known_digests - {reading.digest for reading in self.readings}

    def is_superseded(self, cell: CellInfo) -> bool:
        return (
            cell.data.digest in self._superseded_digests
            or self.method_versions.get(cell.method, cell.version) != cell.version
        )

    def _find_method_versions(self) -> dict[str, str]:
        versions: dict[str, dict[Call, str]] = defaultdict(dict)
        for call in self._log.calls:
            for method, version in call.method_versions.items():
                versions[method][call] = version
        current_versions = {}
        for method, by_call in versions.items():
            newest_versions = [by_call[call] for call in self._log.find_concurrent_calls(by_call)]
            current_versions[method] = newest_versions[0]
            if len(set(newest_versions)) > 1:
                if all(map(str.isdecimal, newest_versions)):  # the version of a built-in method only rises
                    current_versions[method] = max(newest_versions, key=int)
                else:
                    self.ambiguous_names.add(method)
        return current_versions

    def _find_newest_files(self) -> dict[FileVersion, int]:
        """Return each file version that no later call replaced, with the index of its call."""
        versions: dict[str, dict[Call, list[FileVersion]]] = defaultdict(dict)
        for call in self._log.calls:
            for path in call.moved_paths:
                versions[path][call] = []
            for reading in call.readings:
                for file in reading.files:
                    versions[file.path].setdefault(call, []).append(file)
        indices = {call: index for index, call in enumerate(self._log.calls)}
        return {
            file: indices[call]
            for by_call in versions.values()
            for call in reversed(self._log.find_concurrent_calls(by_call))
            for file in by_call[call]
        }

    def _find_current_files(self) -> list[FileVersion]:
        """The file on disk is consulted only where the log cannot decide."""
        call_indices = self._find_newest_files()
        aliases: dict[str | None, set[FileVersion]] = defaultdict(set)
        for file in call_indices:
            aliases[file.path].add(file)
            aliases[file.absolute_path or file.path].add(file)
        last_unreadable_index = max(
            (index for index, call in enumerate(self._log.calls) if call.is_unreadable), default=-1
        )

        @cache
        def read_digests(file: FileVersion) -> set[str | None]:
            return set(map(hash_file, set(file.get_locations(self._log.directory)))) - {None}

        def is_current(file: FileVersion) -> bool:
            index = call_indices[file]
            conflicts = [
                other
                for other in aliases[file.path] | aliases[file.absolute_path]
                if other.digest != file.digest and call_indices[other] != index
            ]
            if index < last_unreadable_index and read_digests(file):
                return file.digest in read_digests(file)
            if not conflicts:
                return True
            if confirmed := [other for other in (file, *conflicts) if other.digest in read_digests(other)]:
                return file in confirmed
            self.ambiguous_names.add(file.path.rpartition("/")[2])
            return all(call_indices[other] < index for other in conflicts)

        return list(filter(is_current, call_indices))

    def _find_current_readings(self) -> list[DataReading]:
        by_input: dict[str, list[DataReading]] = {}
        by_source: dict[str, tuple[Call, list[DataReading]]] = {}
        digests_with_files = set()
        for call in self._log.calls:
            call_inputs = defaultdict(list)
            for reading in call.readings:
                if reading.source_key not in by_source or by_source[reading.source_key][0] is not call:
                    by_source[reading.source_key] = call, []
                by_source[reading.source_key][1].append(reading)
                if reading.files:
                    call_inputs[reading.input_key].append(reading)
                    digests_with_files.add(reading.digest)
            by_input |= call_inputs
        contents = {(file.path, file.digest) for file in self.files}
        return [
            reading
            for readings in by_input.values()
            for reading in readings
            if all((file.path, file.digest) in contents for file in reading.files)
            and not _is_contradicted(reading, *by_source[reading.source_key])
        ] + [
            reading
            for call, readings in by_source.values()
            for reading in readings
            if not reading.files and (call.is_unreadable or reading.digest not in digests_with_files)
        ]


def _is_contradicted(reading: DataReading, last_call: Call, last_readings: list[DataReading]) -> bool:
    """Whether a later, unreadable call left batches of other data under the same source."""
    return last_call.is_unreadable and all(other.digest != reading.digest for other in last_readings)


def find_replaced_cells(cells: Iterable[tuple[CellInfo, int]]) -> list[tuple[CellInfo, CellInfo]]:
    """Return (older, newer) for each pair of `cells` that stand for the same request under two IDs.

    That happens when a default changes, or when a release changes the numbers of only some cells of a method.
    `cells` holds each cell with the index of the last call that planned it.
    """
    by_request = defaultdict(list)
    for cell, call_index in cells:
        chosen_values = {name: cell.settings[name] for name in cell.non_default_names}
        for values in ([chosen_values, cell.protocol], [cell.settings]):
            request = json.dumps([cell.method, cell.version, cell.data.digest, *values], sort_keys=True)
            by_request[request].append((cell, call_index))
    pairs = []
    for group in by_request.values():
        newest_cell, newest_index = max(group, key=lambda entry: entry[1])
        pairs += [(cell, newest_cell) for cell, call_index in group if call_index < newest_index]
    return pairs
