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
from llvmlite import ir
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from nnexp.trainers import progress
from nnexp.trainers.kernels.linking import KernelCompiler, LinkOnlyCompiler

_IMPORT_ROOT = Path(__file__).parents[3]
_CHECKSUM_SIZE = sha256().digest_size

# Compiled code allocates nothing, so its arrays need no reference counts, which are atomic and slow.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_INTERNAL_OPTIONS = _OPTIONS | {
    "pipeline_class": LinkOnlyCompiler,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def jit_kernel(function: Callable[..., Any], dependencies: Iterable[str] = ()) -> Any:
    """Compile a function that Python calls, and cache it on disk.

    `dependencies` names the modules whose code it contains although its own module does not import them.
    """
    source_digest = compute_source_digest([function.__module__, *dependencies])
    dispatcher: Any = njit(function, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # no directory is writable: compile in every process
        dispatcher._cache = _VerifiedCache(function, source_digest)
    return dispatcher


def jit_part(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call, and that is inlined into them."""
    return njit(function, forceinline=True, **_INTERNAL_OPTIONS)


def jit_internal(function: Callable[..., Any]) -> Any:
    """Like `jit_part`, for a function that is too large to copy into each caller."""
    return njit(function, **_INTERNAL_OPTIONS)


@global_compiler_lock
@cache
def compile_function(
    signature: Any, emit_body: Callable[..., None], source: Any, is_cached: bool = True
) -> int:
    """Return the address of the LLVM function that `emit_body(source, builder, *arguments)` emits.

    With `is_cached` it is also stored on disk, under `repr(source)`, which must determine the code.
    """
    codegen, key = cpu_target.target_context.codegen(), repr(source)
    name = f"{emit_body.__name__}_{sha256(key.encode()).hexdigest()}"
    disk_cache = None
    if is_cached:
        with suppress(RuntimeError):
            disk_cache = _VerifiedCache(emit_body, compute_source_digest([emit_body.__module__]))
    if disk_cache and (entry := disk_cache.read_entry(key, codegen)):
        return int(codegen.unserialize_library(entry).get_pointer_to_function(name))
    library = codegen.create_library(name)
    library.enable_object_caching()
    module = library.create_ir_module(name)
    function = ir.Function(module, signature, name)
    emit_body(source, ir.IRBuilder(function.append_basic_block()), *function.args)
    library.add_ir_module(module)
    address = int(library.get_pointer_to_function(name))
    if disk_cache:
        disk_cache.write_entry(key, codegen, library.serialize_using_object_code())
    return address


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
        if (entry := self.read_entry(sig, target_context.codegen())) is None:
            progress.compilation_listener.get()()
            return None
        # The base method first imports Numba's implementations of all of NumPy, which takes a third of a
        # small run's time. Cached machine code needs only the runtime.
        rtsys.initialize(target_context)
        return self._impl.rebuild(target_context, entry)

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._impl.check_cachable(data):
            self.write_entry(sig, data.codegen, self._impl.reduce(data))

    def read_entry(self, signature: Any, codegen: Any) -> Any:
        path, key = self._locate_entry(signature, codegen)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        return pickle.loads(payload) if sha256(key + payload).digest() == checksum else None

    def write_entry(self, signature: Any, codegen: Any, entry: Any) -> None:
        path, key = self._locate_entry(signature, codegen)
        payload = dumps(entry)
        with suppress(OSError):  # a full disk costs only the next process's compilation
            path.write_bytes(sha256(key + payload).digest() + payload)

    def _locate_entry(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        """Return the file of `signature` and its key: all that determines the machine code."""
        versions = (numba.__version__, llvmlite.__version__, np.__version__, sys.version)
        key = repr((self._function_key, str(signature), codegen.magic_tuple(), versions)).encode()
        return Path(self.cache_path, f"{self._function_name}-{sha256(key).hexdigest()[:20]}.kernel"), key
