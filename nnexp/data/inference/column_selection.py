"""Gives each column of a table its role and type, from the options or else by inference."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nnexp.data.categories import MAX_MERGED_TEXT_COUNT, check_level_count, read_categories
from nnexp.data.columns import CategoricalColumn, NumericColumn, get_present_values, has_fractions
from nnexp.data.inference import identifiers, roles
from nnexp.data.inference.numbers import DecimalConvention, detect_decimal_convention
from nnexp.data.inference.type_inference import (
    TypedColumn,
    convert_to_classes,
    has_class_values,
    infer_type,
    read_typed_column,
)
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.schema import ColumnSchema, ColumnType
from nnexp.data.spec import COLUMN_LISTS, SPLITS, ColumnName, DataSpec
from nnexp.errors import ErrorCollector, InputError, format_list
from nnexp.network import Array


@dataclass(frozen=True)
class ColumnOptions:
    """The options of a `DataSpec` that name columns, as indices into a table."""

    targets: list[int]
    candidates: list[int]  # for inputs
    ignored: set[int]
    kept: set[int]
    types: dict[int, ColumnType]
    markers: dict[int, list[str]]
    split: int | None
    group: int | None
    time: int | None


@dataclass
class SelectedColumns:
    targets: dict[int, TypedColumn] = field(default_factory=dict)
    inputs: dict[int, TypedColumn] = field(default_factory=dict)
    group: CategoricalColumn | None = None
    time: TypedColumn | None = None
    dropped: dict[str, str] = field(default_factory=dict)  # name: reason
    inferred_options: dict[str, Any] = field(default_factory=dict)


def resolve_column_options(spec: DataSpec, table: RawTable) -> ColumnOptions:
    errors = ErrorCollector()

    def find_columns(option: str, names: list[ColumnName]) -> list[int]:
        indices = []
        for name in names:
            with errors.collect_errors(option):
                indices.append(table.find_column(name))
        return indices

    def find_single_column(option: str, name: ColumnName | None) -> int | None:
        return None if name is None or name is False else next(iter(find_columns(option, [name])), None)

    lists = {option: find_columns(option, getattr(spec, option)) for option in COLUMN_LISTS}
    uses_declared_split = all(getattr(spec, option) is None for option in SPLITS)
    split = find_single_column("split", table.split if uses_declared_split else spec.split)
    group, time = find_single_column("group", spec.group), find_single_column("time", spec.time)
    if isinstance(spec.missing_values, dict):
        indices = find_columns("missing_values", [*spec.missing_values])
        markers = dict(zip(indices, spec.missing_values.values(), strict=False))
    else:
        markers = (
            {} if spec.missing_values is None else dict.fromkeys(range(len(table.names)), spec.missing_values)
        )
    errors.raise_if_any()
    targets = list(dict.fromkeys(lists["target"] or map(table.find_column, table.default_target)))
    if not targets:
        raise InputError(
            f"target: name the column to predict. {table.file} has: {format_list(table.names, 30)}."
        )
    if spec.task == "classification" and len(targets) > 1:
        raise InputError("target: a classification has one target column. Name one.")
    for option, index in (("group", group), ("time", time)):
        if index in targets:
            raise InputError(f"{option}: '{getattr(spec, option)}' is the target. Name another column.")
    ignored = {*lists["ignore"], *(index for index in (group, time) if index is not None)} - {*lists["keep"]}
    reserved = {*targets, split, *(table.find_column(name) for name in (*table.outputs, table.split) if name)}
    types: dict[int, ColumnType] = dict.fromkeys(lists["numeric"], "number")
    types.update(dict.fromkeys(lists["categorical"], "category"))
    candidates = [
        index for index in range(len(table.names)) if index not in ignored and index not in reserved
    ]
    kept = {*lists["keep"], *types}
    return ColumnOptions(targets, candidates, ignored - reserved, kept, types, markers, split, group, time)


class ColumnSelector:
    """Reads the columns of `table`. Roles are inferred from its first `main_row_count` rows.

    The other rows come from a `test` file, which may number its rows from the start again.
    """

    def __init__(self, spec: DataSpec, table: RawTable, options: ColumnOptions, main_row_count: int) -> None:
        self._spec, self._table, self._options, self._main_row_count = spec, table, options, main_row_count
        self._selected = SelectedColumns()
        self._identifiers: list[CategoricalColumn] = []
        used = [i for i in (*options.targets, *options.candidates) if options.types.get(i) != "category"]
        self._convention = (
            DecimalConvention(spec.decimal, is_declared=True)
            if spec.decimal
            else detect_decimal_convention([table.columns[index] for index in used], table.separator)
        )

    def select_columns(self) -> SelectedColumns:
        options, selected, errors = self._options, self._selected, ErrorCollector()
        for index in options.targets:
            with errors.collect_errors():
                selected.targets[index] = self._read_target(index)
        for index in options.candidates:
            with errors.collect_errors():
                if reason := self._read_input(index):
                    selected.dropped[self._table.names[index]] = reason
        if options.time is not None:
            with errors.collect_errors("time"):
                selected.time = self._read_time(options.time)
        errors.raise_if_any()
        if options.group is not None:
            selected.group = self._read_labels(options.group)
        elif self._spec.group is None and options.time is None:
            self._infer_group()
        if self._convention.mark == ",":
            selected.inferred_options["decimal"] = ","
        return selected

    def _get_schema(self, index: int, column_type: ColumnType | None = None) -> ColumnSchema:
        """Return what the options and the file declare about column `index`, or else its inferred type."""
        declared = self._table.declared.get(self._table.names[index])
        markers = self._options.markers.get(index, declared.missing_values if declared else None)
        column_type = column_type or self._options.types.get(index) or (declared.type if declared else None)
        if column_type is None:
            raw = self._table.get_column(index)
            column_type = infer_type(raw, markers)
            if column_type == "category" and roles.is_named_date(self._table.names[index], raw):
                column_type = "date"
        return ColumnSchema(
            column_type,
            missing_values=markers,
            case_sensitive=declared.case_sensitive if declared else None,
            day_first=self._spec.day_first,
        )

    def _read(self, index: int, schema: ColumnSchema) -> TypedColumn:
        schema = schema if schema.type == "date" else replace(schema, day_first=None)
        typed = read_typed_column(
            self._table, index, schema, self._convention, index in self._options.targets
        )
        if typed.schema.day_first is not None:
            self._selected.inferred_options["day_first"] = typed.schema.day_first
        return typed

    def _read_labels(self, index: int) -> CategoricalColumn:
        name, raw = self._table.names[index], self._table.get_column(index)
        return read_categories(name, raw, self._get_schema(index, "category"))

    def _read_target(self, index: int) -> TypedColumn:
        raw, task = self._table.get_column(index), self._spec.task
        task = "regression" if len(self._options.targets) > 1 else task
        schema = self._get_schema(index)
        if schema.type == "date" and raw.parse_floats(".") is None and task != "regression":
            raise InputError(
                f"target: '{self._table.names[index]}' holds dates. Set task: regression to predict them as "
                "days since 1970, or name the column under categorical."
            )
        if (task == "regression" and schema.type == "category") or (
            schema.type == "date" and raw.parse_floats(".") is not None
        ):
            schema = replace(schema, type="number")
        typed = self._read(index, schema)
        if schema.type == "number" and (
            task == "classification" or (task is None and has_class_values(typed.column.values))
        ):
            typed = convert_to_classes(typed, raw)
        check_level_count(self._table.file, typed.column)
        return typed

    def _read_time(self, index: int) -> TypedColumn:
        schema = self._get_schema(index)
        if schema.type == "category" and self._table.columns[index].parse_floats(".") is None:
            raise InputError(f"column '{self._table.names[index]}' holds neither dates nor numbers.")
        return self._read(index, schema if schema.type == "date" else replace(schema, type="number"))

    def _read_input(self, index: int) -> str | None:
        """Add column `index` to the inputs, or return why it is dropped."""
        name, raw, is_kept = (
            self._table.names[index],
            self._table.get_column(index),
            index in self._options.kept,
        )
        schema = self._get_schema(index)
        if not is_kept:
            if self._is_date(index, schema):
                return roles.DATE
            is_identifier = self._add_identifier(index, schema)
            if roles.is_named_row_index(name, raw, index == 0 and self._table.has_unnamed_first_column):
                return roles.ROW_INDEX
            if is_identifier:
                return roles.IDENTIFIER
        typed = self._read(index, schema)
        column = typed.column
        main_rows = replace(column, values=column.values[: self._main_row_count])
        can_be_counter = len(self._options.candidates) > 1 and index not in self._rankings
        if not is_kept and (reason := roles.get_drop_reason(main_rows, index == 0, can_be_counter)):
            return reason
        check_level_count(self._table.file, column)
        if isinstance(column, NumericColumn):
            present = get_present_values(column)
            if len(present) and roles.is_nearly_constant(present):
                typed = replace(
                    typed, column=NumericColumn(name, np.where(column.missing, np.nan, present[0]))
                )
        elif not is_kept and name not in self._table.declared and raw.has_leading_zeros():
            self._selected.inferred_options.setdefault("categorical", []).append(name)
        self._selected.inputs[index] = typed
        return None

    def _is_date(self, index: int, schema: ColumnSchema) -> bool:
        name, raw = self._table.names[index], self._table.columns[index]
        return schema.type == "date" or (schema.type == "number" and roles.is_named_date(name, raw))

    @cached_property
    def _rankings(self) -> list[int]:
        """The indices of the columns of ranks. A single one is taken for a shuffled row index."""
        indices = [i for i in self._options.candidates if i > 0 and roles.is_ranking(self._table.columns[i])]
        return indices if len(indices) > 1 else []

    @cached_property
    def _binary_target(self) -> Array:
        if not self._selected.targets:  # their errors are raised together with those of the inputs
            return np.full(self._table.row_count, np.nan)
        return identifiers.binarize_target(next(iter(self._selected.targets.values())).column)

    def _add_identifier(self, index: int, schema: ColumnSchema) -> bool:
        """Return whether column `index` is an identifier, and remember it if it repeats."""
        name, raw = self._table.names[index], self._table.columns[index]
        values = raw.parse_floats(".")
        if schema.type == "category" or identifiers.has_identifier_name(name):
            if values is not None and len(values) > MAX_MERGED_TEXT_COUNT and roles.are_distinct(values):
                return not has_fractions(values)  # saves a string for each row
            column = self._read_labels(index)
            if not identifiers.is_identifier(column, raw, self._binary_target):
                return False
        elif (
            values is not None
            and self._options.candidates != [index]
            and identifiers.is_serial_number(name, values, self._binary_target, index == 0)
        ):
            column = self._read_labels(index)
        else:
            return False
        indices = column.values[: self._main_row_count]
        if np.bincount(indices[indices >= 0]).max(initial=0) > 1:
            self._identifiers.append(column)
        return True

    def _infer_group(self) -> None:
        # Rows of one subject resemble each other even if the subject's column is ignored.
        for index in sorted(self._options.ignored - self._table.column_errors.keys()):
            if not self._is_date(index, schema := self._get_schema(index)):
                self._add_identifier(index, schema)
        if self._identifiers:
            # Of several, such as visit_id and patient_id, prefer a subject and then the coarsest.
            group = min(
                self._identifiers, key=lambda c: (not identifiers.has_subject_name(c.name), len(c.levels))
            )
            self._selected.group = group
            self._selected.dropped.pop(group.name, None)
            self._selected.inferred_options["group"] = group.name
