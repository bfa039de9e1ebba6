"""Files that are named by the hash of their content, so that repeated invocations store each only once.

They are cell lists, config texts and plugin sources. The name is also the checksum.
"""

import gzip
import json
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from nnexp.store.files import DIGEST_LENGTH, hash_bytes, hash_file, list_names, write_atomically
from nnexp.store.records import CellInfo

OBJECT_DIRECTORY = "objects"

_OBJECT_NAME = re.compile(rf"[0-9a-f]{{{DIGEST_LENGTH}}}\.(cells\.gz|yaml|py)")


def write_object(experiment_directory: Path, content: bytes, suffix: str) -> str:
    """Store `content` unless an intact copy exists, and return its name."""
    digest = hash_bytes(content)
    path = experiment_directory / OBJECT_DIRECTORY / f"{digest}{suffix}"
    if hash_file(path) != digest:
        write_atomically(path, [content])
    return path.name


def read_object(experiment_directory: Path, name: str) -> bytes | None:
    """Return the content of the object `name`, or None if it is missing or damaged."""
    if not _OBJECT_NAME.fullmatch(name):
        return None
    try:
        content = (experiment_directory / OBJECT_DIRECTORY / name).read_bytes()
    except FileNotFoundError:
        return None
    return content if name.startswith(hash_bytes(content)) else None


def find_damaged_objects(experiment_directory: Path) -> list[Path]:
    directory = experiment_directory / OBJECT_DIRECTORY
    names = filter(_OBJECT_NAME.fullmatch, list_names(directory))
    return [directory / name for name in names if hash_file(directory / name) != name[:DIGEST_LENGTH]]


def encode_cell_list(cells: Iterable[CellInfo]) -> bytes:
    """Return a compressed line `ID<tab>JSON` for each of `cells`."""
    text = "".join(f"{cell.id}\t{json.dumps(cell.to_json())}\n" for cell in cells)
    return gzip.compress(text.encode(), mtime=0)


def write_cell_list(experiment_directory: Path, cells: Iterable[CellInfo]) -> str:
    return write_object(experiment_directory, encode_cell_list(cells), ".cells.gz")


def iterate_cell_list(content: bytes, skipped_ids: Container[str] = ()) -> Iterator[CellInfo]:
    """Yield the cells of a cell list in order. Those in `skipped_ids` are not parsed."""
    for line in gzip.decompress(content).decode().splitlines():
        cell_id, _, record = line.partition("\t")
        if cell_id not in skipped_ids:
            yield CellInfo.from_json(json.loads(record))
