"""The disk cache of compiled kernels."""

import importlib.util
import sys

import numba
import pytest
from numba.core.codegen import CPUCodegen

from nnexp.trainers import progress
from nnexp.trainers.kernels import jit


@pytest.fixture
def compile_kernel(tmp_path, monkeypatch):
    """Return a function that defines the same kernel anew, as another process would."""
    monkeypatch.delenv("NUMBA_CACHE_LOCATOR_CLASSES", raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "tripling.py"
    path.write_text("def triple_value(value):\n    return 3 * value\n")

    def compile_kernel():
        spec = importlib.util.spec_from_file_location("tripling", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "tripling", module)
        spec.loader.exec_module(module)
        kernel = jit.jit_kernel(module.triple_value)
        assert kernel(14) == 42
        assert kernel.stats.cache_path.startswith(str(tmp_path))
        return kernel

    return compile_kernel


def flip_middle_bit(content):
    index = len(content) // 2
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


def list_entries(directory):
    return sorted(path for path in (directory / "cache").rglob("*") if path.suffix in (".kernel", ".nbc"))


@pytest.mark.parametrize("corrupt", [lambda content: b"", lambda content: content[:100], flip_middle_bit])
def test_a_corrupt_cache_is_rebuilt(compile_kernel, tmp_path, corrupt):
    compile_kernel()
    (path,) = list_entries(tmp_path)
    path.write_bytes(corrupt(path.read_bytes()))
    assert not compile_kernel().stats.cache_hits
    assert compile_kernel().stats.cache_hits


def test_the_entry_of_another_signature_is_never_loaded(compile_kernel, tmp_path):
    assert compile_kernel()(0.5) == 1.5
    first, second = list_entries(tmp_path)
    first_content, second_content = first.read_bytes(), second.read_bytes()
    first.write_bytes(second_content)
    second.write_bytes(first_content)
    kernel = compile_kernel()
    assert kernel(0.5) == 1.5
    assert not kernel.stats.cache_hits


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [(numba, "__version__", "0.0.0"), (CPUCodegen, "magic_tuple", lambda self: ("triple", "other CPU", ""))],
)
def test_an_entry_of_another_cpu_or_version_is_never_loaded(
    compile_kernel, tmp_path, monkeypatch, owner, name, value
):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        compile_kernel()
    (foreign,) = list_entries(tmp_path)
    compile_kernel()
    (own,) = set(list_entries(tmp_path)) - {foreign}
    own.write_bytes(foreign.read_bytes())
    assert not compile_kernel().stats.cache_hits


def test_the_digest_covers_transitive_imports_only(tmp_path, monkeypatch):
    sources = {"a": "from nnexp import b", "b": "from nnexp.c import x", "c": "x = 1", "d": "x = 1"}

    def compute_digest(edited_name):
        directory = tmp_path / f"edited_{edited_name}" / "nnexp"
        directory.mkdir(parents=True)
        for name, source in sources.items():
            (directory / f"{name}.py").write_text(f"{source}\ny = 2" if name == edited_name else source)
        monkeypatch.setattr(jit, "_IMPORT_ROOT", directory.parent)
        return jit.compute_source_digest(["nnexp.a"])

    original = compute_digest(None)
    assert [compute_digest(name) != original for name in sources] == [True, True, True, False]


def test_only_a_compilation_is_announced(compile_kernel):
    announcements = []
    with progress.compilation_listener.set(lambda: announcements.append(1)):
        compile_kernel()
        compile_kernel()
    assert announcements == [1]
