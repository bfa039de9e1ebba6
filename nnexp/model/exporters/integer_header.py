"""A model as one C99 header that predicts in integers, with no floating point, heap or library."""

from math import inf
from typing import Any

import numpy as np

from nnexp.activations import compute_logistic
from nnexp.data.encoding import NumericScaler
from nnexp.errors import InputError, Notify, format_count
from nnexp.model.exporters.c_interface import render_header
from nnexp.model.exporters.float_precision import MAX_FLOAT
from nnexp.model.model import Model
from nnexp.network import Array
from nnexp.quantization import footprint, quantizer
from nnexp.quantization.fixed_point import INT16_MAX, INT16_MIN, saturate
from nnexp.quantization.graph import UnitGraph, build_unit_graph
from nnexp.quantization.inputs import OCTAVE_BITS, TYPICAL_ROW_COUNT
from nnexp.quantization.quantizer import IntegerNetwork

PROBABILITY_SCALE = 2**14


def encode_integer_header(model: Model, name: str, notify: Notify) -> bytes:
    """Return the header. `name` gives the prefix of its identifiers; `notify` receives its summary."""
    integer = quantize_model(model)
    graph, summary = integer.graph, describe_integer_network(integer)
    parameters: list[int] = []
    for unit in integer.units:
        is_packed = integer.precision.is_packed
        weights = unit.weights * 2**graph.source_bits + unit.sources if is_packed else unit.weights
        parameters += [len(weights) * 16 + unit.shift, int(unit.bias), *weights.tolist()]
    header = render_header(
        "integer_header.h.jinja",
        model,
        name,
        summary=summary,
        graph=graph,
        precision=integer.precision,
        formats=graph.formats,
        parameters=parameters,
        sources=[source for unit in integer.units for source in unit.sources[::-1].tolist()],
        activation_table=integer.activation_table.tolist(),
        asinh_table=integer.asinh_table.tolist(),
        asinh_columns=[
            value
            for index, each in enumerate(graph.formats)
            if each.asinh_shift is not None
            for value in (index, each.fill, each.asinh_shift)
        ],
        octave_bits=OCTAVE_BITS,
        indicators=[value for indicator in graph.indicators for value in indicator],
        has_byte_indicators=graph.has_byte_indicators,
        indicator_scale=quantizer.INDICATOR_SCALE,
        score_scale=integer.score_scale,
        **(_build_class_constants if model.classes else _build_regression_constants)(model, integer),
    )
    notify(summary)
    return header


def quantize_model(model: Model) -> IntegerNetwork:
    """Return `model` at the narrowest precision that agrees with it, within any `flash_budget`."""
    _validate_model(model)
    graph = build_unit_graph(model.network, model.weights, model.inputs, model.classes is None)
    _validate_graph(graph)
    budget = model.origin.get("settings", {}).get("flash_budget") or inf
    precisions = quantizer.list_precisions(graph)
    # A budget that an edited model no longer meets limits it to the narrowest precision.
    affordable = [each for each in precisions if footprint.estimate_flash_bytes(graph, each) <= budget]
    integer = quantizer.quantize_graph(graph, affordable or precisions[:1], model.threshold)
    if not integer.error <= quantizer.MAX_ERROR:
        causes = (
            "Raise flash_budget, so that wider weights fit"
            if affordable != precisions
            else "A column with extreme outliers or a large constant offset, an unbounded activation or very "
            "large weights can cause this. Clip or shift such columns and train again"
        )
        raise InputError(
            f"cannot export in integers: with {_describe_agreement(integer)}, and the limit is a "
            f"difference of {quantizer.MAX_ERROR:.0%}. {causes}, or export without --integer."
        )
    return integer


def _validate_model(model: Model) -> None:
    if model.classes and len(model.classes) < 2:
        raise InputError("cannot export in integers: the training rows have only one class.")
    for encoder in (*model.inputs, *model.targets):
        if not isinstance(encoder, NumericScaler):
            continue
        if encoder.training_range is None:
            raise InputError(
                f"cannot export in integers: the model does not store the range of column '{encoder.name}'. "
                "Repeat `nnexp run` first."
            )
        if not max(*map(abs, encoder.training_range), 1e6 / encoder.scale) <= MAX_FLOAT:
            raise InputError(
                f"cannot export in integers: the values of column '{encoder.name}' are outside the range of "
                "`float`. Change its unit and train again."
            )


def _validate_graph(graph: UnitGraph) -> None:
    if not quantizer.list_precisions(graph):
        raise InputError(
            f"cannot export in integers: the limits are {quantizer.MAX_FAN_IN:,} weights into one unit and "
            f"{quantizer.MAX_UNIT_COUNT:,} units. Prune the network, or export without --integer."
        )


def describe_integer_network(integer: IntegerNetwork) -> str:
    graph = integer.graph
    lookup_count = graph.hidden_count + sum(each.asinh_shift is not None for each in graph.formats)
    products = format_count(graph.connection_count, "multiply-add")
    return (
        f"With {_describe_agreement(integer)}. On a Cortex-M0 at -Os it takes at most "
        f"{footprint.estimate_flash_bytes(graph, integer.precision):,} bytes of flash and "
        f"{footprint.estimate_ram_bytes(graph):,} of RAM, all on the stack. The network needs "
        f"{products} and {format_count(lookup_count, 'table lookup')}."
    )


def _describe_agreement(integer: IntegerNetwork) -> str:
    rows = f"{TYPICAL_ROW_COUNT:,} random rows within the training ranges"
    return f"{integer.weight_bits}-bit weights, it " + (
        f"differs from the float model by {integer.error:.2%} of the target's sd (RMS over {rows})"
        if integer.graph.is_regression
        else f"predicts the float model's class for {1 - integer.error:.1%} of {rows}"
    )


def _build_class_constants(model: Model, integer: IntegerNetwork) -> dict[str, Any]:
    is_linear = model.network.output == "linear"
    position_scale = 2**15 if is_linear else 2**12  # the table spans scores of ±1, or logits of ±8

    def compute_probability(positions: Array) -> Array:
        scores = (positions + INT16_MIN) / position_scale
        return PROBABILITY_SCALE * (scores.clip(0, 1) if is_linear else compute_logistic(scores))

    table = integer.precision.build_table(compute_probability)
    threshold = quantizer.get_score_threshold(integer.graph, model.threshold) * integer.score_scale
    # Scores that are normalised stay positive, so that their sum does.
    min_entry = 1 if integer.graph.output_count > 1 else 0
    return {
        "probability_scale": PROBABILITY_SCALE,
        "output_table": table.clip(min_entry, PROBABILITY_SCALE).tolist(),
        "score_multiplier": position_scale // integer.score_scale,
        "min_score": int(np.clip(np.floor(threshold) + 1, INT16_MIN, INT16_MAX + 1)),
    }


def _build_regression_constants(model: Model, integer: IntegerNetwork) -> dict[str, Any]:
    scalers = [target for target in model.targets if isinstance(target, NumericScaler)]
    scales, offsets = np.array([(each.scale / integer.score_scale, each.offset) for each in scalers]).T
    bounds = model.lower_bounds
    return {
        "output_scales": scales.tolist(),
        "output_offsets": offsets.tolist(),
        "lower_bounds": []
        if bounds is None
        else saturate(np.floor((bounds - offsets) / scales) + 1).tolist(),
    }
