"""The `published` key of a method entry: figures from the literature, shown beside the measured ones."""

from math import isfinite

from nnexp.config.yaml_parser import Node, normalize_key
from nnexp.data.text_normalization import normalize_display_text
from nnexp.errors import ErrorCollector, format_suggestion
from nnexp.metrics import EPOCHS, list_published_columns

type PublishedValues = dict[str, float | str]
type PublishedByDataset = dict[str | None, PublishedValues]  # None stands for the config's only data set

_COLUMNS = list_published_columns()
_KEYS = (*_COLUMNS, "solved", "source", *(f"{column}_sd" for column in _COLUMNS))


def read_published(node: Node, errors: ErrorCollector) -> PublishedByDataset:
    if not isinstance(node.value, dict):
        errors.append(
            f"{node.location}: published is {node.format_value()}. Give figures, such as {{epochs: 312}}."
        )
        return {}
    if all(isinstance(item.value, dict) for item in node.value.values()):
        return {normalize_key(name): _read_values(item, errors) for name, item in node.value.items()}
    return {None: _read_values(node, errors)}


def _read_values(mapping: Node, errors: ErrorCollector) -> PublishedValues:
    values: PublishedValues = {}
    given_keys = set(map(normalize_key, mapping.value))
    for name, node in mapping.value.items():
        key, remedy = normalize_key(name), None
        if key not in _KEYS:
            errors.append(
                f"{node.location}: unknown published figure '{name}'. {format_suggestion(name, _KEYS)}"
            )
        elif key == "source":
            values[key] = normalize_display_text(node.text or "")
            remedy = None if values[key] else "Give text, in quotation marks."
        elif key == EPOCHS and normalize_key(node.text or "") == "unsolved":
            values[key] = "unsolved"
        elif type(node.value) not in (int, float) or not isfinite(node.value):
            remedy = "Give a number" + (", or 'unsolved'." if key == EPOCHS else ".")
        elif key == "solved" and not 0 <= node.value <= 100:
            remedy = "Give a percentage from 0 to 100."
        elif key.endswith("_sd") and (node.value < 0 or key.removesuffix("_sd") not in given_keys):
            remedy = f"Give a number that is at least 0, beside {key.removesuffix('_sd')}."
        else:
            values[key] = node.value
        if remedy:
            errors.append(f"{node.location}: published {name} is {node.format_value()}. {remedy}")
    return values


def check_dataset_names(
    published: PublishedByDataset, names: list[str], location: str, errors: ErrorCollector
) -> None:
    """Check that each set of figures in `published` refers to one of the normalised data set `names`."""
    for name in published:
        if name is None and len(names) > 1:
            remedy = f"Write published: {{{names[0]}: {{...}}}}."
            errors.append(f"{location}: published must say which data set it is for. {remedy}")
        elif name is not None and name not in names:
            errors.append(
                f"{location}: published names no data set here: '{name}'. {format_suggestion(name, names)}"
            )
