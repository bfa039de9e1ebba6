"""Results go to standard output or a file, and messages to standard error."""

import errno
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import click

from nnexp.errors import InputError
from nnexp.store.files import write_atomically

FILE_TYPE = click.Path(dir_okay=False, path_type=Path)
PATH_TYPE = click.Path(path_type=Path)


def open_closed_streams() -> None:
    """Give the null device to each standard stream that the caller closed, as in `nnexp status >&-`."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # in this order, each gets its usual descriptor
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8"))  # noqa: SIM115


def print_message(message: str) -> None:
    click.echo(message, err=True)


def write_output(chunks: Iterable[str | bytes], output: Path | None) -> None:
    """Write `chunks`, text as UTF-8. An existing file is replaced atomically and keeps its permissions."""
    encoded = (chunk if isinstance(chunk, bytes) else chunk.encode(errors="replace") for chunk in chunks)
    if stream := _find_standard_stream(output):
        stream.writelines(encoded)
        stream.flush()
        return
    assert output is not None
    try:
        if not output.exists():
            write_atomically(output.resolve(), encoded)
        elif not output.is_file() or output.parent.resolve() == Path("/dev/fd").resolve():
            content = b"".join(encoded)  # a device, a pipe or an open descriptor cannot be replaced
            with output.open("ab") as file:
                file.write(content)
        elif os.access(output, os.W_OK):
            write_atomically(output.resolve(), encoded, stat.S_IMODE(output.stat().st_mode))
        else:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}.") from None


def _find_standard_stream(output: Path | None) -> BinaryIO | None:
    """Return the standard stream that `output` names, such as /dev/stdout when it is redirected to a log."""
    if output is None or str(output) == "-":
        return sys.stdout.buffer
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            if os.path.samestat(output.stat(), os.fstat(stream.fileno())):
                return stream.buffer
    return None
