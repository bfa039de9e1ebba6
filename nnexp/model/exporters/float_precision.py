"""Estimates how much a model's predictions change in single precision."""

import numpy as np

from nnexp.data.encoding import NumericScaler
from nnexp.errors import InputError
from nnexp.model.model import Model
from nnexp.model.rounding import draw_probe_rows, round_model
from nnexp.network import Array

MAX_ERROR = 1e-3  # in probability, or in standard deviations of the target
ACTIVATION_ERROR = 2e-7  # absolute, of the C header's tanh and logistic, however small their value
MAX_FLOAT = float(np.finfo(np.float32).max)
MAX_MAGNITUDE = 1e31  # subtracting such a constant from any finite `float` does not overflow
MAX_ASINH = 200  # of the ratio of two finite `float` values
MAX_UNIT_DIVISOR = 2.0**96  # a value of 1e-9 is still a normal `float` after this division


def check_float_precision(model: Model) -> float:
    """Return the largest error that rounding to `float` causes on random rows within the training ranges.

    Inputs, constants, weights and outputs are rounded, and hidden units are perturbed by `ACTIVATION_ERROR`.
    Raise `InputError` if the error exceeds `MAX_ERROR`.
    """
    raw = draw_probe_rows(model)
    with np.errstate(all="ignore"):
        rounded = round_model(model, _round)
        _perturb_biases(rounded)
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


def compute_unit_divisor(model: Model) -> float:
    """Return the power of two by which the C header divides all units, so that no finite input overflows.

    The division is exact, whereas clipping large inputs would change the direction of the input vector.
    """
    network, scales = model.network, [each.scale for each in model.targets if isinstance(each, NumericScaler)]
    input_bounds = np.ones(network.sizes[0])  # of the magnitude of each input unit
    for unit, scaler in model.list_scaled_units():
        input_bounds[unit] = (MAX_ASINH if scaler.transform else MAX_FLOAT) / scaler.scale
        scales.append(scaler.scale)
    bounds, largest_bound = input_bounds, input_bounds.max(initial=1.0)
    layers = network.layers(np.abs(model.weights))
    for layer in layers:
        bounds = layer[:, :-1] @ bounds + layer[:, -1]
        if layer is layers[-1] and network.shortcuts:
            bounds += np.abs(network.get_shortcut_weights(model.weights)) @ input_bounds
        largest_bound = max(largest_bound, bounds.max())
        if network.activation not in ("relu", "gelu", "silu"):
            bounds = np.ones(len(layer))
    # The factor 4 covers rounding, and the differences that softmax takes.
    divisor = float(2.0 ** np.ceil(np.log2(max(1.0, 4 * largest_bound / MAX_FLOAT))))
    if divisor > MAX_UNIT_DIVISOR or divisor * max(scales, default=0.0) > MAX_FLOAT:
        raise InputError(
            "cannot export to C: the scales of the columns and weights span more than the range of `float`. "
            "Change the columns' units and train again, or export to .json or .onnx."
        )
    return divisor


def _round(values: Array | float) -> Array:
    """Return `values` rounded to float32, and NaN for those that are out of its range."""
    return np.where(np.abs(values) <= MAX_MAGNITUDE, np.asarray(values, np.float32), np.nan).astype(float)


def _perturb_biases(model: Model) -> None:
    """Add the propagated error of the hidden activations to the biases of `model`, in place."""
    if model.network.activation != "relu":
        for layer in model.network.layers(model.weights)[1:]:
            signs = np.resize([1, -1], len(layer))  # softmax would cancel equal changes
            layer[:, -1] += signs * ACTIVATION_ERROR * np.linalg.norm(layer[:, :-1], axis=1)
