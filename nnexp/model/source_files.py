"""The data and config files that a model names, which `predict` must not overwrite.

Paths are stored relative to the model file, so that they reveal little and survive moving the project.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from nnexp.model.model import Model


def record_source_files(model: Model, paths: Iterable[Path], model_path: Path) -> Model:
    """Return `model` with `paths` in its `origin`, for the file `model_path`."""
    directory = model_path.resolve().parent
    files = [
        Path(os.path.relpath(path, directory) if path.drive == directory.drive else path).as_posix()
        for path in map(Path.resolve, paths)
    ]
    return replace(model, origin=model.origin | {"files": files})


def list_protected_paths(model: Model, model_path: Path, output: Path) -> list[Path]:
    """Return the source files of `model`, and `output` if it has the name of one that cannot be located."""
    files = model.origin.get("files")
    if not isinstance(files, list):  # format 1 has only the name of the data set
        return [output] if output.stem == model.origin.get("dataset") else []
    paths = [model_path.resolve().parent / str(file) for file in files]
    return [output if path.name == output.name and not path.exists() else path for path in paths]
