"""A method's default settings on given data."""

from functools import cache
from typing import Any

from nnexp.data.problem import DatasetInfo
from nnexp.plugins.definitions import list_redeclared_settings
from nnexp.trainers.method import Method


def resolve_defaults(
    method_class: type[Method],
    shape: DatasetInfo,
    values: dict[str, Any],
    protocol: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the defaults on data of `shape`, given the explicit `values`.

    In rising precedence, they come from the fields, the data, other settings, the `protocol`, and the
    inherited fields that a plugin declares again.
    """
    field_defaults = _get_field_defaults(method_class)
    redeclared = list_redeclared_settings(method_class) & field_defaults.keys()
    fixed = (protocol or {}) | {key: field_defaults[key] for key in redeclared}
    defaults = field_defaults | method_class.get_data_defaults(shape) | fixed
    return defaults | method_class.get_derived_defaults(defaults | values, shape) | fixed


@cache
def _get_field_defaults(method_class: type[Method]) -> dict[str, Any]:
    return {
        key: field.get_default(call_default_factory=True)
        for key, field in method_class.model_fields.items()
        if not field.is_required()
    }
