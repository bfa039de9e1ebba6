"""Writes a model as formulas in the units of its columns, in the syntax of Python."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from keyword import iskeyword
from textwrap import wrap
from unicodedata import normalize

import numpy as np

from nnexp.activations import Gelu
from nnexp.data.encoding import ColumnEncoder, NumericScaler, OneHotEncoder
from nnexp.model.description import describe_numeric_input, describe_origin, describe_score, describe_size
from nnexp.model.model import Model
from nnexp.model.rounding import draw_probe_rows, round_model
from nnexp.network import Array

MAX_ERROR = 1e-3  # in probability, or in standard deviations of the target
MIN_DIGIT_COUNT, MAX_DIGIT_COUNT = 4, 17
LINE_WIDTH = 100

_DEFINITIONS = {
    "logistic": "1 / (1 + exp(min(-x, 700)))",  # math.exp raises past 709
    "relu": "max(0, x)",
    "gelu": f"x * (1 + tanh(x * ({Gelu.LINEAR / 2!r} + {Gelu.CUBIC / 2!r} * x**2))) / 2",
    "silu": "x * (1 + tanh(x / 2)) / 2",
    "softsign": "x / (1 + abs(x))",
    "sine": "sin(x)",
}
_FUNCTIONS = ("abs", "asinh", "exp", "isnan", "max", "min", "sin", "tanh", *_DEFINITIONS)


class _Variables:
    """Gives each text a distinct identifier."""

    def __init__(self) -> None:
        self._identifiers = set(_FUNCTIONS)

    def define_variable(self, text: str) -> str:
        # Python compares identifiers in the normal form NFKC.
        base = "".join(each if f"_{each}".isidentifier() else "_" for each in normalize("NFKC", text))
        base = re.sub("_+", "_", base).strip("_")
        base = base if base.isidentifier() and not iskeyword(base) else f"x_{base}"
        candidates = (f"{base}_{number}" if number > 1 else base for number in count(1))
        identifier = next(each for each in candidates if each not in self._identifiers)
        self._identifiers.add(identifier)
        return identifier


def format_formulas(model: Model) -> str:
    """Return the formulas, with the fewest digits that keep the predictions within `MAX_ERROR`."""
    raw = draw_probe_rows(model)
    is_missing = np.random.default_rng(0).random(raw.shape) < 0.3  # so that the fills are tested too
    raw = np.hstack([raw, np.where(is_missing, np.nan, raw)])
    expected, unscaled = model.predict_numbers(raw), _merge_scalings(model)
    scales = np.array([each.scale for each in model.targets if isinstance(each, NumericScaler)] or [1.0])
    tolerances = 10 ** np.floor(np.log10(MAX_ERROR * scales))
    for digit_count in range(MIN_DIGIT_COUNT, MAX_DIGIT_COUNT + 1):
        rounded = round_model(unscaled, partial(_round_digits, digit_count))
        # The margin is for rows unlike those that were drawn.
        if (np.abs(rounded.predict_numbers(raw) - expected) <= tolerances[:, None] / 4).all():
            break
    precision = ", ".join(
        f"{'a probability' if model.classes else target.name} by less than {tolerance:g}"
        for target, tolerance in zip(model.targets, tolerances, strict=True)
    )
    comments = [
        f"{describe_origin(model)}. {describe_size(model)}. {describe_score(model)}",
        f"Within the training ranges, rounding to {digit_count} digits changes {precision}.",
    ]
    return "".join(f"{line}\n" for line in (*_format_comments(comments), "", *_iterate_lines(rounded)))


def _round_digits(digit_count: int, values: Array) -> Array:
    return np.array([float(f"{value:.{digit_count}g}") for value in values])


def _merge_scalings(model: Model) -> Model:
    """Return the equivalent model whose weights include the offsets and scales of its inputs and targets."""
    network, weights = model.network, model.weights.copy()
    layers = network.layers(weights)
    input_matrices = [(layers[0][:, :-1], layers[0])]  # each with the layer that holds its biases
    if network.shortcuts:
        input_matrices.append((network.get_shortcut_weights(weights), layers[-1]))
    for unit, scaler in model.list_scaled_units():
        for matrix, layer in input_matrices:
            matrix[:, unit] /= scaler.scale
            layer[:, -1] -= matrix[:, unit] * scaler.offset
    for index, target in enumerate(model.targets):
        if isinstance(target, NumericScaler):
            layers[-1][index] *= target.scale
            layers[-1][index, -1] += target.offset
            if network.shortcuts:
                network.get_shortcut_weights(weights)[index] *= target.scale
    inputs, targets = (
        [replace(each, offset=0.0, scale=1.0) if isinstance(each, NumericScaler) else each for each in part]
        for part in (model.inputs, model.targets)
    )
    return replace(model, weights=weights, inputs=inputs, targets=targets)


def _iterate_lines(model: Model) -> Iterator[str]:
    network, variables = model.network, _Variables()
    layers = network.layers(model.weights)
    names = [variables.define_variable(encoder.name) for encoder in model.inputs]
    yield from _format_comments(
        _describe_input(model, *pair) for pair in zip(model.inputs, names, strict=True)
    )
    for function in dict.fromkeys([network.activation, network.output][len(layers) == 1 :]):
        if function in _DEFINITIONS:
            yield f"def {function}(x): return {_DEFINITIONS[function]}"
    input_terms: list[str] = []
    for encoder, name in zip(model.inputs, names, strict=True):
        if isinstance(encoder, OneHotEncoder):
            input_terms += [f"({name} == {encoder.levels[index]!r})" for index in encoder.level_indices]
            continue
        if encoder.has_value_unit:
            value = name
            if encoder.has_missing_unit:
                value = f"{_format_number(encoder.fill)} if isnan({name}) else {name}"
            if transform := encoder.transform:
                shifted = _format_sum([1, -transform.center], [name if value == name else f"({value})"])
                value = f"asinh(({' '.join(shifted)}) / {_format_number(transform.width)})"
            input_terms.append(name if value == name else variables.define_variable(f"{name}_value"))
            if value != name:
                yield f"{input_terms[-1]} = {value}"
        if encoder.has_missing_unit:
            input_terms.append(f"isnan({name})")
    terms, numbers = input_terms, count(1)
    for layer in layers[:-1]:
        units = [variables.define_variable(f"h{next(numbers)}") for _ in layer]
        for unit, weights in zip(units, layer, strict=True):
            yield _format_assignment(unit, f"{network.activation}({{}})", _format_sum(weights, terms))
        terms = units
    output_layer = layers[-1]
    if network.shortcuts:
        output_layer = np.hstack([network.get_shortcut_weights(model.weights), output_layer])
        terms = input_terms + terms
    sums = [_format_sum(weights, terms) for weights in output_layer]
    yield from (_iterate_class_lines if model.classes else _iterate_value_lines)(model, sums, variables)


def _iterate_value_lines(model: Model, sums: list[list[str]], variables: _Variables) -> Iterator[str]:
    bounds = np.full(len(sums), -np.inf) if model.lower_bounds is None else model.lower_bounds
    for target, bound, summands in zip(model.targets, bounds, sums, strict=True):
        template = f"max({_format_number(bound)}, {{}})" if np.isfinite(bound) else "{}"
        yield _format_assignment(variables.define_variable(target.name), template, summands)


def _iterate_class_lines(model: Model, sums: list[list[str]], variables: _Variables) -> Iterator[str]:
    classes, output = model.classes or [], model.network.output
    template = {"logistic": "logistic({})", "softmax": "{}", "linear": "min(1, max(0, {}))"}[output]
    probabilities = [variables.define_variable(f"probability_{name}") for name in classes]
    if len(classes) == 1:
        yield f"{probabilities[0]} = 1"
    elif len(sums) == 1:
        yield _format_assignment(probabilities[1], template, sums[0])
        yield f"{probabilities[0]} = 1 - {probabilities[1]}"
    else:
        scores = [variables.define_variable(f"score_{name}") for name in classes]
        for score, summands in zip(scores, sums, strict=True):
            yield _format_assignment(score, template, summands)
        maximum, total = map(variables.define_variable, ("maximum", "total"))
        if output == "softmax":
            yield _format_assignment(maximum, "max({})", [*(f"{each}," for each in scores[:-1]), scores[-1]])
            scores = [f"exp({score} - {maximum})" for score in scores]
        yield _format_assignment(total, "{}", _format_sum([*[1] * len(scores), 0], scores))
        fallback = f" if {total} else 1 / {len(scores)}" if output == "linear" else ""
        for probability, score in zip(probabilities, scores, strict=True):
            yield f"{probability} = {score} / {total}{fallback}"
    if len(classes) == 2:
        name = variables.define_variable(model.targets[0].name)
        threshold = _format_number(0.5 if model.threshold is None else model.threshold)
        yield f"{name} = {classes[1]!r} if {probabilities[1]} > {threshold} else {classes[0]!r}"


def _describe_input(model: Model, encoder: ColumnEncoder, name: str) -> str:
    facts = [] if name == encoder.name else [f"the column {encoder.name!r}"]
    if not isinstance(encoder, NumericScaler):
        return f"{name}: {', '.join([*facts, 'a category'])}"
    facts.append(describe_numeric_input(model, encoder))
    facts.append(f"{'nan' if encoder.has_missing_unit else _format_number(encoder.fill)} if missing")
    facts += [f"as is {marker:g}" for marker in model.list_numeric_markers(encoder)]
    return f"{name}: {', '.join(facts)}"


def _format_comments(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        printable = "".join(each if each.isprintable() else " " for each in text)
        yield from wrap(
            printable, LINE_WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
        )


def _format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _format_sum(weights: Iterable[float], terms: list[str]) -> list[str]:
    """Return the signed summands of `weights` times `terms`. The last of `weights` is the bias."""
    summands = []
    for weight, term in zip(weights, [*terms, ""], strict=True):
        if weight:
            number = _format_number(abs(weight))
            product = number if not term else term if number == "1" else f"{number}*{term}"
            summands.append(f"{'-' if weight < 0 else '+'} {product}")
    first = summands[0] if summands else "+ 0"
    return [first[2:] if first[0] == "+" else f"-{first[2:]}", *summands[1:]]


def _format_assignment(variable: str, template: str, summands: list[str]) -> str:
    """Return `variable = template`, with the sum in place of its braces, on lines of about `LINE_WIDTH`."""
    lines = [summands[0]]
    for summand in summands[1:]:
        if len(variable) + len(template) + len(lines[-1]) + len(summand) < LINE_WIDTH:
            lines[-1] += f" {summand}"
        else:
            lines.append(summand)
    template = "({})" if template == "{}" and len(lines) > 1 else template
    return f"{variable} = {template.format('\n    '.join(lines))}"
