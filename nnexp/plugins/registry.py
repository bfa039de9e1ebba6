"""Finds methods by name: the built-in ones, and those that a plugin file defines."""

from collections.abc import Iterable
from pathlib import Path

from nnexp.errors import ErrorCollector
from nnexp.plugins.loading import execute_plugin, read_plugin
from nnexp.trainers.method import Method
from nnexp.trainers.optimizers.adaptive import Adam, Rprop
from nnexp.trainers.optimizers.backprop import Backprop, SlopeBackprop
from nnexp.trainers.optimizers.lbfgs import Lbfgs
from nnexp.trainers.optimizers.levenberg_marquardt import LevenbergMarquardt
from nnexp.trainers.pruning.compact import Compact, Linear
from nnexp.trainers.pruning.paper_methods import Ngarp, Ngnrp, Ssearp

type Registry = dict[str, type[Method]]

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
BUILT_IN: Registry = {method.name: method for method in _METHODS}

# The built-in methods added after 0.1.0. A plugin that defines one of these names replaces the method.
_REPLACEABLE_NAMES = {"lm"}


def load_registry(plugins: Iterable[Path] = ()) -> Registry:
    """Return the built-in methods and those of the files `plugins`, by name."""
    registry, errors = dict(BUILT_IN), ErrorCollector()
    for path in plugins:
        with errors.collect_errors():
            for name, method in read_plugin(path).items():
                existing = registry.get(name, method)
                if existing is not method and not (name in _REPLACEABLE_NAMES and existing.source is None):
                    errors.append(f"{path}: there is already a method '{name}'. Give yours another name.")
                registry[name] = method
    errors.raise_if_any()
    return registry


def find_method(name: str, source: bytes | None) -> type[Method]:
    """Return the method `name` of the plugin `source`, or the built-in one if `source` is None."""
    return BUILT_IN[name] if source is None else execute_plugin(source)[name]
