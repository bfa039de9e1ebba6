"""A model as an ONNX graph in float64, with one input for each raw column."""

import json
from itertools import count
from typing import Any

import numpy as np

from nnexp.activations import Gelu
from nnexp.data.encoding import NumericScaler, OneHotEncoder
from nnexp.errors import InputError
from nnexp.model.model import Model
from nnexp.network import Array
from nnexp.version import __version__

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise InputError('ONNX needs an extra: pip install ".[onnx]". Or export to model.json.') from None

# Standard ONNX operators cannot normalise Unicode, so the metadata tells the caller how.
CATEGORY_NORMALIZATION = (
    "A string input matches only the keys of categories[column]; any other string is a missing value. To "
    "match as nnexp predict does, pass the key that equals the text after step 1 (applied to both) or, "
    "unless reading[column].case_sensitive, the first key that equals it after steps 1 and 2. "
    "Step 1: remove U+200B, U+FEFF and control characters other than whitespace, apply NFC, trim, and "
    "collapse whitespace. Step 2: apply NFKC, case-fold, and write an integer without '+' or '.0' "
    "(leading zeros stay) or else drop one final '.'."
)

_OPERATORS = {"tanh": "Tanh", "relu": "Relu", "sine": "Sin", "linear": "Identity", "softmax": "Softmax"}


class _Graph:
    def __init__(self, reserved_names: set[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = (name for number in count() if (name := f"t{number}") not in reserved_names)

    def add_node(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Add a node and return the name of its output. Each of `inputs` is a tensor name or a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _add_constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.constants[-1].name


def encode_onnx(model: Model) -> bytes:
    column_names = {encoder.name for encoder in model.inputs}
    if conflicts := {"prediction", "probabilities", ""} & column_names:
        raise InputError(
            f"a column is called '{conflicts.pop()}', which the graph reserves. Rename it, or export to JSON."
        )
    graph = _Graph(column_names)
    inputs, encoded = [], []
    for encoder in model.inputs:
        if isinstance(encoder, NumericScaler):
            inputs.append(_declare_tensor(encoder.name, TensorProto.DOUBLE))
            encoded += _add_scaler(graph, encoder, model.list_numeric_markers(encoder))
        else:
            inputs.append(_declare_tensor(encoder.name, TensorProto.STRING))
            encoded.append(_add_one_hot(graph, encoder))
    network_outputs = _add_network(graph, encoded, model)
    outputs = (_add_class_outputs if model.classes else _add_regression_outputs)(
        graph, network_outputs, model
    )
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "nnexp", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
        ir_version=8,
        producer_name="nnexp",
        producer_version=__version__,
    )
    metadata = {
        "classes": model.classes,
        "targets": [encoder.name for encoder in model.targets],
        "threshold": model.threshold,
        "origin": model.origin,
        "reading": model.schema.to_record(),
        "categories": {
            encoder.name: {text: encoder.levels[index] for text, index in encoder.spellings.items()}
            for encoder in model.inputs
            if isinstance(encoder, OneHotEncoder)
        },
        "category_normalization": CATEGORY_NORMALIZATION,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    return proto.SerializeToString()


def _declare_tensor(name: str, element_type: int, *shape: int) -> Any:
    return helper.make_tensor_value_info(name, element_type, ["rows", *shape])


def _add_scaler(graph: _Graph, encoder: NumericScaler, markers: list[float]) -> list[str]:
    """Return a tensor (row_count, 1) for each unit. NaN and the `markers` are missing values."""
    raw = graph.add_node("Unsqueeze", encoder.name, [1])
    is_missing = graph.add_node("Not", graph.add_node("Equal", raw, raw))
    for marker in markers:
        is_missing = graph.add_node("Or", is_missing, graph.add_node("Equal", raw, marker))
    units = []
    if encoder.has_value_unit:
        values = graph.add_node("Where", is_missing, float(encoder.fill), raw)
        if transform := encoder.transform:
            values = _add_asinh(graph, _add_standardization(graph, values, transform.center, transform.width))
        units.append(_add_standardization(graph, values, encoder.offset, encoder.scale))
    if encoder.has_missing_unit:
        units.append(graph.add_node("Cast", is_missing, to=TensorProto.DOUBLE))
    return units


def _add_standardization(graph: _Graph, values: str, offset: float, scale: float) -> str:
    return graph.add_node("Div", _add_offset(graph, values, -float(offset)), float(scale))


def _add_offset(graph: _Graph, values: str, offset: float | Array) -> str:
    """Add a Sum node, since onnxruntime removes an Add or Sub of a constant that is 0 in float32."""
    return graph.add_node("Sum", values, offset)


def _add_asinh(graph: _Graph, values: str) -> str:
    """Add sign(x) · log(|x| + √(x² + 1)), since onnxruntime's Asinh takes only float32."""
    root = graph.add_node("Sqrt", graph.add_node("Add", graph.add_node("Mul", values, values), 1.0))
    magnitude = graph.add_node("Log", graph.add_node("Add", graph.add_node("Abs", values), root))
    return graph.add_node("Mul", graph.add_node("Sign", values), magnitude)


def _add_one_hot(graph: _Graph, encoder: OneHotEncoder) -> str:
    table = {level: index for index, level in enumerate(encoder.levels)} | encoder.spellings
    indices = graph.add_node(
        "LabelEncoder",
        encoder.name,
        domain="ai.onnx.ml",
        keys_strings=list(table),
        values_int64s=list(table.values()),
        default_int64=-1,
    )
    levels = np.array(encoder.level_indices, np.int64)
    is_level = graph.add_node("Equal", graph.add_node("Unsqueeze", indices, [1]), levels)
    return graph.add_node("Cast", is_level, to=TensorProto.DOUBLE)


def _add_network(graph: _Graph, encoded: list[str], model: Model) -> str:
    if not encoded:  # a model that uses no column has one constant row of outputs
        return graph.add_node("Identity", model.compute_outputs(np.empty((0, 1))).T)
    network = model.network
    values = inputs = graph.add_node("Concat", *encoded, axis=1)
    layers = network.layers(model.weights)
    for layer in layers:
        net = graph.add_node("Add", graph.add_node("MatMul", values, layer[:, :-1].T), layer[:, -1])
        if layer is layers[-1] and network.shortcuts:
            shortcuts = network.get_shortcut_weights(model.weights)
            net = graph.add_node("Add", net, graph.add_node("MatMul", inputs, shortcuts.T))
        activation = network.output if layer is layers[-1] else network.activation
        values = _add_activation(graph, activation, net)
    return values


def _add_activation(graph: _Graph, activation: str, net: str) -> str:
    """Compose the activations for which onnxruntime has no operator in float64."""
    match activation:
        case "logistic":  # onnxruntime's Sigmoid would round a small probability to 0
            return graph.add_node(
                "Div", 1.0, _add_offset(graph, graph.add_node("Exp", graph.add_node("Neg", net)), 1.0)
            )
        case "silu":
            return graph.add_node("Mul", net, _add_activation(graph, "logistic", net))
        case "gelu":
            square = graph.add_node("Mul", net, net)
            factor = _add_offset(graph, graph.add_node("Mul", square, Gelu.CUBIC), Gelu.LINEAR)
            return graph.add_node(
                "Mul", net, _add_activation(graph, "logistic", graph.add_node("Mul", net, factor))
            )
        case "softsign":
            return graph.add_node("Div", net, _add_offset(graph, graph.add_node("Abs", net), 1.0))
    return graph.add_node(_OPERATORS[activation], net)


def _add_class_outputs(graph: _Graph, outputs: str, model: Model) -> list[Any]:
    classes = model.classes or []
    if model.network.sizes[-1] == 1:
        outputs = graph.add_node("Concat", graph.add_node("Sub", 1.0, outputs), outputs, axis=1)
    outputs = graph.add_node("Slice", outputs, [0], [len(classes)], [1])
    scores = graph.add_node("Clip", outputs, 0.0, 1.0)
    is_zero = graph.add_node("Equal", graph.add_node("ReduceSum", scores, [1]), 0.0)
    scores = graph.add_node("Add", scores, graph.add_node("Cast", is_zero, to=TensorProto.DOUBLE))
    graph.add_node("Div", scores, graph.add_node("ReduceSum", scores, [1]), output="probabilities")
    if model.threshold is None:
        indices = graph.add_node("ArgMax", outputs, axis=1, keepdims=0)
    else:
        is_second = graph.add_node(
            "Greater", graph.add_node("Gather", "probabilities", 1, axis=1), model.threshold
        )
        indices = graph.add_node("Cast", is_second, to=TensorProto.INT64)
    graph.add_node("Gather", np.array(classes, object), indices, output="prediction")
    return [
        _declare_tensor("prediction", TensorProto.STRING),
        _declare_tensor("probabilities", TensorProto.DOUBLE, len(classes)),
    ]


def _add_regression_outputs(graph: _Graph, outputs: str, model: Model) -> list[Any]:
    scales, offsets = np.array([(e.scale, e.offset) for e in model.targets if isinstance(e, NumericScaler)]).T
    values = _add_offset(graph, graph.add_node("Mul", outputs, scales), offsets)
    bounds = [] if model.lower_bounds is None else [model.lower_bounds]
    graph.add_node("Max", values, *bounds, output="prediction")
    return [_declare_tensor("prediction", TensorProto.DOUBLE, len(model.targets))]
