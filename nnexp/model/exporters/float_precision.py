"""Estimates how much a model's predictions change in single precision."""

from dataclasses import replace

import numpy as np

from nnexp.data.encoding import ColumnEncoder, NumericScaler
from nnexp.data.input_transform import AsinhTransform
from nnexp.errors import InputError
from nnexp.model.model import Model
from nnexp.network import Array

PROBE_ROW_COUNT = 1024
MAX_ERROR = 1e-3  # in probability, or in standard deviations of the target
ACTIVATION_ERROR = 2e-7  # absolute, of the C header's tanh and logistic, however small their value
MAX_MAGNITUDE = 1e37  # the difference of two such values is a finite `float`


def check_float_precision(model: Model) -> float:
    """Return the largest error that rounding to `float` causes on random rows within the training ranges.

    Inputs, constants, weights and outputs are rounded, and hidden units are perturbed by `ACTIVATION_ERROR`.
    Raise `InputError` if the error exceeds `MAX_ERROR`.
    """
    generator = np.random.default_rng(0)
    raw = np.array([_draw_values(encoder, generator) for encoder in model.inputs], float)
    raw = raw.reshape(len(model.inputs), PROBE_ROW_COUNT)
    with np.errstate(all="ignore"):
        rounded = replace(
            model, weights=_perturb_weights(model), inputs=list(map(_round_encoder, model.inputs))
        )
        expected, actual = model.compute_outputs(raw), rounded.compute_outputs(_round(raw))
        errors = {"the weights": np.abs(actual - expected).max()}
        input_errors = [
            np.abs(rounded_encoder.encode(_round(values)) - encoder.encode(values)).max()
            for encoder, rounded_encoder, values in zip(model.inputs, rounded.inputs, raw, strict=True)
        ]
        worst_error = np.max(input_errors, initial=0.0)
        if not worst_error <= MAX_ERROR / 100:
            name = model.inputs[np.argmax(input_errors)].name
            # A saturated unit can hide a value that is out of range.
            error = errors.pop("the weights")
            errors[f"column '{name}'"] = error if np.isfinite(worst_error) else np.inf
        for target, outputs, expected_outputs in zip(model.targets, actual, expected, strict=False):
            if isinstance(target, NumericScaler):
                values = _round(outputs * _round(target.scale) + _round(target.offset))
                error = np.abs((values - target.offset) / target.scale - expected_outputs).max()
                errors[f"target '{target.name}'"] = error
    for cause, error in errors.items():
        if not error <= MAX_ERROR:
            effect = f"would change predictions by {error:.1g}" if np.isfinite(error) else "is impossible"
            raise InputError(
                f"cannot export to C: rounding {cause} to `float` {effect} (the limit is {MAX_ERROR:g}). "
                "Subtract a constant from large values or change their unit and train again, or export to "
                ".json or .onnx, which use double precision."
            )
    return float(max(errors.values()))


def _round(values: Array | float) -> Array:
    """Return `values` rounded to float32, and NaN for those that are out of its range."""
    return np.where(np.abs(values) <= MAX_MAGNITUDE, np.asarray(values, np.float32), np.nan).astype(float)


def _perturb_weights(model: Model) -> Array:
    """Return the rounded weights, with the propagated error of the hidden activations added to the biases."""
    weights = _round(model.weights)
    if model.network.activation != "relu":
        for layer in model.network.layers(weights)[1:]:
            signs = np.resize([1, -1], len(layer))  # softmax would cancel equal changes
            layer[:, -1] += signs * ACTIVATION_ERROR * np.linalg.norm(layer[:, :-1], axis=1)
    return weights


def _round_encoder(encoder: ColumnEncoder) -> ColumnEncoder:
    if not isinstance(encoder, NumericScaler):
        return encoder
    fill, offset, scale = _round(np.array([encoder.fill, encoder.offset, encoder.scale]))
    if transform := encoder.transform:
        transform = AsinhTransform(*_round(np.array([transform.center, transform.width])))
    return replace(encoder, fill=fill, offset=offset, scale=scale, transform=transform)


def _draw_values(encoder: ColumnEncoder, generator: np.random.Generator) -> Array:
    if not isinstance(encoder, NumericScaler):
        return generator.integers(len(encoder.levels), size=PROBE_ROW_COUNT)
    # Format 1 stores no range.
    bounds = np.array(encoder.training_range or encoder.fill + encoder.scale * np.array([-2, 2]))
    transform = encoder.transform
    low, high = transform.apply(bounds) if transform else bounds
    values = generator.uniform(low, high, PROBE_ROW_COUNT)
    values = transform.invert(values) if transform else values
    values[:2] = bounds
    return values
