"""Finds the mistakes in a plugin's definitions that would otherwise fail late or give wrong numbers."""

import ast
import re
from collections.abc import Iterator

from nnexp.plugins.definitions import Definitions, list_redeclared_settings
from nnexp.trainers.method import Method
from nnexp.trainers.optimizers.update_rule import UpdateRule
from nnexp.trainers.search_space import find_search_space_errors

_RESERVED_NAMES = {
    *("source", "components", "name", "dataset", "seeds", "trials", "evaluation_seeds", "methods", "method"),
    *("label", "published", "experiment", "fold", "seed", "status", "epochs", "error", "weights", "evidence"),
    "validation_loss",
}
# nnexp applies these itself. A plugin that declares and reads one would apply it a second time.
_APPLIED_SETTINGS = {"initializer", "schedule", "warmup_epochs"}


def find_plugin_errors(definitions: Definitions) -> Iterator[str]:
    components = [each for instances in definitions.components.values() for each in instances.values()]
    if not definitions.methods and not components:
        yield (
            "defines no method. Derive a class from nnexp.UpdateRule, Activation, Saliency or Initializer, "
            'with name = "...".'
        )
    for method in definitions.methods.values():
        yield from _find_method_errors(method)
    for component in components:
        if not isinstance(component.name, str) or not re.fullmatch(r"[^\W\d][\w.-]*", component.name):
            yield f"{type(component).__name__} has the name {component.name!r}. Give a word such as 'mish'."
        try:
            component.check()
        except ValueError as error:
            yield f"{component.name}: {error}"


def _find_method_errors(method: type[Method]) -> Iterator[str]:
    if issubclass(method, UpdateRule):
        if method.step is UpdateRule.step:
            yield f"{method.name} must define step(self, weights, gradient, state)."
    elif method.fit is Method.fit and method.fit_seeds is Method.fit_seeds:
        yield f"{method.name} must define fit(self, problem, seed)."
    codes = [method.source.code, *(module.code for module in method.source.modules)]
    nodes = (node for code in codes for node in ast.walk(ast.parse(code)))
    read_names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    applied_twice = _APPLIED_SETTINGS & list_redeclared_settings(method) & read_names
    for name in sorted(_RESERVED_NAMES & set(method.model_fields) | applied_twice):
        yield f"{method.name} cannot have a setting called '{name}', which nnexp itself uses. Rename it."
    for message in find_search_space_errors(method.get_search_space(), method.model_fields):
        yield f"{method.name}: {message}"
