"""Reads configs into experiments. All errors are found before any training, and reported at once."""

import ntpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nnexp import limits
from nnexp.config import fields
from nnexp.config.cells import Experiment
from nnexp.config.datasets import DatasetEntry, get_option_overrides, read_datasets
from nnexp.config.documents import Config, Document, open_document
from nnexp.config.entries import PLUGINS_ENTRY, TOP_LEVEL_KEYS, Entry, read_entry
from nnexp.config.expansion import expand_cells
from nnexp.config.published import check_dataset_names
from nnexp.config.sweeps import Overrides
from nnexp.config.yaml_parser import Node, normalize_key
from nnexp.data.spec import DataSpec
from nnexp.errors import ErrorCollector, InputError, format_list, format_suggestion
from nnexp.plugins.definitions import Definitions

DEFAULT_SEED_COUNT = 10
DEFAULT_EVALUATION_SEED_COUNT = 20
MAX_NAME_LENGTH = 80

_NAME_PATTERN = re.compile(r"\w[\w .,+=()&'-]*(?<![ .])")


def read_experiments(
    configs: Sequence[Config], overrides: Overrides, registry: Definitions, errors: ErrorCollector
) -> list[Experiment]:
    """Return an experiment for each of `configs`, or raise its errors together with those in `errors`."""
    experiments, valid_keys = [], set(TOP_LEVEL_KEYS)
    for config in configs:
        with errors.collect_errors():
            document = open_document(config, errors)
            experiments.append(_read_experiment(document, overrides, registry, valid_keys, errors))
    if len(experiments) < len(configs):
        valid_keys |= {*DataSpec.model_fields, *_list_settings([], registry)}
    _check_keys(overrides, valid_keys, registry, errors)
    errors.raise_if_any()
    if (run_count := sum(experiment.run_count for experiment in experiments)) > limits.MAX_RUN_COUNT:
        raise InputError(
            f"{run_count:,} runs are past the limit of {limits.MAX_RUN_COUNT:,} for one call. "
            "Use fewer seeds or cells."
        )
    return experiments


def _read_experiment(
    document: Document,
    overrides: Overrides,
    registry: Definitions,
    valid_keys: set[str],
    errors: ErrorCollector,
) -> Experiment:
    """Also add the keys that an override of this config may have to `valid_keys`."""
    root, initial_error_count = document.root, len(errors)
    written = {normalize_key(key): node for key, node in root.value.items()}
    given = written | {key: node.unwrap_single_item() for key, node in overrides.items()}
    has_selection_override = bool(overrides.keys() & {"methods", "trials", "evaluation_seeds"})
    shared = {key: node for key, node in root.value.items() if normalize_key(key) not in TOP_LEVEL_KEYS}
    stem = document.path.stem if document.path else "experiment"
    name = _read_name(given.get("name", Node(stem, root.location, stem)), errors)
    seed_count = _read_count("seeds", given.get("seeds"), limits.MAX_RUN_COUNT, errors) or DEFAULT_SEED_COUNT

    method_nodes = _list_method_nodes(written, overrides, registry, root.location, errors)
    entries: list[Entry] = []
    for node in method_nodes:
        with errors.collect_errors():
            entries.append(read_entry(node, shared, overrides, registry, errors))
    settings = _list_settings(entries if len(entries) == len(method_nodes) else [], registry)
    # `--set methods=` may drop the only method that has one of the config's settings.
    written_settings = _list_settings([], registry) if "methods" in overrides else settings
    _check_keys(shared, {*written_settings, *TOP_LEVEL_KEYS}, registry, errors)
    valid_keys |= settings
    trial_count = _read_count("trials", given.get("trials"), limits.MAX_CELL_COUNT, errors)
    evaluation_seed_count = _read_evaluation_seed_count(
        given.get("evaluation_seeds"), bool(trial_count), errors
    )

    datasets: list[DatasetEntry] = []
    options: dict[str, Node] = {}
    if "dataset" in given:
        options = get_option_overrides(given["dataset"], overrides, settings)
        valid_keys.update(options)
        directory = document.path.parent if document.path and "dataset" not in overrides else Path()
        datasets = read_datasets(given["dataset"], directory, options, errors)
    else:
        errors.append(f"{root.location}: dataset is missing. Add one, such as 'dataset: xor'.")
    for dataset in datasets:
        _check_keys(dataset.settings, written_settings, registry, errors)
    has_data_override = bool(options) or "dataset" in overrides
    if len(errors) == initial_error_count and not has_data_override:
        names = [normalize_key(each.dataset.name) for each in datasets]
        for entry in entries:
            check_dataset_names(entry.published, names, entry.location, errors)
    if "dataset" in overrides and "dataset" in written:
        datasets = _copy_dataset_settings(written["dataset"], datasets)
    is_same_data = not options and given.get("dataset", root).is_equal(written.get("dataset", root))
    location = given.get("methods", root).location
    cells, warnings = expand_cells(
        entries, datasets, shared, overrides, trial_count, is_same_data, location, errors
    )
    has_overrides = has_data_override or any(entry.overridden for entry in entries)
    return Experiment(
        name,
        cells,
        seed_count,
        document.text,
        document.path,
        has_overrides=has_overrides or has_selection_override,
        has_seed_override=seed_count != written.get("seeds", Node(DEFAULT_SEED_COUNT, "")).value,
        warnings=tuple(warnings),
        evaluation_seed_count=evaluation_seed_count,
    )


def _read_evaluation_seed_count(node: Node | None, has_trials: bool, errors: ErrorCollector) -> int:
    if node is None:
        return DEFAULT_EVALUATION_SEED_COUNT if has_trials else 0
    if not has_trials:
        errors.append(f"{node.location}: evaluation_seeds are for the selected trial. Add 'trials: N'.")
    return _read_count("evaluation_seeds", node, limits.MAX_RUN_COUNT, errors, minimum=0) or 0


def _copy_dataset_settings(written: Node, datasets: list[DatasetEntry]) -> list[DatasetEntry]:
    """Give each data set that `--set dataset=` names the settings that the config has for that name."""
    settings_by_name = {}
    for item in written.get_items():
        name, settings = item.get_child("name"), item.get_child("settings")
        if name and settings and isinstance(settings.value, dict) and not item.get_child("path"):
            settings_by_name[normalize_key(name.text or "")] = settings.value
    return [
        replace(each, settings=each.settings or settings_by_name.get(each.dataset.name, {}))
        for each in datasets
    ]


def _list_method_nodes(
    written: dict[str, Node],
    overrides: Overrides,
    registry: Definitions,
    location: str,
    errors: ErrorCollector,
) -> list[Node]:
    """Return the entries of `methods`. An override selects entries by method, or adds methods."""
    node = written.get("methods", Node(None, location))
    nodes = list(_expand_plugins_entry(node.get_items() if node.value is not None else [], registry))
    if "methods" in overrides:
        node = overrides["methods"].unwrap_single_item()
        nodes = [
            entry
            for item in _expand_plugins_entry(node.get_items(), registry)
            for entry in [each for each in nodes if _get_method_name(each) == normalize_key(item.text or "")]
            or [item]
        ]
    if not nodes:
        state = "empty" if "methods" in written else "missing"
        errors.append(f"{node.location}: methods is {state}. List at least one, such as 'methods: [bp]'.")
    return nodes


def _expand_plugins_entry(nodes: list[Node], registry: Definitions) -> Iterator[Node]:
    listed = set(map(_get_method_name, nodes))
    for node in nodes:
        if normalize_key(node.text or "") != PLUGINS_ENTRY:
            yield node
            continue
        for name, method_class in registry.methods.items():
            if method_class.source is not None and normalize_key(name) not in listed:
                yield Node(name, node.location, name)


def _get_method_name(entry: Node) -> str:
    return normalize_key((entry.get_child("method") or entry).text or "")


def _list_settings(entries: list[Entry], registry: Definitions) -> set[str]:
    """Return the settings of the methods of `entries`, or of all methods where there is no entry."""
    method_classes = [entry.method_class for entry in entries] or registry.methods.values()
    return {key for method_class in method_classes for key in method_class.model_fields}


def _read_name(node: Node, errors: ErrorCollector) -> str:
    """Return the name in Unicode's composed form, so that equal names give one directory on every system."""
    name = unicodedata.normalize("NFC", node.text or "")
    base_characters = "".join(each for each in name if not unicodedata.category(each).startswith("M"))
    if not _NAME_PATTERN.fullmatch(base_characters) or len(name) > MAX_NAME_LENGTH:
        errors.append(
            f"{node.location}: name is {node.format_value()}, and must be a directory inside the results "
            f"directory. Give a name of up to {MAX_NAME_LENGTH} letters, digits, spaces, '-' and '_'."
        )
    elif ntpath.isreserved(name):
        errors.append(f"{node.location}: name is '{name}', which Windows reserves. Give another name.")
    return name


def _read_count(
    key: str, node: Node | None, limit: int, errors: ErrorCollector, minimum: int = 1
) -> int | None:
    if node is None:
        return None
    if type(node.value) is int and minimum <= node.value <= limit:
        return node.value
    example = " For example, 20 runs the seeds 0 to 19." if key == "seeds" else ""
    errors.append(
        f"{node.location}: {key} is {node.format_value()}. Give their number, "
        f"from {minimum} to the limit of {limit:,}.{example}"
    )
    return 1


def _check_keys(
    nodes: dict[str, Node], valid_keys: Iterable[str], registry: Definitions, errors: ErrorCollector
) -> None:
    for key, node in nodes.items():
        if fields.match_name(key, valid_keys):
            continue
        if normalize_key(key) in TOP_LEVEL_KEYS:
            message = f"'{key}' is the same for all data sets. It belongs at the top level."
        elif method_names := [
            name for name, method in registry.methods.items() if fields.match_name(key, method.model_fields)
        ]:
            message = (
                f"no listed method has the setting '{key}'. "
                f"Remove it, or list one that has: {format_list(method_names)}."
            )
        elif fields.match_name(key, DataSpec.model_fields):
            message = (
                f"'{key}' is an option of a data file. Write it inside dataset: {{path: FILE, {key}: ...}}."
            )
        else:
            choices = sorted({*valid_keys, *DataSpec.model_fields})
            message = f"unknown setting '{key}'. {format_suggestion(key, choices)}"
        errors.append(f"{node.location}: {message}")
