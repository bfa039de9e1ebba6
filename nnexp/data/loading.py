"""Builds a data set from its name, or from a user's description of a table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnexp import bundled
from nnexp.data import generated
from nnexp.data.catalog import BUNDLED, TABLES
from nnexp.data.columns import Column
from nnexp.data.dataset import Dataset
from nnexp.data.inference import questions, roles
from nnexp.data.inference.column_selection import ColumnSelection
from nnexp.data.inference.options import Inferences, resolve_column_options
from nnexp.data.readers import read_table, strip_compression_suffix
from nnexp.data.readers.header import HeaderHints
from nnexp.data.readers.raw_table import RawTable, concatenate_tables, reject_totals_row
from nnexp.data.schema import Schema
from nnexp.data.spec import PARSING_OPTIONS, DataSpec
from nnexp.data.splitting import partitioning
from nnexp.data.splitting.splits import TEST, TRAIN
from nnexp.data.text_normalization import get_natural_sort_key, normalize_column_name, normalize_level
from nnexp.errors import InputError, format_count, format_list, format_suggestion
from nnexp.network import Array


def load_named(name: str, folds: int | None = None, split_seed: int = 0) -> Dataset:
    """Return a bundled or generated data set. Only one of `TABLES` takes `folds` and `split_seed`."""
    key = normalize_level(name)
    options = {option: value for option, value in (("folds", folds), ("split_seed", split_seed)) if value}
    if options and key not in TABLES:
        names = format_list(TABLES, 30)
        raise InputError(f"{' and '.join(options)} cannot be set for '{name}', only for: {names}.")
    if key in BUNDLED:
        dataset = load_file(DataSpec.model_validate(BUNDLED[key] | options | {"name": key}), bundled.DATASETS)
        return replace(dataset, source={"bundled": key, **options}, spec=None, inferences=Inferences())
    if generated_dataset := generated.generate_dataset(key):
        return generated_dataset
    if Path(name).suffix:
        raise InputError(f"'{name}' looks like a file. Write {{path: {name}, target: COLUMN}}.")
    remedy = format_suggestion(name, ["xor", "parity4", "encoder5", *BUNDLED])
    raise InputError(f"unknown data set '{name}'. {remedy}")


def load_file(spec: DataSpec, directory: Path) -> Dataset:
    """Return the data set that `spec` describes. Its relative paths start at `directory`."""
    path = directory / Path(spec.path).expanduser()
    names = [name for name in spec.target if isinstance(name, str) and not name.isdecimal()]
    dataset = build_dataset(spec, read_table(path, spec, HeaderHints(spec.header, names)), directory)
    test = spec.test and str((directory / Path(spec.test).expanduser()).absolute())
    return replace(dataset, spec=spec.model_copy(update={"path": str(path.absolute()), "test": test}))


def build_dataset(spec: DataSpec, table: RawTable, directory: Path) -> Dataset:
    """Return the data set of `table`, which is the table at `spec.path`."""
    source = spec.model_dump(exclude_defaults=True, exclude={"name", *PARSING_OPTIONS})
    spec, main_row_count = resolve_column_options(spec, table), table.row_count
    reject_totals_row(table)
    assignments = partitioning.read_split_assignments(table, str(spec.split)) if spec.split else None
    absences: dict[str, InputError] = {}
    if spec.test is not None:
        names = list(table.columns) if table.has_header else ()
        hints = HeaderHints(spec.header, names, not table.has_header)
        reject_totals_row(test_table := read_table(directory / Path(spec.test).expanduser(), spec, hints))
        table, absences = concatenate_tables(table, test_table)
        assignments = np.repeat([TRAIN, TEST], [main_row_count, test_table.row_count])
    selection = ColumnSelection(spec, table, main_row_count)
    for name in absences.keys() & {*selection.schemas, spec.time}:  # a test file may lack only unused columns
        raise absences[str(name)]
    has_target, inferences = selection.has_target, selection.inferences
    questions.screen_inputs(selection, spec, main_rows := np.flatnonzero(has_target[:main_row_count]))
    if spec.group is None and spec.time is None:
        questions.infer_group(selection, spec, main_rows, assignments is None and spec.test_fraction != 0)
    inferences.warnings[:0] = _describe_dropped_columns(selection)

    def select_rows(column: Column) -> Column:
        return column if has_target.all() else replace(column, values=column.values[has_target])

    inputs, targets = list(map(select_rows, selection.inputs)), list(map(select_rows, selection.targets))
    # The order of the file's columns must change no result.
    inputs.sort(key=lambda column: get_natural_sort_key(normalize_column_name(column.name)))
    group, time = (column and select_rows(column) for column in (selection.group, selection.time))
    assignments = None if assignments is None else assignments[has_target]
    unused = ((name, raw) for name, raw in table.columns.items() if name not in selection.schemas)
    others = (raw.dictionary[1][has_target] for name, raw in unused if roles.is_description(name, raw))
    labels = spec.group is not False and group
    structure = partitioning.find_row_structure(inputs, targets, labels, time, assignments, others)
    if assignments is None:
        assignments = partitioning.draw_split_assignments(spec, targets, structure)
        if structure.copied_row_count and time is None:
            inferences.warnings.append(
                f"kept {format_count(structure.copied_row_count, 'copied row')} on the original's side of "
                "the split. If equal rows are independent, set group: false."
            )
    elif group is not None:
        inferences.warnings.extend(_describe_shared_groups(group, assignments))
    if not spec.folds and TRAIN not in assignments:
        raise InputError(f"{table.file} has no training rows with a target.")
    return Dataset(
        name=spec.name or strip_compression_suffix(Path(spec.path)).stem,
        source=source,
        parsing_options=spec.model_dump(exclude_defaults=True, include=PARSING_OPTIONS),
        inputs=inputs,
        targets=targets,
        split_assignments=assignments,
        **spec.model_dump(include={"folds", "scale", "split_seed", "train_on_validation"}),
        positions=None if table.has_header else list(table.columns),
        groups=structure.groups,
        has_hashed_groups=structure.has_hashed_groups,
        times=structure.times,
        source_rows=np.r_[:main_row_count, : table.row_count - main_row_count][has_target],
        schema=Schema(selection.schemas),
        inferences=inferences,
    )


def _describe_dropped_columns(selection: ColumnSelection) -> Iterator[str]:
    if dropped := selection.inferences.dropped_columns:
        yield selection.describe_dropped_columns()
    if not selection.time and (dates := [name for name in dropped if dropped[name] == roles.DATE]):
        yield f"the split ignores the dates. To test on the latest rows, set time: {dates[0]}."


def _describe_shared_groups(group: Column, assignments: Array) -> Iterator[str]:
    is_test = assignments == TEST
    if count := len(np.intersect1d(group.values[is_test & ~group.missing], group.values[~is_test])):
        yield (
            f"the test rows share {format_count(count, 'value')} of {group.name} with the training rows, "
            "so the test scores do not hold for new groups."
        )
