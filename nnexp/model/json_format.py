"""Writes and reads model.json."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from nnexp.data.encoding import build_encoder
from nnexp.data.schema import Schema
from nnexp.errors import InputError
from nnexp.model.intervals import Calibration
from nnexp.model.json_schema import COLUMN_TAGS, FORMAT, FieldError, ModelRecord
from nnexp.model.model import Model
from nnexp.network import Network
from nnexp.version import __version__

MAX_REPORTED_ERROR_COUNT = 5


def encode_json(model: Model) -> bytes:
    network, bounds = model.network, model.lower_bounds
    layers = network.layers(model.weights)
    activations = [network.activation] * (len(layers) - 1) + [network.output]
    content = {
        "format": FORMAT,
        "nnexp": __version__,
        "task": "classification" if model.classes else "regression",
        "origin": model.origin,
        "importances": model.importances,
        "inputs": [encoder.to_record() for encoder in model.inputs],
        "unused_inputs": model.unused_inputs,
        "positions": model.positions,
        "reading": model.schema.to_record(),
        "targets": [encoder.to_record() for encoder in model.targets],
        "layers": [
            {"activation": activation, "weights": layer[:, :-1].tolist(), "biases": layer[:, -1].tolist()}
            for activation, layer in zip(activations, layers, strict=True)
        ],
        "shortcuts": network.get_shortcut_weights(model.weights).tolist() if network.shortcuts else None,
        "threshold": model.threshold,
        "lower_bounds": None if bounds is None else [None if np.isinf(b) else b for b in bounds.tolist()],
        "calibrations": [vars(each) for each in model.calibrations or ()] or None,
    }
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    # Each list of numbers goes on one line.
    return (re.sub(r"\[\n[-+.e0-9,\s]+\]", lambda row: json.dumps(json.loads(row[0])), text) + "\n").encode()


def read_model(path: Path) -> Model:
    """Read a model of any format up to `FORMAT`. An `InputError` names each invalid field."""
    content = _read_json(path)
    if type(content["format"]) is int and content["format"] > FORMAT:
        raise InputError(
            f"{path} has format {content['format']}, and this nnexp reads up to format {FORMAT}. "
            "Upgrade nnexp."
        )
    try:
        record = ModelRecord.model_validate(content)
        errors = list(record.find_errors())
    except ValidationError as error:
        errors = [_describe_error(details["loc"], details["msg"]) for details in error.errors()]
    if errors:
        reported = errors[:MAX_REPORTED_ERROR_COUNT]
        raise InputError(*(f"{path}: invalid model file: {field} {problem}." for field, problem in reported))
    layers = [np.column_stack([np.array(layer.weights, float), layer.biases]) for layer in record.layers]
    sizes = (layers[0].shape[1] - 1, *map(len, layers))
    activation = record.layers[0].activation if len(layers) > 1 else "tanh"
    bounds = record.lower_bounds
    return Model(
        Network(sizes, activation, record.layers[-1].activation, record.shortcuts is not None),
        np.concatenate([*layers, np.array(record.shortcuts or [])], axis=None),
        inputs=[build_encoder(column.model_dump()) for column in record.inputs],
        unused_inputs=record.unused_inputs,
        targets=[build_encoder(column.model_dump()) for column in record.targets],
        positions=record.positions,
        schema=Schema.from_record(content.get("reading")),
        origin=content["origin"],
        importances=record.importances,
        threshold=record.threshold,
        lower_bounds=np.array([-np.inf if b is None else b for b in bounds]) if bounds else None,
        calibrations=[Calibration(**dict(each)) for each in record.calibrations or ()] or None,
    )


def _read_json(path: Path) -> dict[str, Any]:
    remedy = "Write a model with `nnexp export -o model.json`."
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: invalid model file: not JSON ({error}). {remedy}") from None
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{path}: invalid model file: the field format is missing. {remedy}")
    return content


def _describe_error(location: tuple[int | str, ...], message: str) -> FieldError:
    parts = (
        f"[{part}]" if isinstance(part, int) else f".{part}" for part in location if part not in COLUMN_TAGS
    )
    return "".join(parts).removeprefix("."), f"is invalid ({message})"
