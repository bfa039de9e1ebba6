"""Numba's decorators, with a disk cache that cannot go stale, repairs itself and is not required."""

import ast
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_IMPORT_ROOT = Path(__file__).parents[3]
_CHECKSUM_SIZE = sha256().digest_size


def jit_kernel(function: Callable[..., Any], dependencies: Iterable[str] = ()) -> Any:
    """Compile a function that Python calls, and cache it on disk.

    `dependencies` names the modules whose code it contains although its own module does not import them.
    """
    source_digest = compute_source_digest([function.__module__, *dependencies])
    dispatcher: Any = njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no directory is writable: compile in every process
        dispatcher._cache = _VerifiedCache(function, source_digest)
    return dispatcher


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return njit(
        function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


def jit_part(function: Callable[..., Any]) -> Any:
    """Like `jit_inline`, for a function that allocates nothing: its arrays need no reference counts."""
    dispatcher = jit_inline(function)
    dispatcher.targetoptions["_nrt"] = False
    return dispatcher


def jit_internal(function: Callable[..., Any]) -> Any:
    """Like `jit_inline`, for a function that is too large to copy into each caller."""
    return njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def enable_allocation(dispatcher: Any) -> Any:
    """Let a compiled function create arrays, at the cost of atomic reference counts on all its arrays."""
    dispatcher.targetoptions["_nrt"] = True
    return dispatcher


def compute_source_digest(module_names: Iterable[str]) -> str:
    """Hash `module_names` and the package's modules that they import at top level, transitively."""
    sources: dict[str, bytes] = {}
    pending = list(module_names)
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], imports = _read_module(_IMPORT_ROOT, name)
            pending += imports
    return sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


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


class _VerifiedCache(FunctionCache):
    """Stores each signature in its own file, with a checksum over the file's key and its machine code.

    Numba's own cache maps keys to numbered files through an index. Concurrent or failed writes leave an index
    that points at another signature's code. Here a missing, corrupt or foreign file is a cache miss.
    This class uses Numba's private interface, so `pyproject.toml` caps Numba's version.
    """

    def __init__(self, function: Callable[..., Any], source_digest: str) -> None:
        super().__init__(function)
        self._function_name = function.__name__
        self._function_key = (function.__module__, function.__qualname__, source_digest)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path, key = self._locate_entry(sig, target_context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        if sha256(key + payload).digest() != checksum:
            return None
        # The base method first imports Numba's implementations of all of NumPy, which takes a third of a
        # small run's time. Cached machine code needs only the runtime.
        rtsys.initialize(target_context)
        return self._impl.rebuild(target_context, pickle.loads(payload))

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        path, key = self._locate_entry(sig, data.codegen)
        payload = dumps(self._impl.reduce(data))
        with suppress(OSError):  # a full disk costs only the next process's compilation
            path.write_bytes(sha256(key + payload).digest() + payload)

    def _locate_entry(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        """Return the file of `signature` and its key: all that determines the machine code."""
        versions = (numba.__version__, llvmlite.__version__, np.__version__, sys.version)
        key = repr((self._function_key, str(signature), codegen.magic_tuple(), versions)).encode()
        return Path(self.cache_path, f"{self._function_name}-{sha256(key).hexdigest()[:20]}.kernel"), key
