"""A method's default settings on given data."""

from functools import cache
from typing import Any

from nnexp.data.problem import DatasetInfo
from nnexp.trainers.method import Method


def resolve_defaults(
    method_class: type[Method],
    shape: DatasetInfo,
    values: dict[str, Any],
    protocol: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the defaults on data of `shape`, given the explicit `values`. `protocol` takes precedence."""
    defaults = _get_data_defaults(method_class, shape) | (protocol or {})
    return defaults | method_class.get_derived_defaults(defaults | values, shape) | (protocol or {})


@cache
def _get_data_defaults(method_class: type[Method], shape: DatasetInfo) -> dict[str, Any]:
    defaults = {
        key: field.get_default(call_default_factory=True)
        for key, field in method_class.model_fields.items()
        if not field.is_required()
    }
    return defaults | method_class.get_data_defaults(shape)
