"""What `nnexp init` writes: a config that states each inference about a table, and a report on the table."""

import os
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nnexp import limits
from nnexp.config.quoting import format_yaml_value, quote_argument
from nnexp.data.columns import CategoricalColumn
from nnexp.data.dataset import Dataset
from nnexp.data.inference.roles import DATE
from nnexp.data.problem import DatasetInfo
from nnexp.data.readers import strip_compression_suffix
from nnexp.data.spec import TEST_FRACTION, DataSpec
from nnexp.errors import format_count, format_list

SEED_COUNT = 5
# A larger table gets one seed, since its runs are slow and vary little.
MAX_MULTI_SEED_ROW_COUNT, MAX_MULTI_SEED_INPUT_COUNT = 20_000, 500

_OPTION_COMMENTS = {
    "group": "rows with one value stay on one side of every split; false if rows are independent",
    "time": "the latest rows are the test rows",
    "keep": "",
    "categorical": "columns whose numbers are codes, not amounts",
    "numeric": "",
    "missing_values": "what marks a missing value, besides an empty field",
    "day_first": "",
    "sheet": "",
    "header": "",
    "decimal": "",
    "encoding": "",
}


def build_template(spec: DataSpec, dataset: Dataset, output: Path | None) -> tuple[str, list[str]]:
    """Return the config's text, with a path relative to `output`, and the lines of the report."""
    path = _make_relative(Path(spec.path), output.parent) if output else Path(spec.path)
    name = re.sub(r"[^\w-]+", "_", (output or strip_compression_suffix(path)).stem).strip("_-")[:80] or "data"
    info = dataset.info
    is_large = (
        len(dataset.split_assignments) > MAX_MULTI_SEED_ROW_COUNT
        or info.input_count > MAX_MULTI_SEED_INPUT_COUNT
    )
    lines = [
        f"name: {format_yaml_value(name)}",
        "dataset:",
        f"  path: {format_yaml_value(path.as_posix())}",
        *(f"  {line}" for line in _format_data_options(spec, dataset)),
        f"seeds: {1 if is_large else SEED_COUNT}",
        "methods:",
        *(f"  {line}" for line in _format_methods(info)),
    ]
    report = [textwrap.fill(line, 100, subsequent_indent="  ") for line in _describe_dataset(spec, dataset)]
    report.append(
        f"Next: nnexp run {quote_argument(str(output))}"
        if output
        else "Save this with -o FILE, then: nnexp run FILE"
    )
    return "\n".join(lines) + "\n", report


def _make_relative(path: Path, directory: Path) -> Path:
    """Return `path` as seen from `directory`. Its links stay, so that the config follows them."""
    if path.is_absolute() or path.expanduser() != path:
        return path
    with suppress(ValueError):  # on Windows, they may be on different drives
        relative = Path(os.path.relpath(path, directory))
        if (directory / relative).resolve() == path.resolve():  # unless .. leaves a linked directory
            return relative
    return path.absolute()


def _format_data_options(spec: DataSpec, dataset: Dataset) -> Iterator[str]:
    targets = [column.name for column in dataset.targets]
    yield f"target: {format_yaml_value(targets[0] if len(targets) == 1 else targets)}"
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


def _format_methods(info: DatasetInfo) -> Iterator[str]:
    if (info.input_count + 1) * info.output_count <= limits.MAX_FISHER_WEIGHT_COUNT:
        yield "- method: linear  # no hidden layer: shows whether a network is worth it"
    else:
        yield from (
            "- method: lbfgs",
            "  label: linear",
            "  hidden: []  # shows whether a network is worth it",
        )
    yield "- method: compact  # trains, then prunes to the smallest network that the data supports"
    yield "  # weight_budget: 40  # the best network with at most this many weights"
    yield "  # input_budget: 5  # ... or columns"
    yield "  # flash_budget: 1024  # ... or bytes of C, for `export --integer`"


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
    return f"{option}: {format_yaml_value(value)}" + (f"  # {comment}" if comment else "")
