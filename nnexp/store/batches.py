"""A batch is the runs of one cell and fold for a range of seeds: one NPZ file with a JSON header."""

import io
import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from nnexp.errors import InputError
from nnexp.network import Array
from nnexp.store.files import FORMAT, check_format, list_names
from nnexp.store.records import BatchHeader

_BATCH_NAME = re.compile(r"f[0-9]+-s[0-9]+-[0-9]+\.npz")
_CELL_ID = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True, eq=False)
class Batch:
    path: Path
    header: BatchHeader
    runs: Array  # a record for each seed

    @property
    def fold(self) -> int:
        return self.header.fold

    @property
    def seeds(self) -> range:
        return self.header.seeds

    def load_arrays(self, *prefixes: str) -> dict[str, Array]:
        """Read the arrays whose names start with one of `prefixes`."""
        with np.load(self.path) as archive:
            return {name: archive[name] for name in archive.files if name.startswith(prefixes)}


def list_cell_ids(experiment_directory: Path) -> list[str]:
    return list(filter(_CELL_ID.fullmatch, list_names(experiment_directory / "runs")))


def has_stored_files(experiment_directory: Path, cell_id: str) -> bool:
    """Whether the cell has a batch, even a damaged one."""
    return any(map(_BATCH_NAME.fullmatch, list_names(get_cell_directory(experiment_directory, cell_id))))


def get_cell_directory(experiment_directory: Path, cell_id: str) -> Path:
    return experiment_directory / "runs" / cell_id


def get_batch_path(experiment_directory: Path, header: BatchHeader) -> Path:
    name = f"f{header.fold}-s{header.seeds.start}-{header.seeds.stop - 1}.npz"
    return get_cell_directory(experiment_directory, header.cell.id) / name


def encode_batch(header: BatchHeader, arrays: dict[str, Array]) -> bytes:
    header_bytes = json.dumps({"format": FORMAT, **header.to_json()}).encode()
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, header=np.frombuffer(header_bytes, np.uint8), **arrays)
    return content.getvalue()


def read_cell(experiment_directory: Path, cell_id: str) -> tuple[list[Batch], list[Path]]:
    """Return a cell's valid batches in the order of their names, and its damaged files."""
    directory, batches, damaged_paths = get_cell_directory(experiment_directory, cell_id), [], []
    for name in filter(_BATCH_NAME.fullmatch, list_names(directory)):
        with suppress(FileNotFoundError):  # another process has just renamed or deleted it
            if batch := _read_batch(experiment_directory, directory / name):
                batches.append(batch)
            else:
                damaged_paths.append(directory / name)
    return batches, damaged_paths


def _read_batch(experiment_directory: Path, path: Path) -> Batch | None:
    """Return None if the file is damaged."""
    content = io.BytesIO(path.read_bytes())
    try:
        with np.lib.npyio.NpzFile(content) as archive:
            record = json.loads(archive["header"].tobytes())
            check_format(path, record["format"])
            header = BatchHeader.from_json(record)
            batch = Batch(path, header, archive["runs"])
            if (
                archive.zip is not None
                and archive.zip.testzip() is None
                and set(header.array_names) <= set(archive.files)
                and len(batch.runs) == len(header.seeds)
                and get_batch_path(experiment_directory, header) == path
            ):
                return batch
    except InputError:
        raise
    except BadZipFile, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError, zlib.error:
        pass
    return None
