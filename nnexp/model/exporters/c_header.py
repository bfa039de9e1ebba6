"""A model as one C99 header: sparse weight tables, and a function that evaluates them in `float`."""

import numpy as np

from nnexp.activations import Gelu
from nnexp.data.encoding import OneHotEncoder
from nnexp.errors import Notify
from nnexp.model.exporters import c_syntax
from nnexp.model.exporters.c_interface import render_header
from nnexp.model.exporters.float_precision import check_float_precision, compute_unit_divisor
from nnexp.model.model import Model
from nnexp.network import Array

MAX_ERROR_WITHOUT_WARNING = 1e-4

# Of the unit's `net` input, as is its result: both are multiples of `one`, and `x` is net / one.
_ACTIVATION_EXPRESSIONS = {
    "logistic": "one * {prefix}_logistic(x)",
    "tanh": "one * copysignf(2.0f / (1.0f + {prefix}_exp_negative(2.0f * x)) - 1.0f, x)",
    "relu": "x < 0.0f ? 0.0f : net",
    "gelu": f"net * {{prefix}}_logistic(x * ({Gelu.LINEAR:.9g}f + {Gelu.CUBIC:.9g}f * x * x))",
    "silu": "net * {prefix}_logistic(x)",
    "softsign": "one * copysignf(1.0f - 1.0f / (1.0f + fabsf(x)), x)",
    "sine": "one * sinf(isinf(x) ? 0.0f : x)",
}


def encode_c_header(model: Model, name: str, notify: Notify) -> bytes:
    """Return the header. `name` gives the prefix of its identifiers; `notify` receives warnings."""
    rounding_error = check_float_precision(model)
    if rounding_error > MAX_ERROR_WITHOUT_WARNING:
        notify(f"Rounding to `float` changes this model's outputs by up to about {rounding_error:.0e}.")
    encoder, network, divisor = model.input_encoder, model.network, compute_unit_divisor(model)
    unit_order, unit_inputs = encoder.list_units_by_kind()
    weights, sources, fan_ins = _build_sparse_tables(model, unit_order)
    return render_header(
        "c_header.h.jinja",
        model,
        name,
        rounding_error=rounding_error,
        targets=model.targets,
        unit_inputs=unit_inputs.tolist(),
        scalers=encoder.scalers,
        transforms=[scaler.transform for scaler in encoder.scalers if scaler.transform],
        unit_levels=[
            i for each in model.inputs if isinstance(each, OneHotEncoder) for i in each.level_indices
        ],
        weights=weights.tolist() or [0.0],  # C has no empty arrays
        sources=sources.tolist() or [0],
        fan_ins=fan_ins.tolist(),
        unit_count=sum(network.sizes),
        output_start=sum(network.sizes[:-1]),
        activation=network.activation,
        output_activation=network.output,
        expression=_ACTIVATION_EXPRESSIONS[network.activation] if len(network.sizes) > 2 else "",
        divisor=divisor,
        input_divisors=[scaler.scale * divisor for scaler in encoder.scalers],
        lower_bounds=[None] * len(model.targets)
        if model.lower_bounds is None
        else [bound if np.isfinite(bound) else None for bound in model.lower_bounds],
        index_type=c_syntax.get_index_type,
        counter_type="unsigned" if max(len(weights), sum(network.sizes)) < 2**16 else "unsigned long",
    )


def _build_sparse_tables(model: Model, unit_order: Array) -> tuple[Array, Array, Array]:
    """Return the non-zero weights sorted by target unit, their source units, and each target's fan-in.

    The input units are renumbered: unit `unit_order[i]` becomes unit `i`.
    """
    sources, targets = model.network.connections
    unit_count = sum(model.network.sizes)
    new_indices = np.arange(unit_count + 1)
    new_indices[unit_order] = np.arange(len(unit_order))
    nonzero = np.flatnonzero(model.weights)
    nonzero = nonzero[np.argsort(targets[nonzero], kind="stable")]
    fan_ins = np.bincount(targets[nonzero], minlength=unit_count)[len(unit_order) :]
    return model.weights[nonzero], new_indices[sources[nonzero]], fan_ins
