"""Builds a data set from its name, or from a user's description of a table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnexp import bundled
from nnexp.data import generated
from nnexp.data.catalog import BUNDLED, TABLES
from nnexp.data.columns import CategoricalColumn, Column
from nnexp.data.dataset import Dataset, Inferences
from nnexp.data.inference import roles
from nnexp.data.inference.column_selection import ColumnSelector, SelectedColumns, resolve_column_options
from nnexp.data.inference.type_inference import find_markers_in_use, has_merged_markers
from nnexp.data.readers import read_table, strip_compression_suffix
from nnexp.data.readers.header import HeaderHints
from nnexp.data.readers.raw_table import RawTable, concatenate_tables, get_matching_column, reject_totals_row
from nnexp.data.schema import Schema
from nnexp.data.spec import PARSING_OPTIONS, SPLITS, DataSpec
from nnexp.data.splitting.partitioning import (
    draw_split_assignments,
    find_row_structure,
    read_split_assignments,
)
from nnexp.data.splitting.splits import TEST, TRAIN
from nnexp.data.text_normalization import (
    get_natural_sort_key,
    is_number_like,
    normalize_column_name,
    normalize_level,
)
from nnexp.errors import InputError, format_count, format_list, format_suggestion
from nnexp.network import Array


def load_named(name: str, folds: int | None = None, split_seed: int = 0) -> Dataset:
    """Return a bundled or generated data set. Only one of `TABLES` takes `folds` and `split_seed`."""
    key = normalize_level(name)
    options = {option: value for option, value in (("folds", folds), ("split_seed", split_seed)) if value}
    if options and key not in TABLES:
        raise InputError(
            f"{' and '.join(options)} cannot be set for '{name}', only for: {format_list(TABLES, 30)}."
        )
    if key in BUNDLED:
        dataset = load_file(DataSpec.model_validate(BUNDLED[key] | options | {"name": key}), bundled.DATASETS)
        return replace(dataset, source={"bundled": key, **options}, spec=None)
    if generated_dataset := generated.generate_dataset(key):
        return generated_dataset
    if Path(name).suffix:
        raise InputError(f"'{name}' looks like a file. Write {{path: {name}, target: COLUMN}}.")
    raise InputError(
        f"unknown data set '{name}'. {format_suggestion(name, ['xor', 'parity4', 'encoder5', *BUNDLED])}"
    )


def load_file(spec: DataSpec, directory: Path) -> Dataset:
    """Return the data set that `spec` describes. Its relative paths start at `directory`."""
    path = directory / Path(spec.path).expanduser()
    names = [name for name in spec.target if isinstance(name, str) and not name.isdecimal()]
    dataset = build_dataset(spec, read_table(path, spec, HeaderHints(spec.header, names)), directory)
    test = spec.test and str((directory / Path(spec.test).expanduser()).absolute())
    return replace(dataset, spec=spec.model_copy(update={"path": str(path.absolute()), "test": test}))


def build_dataset(spec: DataSpec, table: RawTable, directory: Path) -> Dataset:
    """Return the data set of `table`, which is the table at `spec.path`."""
    if len(split_options := [option for option in SPLITS if getattr(spec, option) is not None]) > 1:
        raise InputError(f"{' and '.join(split_options)} each decide the test rows. Keep one of them.")
    options, main_row_count = resolve_column_options(spec, table), table.row_count
    reject_totals_row(table)
    assignments = None if options.split is None else read_split_assignments(table, options.split)
    if spec.test is not None:
        hints = HeaderHints(spec.header, table.names if table.has_header else (), not table.has_header)
        test_table = read_table(directory / Path(spec.test).expanduser(), spec, hints)
        reject_totals_row(test_table)
        table = concatenate_tables(table, test_table)
        assignments = np.repeat([TRAIN, TEST], [main_row_count, test_table.row_count])
    selected = ColumnSelector(spec, table, options, main_row_count).select_columns()
    if spec.test is not None:  # only the columns that are excluded may be absent from the test file
        for index in (*selected.targets, *selected.inputs, *([] if options.time is None else [options.time])):
            get_matching_column(table, test_table, index)
    has_target = ~np.any([typed.column.missing for typed in selected.targets.values()], axis=0)
    _validate_columns(table, selected, has_target)

    def select_rows[C: Column](column: C) -> C:
        return column if has_target.all() else replace(column, values=column.values[has_target])

    # In the order of their names, so that the order of the file's columns changes no result.
    inputs = sorted(
        (select_rows(typed.column) for typed in selected.inputs.values()),
        key=lambda column: get_natural_sort_key(normalize_column_name(column.name)),
    )
    targets = [select_rows(typed.column) for typed in selected.targets.values()]
    group = selected.group and select_rows(selected.group)
    time = select_rows(selected.time.column) if selected.time else None
    assignments = None if assignments is None else assignments[has_target]
    structure = find_row_structure(inputs, targets, group, time, assignments)
    warnings = [*_describe_inferences(table, selected, has_target)]
    if assignments is None:
        assignments = draw_split_assignments(spec, targets, structure)
    elif group is not None:
        warnings += _describe_shared_groups(group, assignments)
    if not spec.folds and TRAIN not in assignments:
        raise InputError(f"{table.file} has no training rows with a target.")
    typed_columns = [*selected.inputs.values(), *selected.targets.values()]
    inferred_options = dict(selected.inferred_options)
    if markers := {c.column.name: c.schema.missing_values for c in typed_columns if c.warning}:
        inferred_options["missing_values"] = markers
    if not table.has_header or any(map(is_number_like, table.names)):
        inferred_options["header"] = table.has_header
    return Dataset(
        name=spec.name or strip_compression_suffix(Path(spec.path)).stem,
        source=spec.model_dump(exclude_defaults=True, exclude={"name", *PARSING_OPTIONS}),
        inputs=inputs,
        targets=targets,
        split_assignments=assignments,
        folds=spec.folds,
        scale=spec.scale,
        split_seed=spec.split_seed,
        train_on_validation=spec.train_on_validation,
        positions=None if table.has_header else table.names,
        groups=structure.groups,
        has_hashed_groups=structure.has_hashed_groups,
        times=structure.times,
        source_rows=np.r_[:main_row_count, : table.row_count - main_row_count][has_target],
        schema=Schema({typed.column.name: typed.schema for typed in typed_columns}),
        inferences=Inferences(selected.dropped, inferred_options, warnings),
    )


def _validate_columns(table: RawTable, selected: SelectedColumns, has_target: Array) -> None:
    if not selected.inputs:
        remedy = (
            f"nnexp {_describe_dropped_columns(selected)}" if selected.dropped else "Check its separator."
        )
        raise InputError(f"{table.file} has no column to predict from. {remedy}")
    for index, typed in selected.targets.items():
        values = typed.column.values[has_target]
        if not len(values) or roles.is_nearly_constant(values):
            raise InputError(
                f"{table.file}: the target '{typed.column.name}' needs two different values at least."
                + _describe_target_markers(find_markers_in_use(typed.column, table.columns[index]))
            )
    if selected.time and (rows := np.flatnonzero(selected.time.column.missing & has_target)).size:
        raise InputError(
            f"{table.locate_row(rows[0])}: the time '{selected.time.column.name}' is missing. "
            "Fill it in, or remove the row."
        )


def _describe_dropped_columns(selected: SelectedColumns) -> str:
    columns = format_list(f"{name} ({reason})" for name, reason in selected.dropped.items())
    return f"excluded {columns}. To use {'one' if len(selected.dropped) > 1 else 'it'}, name it under keep."


def _describe_target_markers(markers: list[str]) -> str:
    if not markers:
        return ""
    return f" {format_list(map(repr, markers))} was read as missing; if it is a class, set missing_values."


def _describe_inferences(table: RawTable, selected: SelectedColumns, has_target: Array) -> Iterator[str]:
    if selected.dropped:
        yield _describe_dropped_columns(selected)
    dates = [name for name, reason in selected.dropped.items() if reason == roles.DATE]
    if dates and not selected.time:
        yield f"the split ignores the dates. To test on the latest rows, set time: {dates[0]}."
    if name := selected.inferred_options.get("group"):
        yield (
            f"the identifier {name} repeats, so it is the group: its rows stay on one side of a drawn "
            "split, and it is no input. If the rows are independent, set group: false."
        )
    for index, typed in (selected.inputs | selected.targets).items():
        if typed.warning:
            yield typed.warning
        elif index in selected.inputs and has_merged_markers(typed, table.columns[index]):
            markers = format_list(map(repr, find_markers_in_use(typed.column, table.columns[index])))
            yield (
                f"column {typed.column.name} has several kinds of missing value, among them {markers}. "
                "If one is a level, set missing_values."
            )
    if dropped_row_count := int((~has_target).sum()):
        index, typed = next(iter(selected.targets.items()))
        is_default = isinstance(typed.column, CategoricalColumn) and typed.schema.missing_values is None
        target_markers = find_markers_in_use(typed.column, table.columns[index]) if is_default else []
        suffix = _describe_target_markers(target_markers)
        yield f"dropped {format_count(dropped_row_count, 'row')} without a target.{suffix}"


def _describe_shared_groups(group: CategoricalColumn, assignments: Array) -> Iterator[str]:
    is_test = assignments == TEST
    shared = np.intersect1d(group.values[is_test & ~group.missing], group.values[~is_test])
    if len(shared):
        yield (
            f"the test rows share {format_count(len(shared), 'value')} of {group.name} with the training "
            "rows, so the test scores do not hold for new groups."
        )
