"""The values that one setting takes: a scalar, a list, a range, a grid, or a distribution for trials."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, exp, floor, isclose, isfinite, log, log10
from typing import Any

from pydantic.fields import FieldInfo

from nnexp import limits
from nnexp.config import fields
from nnexp.config.yaml_parser import Node, from_python, normalize_key, parse_scalar, parse_yaml
from nnexp.errors import ErrorCollector, InputError

type Overrides = dict[str, Node]  # by normalised key; each node is the list of values to sweep
type Sweep = dict[str, list[Node]]  # the values of each given setting

_RANGE_TEXT = re.compile(r"(?i:(log):)?([-+.\w]+):([-+.\w]+):([-+.\w]+)")
_DISTRIBUTIONS = ("uniform", "log_uniform")


@dataclass(frozen=True)
class Interval:
    """The values from `first` to `last`. As a node's value, it is a distribution that trials draw from."""

    first: float
    last: float
    is_log: bool
    is_integer: bool

    def interpolate(self, fraction: float, resolution: int = 100) -> float:
        """Return the value at `fraction` of the interval, rounded to about 1 / `resolution` of its width."""
        if fraction in (0, 1) or isclose(self.first, self.last, rel_tol=1e-12):
            return self.last if fraction else self.first
        if self.is_log:
            width = log(self.last) - log(self.first)
            value = exp(log(self.first) + fraction * width)
            decimal_count = max(2, ceil(log10(resolution / abs(width)))) - floor(log10(value))
        else:
            value = self.first * (1 - fraction) + self.last * fraction
            decimal_count = 1 + ceil(log10(resolution) - log10(abs(self.last - self.first)))
        value = round(value, 0 if self.is_integer else decimal_count)
        return sorted((self.first, value, self.last))[1]


def expand_values(key: str, node: Node, field: FieldInfo) -> list[Node]:
    """Return the values that `node` gives to the setting `key`, whose type is in `field`."""
    depth = fields.get_list_depth(field.annotation)  # of one value: 0 for a number, 1 for `hidden`
    has_nested_range = depth == 1 and not _is_range(node) and any(map(_is_range, node.get_items()))
    if _get_depth(node) > depth or has_nested_range:
        if not node.value:
            raise InputError(f"{node.location}: {key} is an empty list. Give at least one value.")
        return _expand_items(key, node, field)
    if not _is_range(node):
        return [wrap_scalar(node, field)]
    is_integer = fields.is_integer_field(field)
    if isinstance(node.value, dict) and any(normalize_key(name) in _DISTRIBUTIONS for name in node.value):
        return [Node(_read_distribution(key, node, is_integer), node.location)]
    values = _expand_range(key, node, is_integer)
    return [wrap_scalar(from_python(value, node.location), field) for value in values]


def expand_override(key: str, override: Node, field: FieldInfo) -> list[Node]:
    """Like `expand_values`, for the list of values that the command line or a keyword gives."""
    return _expand_items(key, override, field)


def wrap_scalar(node: Node, field: FieldInfo) -> Node:
    """Turn a scalar into a list of one where `field` expects a list, as in `hidden: 4`."""
    needs_list = fields.get_list_depth(field.annotation) == 1 and not isinstance(node.value, list)
    return Node([node], node.location) if needs_list else node


def parse_overrides(assignments: Iterable[tuple[str, str]], errors: ErrorCollector) -> Overrides:
    """Parse pairs of an option and its KEY=VALUE, in which commas separate the values of a sweep."""
    overrides: Overrides = {}
    for option, assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip() or not text.strip():
            errors.append(f"{option}: a value is missing. Write, for example, --set max_epochs=2000.")
        elif normalize_key(key) in overrides:
            first = overrides[normalize_key(key)].location
            errors.append(f"{option}: {key} is also set by {first}. To sweep, separate values by commas.")
        else:
            with errors.collect_errors():
                overrides[normalize_key(key)] = parse_yaml(f"[{text}]", option, errors, has_lines=False)
    return overrides


def _expand_items(key: str, node: Node, field: FieldInfo) -> list[Node]:
    values: list[Node] = []
    for item in node.value:
        values += expand_values(key, item, field)
        _check_value_count(key, node, len(values))
    if len(values) > 1 and any(isinstance(value.value, Interval) for value in values):
        raise InputError(f"{node.location}: {key} lists a distribution among other values. Give it alone.")
    return values


def _get_depth(node: Node) -> int:
    return 1 + max(map(_get_depth, node.value), default=0) if isinstance(node.value, list) else 0


def _is_range(node: Node) -> bool:
    return isinstance(node.value, dict) or (
        isinstance(node.value, str) and bool(_RANGE_TEXT.fullmatch(node.value))
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and isfinite(value)


def _read_distribution(key: str, node: Node, is_integer: bool) -> Interval:
    (name, bounds), *others = node.to_python().items()
    if others or not isinstance(bounds, list) or len(bounds) != 2 or not all(map(_is_number, bounds)):
        raise InputError(
            f"{node.location}: {key} is {node.format_value()}. A distribution is {{uniform: [LOW, HIGH]}} or "
            "{log_uniform: [LOW, HIGH]}."
        )
    return _build_interval(key, node, sorted(bounds), normalize_key(name) == "log_uniform", is_integer)


def _build_interval(key: str, node: Node, bounds: list[float], is_log: bool, is_integer: bool) -> Interval:
    if is_log and min(bounds) <= 0:
        raise InputError(f"{node.location}: {key} has a logarithmic scale, so both bounds must be above 0.")
    if not isfinite(float(bounds[1]) - float(bounds[0])):
        raise InputError(f"{node.location}: {key} has bounds whose difference overflows. Narrow them.")
    return Interval(bounds[0], bounds[1], is_log, is_integer)


def _expand_range(key: str, node: Node, is_integer: bool) -> list[float]:
    if isinstance(node.value, dict):
        parts = {normalize_key(name): item.value for name, item in node.value.items()}
    else:
        match = _RANGE_TEXT.fullmatch(node.value)
        assert match is not None
        numbers = [parse_scalar(text, node.location).value for text in match.groups()[1:]]
        parts = dict(zip(("from", "to", "count" if match[1] else "step"), numbers, strict=True))
        parts["log"] = bool(match[1])
    is_log = parts.pop("log", False)
    if type(is_log) is bool and all(map(_is_number, parts.values())):
        if parts.keys() == {"from", "to", "step"} and not is_log:
            return _expand_steps(key, node, parts["from"], parts["to"], parts["step"])
        if parts.keys() == {"from", "to", "count"} and type(count := parts["count"]) is int and count > 1:
            _check_value_count(key, node, count)
            interval = _build_interval(key, node, [parts["from"], parts["to"]], is_log, is_integer)
            resolution = max(100, 10 * count)
            return list(
                dict.fromkeys(interval.interpolate(index / (count - 1), resolution) for index in range(count))
            )
    raise InputError(
        f"{node.location}: {key} is {node.format_value()}. A range is {{from: 0.1, to: 0.9, step: 0.2}} or "
        "0.1:0.9:0.2. A grid of 2 or more values is {from: 0.001, to: 1, count: 7, log: true} "
        "or log:0.001:1:7. A distribution is {uniform: [LOW, HIGH]} or {log_uniform: [LOW, HIGH]}."
    )


def _expand_steps(key: str, node: Node, first: float, last: float, step: float) -> list[float]:
    """Use exact decimal arithmetic, so that 0.1:0.3:0.1 ends at the same float as a typed 0.3."""
    start, stop, increment = (Fraction(repr(number)) for number in (first, last, step))
    if not increment or (stop - start) / increment < 0:
        raise InputError(
            f"{node.location}: {key}: steps of {step} never lead from {first} to {last}. "
            "The order is from, to, step."
        )
    count = (stop - start) // increment + 1
    if count == 1 and start != stop:
        raise InputError(
            f"{node.location}: {key}: the step {step} is larger than the range from {first} to {last}. "
            "The order is from, to, step. For a number of log-spaced values, write log:FROM:TO:COUNT."
        )
    _check_value_count(key, node, count)
    return [float(start + index * increment) for index in range(count)]


def _check_value_count(key: str, node: Node, count: int) -> None:
    if count > limits.MAX_CELL_COUNT:
        raise InputError(
            f"{node.location}: {key} sweeps more values than the limit of {limits.MAX_CELL_COUNT:,} cells. "
            "Use fewer."
        )
