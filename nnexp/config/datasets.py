"""The `dataset` key: a name, a mapping that describes a file or a DataFrame, or a list of them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nnexp.config import fields
from nnexp.config.questions import Answer, reject_questions
from nnexp.config.sweeps import Overrides
from nnexp.config.yaml_parser import Node, from_python, normalize_key
from nnexp.data.catalog import SPLIT_OPTIONS, TABLES
from nnexp.data.dataset import Dataset
from nnexp.data.in_memory import load_frame
from nnexp.data.loading import load_file, load_named
from nnexp.data.spec import COLUMN_LISTS, DataSpec
from nnexp.data.text_normalization import normalize_level
from nnexp.errors import ErrorCollector, format_suggestion

_TEXT_OPTIONS = ("path", "name", "test", "split", "sheet", "encoding", "group", "time")


@dataclass(frozen=True)
class DatasetEntry:
    dataset: Dataset
    settings: dict[str, Node]  # replace the top-level settings on this data set


def get_option_overrides(node: Node, overrides: Overrides, settings: Iterable[str]) -> dict[str, Node]:
    """Return those `overrides` that are options of a data file in `node`, and not among `settings`."""
    names = [_get_builtin_name(_extract_frame(item)[1]) for item in node.get_items()]
    options = {option for name in names for option in _list_options(name)} - {"name", *settings}
    return {key: value.unwrap_single_item() for key, value in overrides.items() if key in options}


def read_datasets(
    node: Node, directory: Path, overrides: dict[str, Node], errors: ErrorCollector
) -> list[DatasetEntry]:
    """Load the data sets of `node`. Paths are relative to `directory`; `overrides` apply to data files."""
    if node.value is None or not node.get_items():
        errors.append(
            f"{node.location}: dataset is empty. Give a name such as xor, or {{path: FILE, target: COLUMN}}."
        )
        return []
    entries = []
    for item in node.get_items():
        settings = item.get_child("settings") or Node({}, item.location)
        if not isinstance(settings.value, dict):
            errors.append(
                f"{settings.location}: settings is {settings.format_value()}. "
                "Give a mapping, such as {hidden: [8]}."
            )
            continue
        with errors.collect_errors():
            frame, item = _extract_frame(item)
            name = _get_builtin_name(item)
            spec = _read_spec(item, name, overrides)
            with errors.collect_errors(f"{item.location}: dataset"):
                if name:
                    dataset = load_named(name, spec.folds, spec.split_seed)
                else:
                    dataset = load_file(spec, directory) if frame is None else load_frame(frame, spec)
                reject_questions(spec.path, dataset.inferences.questions, Answer.format_option)
                _ = dataset.info  # rejects data that is too large to encode
                entries.append(DatasetEntry(dataset, settings.value))
    return entries


def _extract_frame(item: Node) -> tuple[Any, Node]:
    """Return the DataFrame that `item` is, or has under `data` or `path`, and its other options."""
    children = item.value if isinstance(item.value, dict) else {"data": item}
    for key, child in children.items():
        if normalize_key(key) in ("data", "path") and hasattr(child.value, "columns"):
            options = {name: node for name, node in children.items() if name != key}
            return child.value, Node(
                options | {"path": from_python("DataFrame", child.location)}, item.location
            )
    return None, item


def _get_builtin_name(item: Node) -> str | None:
    """Return the name of a bundled or generated data set, or None where `item` describes a file."""
    if isinstance(item.value, dict):
        if set(map(normalize_key, item.value)) - {"settings", *SPLIT_OPTIONS} != {"name"}:
            return None
        item = item.get_child("name") or item
    return item.text or item.format_value()


def _list_options(builtin_name: str | None) -> Collection[str]:
    if builtin_name is None:
        return DataSpec.model_fields
    return SPLIT_OPTIONS if normalize_level(builtin_name) in TABLES else ()


def _read_spec(node: Node, builtin_name: str | None, overrides: dict[str, Node]) -> DataSpec:
    model_fields, errors = DataSpec.model_fields, ErrorCollector()
    given: dict[str, Node] = {}
    values: dict[str, Any] = {"path": builtin_name} if builtin_name else {}
    overrides = {key: value for key, value in overrides.items() if key in _list_options(builtin_name)}
    for key, value in ((node.value if isinstance(node.value, dict) else {}) | overrides).items():
        if (option := fields.match_name(key, model_fields)) is None:
            if normalize_key(key) != "settings":
                remedy = format_suggestion(key, [*model_fields, "settings"])
                errors.append(f"{value.location}: unknown option '{key}' for a data set. {remedy}")
        elif option in COLUMN_LISTS:  # as written: a column may be called 010, 1e3 or true
            given[option], values[option] = (
                value,
                [item.text for item in value.get_items() if item.text != ""],
            )
        elif option == "missing_values":
            given[option], values[option] = value, _read_markers(value)
        else:
            is_disabled = value.value is None or (option == "group" and value.value is False)
            is_text = option in _TEXT_OPTIONS and not is_disabled and value.text
            value = replace(value, value=value.text) if is_text else value
            given[option], values[option] = value, fields.get_typed_value(model_fields[option], value)
    with errors.collect_errors():
        spec = fields.validate_model(DataSpec, values, given, node.location)
    errors.raise_if_any()
    return spec


def _read_markers(node: Node) -> list[Any] | dict[str, Any]:
    """Return missing-value markers as written, so that -999 and null stay text. A mapping is by column."""
    if isinstance(node.value, dict):
        return {column: _read_markers(item) for column, item in node.value.items()}
    return [item.text for item in node.get_items()]
