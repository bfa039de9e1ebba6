"""The data and config files that a model names, relative to its own file. No `-o` may overwrite them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from nnexp.model.model import Model
from nnexp.paths import decode_path, encode_path


def record_source_files(model: Model, paths: Iterable[Path], model_path: Path) -> Model:
    """Return `model` with `paths` in its `origin`, if `model_path` is a JSON file."""
    if model_path.suffix.lower() != ".json":
        return model
    files = [encode_path(path, model_path.resolve().parent) for path in paths]
    return replace(model, origin=model.origin | {"files": files})


def list_protected_paths(model: Model, model_path: Path, output: Path) -> list[Path]:
    """Return the source files of `model`, and `output` if it has the name of one that cannot be located."""
    files = model.origin.get("files")
    if not isinstance(files, list):  # format 1 has only the name of the data set
        return [output] if output.stem == model.origin.get("dataset") else []
    paths = [decode_path(str(file), model_path.resolve().parent) for file in files]
    return [output if path.name == output.name and not path.exists() else path for path in paths]
