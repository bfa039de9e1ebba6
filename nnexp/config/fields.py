"""Inspects the type of a setting, validates values against it, and describes the accepted ones."""

from collections.abc import Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from nnexp.config.yaml_parser import Node, normalize_key
from nnexp.errors import InputError, find_closest_match, format_suggestion

_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_KINDS = {bool: "true or false", int: "an integer", float: "a number", str: "text"}


def match_name(text: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that equals `text` after `normalize_key`."""
    key = normalize_key(text)
    return next((name for name in names if normalize_key(name) == key), None)


def get_list_depth(annotation: Any) -> int:
    kinds = [kind for kind, _ in _iterate_alternatives(annotation, []) if get_origin(kind) is list]
    return max((1 + get_list_depth(next(iter(get_args(kind)), Any)) for kind in kinds), default=0)


def is_integer_field(field: FieldInfo) -> bool:
    """Return whether `field` accepts integers, or lists of them, but no other numbers."""
    kinds = [kind for kind, _ in _iterate_alternatives(field.annotation, [])]
    items = [item for kind in kinds if get_origin(kind) is list for item in get_args(kind)]
    kinds += [kind for item in items for kind, _ in _iterate_alternatives(item, [])]
    return int in kinds and float not in kinds


def describe_accepted_values(field: FieldInfo) -> str:
    return _describe_annotation(field.annotation, field.metadata)


def get_typed_value(field: FieldInfo, node: Node) -> Any:
    """Return the Python value of `node`, with a choice spelled as `field` spells it."""
    if isinstance(node.value, str):
        return match_name(node.value, _get_choices(field)) or node.value
    return node.to_python()


def validate_model[Model: BaseModel](
    model: type[Model], values: dict[str, Any], given: dict[str, Node], location: str
) -> Model:
    """Validate `values`. `given` holds the nodes that the user wrote, in the mapping at `location`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        details = {str((detail["loc"] or [""])[0]): detail for detail in error.errors()}
    errors = []
    # An invalid value can propagate to a derived default, which is not reported separately.
    for key in [key for key in details if key in given or details[key]["type"] == "missing"] or details:
        if details[key]["type"] == "missing":
            errors.append(
                f"{location}: {key} is missing. Give {describe_accepted_values(model.model_fields[key])}."
            )
        elif key not in given or details[key]["type"] in ("value_error", "assertion_error"):
            key_location = given[key].location if key in given else location
            errors.append(f"{key_location}: {key or 'settings'}: {details[key]['msg']}.")
        else:
            node, field = given[key], model.model_fields[key]
            remedy = f"Give {describe_accepted_values(field)}."
            if isinstance(node.value, str) and find_closest_match(node.value, _get_choices(field)):
                remedy = format_suggestion(node.value, _get_choices(field))
            errors.append(f"{node.location}: {key} is {node.format_value()}. {remedy}")
    raise InputError(*errors)


def _iterate_alternatives(annotation: Any, constraints: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        yield from _iterate_alternatives(annotation.__value__, constraints)
    elif origin is Annotated:
        extra_constraints = [rule for extra in arguments[1:] for rule in getattr(extra, "metadata", [extra])]
        yield from _iterate_alternatives(arguments[0], constraints + extra_constraints)
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from _iterate_alternatives(argument, constraints)
    elif annotation is not NoneType:
        yield annotation, constraints


def _get_choices(field: FieldInfo) -> list[str]:
    kinds = [kind for kind, _ in _iterate_alternatives(field.annotation, []) if get_origin(kind) is Literal]
    return [choice for kind in kinds for choice in get_args(kind) if isinstance(choice, str)]


def _describe_annotation(annotation: Any, constraints: list[Any]) -> str:
    options = []
    for kind, rules in _iterate_alternatives(annotation, constraints):
        if get_origin(kind) is Literal:
            options.append("one of " + ", ".join(map(repr, get_args(kind))))
        elif get_origin(kind) is list and get_args(kind):
            length_limit = "".join(
                f" of up to {r.max_length} items" for r in rules if hasattr(r, "max_length")
            )
            options.append(f"a list{length_limit}, each {_describe_annotation(get_args(kind)[0], [])}")
        else:
            bounds = [
                f"{w} {getattr(r, name):,}".removesuffix(".0")
                for name, w in _BOUNDS.items()
                for r in rules
                if hasattr(r, name)
            ]
            name = _KINDS.get(kind, f"a value of type {getattr(kind, '__name__', kind)}")
            options.append(name + (f" that is {' and '.join(bounds)}" if bounds else ""))
    return ", or ".join(options)
