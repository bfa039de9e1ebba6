"""Paths as results and models store them. People publish those, so no stored path is absolute."""

import os
import re
from hashlib import sha256
from pathlib import Path


def encode_path(path: Path, directory: Path, *, allow_root: bool = False) -> str:
    """Return `path` relative to `directory`, or to `~` if only `path` is in the home directory.

    Links below the common ancestor are kept, so a link and its target are two paths. A path on another drive
    becomes `<hash>/name`, as does one that shares only the root with `directory`, unless `allow_root`.
    """
    path, directory, home = path.absolute(), directory.resolve(), os.path.realpath(os.path.expanduser("~"))  # noqa: PTH111 (never raises)
    for parent in path.parents:
        ancestor, remainder = Path(os.path.realpath(parent)), path.relative_to(parent)
        if directory.is_relative_to(ancestor) and (ancestor.name or allow_root):
            return (ancestor.relative_to(directory, walk_up=True) / remainder).as_posix()
        if ancestor == Path(home) and ancestor.name:
            return f"~/{remainder.as_posix()}"
        if parent.name == "..":
            return encode_path(ancestor / remainder, directory, allow_root=allow_root)
    return f"<{sha256(os.fsencode(path.parent)).hexdigest()[:8]}>/{path.name}"


def decode_path(text: str, directory: Path) -> Path:
    """Return the path that `encode_path` turned into `text`. For `<hash>/name`, it does not exist."""
    return Path(os.path.normpath(directory.resolve() / os.path.expanduser(text)))  # noqa: PTH111


def remove_absolute_paths(text: str, directory: Path) -> str:
    """Return the command line or config `text` with each absolute path encoded for `directory`."""
    prefixes = (re.escape(str(path)) for path in (directory.resolve(), os.path.expanduser("~")))  # noqa: PTH111
    pattern = rf"""(?<![^\s"'=,(\[{{])(?:{"|".join(prefixes)}|[A-Za-z]:)?[/\\]+[\w.][^\s"',)\]}}]*"""
    return re.sub(
        pattern,
        lambda match: encode_path(Path(match[0]), directory) if Path(match[0]).is_absolute() else match[0],
        text,
    )
