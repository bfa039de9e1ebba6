"""The distributions from which `trials` draws a method's settings, in the config's spelling."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from nnexp.errors import format_suggestion

# For each setting {"uniform": [low, high]}, {"log_uniform": [low, high]}, or a list of choices.
type SearchSpace = dict[str, dict[str, list[float]] | list[Any]]

# Covers both rules that normalise the gradient (best near 0.01) and rules that scale it (best near 1).
DEFAULT_LEARNING_RATE_RANGE = (1e-4, 10.0)


def build_default_search_space(fields: Mapping[str, FieldInfo]) -> SearchSpace:
    """Return the space of a method that declares none: its `learning_rate`, within that field's bounds."""
    field = fields.get("learning_rate")
    if field is None or field.annotation is not float:
        return {}
    low, high = DEFAULT_LEARNING_RATE_RANGE
    if isinstance(field.default, float) and field.default > 0:
        low, high = min(low, field.default), max(high, field.default)
    for constraint in field.metadata:
        low = max(low, getattr(constraint, "ge", None) or 0, 1.01 * (getattr(constraint, "gt", None) or 0))
        high = min(
            high,
            getattr(constraint, "le", None) or high,
            0.99 * (getattr(constraint, "lt", None) or 2 * high),
        )
    return {"learning_rate": {"log_uniform": [low, high]}} if low < high else {}


def find_search_space_errors(space: object, fields: Mapping[str, FieldInfo]) -> Iterator[str]:
    """Yield a message for each entry of `space` that cannot be drawn for the settings `fields`."""
    if not isinstance(space, dict):
        yield f'search_space is {space!r}. Give a dict, such as {{"rate": {{"log_uniform": [0.01, 10]}}}}.'
        return
    for name, distribution in space.items():
        if name not in fields:
            yield f"search_space names the unknown setting {name!r}. {format_suggestion(str(name), fields)}"
        elif reason := _find_distribution_error(distribution, fields[name]):
            yield f"search_space[{name!r}] is {distribution!r}. {reason}"


def _find_distribution_error(distribution: object, field: FieldInfo) -> str | None:
    match distribution:
        case list([_, *_] as values):
            pass
        case {"uniform": [low, high], **other} | {"log_uniform": [low, high], **other} if not other:
            values = [low, high]
            if not all(type(bound) in (int, float) and isfinite(bound) for bound in values) or low >= high:
                return "Give two finite numbers, the lower bound first."
            if isinstance(distribution, dict) and "log_uniform" in distribution and low <= 0:
                return "The bounds of log_uniform must be above 0."
        case _:
            return 'Give {"uniform": [low, high]}, {"log_uniform": [low, high]} or a list of choices.'
    return next(filter(None, (find_value_error(value, field) for value in values)), None)


def find_value_error(value: object, field: FieldInfo) -> str | None:
    """Return why the setting `field` does not accept `value`, or None if it does."""
    adapter: TypeAdapter[Any] = TypeAdapter(Annotated[field.annotation, *field.metadata, None])  # type: ignore[arg-type]
    try:
        adapter.validate_python(value, strict=True)
    except ValidationError as error:
        return f"The setting does not accept {value!r}: {error.errors()[0]['msg'].lower()}."
    return None
