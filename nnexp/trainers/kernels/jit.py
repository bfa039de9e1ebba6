"""Numba's decorators, with a disk cache that cannot go stale, repairs itself and is not required."""

import ast
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_IMPORT_ROOT = Path(__file__).parents[3]
_CHECKSUM_SIZE = sha256().digest_size


def jit_kernel(function: Callable[..., Any], dependencies: Iterable[str] = ()) -> Any:
    """Compile a function that Python calls, and cache it on disk.

    `dependencies` names the modules whose code it contains although its own module does not import them.
    """
    # Numba watches only the file of the cached function, not those of its callees. It names the cache files
    # after the function, so a digest of the callees' source in that name invalidates them.
    function.__qualname__ += f"_{compute_source_digest([function.__module__, *dependencies])}"
    dispatcher: Any = njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no directory is writable: compile in every process
        dispatcher._cache = _RepairingCache(function)
    return dispatcher


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return njit(
        function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


def jit_internal(function: Callable[..., Any]) -> Any:
    """Like `jit_inline`, for a function that is too large to copy into each caller."""
    return njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def compute_source_digest(module_names: Iterable[str]) -> str:
    """Hash `module_names` and the package's modules that they import at top level, transitively."""
    sources: dict[str, bytes] = {}
    pending = list(module_names)
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], imports = _read_module(_IMPORT_ROOT, name)
            pending += imports
    return sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:10]


@cache
def _read_module(root: Path, name: str) -> tuple[bytes, list[str]]:
    """Return the source of module `name` and the names that it imports. Both are empty outside nnexp."""
    path = root.joinpath(*name.split(".")).with_suffix(".py")
    if not name.startswith("nnexp.") or not path.is_file():
        return b"", []
    source, imports = path.read_bytes(), []
    header = re.split(rb"^(?:def |class |@)", source, maxsplit=1, flags=re.MULTILINE)[0]
    for statement in ast.parse(header).body:
        if isinstance(statement, ast.Import):
            imports += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            imports += [statement.module, *(f"{statement.module}.{alias.name}" for alias in statement.names)]
    return source, imports


class _ChecksummedCacheFile(IndexDataCacheFile):
    """Appends a checksum, which unpickling ignores: corrupt machine code would otherwise load and run."""

    def _dump(self, obj: Any) -> bytes:
        content: bytes = super()._dump(obj)
        return content + sha256(content).digest()

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        if sha256(content[:-_CHECKSUM_SIZE]).digest() != content[-_CHECKSUM_SIZE:]:
            return None
        return super()._load_data(name)


class _RepairingCache(FunctionCache):
    """Treats a corrupt entry as a cache miss, so that the function is compiled and stored again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _ChecksummedCacheFile(
            self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # The base method first imports Numba's implementations of all of NumPy, which takes a third of a
            # small run's time. Cached machine code needs only the runtime.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a corrupt index can raise any exception
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next process's compilation
            super().save_overload(sig, data)
