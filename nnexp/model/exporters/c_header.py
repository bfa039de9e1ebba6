"""A model as one C99 header: sparse weight tables, and a function that evaluates them in `float`."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from itertools import count

import numpy as np
from jinja2 import Environment, StrictUndefined

from nnexp.activations import Gelu
from nnexp.data.encoding import ColumnEncoder, NumericScaler, OneHotEncoder
from nnexp.errors import Notify
from nnexp.model.description import describe_score, describe_size
from nnexp.model.exporters import c_syntax
from nnexp.model.exporters.float_precision import MAX_FLOAT, check_float_precision, compute_unit_divisor
from nnexp.model.json_format import encode_json
from nnexp.model.model import Model
from nnexp.network import Array
from nnexp.version import __version__

MAX_ERROR_WITHOUT_WARNING = 1e-4

# Of the unit's `net` input, as is its result: both are multiples of `one`, and `x` is net / one.
_ACTIVATION_EXPRESSIONS = {
    "logistic": "one * {prefix}_logistic(x)",
    "tanh": "one * copysignf(2.0f / (1.0f + {prefix}_exp_negative(2.0f * x)) - 1.0f, x)",
    "relu": "x < 0.0f ? 0.0f : net",
    "gelu": f"net * {{prefix}}_logistic(x * ({Gelu.LINEAR:.9g}f + {Gelu.CUBIC:.9g}f * x * x))",
    "silu": "net * {prefix}_logistic(x)",
    "softsign": "one * copysignf(1.0f - 1.0f / (1.0f + fabsf(x)), x)",
    "sine": "one * sinf(x)",
}


@dataclass(frozen=True)
class _Constant:
    identifier: str
    index: int
    text: str


class _ConstantNames:
    """Gives each text a distinct macro name."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._identifiers = {f"{prefix}_INPUT_COUNT", f"{prefix}_OUTPUT_COUNT"}

    def define_constants(self, group: str, texts: Sequence[str]) -> list[_Constant]:
        constants = []
        for index, text in enumerate(texts):
            identifier = base = f"{self._prefix}_{group}_{c_syntax.to_identifier_part(text) or index}"
            suffixes = count(index)
            while identifier in self._identifiers:
                identifier = f"{base}_{next(suffixes)}"
            self._identifiers.add(identifier)
            constants.append(_Constant(identifier, index, text))
        return constants


def encode_c_header(model: Model, name: str, notify: Notify) -> bytes:
    """Return the header. `name` gives the prefix of its identifiers; `notify` receives warnings."""
    rounding_error = check_float_precision(model)
    if rounding_error > MAX_ERROR_WITHOUT_WARNING:
        notify(f"Rounding to `float` changes this model's outputs by up to about {rounding_error:.0e}.")
    prefix = c_syntax.to_identifier_part(name)
    prefix = prefix if prefix[:1].isalpha() else f"MODEL_{prefix}".rstrip("_")
    names = _ConstantNames(prefix)
    inputs = names.define_constants("INPUT", [encoder.name for encoder in model.inputs])
    levels = {
        index: names.define_constants(
            inputs[index].identifier.replace(f"{prefix}_INPUT_", "LEVEL_", 1), encoder.levels
        )
        for index, encoder in enumerate(model.inputs)
        if isinstance(encoder, OneHotEncoder)
    }
    encoder, network, divisor = model.input_encoder, model.network, compute_unit_divisor(model)
    unit_order, unit_inputs = encoder.list_units_by_kind()
    weights, sources, fan_ins = _build_sparse_tables(model, unit_order)
    environment = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    environment.filters |= {
        "comment": c_syntax.format_comment_text,
        "literal": c_syntax.format_string_literal,
        "float_literal": c_syntax.format_float_literal,
    }
    template = environment.from_string(files(__package__).joinpath("c_header.h.jinja").read_text("utf-8"))
    return template.render(
        version=__version__,
        title=f"{model.origin.get('method')} on {model.origin.get('dataset')}",
        size=describe_size(model),
        score=describe_score(model),
        rounding_error=rounding_error,
        prefix=prefix.lower(),
        PREFIX=prefix,
        # In the include guard, so that two models with one prefix are a compile error and neither is skipped.
        digest=sha256(encode_json(model)).hexdigest()[:8].upper(),
        inputs=inputs,
        input_descriptions=[
            _describe_input(model, each, levels.get(i)) for i, each in enumerate(model.inputs)
        ],
        levels=[constant for constants in levels.values() for constant in constants],
        outputs=names.define_constants(
            "CLASS" if model.classes else "OUTPUT", model.classes or [each.name for each in model.targets]
        ),
        is_classification=bool(model.classes),
        targets=model.targets,
        markers=[
            (index, marker)
            for index, each in enumerate(model.inputs)
            for marker in model.list_numeric_markers(each)
            if abs(marker) <= MAX_FLOAT
        ],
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
        expression=_ACTIVATION_EXPRESSIONS[network.activation].format(prefix=prefix.lower())
        if len(network.sizes) > 2
        else "",
        divisor=divisor,
        input_divisors=[scaler.scale * divisor for scaler in encoder.scalers],
        threshold=model.threshold,
        lower_bounds=[None] * len(model.targets)
        if model.lower_bounds is None
        else [bound if np.isfinite(bound) else None for bound in model.lower_bounds],
        index_type=c_syntax.get_index_type,
        counter_type="unsigned" if max(len(weights), sum(network.sizes)) < 2**16 else "unsigned long",
    ).encode()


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


def _describe_input(model: Model, encoder: ColumnEncoder, levels: list[_Constant] | None) -> str:
    if not isinstance(encoder, NumericScaler):
        return f"{encoder.name}: a level constant" + (f", such as {levels[0].identifier}" if levels else "")
    schema = model.schema.columns.get(encoder.name)
    kind = "days since 1970-01-01" if schema and schema.type == "date" else "a number"
    bounds = encoder.training_range
    return f"{encoder.name}: {kind}" + (
        f", {bounds[0]:.10g} to {bounds[1]:.10g} in training" if bounds else ""
    )
