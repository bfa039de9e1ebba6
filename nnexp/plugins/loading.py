"""Executes a plugin file, and returns the methods and components that it defines."""

import traceback
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from nnexp.errors import InputError
from nnexp.plugins.checks import find_plugin_errors
from nnexp.plugins.definitions import COMPONENT_KINDS, Definitions
from nnexp.plugins.importer import PLUGIN_FILENAME, PluginImporter
from nnexp.plugins.sources import PluginSource, collect_source
from nnexp.trainers.isolation import seed_random_sources
from nnexp.trainers.method import Method
from nnexp.trainers.optimizers.update_rule import UpdateRule


def read_plugin(path: Path) -> Definitions:
    """Return the checked definitions of the file at `path`."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path}: cannot read the plugin: {error.strerror}.") from None
    try:
        execute_plugin(collect_source(path))  # it may extend sys.path, and so reach further modules
        definitions = execute_plugin(collect_source(path))
        messages = list(find_plugin_errors(definitions))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [1, *(frame.lineno for frame in frames if frame.filename == PLUGIN_FILENAME)]
        location = f"{path}:{lines[-1]}"
        if isinstance(error, SyntaxError) and error.filename:
            location = f"{path if error.filename == PLUGIN_FILENAME else error.filename}:{error.lineno}"
        raise InputError(f"{location}: the plugin raised {type(error).__name__}: {error}") from None
    if messages:
        raise InputError(*(f"{path}: {message}" for message in messages))
    return definitions


@cache
def execute_plugin(source: PluginSource) -> Definitions:
    """Execute `source` once in each process. Each named class gets `source` as an attribute."""
    with seed_random_sources(0), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Field name .* shadows")  # `checks` reports those that matter
        module = PluginImporter(source).import_plugin()
    classes: list[Any] = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__.partition(".")[0] == module.__name__
    ]
    definitions = Definitions()
    for plugin_class in classes:
        overrides = {"step", "elementwise"} & set(vars(plugin_class))
        if issubclass(plugin_class, UpdateRule) and overrides == {"step"}:
            plugin_class.elementwise = False  # a base class's declaration covers only its own `step`
        if "name" not in vars(plugin_class) or plugin_class.__module__ != module.__name__:
            continue
        if issubclass(plugin_class, Method):
            plugin_class.source = source
            plugin_class.model_rebuild()
            definitions.methods[plugin_class.name] = plugin_class
        for setting, kind in COMPONENT_KINDS.items():
            if issubclass(plugin_class, kind.base_class):
                plugin_class.source = source
                definitions.components[setting][plugin_class.name] = plugin_class()
    return definitions
