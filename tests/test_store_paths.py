"""How paths are encoded for results and models."""

import sys
from pathlib import Path, PureWindowsPath

import pytest

from nnexp.paths import decode_path, encode_path, remove_absolute_paths

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the examples are POSIX paths")


@pytest.fixture(autouse=True)
def set_home(monkeypatch):
    monkeypatch.setenv("HOME", "/users/a b")


@pytest.mark.parametrize(
    "path, directory, expected",
    [
        ("/users/a b/p/d.csv", "/users/a b/p/results/e", "../../d.csv"),
        ("/users/a b/p/x/y/../d.csv", "/users/a b/p/results/e", "../../x/d.csv"),
        ("/users/a b/p/d.csv", "/scratch/e", "~/p/d.csv"),
        ("/tables/d.csv", "/scratch/e", "../../tables/d.csv"),
    ],
)
def test_a_data_path_is_relative_and_can_be_decoded(path, directory, expected):
    assert encode_path(Path(path), Path(directory), allow_root=True) == expected
    assert decode_path(expected, Path(directory)) == Path(path).resolve()


def test_a_path_on_another_drive_keeps_only_its_name(monkeypatch):
    class WindowsPath(PureWindowsPath):
        absolute = resolve = lambda self: self

    monkeypatch.setattr("nnexp.paths.Path", WindowsPath)
    monkeypatch.setattr("nnexp.paths.os.path.realpath", str)
    paths = ["C:/p/d.csv", "D:/jan/d.csv", "D:/feb/d.csv"]
    near, january, february = (
        encode_path(WindowsPath(p), WindowsPath("C:/p/e"), allow_root=True) for p in paths
    )
    assert near == "../d.csv" and january != february and january.endswith(">/d.csv") and "jan" not in january


def test_only_absolute_paths_in_a_text_change():
    unchanged = "lr: 1/2 # a / b, --shard 1/4 --scheduler tcp://127.0.0.1:8786/x a/b.csv ../c ~/d"
    text = f"{unchanged} {{path: '/users/a b/d.csv', test: /p/q/t.csv}} --out=/secret/results"
    start, _, end = remove_absolute_paths(text, Path("/p/r")).partition("<")
    assert start == f"{unchanged} {{path: '~/d.csv', test: ../q/t.csv}} --out=" and end[8:] == ">/results"
