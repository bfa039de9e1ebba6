"""One entry under `methods`, and the cells that it makes on a data set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from nnexp.config import fields, trials
from nnexp.config.cells import Cell
from nnexp.config.defaults import resolve_defaults
from nnexp.config.published import PublishedByDataset, read_published
from nnexp.config.sweeps import Interval, Overrides, Sweep, expand_override, expand_values, wrap_scalar
from nnexp.config.yaml_parser import Node, from_python, normalize_key
from nnexp.data.dataset import Dataset
from nnexp.data.problem import DatasetInfo
from nnexp.data.text_normalization import normalize_display_text
from nnexp.errors import ErrorCollector, InputError, find_closest_match, format_suggestion
from nnexp.plugins.definitions import (
    COMPONENT_KINDS,
    Definitions,
    get_built_in_base,
    list_redeclared_settings,
)
from nnexp.trainers.method import Method
from nnexp.trainers.search_space import find_value_error

ENTRY_KEYS = ("method", "label", "published")
TOP_LEVEL_KEYS = ("name", "dataset", "seeds", "trials", "evaluation_seeds", "methods")
PLUGINS_ENTRY = "plugins"  # as a method or a component, it stands for every one that the plugin files define

_PLACEHOLDER_SHAPE = DatasetInfo(1, 1, 1, regression=False, generated=True)


@dataclass(frozen=True)
class Entry:
    """In rising precedence, its settings are `shared`, `local` and `overridden`."""

    method_class: type[Method]
    registry: Definitions
    location: str
    shared: Sweep  # from the config's top level and the data set
    local: Sweep
    overridden: Sweep
    label: str | None
    published: PublishedByDataset

    @property
    def written(self) -> Sweep:
        return self.shared | self.local

    @property
    def is_untuned_plugin(self) -> bool:
        """Whether this is a plugin that declares no search space, and of which no setting is searched."""
        method_class = self.method_class
        return (
            method_class.source is not None
            and method_class.get_declared_search_space() is None
            and not method_class.get_search_space()
            and not any(map(trials.is_searched, (self.written | self.overridden).values()))
        )

    def add_shared_settings(self, settings: dict[str, Node], errors: ErrorCollector) -> Entry:
        return replace(
            self, shared=self.shared | read_sweep(self.method_class, settings, self.registry, errors)
        )

    def count_cells(self, trial_count: int | None) -> int:
        return trial_count or prod(map(len, (self.written | self.overridden).values()))

    def check_values(self, has_trials: bool, errors: ErrorCollector) -> None:
        """Collect the errors that do not depend on the data."""
        first_values = {key: self._list_bounds(key, values)[0] for key, values in self.written.items()}
        for key, values in [*self.written.items(), *self.overridden.items()]:
            for node in self._list_bounds(key, values):
                with errors.collect_errors():
                    self._resolve_settings(first_values | {key: node}, _PLACEHOLDER_SHAPE)
        for key, values in (self.written | self.overridden).items():
            if isinstance(values[0].value, Interval) and not has_trials:
                errors.append(
                    f"{values[0].location}: {key} is a distribution. Add 'trials: N' at the top level."
                )
        if self.published and (
            swept := [key for key in self.written if trials.is_searched(self.written[key])]
        ):
            errors.append(
                f"{self.location}: published figures belong to one cell, but {swept[0]} sweeps. "
                "Give the published setting an entry of its own."
            )

    def build_grid_cells(self, dataset: Dataset, errors: ErrorCollector) -> Iterator[Cell]:
        """Yield a cell for every combination of the settings' values."""
        sweep = self.written | self.overridden
        if any(isinstance(values[0].value, Interval) for values in sweep.values()):
            return  # check_values has reported it
        for nodes in product(*sweep.values()):
            with errors.collect_errors():
                cell = self._build_cell(dataset, dict(zip(sweep, nodes, strict=True)), {}, errors)
                yield self._add_label_and_published(cell) if self._is_written(cell) else cell

    def build_trial_cells(
        self, dataset: Dataset, trial_count: int, protocol: dict[str, Any], errors: ErrorCollector
    ) -> Iterator[Cell]:
        """Yield up to `trial_count` cells, whose defaults are those of the shared `protocol`."""
        sweep = trials.read_search_space(self.method_class) | self.written | self.overridden
        searched = [key for key, values in sweep.items() if trials.is_searched(values)]
        defaults = trials.get_protocol_defaults(self.method_class, protocol)
        for index, given in enumerate(trials.draw_trials(self.method_class, sweep, dataset, trial_count)):
            with errors.collect_errors():
                cell = self._build_cell(dataset, given, defaults, errors)
                deviations = tuple(trials.find_protocol_deviations(cell.method, protocol, searched))
                non_default_names = tuple(dict.fromkeys([*searched, *cell.non_default_names]))
                cell = replace(
                    cell,
                    non_default_names=non_default_names,
                    trial=index,
                    searched=tuple(searched),
                    protocol=protocol,
                    protocol_deviations=deviations,
                )
                # A label names all trials of the entry, and published figures describe a single cell.
                is_published = not searched and self._is_written(cell)
                yield self._add_label_and_published(cell) if is_published else replace(cell, label=self.label)

    def _build_cell(
        self, dataset: Dataset, given: dict[str, Node], protocol: dict[str, Any], errors: ErrorCollector
    ) -> Cell:
        method, non_default_names = self._resolve_settings(given, dataset.info, protocol)
        for key, reason in method.validate_settings(dataset.info):
            location = given[key].location if key in given else self.location
            errors.append(f"{location}: {key} of {method.name} on {dataset.name}: {reason}")
        return Cell(dataset, method, non_default_names)

    def _add_label_and_published(self, cell: Cell) -> Cell:
        published = self.published.get(normalize_key(cell.dataset.name), self.published.get(None, {}))
        return replace(cell, label=self.label, published=published) if self.label or published else cell

    def _is_written(self, cell: Cell) -> bool:
        """Return whether the config makes `cell` without the overrides too."""
        for key in self.overridden if self.label or self.published else ():
            field = self.method_class.model_fields[key]
            written = [fields.get_typed_value(field, node) for node in self.written.get(key, [])]
            if getattr(cell.method, key) not in written if written else key in cell.non_default_names:
                return False
        return True

    def _list_bounds(self, key: str, values: list[Node]) -> list[Node]:
        """Return `values`, or the two bounds where they are a distribution."""
        if not isinstance(interval := values[0].value, Interval):
            return values
        bounds = (from_python(bound, values[0].location) for bound in (interval.first, interval.last))
        return [wrap_scalar(bound, self.method_class.model_fields[key]) for bound in bounds]

    def _resolve_settings(
        self, given: dict[str, Node], shape: DatasetInfo, protocol: dict[str, Any] | None = None
    ) -> tuple[Method, tuple[str, ...]]:
        """Return the method, and the names of the `given` settings that differ from their defaults."""
        model_fields = self.method_class.model_fields
        values = {key: fields.get_typed_value(model_fields[key], node) for key, node in given.items()}
        defaults = resolve_defaults(self.method_class, shape, values, protocol)
        method = fields.validate_model(self.method_class, defaults | values, given, self.location)
        self._check_inherited_settings(method, given)
        changed = {key: value for key, value in values.items() if value != defaults.get(key)}
        # A given value that equals its default may still change another default.
        derived_defaults, settings = (
            resolve_defaults(self.method_class, shape, changed, protocol),
            defaults | values,
        )
        return self.registry.bind_components(method), tuple(
            key for key in model_fields if key in changed or settings.get(key) != derived_defaults.get(key)
        )

    def _check_inherited_settings(self, method: Method, given: dict[str, Node]) -> None:
        """Check what the fields do not: components' names, and the bounds that a redeclared field dropped."""
        redeclared = list_redeclared_settings(self.method_class)
        for key in sorted(redeclared | (given.keys() & COMPONENT_KINDS.keys())):
            value, location = getattr(method, key), given[key].location if key in given else self.location
            if (choices := self.registry.list_choices(self.method_class, key)) and value not in choices:
                remedy = format_suggestion(str(value), choices)
                if not find_closest_match(str(value), choices):
                    remedy += " One of your own needs --plugin FILE."
                raise InputError(f"{location}: {key} of {method.name} is {value!r}. {remedy}")
            shared_fields = get_built_in_base(self.method_class).model_fields
            if key in redeclared and (reason := find_value_error(value, shared_fields[key])):
                raise InputError(
                    f"{location}: {method.name} declares {key}, which is a setting of nnexp. {reason} "
                    "If the field means something else, rename it."
                )


def read_sweep(
    method_class: type[Method],
    nodes: dict[str, Node],
    registry: Definitions,
    errors: ErrorCollector,
    *,
    is_override: bool = False,
) -> Sweep:
    """Return the values of those keys of `nodes` that are settings of `method_class`."""
    sweep: Sweep = {}
    expand = expand_override if is_override else expand_values
    for key, node in nodes.items():
        if setting := fields.match_name(key, method_class.model_fields):
            with errors.collect_errors():
                values = expand(setting, node, method_class.model_fields[setting])
                choices = registry.list_choices(method_class, setting)
                sweep[setting] = _name_components(setting, values, choices, registry) if choices else values
    return sweep


def _name_components(key: str, values: list[Node], choices: list[str], registry: Definitions) -> list[Node]:
    """Return `values` spelled as in `choices`, with the plugins' components in place of `plugins`."""
    named_values = []
    for node in values:
        text = node.value if isinstance(node.value, str) else ""
        if normalize_key(text) == PLUGINS_ENTRY:
            named_values += [from_python(name, node.location) for name in registry.components[key]]
        else:
            name = fields.match_name(text, choices)
            named_values.append(from_python(name, node.location) if name else node)
    if not named_values:
        raise InputError(f"{values[0].location}: no plugin defines {key}. Give its file with --plugin.")
    return named_values


def read_entry(
    node: Node, shared: dict[str, Node], overrides: Overrides, registry: Definitions, errors: ErrorCollector
) -> Entry:
    """Read an item of `methods`. `shared` holds the top-level settings. Raises if the method is unknown."""
    nodes: dict[str, Node] = node.value if isinstance(node.value, dict) else {"method": node}
    entry_nodes = {
        normalize_key(key): value for key, value in nodes.items() if normalize_key(key) in ENTRY_KEYS
    }
    method_class = _find_method_class(entry_nodes.get("method"), nodes, node.location, registry)
    for key, value in nodes.items():
        if normalize_key(key) not in ENTRY_KEYS and not fields.match_name(key, method_class.model_fields):
            remedy = format_suggestion(key, [*method_class.model_fields, *ENTRY_KEYS])
            if normalize_key(key) in TOP_LEVEL_KEYS:
                remedy = "It belongs at the top level."
            errors.append(f"{value.location}: unknown setting '{key}' for {method_class.name}. {remedy}")
    label = entry_nodes.get("label", Node(None, ""))
    if label.text is None and label.value is not None:
        errors.append(f"{label.location}: label is {label.format_value()}. Give text, in quotation marks.")
    return Entry(
        method_class,
        registry,
        node.location,
        read_sweep(method_class, shared, registry, errors),
        read_sweep(method_class, nodes, registry, errors),
        read_sweep(method_class, overrides, registry, errors, is_override=True),
        normalize_display_text(label.text or "") or None,
        read_published(entry_nodes["published"], errors) if "published" in entry_nodes else {},
    )


def _find_method_class(
    node: Node | None, keys: Iterable[str], location: str, registry: Definitions
) -> type[Method]:
    if node is None:
        misspelled = [key for key in keys if find_closest_match(key, ["method"])]
        remedy = (
            f"Did you mean 'method' for '{misspelled[0]}'?"
            if misspelled
            else "Start it with '- method: NAME'."
        )
        raise InputError(f"{location}: this entry names no method. {remedy}")
    if name := fields.match_name(node.text or "", registry.methods):
        return registry.methods[name]
    remedy = format_suggestion(node.text or "", registry.methods)
    if not find_closest_match(node.text or "", registry.methods):
        remedy += " A method of your own needs --plugin FILE."
    raise InputError(f"{node.location}: unknown method {node.format_value()}. {remedy}")
