"""Which stored cells a command covers: `-e`, `--where`, `--latest` and `--all`."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nnexp.errors import InputError, format_list, format_suggestion

if TYPE_CHECKING:
    from nnexp.store.records import CellInfo


@dataclass(frozen=True)
class Selection:
    experiments: tuple[str, ...] = ()  # empty for all
    where: tuple[tuple[str, str], ...] = ()  # (key, value). Values of one key are alternatives
    latest: bool = False
    include_superseded: bool = False

    def filter_cells(self, cells: list[CellInfo]) -> list[CellInfo]:
        """Return those of `cells` that satisfy `where`. Raises InputError if a condition leaves none."""
        if not self.where or not cells:
            return cells
        texts_by_key = defaultdict(list)
        for key, text in self.where:
            texts_by_key[key.strip().casefold().replace("-", "_")].append(text.strip())
        rows = [(cell, _get_properties(cell)) for cell in cells]
        known_keys = {key for _, properties in rows for key in properties}
        for key, texts in texts_by_key.items():
            condition = f"--where {key}={','.join(texts)}"
            if key not in known_keys:
                raise InputError(
                    f"{condition}: no cell has '{key}'. {format_suggestion(key, sorted(known_keys))}"
                )
            expected = {_normalize_value(value) for text in texts for value in _parse_alternatives(text)}
            rows = [(cell, properties) for cell, properties in rows if key in properties]
            matches = [row for row in rows if _matches_any(key, row[1][key], expected, texts)]
            if not matches:
                values = format_list(
                    dict.fromkeys(json.dumps(row[1][key], ensure_ascii=False) for row in rows)
                )
                remedy = f"The values of {key} are: {values}." if rows else "Check the other conditions."
                raise InputError(f"{condition}: no selected cell matches. {remedy}")
            rows = matches
        return [cell for cell, _ in rows]


def _get_properties(cell: CellInfo) -> dict[str, Any]:
    """Return the values that `--where` can test: data options, settings and the cell's names."""
    data_options = cell.data.source
    if not data_options.keys() & {"bundled", "generated"}:
        from nnexp.data.spec import DataSpec  # imports pydantic

        defaults = {name: field.default for name, field in DataSpec.model_fields.items() if name != "name"}
        data_options = defaults | cell.data.source
    names = {"method": cell.method, "label": cell.label, "dataset": cell.data.name, "cell": cell.id}
    properties = data_options | {"trial": cell.trial} | cell.settings | names
    return {key.casefold(): value for key, value in properties.items()}


def _parse_alternatives(text: str) -> Iterator[Any]:
    """Yield `text` itself, since a label may hold commas, and then its comma-separated values."""
    import yaml

    yield text
    with suppress(yaml.YAMLError):
        yield from yaml.load(f"[{text}]", yaml.BaseLoader)


def _normalize_value(value: Any) -> Any:
    """Return a hashable form in which 1e-3 equals 0.001, [4] equals 4, and letter case is ignored."""
    if isinstance(value, list):
        items = tuple(map(_normalize_value, value))
        return items[0] if len(items) == 1 else items
    text = str(value).casefold()
    with suppress(ValueError):
        return float(text) if text != "nan" else text
    return "none" if text == "null" else text


def _matches_any(key: str, value: Any, expected: set[Any], texts: list[str]) -> bool:
    if key == "cell":
        return bool(value.startswith(tuple(prefix for text in texts for prefix in text.split(",") if prefix)))
    return _normalize_value(value) in expected
