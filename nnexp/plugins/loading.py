"""Executes a plugin file and checks the methods that it defines."""

import ast
import sys
import traceback
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType

from pydantic.fields import FieldInfo

from nnexp.errors import InputError
from nnexp.plugins.randomness import make_runs_repeatable, seed_random_sources
from nnexp.plugins.versions import compute_code_digest, compute_file_digest
from nnexp.trainers.iterative import UpdateRule
from nnexp.trainers.method import Method
from nnexp.trainers.search_space import find_search_space_errors, find_value_error

PLUGIN_FILENAME = "<plugin>"  # in tracebacks

# `source`, and the config keys and runs-table columns of version 0.1.0. Later names stay available.
_RESERVED_NAMES = {
    *("source", "name", "dataset", "seeds", "methods", "method", "label", "published"),
    *("experiment", "fold", "seed", "status", "epochs", "error", "weights", "evidence", "validation_loss"),
}


def read_plugin(path: Path) -> dict[str, type[Method]]:
    """Return the methods that the file at `path` defines, by name."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the plugin: {error.strerror}.") from None
    try:
        methods = execute_plugin(source)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [1, *(frame.lineno for frame in frames if frame.filename == PLUGIN_FILENAME)]
        line = error.lineno if isinstance(error, SyntaxError) and error.lineno else lines[-1]
        raise InputError(f"{path}:{line}: the plugin raised {type(error).__name__}: {error}") from None
    if not methods:
        raise InputError(
            f'{path}: defines no method. Derive a class from nnexp.UpdateRule with name = "...".'
        )
    if messages := [message for method in methods.values() for message in _find_method_errors(method)]:
        raise InputError(*(f"{path}: {message}" for message in messages))
    return methods


def _find_method_errors(method: type[Method]) -> Iterator[str]:
    if issubclass(method, UpdateRule):
        if method.step is UpdateRule.step:
            yield f"{method.name} must define step(self, weights, gradient, state)."
    elif method.fit is Method.fit and method.fit_seeds is Method.fit_seeds:
        yield f"{method.name} must define fit(self, problem, seed)."
    for name in sorted(_RESERVED_NAMES & set(method.model_fields)):
        yield f"{method.name} cannot have a setting called '{name}'. Rename it."
    for message in find_search_space_errors(method.get_search_space(), method.model_fields):
        yield f"{method.name}: {message}"


@cache
def execute_plugin(source: bytes) -> dict[str, type[Method]]:
    """Execute `source` once in each process, and return its methods by name."""
    module = ModuleType(f"nnexp_plugin_{compute_file_digest(source)}")
    sys.modules[module.__name__] = module
    with seed_random_sources(0), warnings.catch_warnings():
        warnings.filterwarnings("ignore", 'Field name "search_space"')  # a valid field name in 0.1.0
        exec(compile(source, PLUGIN_FILENAME, "exec"), vars(module))
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__ and issubclass(value, Method)
    ]
    methods = {method.name: method for method in classes if "name" in vars(method)}
    for plugin_class in classes:
        if issubclass(plugin_class, UpdateRule) and {"step", "elementwise"} & set(vars(plugin_class)) == {
            "step"
        }:
            plugin_class.elementwise = False  # a base class's declaration covers only its own `step`
    for method in methods.values():
        method.version, method.source = f"{method.version}+{compute_code_digest(source)}", source
        method.model_rebuild()
        method.shadowed_settings = _find_shadowed_settings(method, source)
        make_runs_repeatable(method, is_batched=issubclass(method, UpdateRule))
    return methods


def _find_shadowed_settings(method: type[Method], source: bytes) -> frozenset[str]:
    """Return the settings added after 0.1.0 that `method` declares with another meaning.

    A declaration only changes the default if the plugin never reads the field and the default is valid.
    """
    attributes = {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}
    declared_names = {
        name
        for base in method.__mro__
        if base.__module__ == method.__module__
        for name in base.__annotations__
    }
    base = next(b for b in method.__mro__ if b.__module__ != method.__module__ and issubclass(b, Method))
    shared_fields: dict[str, FieldInfo] = base.model_fields
    return frozenset(
        name
        for name in declared_names & set(method.get_inherited_added_settings()) & set(method.model_fields)
        if name in attributes or find_value_error(method.model_fields[name].default, shared_fields[name])
    )
