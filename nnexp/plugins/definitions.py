"""The kinds of things that a plugin can define: methods, and the components that a setting names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from nnexp.activations import ACTIVATIONS, Activation
from nnexp.trainers.initializers import INITIALIZERS, Initializer
from nnexp.trainers.method import Method
from nnexp.trainers.pruning.saliency import SALIENCIES, Saliency


@dataclass(frozen=True)
class ComponentKind:
    base_class: type
    built_in: Mapping[str, Any]  # instances, by name


COMPONENT_KINDS = {  # by the setting that selects one
    "activation": ComponentKind(Activation, ACTIVATIONS),
    "initializer": ComponentKind(Initializer, INITIALIZERS),
    "saliency": ComponentKind(Saliency, SALIENCIES),
}


@dataclass(frozen=True)
class Definitions:
    """Method classes by name, and for each kind of component the plugins' instances by name."""

    methods: dict[str, type[Method]] = field(default_factory=dict)
    components: dict[str, dict[str, Any]] = field(default_factory=lambda: {k: {} for k in COMPONENT_KINDS})

    def list_choices(self, method_class: type[Method], setting: str) -> list[str]:
        """Return the names that `setting` accepts, or none if it is no component of `method_class`."""
        if setting not in COMPONENT_KINDS or setting not in get_built_in_base(method_class).model_fields:
            return []
        return [*COMPONENT_KINDS[setting].built_in, *self.components[setting]]

    def bind_components(self, method: Method) -> Method:
        """Return `method` with the plugin instance behind each setting that names one."""
        components = {
            setting: instances[name]
            for setting, instances in self.components.items()
            if instances and self.list_choices(type(method), setting)
            if (name := getattr(method, setting)) in instances
        }
        return method.bind_components(components) if components else method


@cache
def get_built_in_base(method_class: type[Method]) -> type[Method]:
    """Return the nearest class of nnexp from which `method_class` derives, or itself."""
    return next(
        b for b in method_class.__mro__ if issubclass(b, Method) and b.__module__.startswith("nnexp.")
    )


@cache
def list_redeclared_settings(method_class: type[Method]) -> frozenset[str]:
    """Return the inherited settings that a plugin's `method_class` declares again."""
    base = get_built_in_base(method_class)
    own_classes = [each for each in method_class.__mro__ if each not in base.__mro__]
    return frozenset(base.model_fields) & {name for each in own_classes for name in each.__annotations__}
