"""What all stored files share: a format version, atomic writes and content hashes."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nnexp.errors import InputError

FORMAT = 3
DIGEST_LENGTH = 20  # hexadecimal digits

# Batches, invocations and objects, intact or quarantined, and temporary files.
STORED_FILE_NAME = re.compile(
    r"(f[0-9]+-s[0-9]+-[0-9]+|[0-9]{20,}-[0-9a-f]{8}|[0-9a-f]{20}(\.cells)?)"
    r"\.(npz|json|copy|gz|yaml|py|table|damaged|copy-damaged)|\.[0-9a-f]{16}\.tmp"
)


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


def quarantine_file(path: Path) -> None:
    """Rename the damaged file at `path`, so that readers no longer report it."""
    with suppress(FileNotFoundError):
        path.replace(path.with_suffix(".copy-damaged" if path.suffix == ".copy" else ".damaged"))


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
