"""Opens a config: a YAML file, the name of a bundled one, or a mapping from Python."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnexp import bundled, limits
from nnexp.config import fields
from nnexp.config.yaml_parser import Node, from_python, parse_yaml, summarize_object
from nnexp.errors import ErrorCollector, InputError, format_suggestion

type Config = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Document:
    root: Node
    text: str
    path: Path | None  # None for a mapping


def open_document(config: Config, errors: ErrorCollector) -> Document:
    if isinstance(config, Mapping):
        root = from_python(config, "config")
        return Document(root, json.dumps(root.to_python(), indent=2, default=summarize_object), None)
    path, names = Path(config), bundled.list_config_names()
    if not os.path.isfile(path) and (name := fields.match_name(str(config), names)):  # noqa: PTH113 (never raises)
        path = bundled.CONFIGS / f"{name}.yaml"
    try:
        with path.open("rb") as file:
            content = file.read(limits.MAX_CONFIG_BYTES + 1)
    except OSError as error:
        remedy = f"Give a config's path, or a bundled config's name. {format_suggestion(path.stem, names)}"
        raise InputError(f"{config}: {error.strerror}. {remedy}") from None
    if len(content) > limits.MAX_CONFIG_BYTES:
        raise InputError(
            f"{config}: larger than the limit of {limits.MAX_CONFIG_BYTES // 1024} KiB for a config."
        )
    root = parse_yaml(content, str(config), errors)
    if not isinstance(root.value, dict):
        cause = "the config is empty" if root.value is None else "a config is a mapping of keys to values"
        raise InputError(f"{root.location}: {cause}. It needs at least 'dataset: xor' and 'methods: [bp]'.")
    return Document(root, content.decode("utf-8-sig", "replace"), path)
