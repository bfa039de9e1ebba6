"""The plugin code that a method uses, and the version string that follows from it."""

from nnexp.plugins.sources import PluginSource
from nnexp.trainers.method import Method


def list_sources(method: Method) -> tuple[PluginSource, ...]:
    """Return the plugins that define `method` or one of its components."""
    sources = [type(method).source, *(component.source for component in method.components.values())]
    return tuple(dict.fromkeys(filter(None, sources)))


def get_method_version(method_class: type[Method]) -> str:
    """Return the class's `version`, followed for a plugin by "+" and the digest of its code."""
    return method_class.version + (f"+{method_class.source.digest}" if method_class.source else "")


def get_component_versions(method: Method) -> dict[str, str]:
    """Return the digest of each plugin component of `method`, under a key such as "activation:mish"."""
    return {f"{setting}:{each.name}": each.source.digest for setting, each in method.components.items()}


def get_version(method: Method) -> str:
    """Return the version of all the code that determines the numbers of `method`."""
    return "+".join([get_method_version(type(method)), *get_component_versions(method).values()])
