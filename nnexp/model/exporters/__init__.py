"""Encodes a model in the format that a file's suffix names. Each format other than JSON has a module here."""

from pathlib import Path

from nnexp.activations import ACTIVATIONS
from nnexp.errors import InputError, Notify, format_list
from nnexp.model.json_format import encode_json
from nnexp.model.model import Model

SUFFIXES = (".json", ".onnx", ".h")


def validate_suffix(path: Path, is_integer: bool = False) -> None:
    if is_integer and path.suffix.lower() != ".h":
        raise InputError(f"cannot export to {path}: an integer model is a C header, whose name ends in .h.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot export to {path}: the name must end in .json, .onnx or .h.")


def validate_activation(name: str) -> None:
    if name not in ACTIVATIONS:
        raise InputError(
            f"cannot export a network with the activation '{name}', which a plugin defines: a model file "
            f"holds no code. Train with one of {format_list(ACTIVATIONS)}."
        )


def encode_model(model: Model, path: Path, notify: Notify, is_integer: bool = False) -> bytes:
    """Return the content of the file `path` for `model`. `notify` receives warnings and size estimates."""
    validate_suffix(path, is_integer)
    validate_activation(model.network.activation)
    match path.suffix.lower():
        case ".onnx":
            from nnexp.model.exporters.onnx_graph import encode_onnx

            return encode_onnx(model)
        case ".h" if is_integer:
            from nnexp.model.exporters.integer_header import encode_integer_header

            return encode_integer_header(model, path.stem, notify)
        case ".h":
            from nnexp.model.exporters.c_header import encode_c_header

            return encode_c_header(model, path.stem, notify)
    return encode_json(model)
