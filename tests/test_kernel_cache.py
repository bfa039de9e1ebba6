"""The disk cache of compiled kernels."""

import importlib.util
import sys

import numba
import pytest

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


@pytest.mark.parametrize(
    ("pattern", "corrupt"),
    [
        ("*.nbi", lambda content: b""),
        ("*.nbi", lambda content: content[:40]),
        ("*.nbc", lambda content: content[:100]),
        ("*.nbc", flip_middle_bit),
    ],
)
def test_a_corrupt_cache_is_rebuilt(compile_kernel, tmp_path, pattern, corrupt):
    compile_kernel()
    (path,) = (tmp_path / "cache").rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    assert not compile_kernel().stats.cache_hits
    assert compile_kernel().stats.cache_hits


def test_the_digest_covers_transitive_imports_only(tmp_path, monkeypatch):
    sources = {"a": "from nnexp import b", "b": "from nnexp.c import x", "c": "x = 1", "d": "x = 1"}

    def compute_digest(edited_name):
        directory = tmp_path / f"edited_{edited_name}" / "nnexp"
        directory.mkdir(parents=True)
        for name, source in sources.items():
            (directory / f"{name}.py").write_text(source + "\ny = 2" * (name == edited_name))
        monkeypatch.setattr(jit, "_IMPORT_ROOT", directory.parent)
        return jit.compute_source_digest(["nnexp.a"])

    original = compute_digest(None)
    assert [compute_digest(name) != original for name in sources] == [True, True, True, False]
