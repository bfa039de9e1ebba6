"""Reads YAML into nodes with line numbers. Scalars follow YAML 1.2, which PyYAML's loaders do not."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import yaml

from nnexp import limits
from nnexp.errors import ErrorCollector, InputError

_NUMBER_PATTERN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NO_BREAK_SPACE_MESSAGE = "this line has a no-break space, as text from a web page does. Type a plain one."
_KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_SPECIAL_FLOATS = {".nan": np.nan, ".inf": np.inf, "+.inf": np.inf, "-.inf": -np.inf}


@dataclass(frozen=True)
class Node:
    value: Any  # a scalar, a list of nodes, or a dict of nodes by key
    location: str  # "file:line", or the option that gave it
    text: str | None = None  # a scalar as it was written

    def to_python(self) -> Any:
        if isinstance(self.value, list):
            return [item.to_python() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.to_python() for key, item in self.value.items()}
        return self.value

    def get_items(self) -> list[Node]:
        """The items of a list. Anything else is a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def get_child(self, key: str) -> Node | None:
        """Return the value of a mapping at the normalised `key`."""
        children = self.value if isinstance(self.value, dict) else {}
        return next((child for name, child in children.items() if normalize_key(name) == key), None)

    def unwrap_single_item(self) -> Node:
        """Return the only item of a list, or else this node."""
        return self.value[0] if isinstance(self.value, list) and len(self.value) == 1 else self

    def is_equal(self, other: Node) -> bool:
        return self is other or repr(self.to_python()) == repr(other.to_python())

    def format_value(self) -> str:
        if self.value is None:
            return "empty"
        text = str(self.to_python()) if self.text is None else self.text
        text = text if len(text) <= 60 else text[:57] + "..."
        if not isinstance(self.value, str):
            return text
        return f"'{text}'" + (
            ", which its quotation marks make text" if _NUMBER_PATTERN.fullmatch(text) else ""
        )


def normalize_key(text: str) -> str:
    """Keys and choices match whatever their letter case, and with hyphens or spaces for underscores."""
    return re.sub(r"[-\s]+", "_", text.strip().casefold())


def parse_scalar(text: str, location: str) -> Node:
    """Parse an unquoted scalar. An integral value is an int in any notation, so `1e4` may count epochs."""
    if _NUMBER_PATTERN.fullmatch(text):
        number = float(text)
        return Node(int(number) if number.is_integer() else number, location, text)
    return Node((_KEYWORDS | _SPECIAL_FLOATS).get(text.casefold(), text), location, text)


def from_python(value: Any, location: str, depth: int = 0) -> Node:
    if depth > limits.MAX_CONFIG_DEPTH:
        raise InputError(f"{location}: nested deeper than the limit of {limits.MAX_CONFIG_DEPTH} levels.")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return Node(
            {str(key): from_python(item, location, depth + 1) for key, item in value.items()}, location
        )
    if isinstance(value, list | tuple | range):
        if len(value) > limits.MAX_CONFIG_VALUE_COUNT:
            raise InputError(f"{location}: more values than the limit of {limits.MAX_CONFIG_VALUE_COUNT:,}.")
        return Node([from_python(item, location, depth + 1) for item in value], location)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return Node(value, location, summarize_object(value))


def summarize_object(value: Any) -> str:
    """Return `str(value)`, but only the type and shape of a table, whose rows stay out of stored plans."""
    return f"<{type(value).__name__} of shape {value.shape}>" if hasattr(value, "shape") else str(value)


def parse_yaml(content: bytes | str, name: str, errors: ErrorCollector, *, has_lines: bool = True) -> Node:
    """Parse `content`, or raise if it is not YAML. Recoverable errors are appended to `errors`."""
    reader = _EventReader(yaml.parse(content, yaml.SafeLoader), name, has_lines, errors)
    try:
        documents = [
            reader.read_node(event, 0) for event in reader.events if isinstance(event, yaml.NodeEvent)
        ]
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark is not None
        location = reader.format_location(error.problem_mark.line)
        if "'\\t'" in str(error.problem):
            raise InputError(f"{location}: YAML does not allow a tab here. Use spaces.") from None
        if match := re.search(r"(^ *-?|:)\xa0", text := error.problem_mark.buffer or "", re.MULTILINE):
            location = reader.format_location(text.count("\n", 0, match.start()))
            raise InputError(f"{location}: {_NO_BREAK_SPACE_MESSAGE}") from None
        remedy = "Check the indentation, colons, brackets and quotation marks here and just above."
        raise InputError(f"{location}: not valid YAML: {error.problem}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{name}: not readable as text ({error.reason}). Save it as UTF-8.") from None
    documents = [document for document in documents if document.value is not None]
    if len(documents) > 1:
        raise InputError(
            f"{documents[1].location}: a second document starts here. Remove the '---' above it."
        )
    return documents[0] if documents else Node(None, f"{name}:1")


class _EventReader:
    def __init__(self, events: Iterator[Any], name: str, has_lines: bool, errors: ErrorCollector) -> None:
        self.events, self.name, self.has_lines, self.errors = events, name, has_lines, errors
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # each with its number of values and its depth
        self.value_count = self.max_depth = 0

    def format_location(self, line_index: int) -> str:
        return f"{self.name}:{line_index + 1}" if self.has_lines else self.name

    def read_node(self, event: Any, depth: int) -> Node:
        location = self.format_location(event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise InputError(f"{location}: no anchor &{event.anchor} ends above this. Define it first.")
            node, value_count, height = self.anchors[event.anchor]
            self._check_limits(location, value_count, depth + height)
            return node
        initial_value_count, initial_max_depth, self.max_depth = self.value_count, self.max_depth, depth
        self._check_limits(location, 1, depth)
        if event.tag is not None:
            raise InputError(
                f"{location}: a config has no tags. Remove it, or quote text that starts with '!'."
            )
        if isinstance(event, yaml.ScalarEvent):
            node = (
                Node(event.value, location, event.value)
                if event.style
                else parse_scalar(event.value, location)
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self._read_children(depth)), location)
        else:
            node = Node(self._read_mapping(self._read_children(depth)), location)
        if event.anchor:
            self.anchors[event.anchor] = node, self.value_count - initial_value_count, self.max_depth - depth
        self.max_depth = max(self.max_depth, initial_max_depth)
        return node

    def _read_children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.read_node(event, depth + 1)

    def _read_mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        explicit: dict[str, tuple[str, Node]] = {}
        merged: dict[str, tuple[str, Node]] = {}
        for key, value in zip(children, children, strict=False):
            if key.text is None:
                raise InputError(f"{key.location}: a key must be a name, not a list or a mapping.")
            if key.text.startswith("\xa0"):  # it looks indented, but belongs to an outer mapping
                raise InputError(f"{key.location}: {_NO_BREAK_SPACE_MESSAGE}")
            if key.text == "<<" and all(isinstance(item.value, dict) for item in value.get_items()):
                for item in reversed(value.get_items()):
                    merged |= {normalize_key(name): (name, node) for name, node in item.value.items()}
            elif normalize_key(key.text) in explicit:
                first = explicit[normalize_key(key.text)][1].location
                self.errors.append(
                    f"{key.location}: '{key.text}' is given twice (first at {first}). Keep one."
                )
            else:
                explicit[normalize_key(key.text)] = key.text, replace(value, location=key.location)
        return dict((merged | explicit).values())

    def _check_limits(self, location: str, value_count: int, depth: int) -> None:
        self.value_count, self.max_depth = self.value_count + value_count, max(self.max_depth, depth)
        if depth > limits.MAX_CONFIG_DEPTH:
            raise InputError(f"{location}: nested deeper than the limit of {limits.MAX_CONFIG_DEPTH} levels.")
        if self.value_count > limits.MAX_CONFIG_VALUE_COUNT:
            raise InputError(
                f"{location}: with its aliases written out, the config is past the limit of "
                f"{limits.MAX_CONFIG_VALUE_COUNT:,} values. Use {{from, to, step}} for a long sweep."
            )
