"""What all stored files share: a format version, atomic writes and content hashes."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from nnexp.errors import InputError

FORMAT = 2
DIGEST_LENGTH = 20  # hexadecimal digits


class CorruptFileError(Exception):
    """A file that has a stored file's name but cannot be read as one."""


def write_atomically(path: Path, chunks: Iterable[bytes], mode: int | None = None) -> None:
    """Write `chunks` to a temporary file with the permissions `mode`, and rename it to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if mode is not None:
                temporary_path.chmod(mode)
            file.writelines(chunks)
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def check_format(path: Path, format_version: int) -> None:
    if format_version > FORMAT:
        raise InputError(
            f"{path} has format {format_version}, and this nnexp reads up to format {FORMAT}. Upgrade nnexp."
        )


def list_names(directory: Path) -> list[str]:
    """Return the sorted entries of `directory`, or none if it does not exist."""
    try:
        return sorted(os.listdir(directory))  # noqa: PTH208 (a Path for each of many files is slow)
    except FileNotFoundError, NotADirectoryError:
        return []


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def hash_file(path: Path) -> str | None:
    """Return `hash_bytes` of the content of `path`, or None unless it is a readable regular file."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    except OSError:
        return None
