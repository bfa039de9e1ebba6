"""Finds methods and components by name: the built-in ones, and those that plugin files define."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nnexp.errors import ErrorCollector
from nnexp.plugins.definitions import COMPONENT_KINDS, Definitions
from nnexp.plugins.loading import execute_plugin, read_plugin
from nnexp.plugins.sources import PluginSource
from nnexp.trainers.method import Method
from nnexp.trainers.optimizers.adaptive import Adam, Rprop
from nnexp.trainers.optimizers.backprop import Backprop, SlopeBackprop
from nnexp.trainers.optimizers.lbfgs import Lbfgs
from nnexp.trainers.optimizers.levenberg_marquardt import LevenbergMarquardt
from nnexp.trainers.pruning.compact import Compact, Linear
from nnexp.trainers.pruning.paper_methods import Ngarp, Ngnrp, Ssearp

_METHODS: list[type[Method]] = [
    Backprop,
    SlopeBackprop,
    Ssearp,
    Ngnrp,
    Ngarp,
    Compact,
    Linear,
    Rprop,
    Adam,
    Lbfgs,
    LevenbergMarquardt,
]
BUILT_IN = {method.name: method for method in _METHODS}


def load_registry(plugin_paths: Iterable[Path] = ()) -> Definitions:
    """Return the built-in methods together with the definitions of the files `plugin_paths`."""
    registry, errors = Definitions(dict(BUILT_IN)), ErrorCollector()
    for path in plugin_paths:
        with errors.collect_errors():
            for kind, name in _add_definitions(registry, read_plugin(path)):
                errors.append(f"{path}: the {kind} name '{name}' is taken. Give yours another name.")
    errors.raise_if_any()
    return registry


def load_worker_registry(sources: Iterable[PluginSource]) -> Definitions:
    """Like `load_registry`, for `sources` that it has already checked in the calling process."""
    registry = Definitions(dict(BUILT_IN))
    for source in sources:
        _add_definitions(registry, execute_plugin(source))
    return registry


def build_method(registry: Definitions, name: str, settings: Mapping[str, Any]) -> Method:
    """Return the method `name` of `registry` with the `settings` of a stored cell."""
    method_class = registry.methods[name]
    method = method_class.model_validate(method_class.get_added_settings() | dict(settings), strict=False)
    return registry.bind_components(method)


def _add_definitions(registry: Definitions, plugin: Definitions) -> list[tuple[str, str]]:
    """Add those of `plugin` to `registry`. Return the kind and name of each whose name is taken."""
    tables: list[tuple[str, dict[str, Any], dict[str, Any], Iterable[str]]] = [
        ("method", registry.methods, plugin.methods, ()),
        *((k, registry.components[k], plugin.components[k], v.built_in) for k, v in COMPONENT_KINDS.items()),
    ]
    return [
        (kind, name)
        for kind, table, additions, built_in_names in tables
        for name, value in additions.items()
        if name == "plugins" or name in built_in_names or table.setdefault(name, value) is not value
    ]
