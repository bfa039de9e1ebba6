"""What `nnexp init` writes: a config that states each inference about a table, and a report on the table."""

import json
import os
import re
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nnexp import limits
from nnexp.config.yaml_parser import parse_scalar
from nnexp.data.columns import CategoricalColumn
from nnexp.data.dataset import Dataset
from nnexp.data.inference.roles import DATE
from nnexp.data.loading import load_file
from nnexp.data.problem import DatasetInfo
from nnexp.data.readers import strip_compression_suffix
from nnexp.data.spec import TEST_FRACTION, DataSpec
from nnexp.errors import format_count, format_list
from nnexp.trainers.pruning.compact import Compact

SEED_COUNT = 5
# A larger table gets one seed, since its runs are slow and vary little.
MAX_MULTI_SEED_ROW_COUNT, MAX_MULTI_SEED_INPUT_COUNT = 20_000, 500
MAX_UNIT_COUNT = 12

_OPTION_COMMENTS = {
    "group": "rows with one value stay on one side of every split; false if rows are independent",
    "time": "the latest rows are the test rows",
    "keep": "",
    "categorical": "columns whose numbers are codes, not amounts",
    "numeric": "",
    "missing_values": "what marks a missing value, besides an empty cell",
    "day_first": "",
    "sheet": "",
    "header": "",
    "decimal": "",
    "encoding": "",
}


def build_template(spec: DataSpec, output: Path | None) -> tuple[str, list[str]]:
    """Return the config's text, with a path relative to `output`, and the lines of the report."""
    dataset = load_file(spec, Path())
    path = Path(spec.path)
    if output and not path.is_absolute():
        path = Path(os.path.relpath(path.resolve(), output.resolve().parent))
    name = re.sub(r"[^\w-]+", "_", (output or strip_compression_suffix(path)).stem).strip("_-")[:80] or "data"
    shape = dataset.info
    is_large = (
        len(dataset.split_assignments) > MAX_MULTI_SEED_ROW_COUNT
        or shape.input_count > MAX_MULTI_SEED_INPUT_COUNT
    )
    lines = [
        f"name: {_format_value(name)}",
        "dataset:",
        f"  path: {_format_value(path.as_posix())}",
        *(f"  {line}" for line in _format_data_options(spec, dataset)),
        f"seeds: {1 if is_large else SEED_COUNT}",
        "methods:",
        *(f"  {line}" for line in _format_methods(shape)),
    ]
    report = [textwrap.fill(line, 100, subsequent_indent="  ") for line in _describe_dataset(spec, dataset)]
    report.append(
        f"Next: nnexp run {shlex.quote(str(output))}"
        if output
        else "Save this with -o FILE, then: nnexp run FILE"
    )
    return "\n".join(lines) + "\n", report


def _format_data_options(spec: DataSpec, dataset: Dataset) -> Iterator[str]:
    targets = [column.name for column in dataset.targets]
    yield f"target: {_format_value(targets[0] if len(targets) == 1 else targets)}"
    tasks = ("regression", "classification") if dataset.regression else ("classification", "regression")
    yield f"task: {tasks[0]}  # or {tasks[1]}"
    dropped = dataset.inferences.dropped_columns
    if ignored := [*spec.ignore, *dropped]:
        reasons = format_list(dict.fromkeys(dropped.values()))
        yield _format_option("ignore", ignored, reasons and f"{reasons}; to use one, list it under keep")
    given, inferred = spec.model_dump(exclude_defaults=True), dataset.inferences.options
    options = inferred | given
    if "categorical" in options:
        options["categorical"] = [*given.get("categorical", []), *inferred.get("categorical", [])]
    for option, comment in _OPTION_COMMENTS.items():
        if option in options:
            yield _format_option(option, options[option], comment)
        elif option == "categorical":
            yield "# " + _format_option(option, [], comment)
        elif option == "time" and (dates := [name for name in dropped if dropped[name] == DATE]):
            yield "# " + _format_option(option, dates[0], comment)
    if strip_compression_suffix(Path(spec.path)).suffix.lower() != ".dt":  # those have their own split
        yield f"test_fraction: {TEST_FRACTION}  # or folds: 5, or test: FILE; 0 trains on all rows"


def _format_methods(shape: DatasetInfo) -> Iterator[str]:
    if (shape.input_count + 1) * shape.output_count <= limits.MAX_FISHER_WEIGHT_COUNT:
        yield "- method: linear  # no hidden layer: shows whether a network is worth it"
    else:
        yield from (
            "- method: lbfgs",
            "  label: linear",
            "  hidden: []  # shows whether a network is worth it",
        )
    unit_count = max(Compact.model_fields["hidden"].default[0], min(shape.output_count, MAX_UNIT_COUNT))
    yield "- method: compact  # trains, then prunes to the smallest network that the data supports"
    yield f"  hidden: [{unit_count}]  # units to start from"
    yield "  # weight_budget: 40  # the best network with at most this many weights"
    yield "  # input_budget: 5  # ... or columns"


def _describe_dataset(spec: DataSpec, dataset: Dataset) -> Iterator[str]:
    target, row_count = dataset.targets[0], len(dataset.split_assignments)
    yield f"{spec.path}: {format_count(row_count, 'row')}, of which {dataset.info.row_count:,} train."
    if isinstance(target, CategoricalColumn):
        counts = np.bincount(target.values, minlength=len(target.levels))
        classes = format_list(f"{level} ({n})" for level, n in zip(target.levels, counts, strict=True))
        yield f"Task: classification of {target.name} into {format_count(len(counts), 'class')}: {classes}."
    else:
        ranges = format_list(f"{c.name} ({c.values.min():g} to {c.values.max():g})" for c in dataset.targets)
        yield f"Task: regression of {ranges}."
    for column_type, title in (("number", "Numbers"), ("date", "Dates, as days since 1970")):
        if names := [c.name for c in dataset.inputs if dataset.schema.columns[c.name].type == column_type]:
            yield f"{title}: {format_list(names, 20)}."
    if levels := [f"{c.name} ({len(c.levels)})" for c in dataset.inputs if isinstance(c, CategoricalColumn)]:
        yield f"Categories, with their levels: {format_list(levels, 20)}."
    if codes := dataset.inferences.options.get("categorical"):
        yield f"Leading zeros mark codes in {format_list(codes)}. If they are amounts, use --numeric."
    missing = [f"{column.name} ({count})" for column in dataset.inputs if (count := column.missing.sum())]
    yield f"Missing values: {format_list(missing, 20) or 'none'}."
    if spec.time is not None:
        yield f"Time: {spec.time}. The latest rows are the test rows."
    if spec.group:
        yield f"Group: {spec.group}. Its rows stay on one side of every split."
    for warning in dataset.get_warnings():
        yield warning[0].upper() + warning[1:]


def _format_option(option: str, value: Any, comment: str) -> str:
    return f"{option}: {_format_value(value)}" + (f"  # {comment}" if comment else "")


def _format_value(value: Any) -> str:
    """Return `value` in YAML's flow style, with quotes around text that would not read back as itself."""
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{_format_value(k)}: {_format_value(item)}" for k, item in value.items()) + "}"
        )
    if not isinstance(value, str):
        return json.dumps(value)
    is_plain = re.fullmatch(r"\w[\w./-]*", value) and isinstance(parse_scalar(value, "").value, str)
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())
