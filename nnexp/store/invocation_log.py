"""The files under plans/: the invocations of one experiment, oldest first."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from nnexp.store import old_formats
from nnexp.store.files import FORMAT, check_format, hash_bytes, list_names, write_atomically
from nnexp.store.invocations import Invocation

LOG_DIRECTORY = "plans"

_FILE_NAME = re.compile(r"([0-9]{20,}-[0-9a-f]{8})\.(json|copy)")


class InvocationLog:
    def __init__(self, experiment_directory: Path) -> None:
        self._directory = experiment_directory / LOG_DIRECTORY
        self.damaged_paths: list[Path] = []  # with no intact counterpart
        self.intact_copies: dict[Path, Path] = {}  # damaged path: its intact counterpart
        self.old_reader = old_formats.OldFormatReader(experiment_directory)
        matches = filter(None, map(_FILE_NAME.fullmatch, list_names(self._directory)))
        names = sorted({match[1] for match in matches})
        self._last_timestamp = max((int(name.partition("-")[0]) for name in names), default=0)
        self.invocations = self.old_reader.sort_invocations(filter(None, map(self._read_invocation, names)))

    def append_invocation(self, invocation: Invocation) -> Path:
        """Store `invocation` under a timestamp that follows all others, whatever the clock says."""
        self._last_timestamp = max(time.time_ns(), self._last_timestamp + 1)
        path = self._directory / f"{self._last_timestamp:020}-{os.urandom(4).hex()}.json"
        record = {"format": FORMAT, **invocation.to_json()}
        content = json.dumps(record | {"checksum": hash_bytes(json.dumps(record).encode())}).encode()
        # No rerun can recompute this record, and losing it would revive superseded results.
        for suffix in (".copy", ".json"):
            write_atomically(path.with_suffix(suffix), [content])
        self.invocations.append(invocation)
        return path

    def _read_invocation(self, name: str) -> Invocation | None:
        """Parse the first intact file of `name`, and note the damaged ones."""
        contents, format_versions = {}, {}
        for path in (self._directory / f"{name}.json", self._directory / f"{name}.copy"):
            with suppress(FileNotFoundError):
                contents[path] = path.read_bytes()
        for path, content in contents.items():
            with suppress(AttributeError, LookupError, TypeError, ValueError):
                record = json.loads(content)
                format_versions[path] = version = int(record["format"])
                checksum = record.pop("checksum", None)
                expected_checksum = None if version == 1 else hash_bytes(json.dumps(record).encode())
                if version <= FORMAT and checksum == expected_checksum:
                    is_old = version < FORMAT
                    invocation = (
                        self.old_reader.parse(name, record) if is_old else Invocation.from_json(record)
                    )
                    self.intact_copies |= {other: path for other in contents if contents[other] != content}
                    return invocation
        for path, format_version in format_versions.items():
            check_format(path, format_version)
        self.damaged_paths += contents
        return None
