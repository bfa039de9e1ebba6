"""Gives each column of a table its type and role, from the options or else from its own values."""

from dataclasses import replace

import numpy as np

from nnexp.data.columns import CategoricalColumn, Column, NumericColumn, get_present_values
from nnexp.data.inference import roles, type_inference
from nnexp.data.inference.categories import check_level_count, read_categories
from nnexp.data.inference.numbers import DecimalConvention, detect_decimal_convention
from nnexp.data.inference.options import Inferences
from nnexp.data.inference.type_inference import TypedColumn, describe_markers
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.schema import ColumnSchema, ColumnType
from nnexp.data.spec import DataSpec
from nnexp.data.text_normalization import is_number_like
from nnexp.errors import ErrorCollector, InputError, format_count, format_list


class ColumnSelection:
    """The columns of `table` by role. `spec` has been through `resolve_column_options`.

    Roles are inferred from the first `main_row_count` rows. A `test` file may number its rows from 1 again.
    """

    def __init__(self, spec: DataSpec, table: RawTable, main_row_count: int) -> None:
        self._spec, self._table, self._main_row_count = spec, table, main_row_count
        self.inferences = Inferences()
        self.schemas: dict[str, ColumnSchema] = {}  # of the inputs and targets
        self.targets: list[Column] = []
        self.inputs: list[Column] = []
        self.identifiers: list[Column] = []  # named as such, and with repeated values
        self.unused: list[Column] = []  # counters and categories that may yet be an input or the group
        self._types: dict[object, ColumnType] = dict.fromkeys(spec.numeric, "number")
        self._types |= dict.fromkeys(spec.categorical, "category")
        self._kept = {*spec.keep, *self._types}
        reserved = {*spec.target, spec.split, *table.outputs, table.split}
        ignored = {*spec.ignore, spec.group, spec.time} - {*spec.keep}
        self._candidates = [name for name in table.columns if name not in ignored and name not in reserved]
        used = [str(n) for n in (*spec.target, *self._candidates) if self._types.get(n) != "category"]
        self._convention = DecimalConvention(spec.decimal, is_declared=True)
        if not spec.decimal:
            self._convention = detect_decimal_convention([table.columns[n] for n in used], table.separator)
        errors = ErrorCollector()
        for name in map(str, spec.target):
            with errors.collect_errors():
                self.targets.append(self._register(self._read_target(name)))
        for name in self._candidates:
            with errors.collect_errors():
                if reason := self._read_input(name):
                    self.inferences.dropped_columns[name] = reason
        with errors.collect_errors("time"):
            self.time = self._read_time(str(spec.time)) if spec.time else None
        errors.raise_if_any()
        self.group: Column | None = self._read_labels(str(spec.group)) if spec.group else None
        for name in map(str, spec.ignore):  # rows of one subject are alike even if its column is ignored
            self._add_identifier(name)
        self.has_target = ~np.any([column.missing for column in self.targets], axis=0)
        self._validate_columns()
        if self._convention.mark == ",":
            self.inferences.options["decimal"] = ","
        if not table.has_header or any(map(is_number_like, table.columns)):
            self.inferences.options["header"] = table.has_header

    def describe_dropped_columns(self) -> str:
        dropped = self.inferences.dropped_columns
        columns = format_list(f"{name} ({reason})" for name, reason in dropped.items())
        return f"excluded {columns}. To use {'one' if len(dropped) > 1 else 'it'}, name it under keep."

    def _get_schema(self, name: str, column_type: ColumnType | None = None) -> ColumnSchema:
        """Return what the options and the file declare about column `name`, or else its inferred type."""
        declared, markers = self._table.declared.get(name), self._spec.missing_values
        markers = markers.get(name) if isinstance(markers, dict) else markers
        column_type = column_type or self._types.get(name)
        if declared:
            markers = declared.missing_values if markers is None else markers
            return replace(declared, type=column_type or declared.type, missing_values=markers)
        column_type = column_type or type_inference.infer_type(self._table.get_column(name), markers)
        return ColumnSchema(column_type, missing_values=markers)

    def _read(self, name: str, schema: ColumnSchema, is_target: bool = False) -> TypedColumn:
        schema = replace(schema, day_first=self._spec.day_first) if schema.type == "date" else schema
        typed = type_inference.read_typed_column(self._table, name, schema, self._convention, is_target)
        if typed.schema.day_first is not None:
            self.inferences.options["day_first"] = typed.schema.day_first
        return typed

    def _register(self, typed: TypedColumn) -> Column:
        """Record how an input or a target was read."""
        check_level_count(self._table.file, typed.column)
        name, markers = typed.column.name, typed.schema.missing_values
        self.schemas[name] = typed.schema
        if typed.warning:
            self.inferences.warnings.append(typed.warning)
            if markers is not None:
                self.inferences.options.setdefault("missing_values", {})[name] = markers
        return typed.column

    def _read_labels(self, name: str) -> CategoricalColumn:
        return read_categories(name, self._table.get_column(name), self._get_schema(name, "category"))

    def _read_target(self, name: str) -> TypedColumn:
        raw, schema = self._table.get_column(name), self._get_schema(name)
        task = "regression" if len(self._spec.target) > 1 else self._spec.task
        has_dates = schema.type == "date" and raw.parse_floats(".") is None
        if has_dates and task != "regression":
            raise InputError(
                f"target: '{name}' holds dates. Set task: regression to predict them as days since 1970, "
                "or name the column under categorical."
            )
        if has_dates or (schema.type == "category" and task != "regression"):
            return self._read(name, schema)
        typed = self._read(name, replace(schema, type="number"), is_target=True)
        if task == "classification" or (not task and type_inference.has_class_values(typed.column.values)):
            return type_inference.convert_to_classes(typed, raw)
        return typed

    def _read_time(self, name: str) -> Column:
        schema = self._get_schema(name)
        if schema.type == "category" and self._table.columns[name].parse_floats(".") is None:
            raise InputError(f"column '{name}' holds neither dates nor numbers.")
        return self._read(name, schema if schema.type == "date" else replace(schema, type="number")).column

    def _read_input(self, name: str) -> str | None:
        """Add column `name` to the inputs, or return why it is dropped."""
        raw, schema, is_kept = self._table.get_column(name), self._get_schema(name), name in self._kept
        if not is_kept:
            if schema.type == "date":
                return roles.DATE
            if roles.is_named_row_index(name, raw, name == self._table.unnamed_first_column):
                return roles.ROW_INDEX
            if self._add_identifier(name):
                return roles.IDENTIFIER
        column = (typed := self._read(name, schema)).column
        main_rows = replace(column, values=column.values[: self._main_row_count])
        is_counter = len(self._candidates) > 1 and roles.is_counter(main_rows)
        if not is_kept and (reason := roles.ROW_INDEX if is_counter else roles.get_drop_reason(main_rows)):
            if is_counter or isinstance(column, CategoricalColumn):
                self.unused.append(column)
            return reason
        if isinstance(self._register(typed), NumericColumn):
            if len(present := get_present_values(column)) and roles.is_nearly_constant(present):
                column = NumericColumn(name, np.where(column.missing, np.nan, present[0]))
        elif not is_kept and name not in self._table.declared and raw.has_leading_zeros():
            self.inferences.options.setdefault("categorical", []).append(name)
        self.inputs.append(column)
        return None

    def _add_identifier(self, name: str) -> bool:
        """Return whether column `name` is named as an identifier, and remember it if it repeats."""
        raw = self._table.columns[name]
        if name in self._table.column_errors or not roles.is_named_identifier(name, raw):
            return False
        values = raw.parse_floats(".")
        if values is None or not roles.are_distinct(values):  # distinct numbers need no string for each row
            indices = (column := self._read_labels(name)).values[: self._main_row_count]
            if np.bincount(indices[indices >= 0]).max(initial=0) > 1:
                self.identifiers.append(column)
        return True

    def _validate_columns(self) -> None:
        table = self._table
        if not self.inputs:
            has_dropped = bool(self.inferences.dropped_columns)
            remedy = f"nnexp {self.describe_dropped_columns()}" if has_dropped else "Check its separator."
            raise InputError(f"{table.file} has no column to predict from. {remedy}")
        for column in self.targets:
            markers = describe_markers(column, table.columns[column.name])
            remedy = markers and f" {markers} was read as missing; if it is a class, set missing_values."
            if not len(values := column.values[self.has_target]) or roles.is_nearly_constant(values):
                problem = f"the target '{column.name}' needs two different values at least."
                raise InputError(f"{table.file}: {problem}{remedy}")
        if count := int((~self.has_target).sum()):
            schema = self.schemas[column.name]
            is_default = isinstance(column, CategoricalColumn) and not schema.missing_values
            warning = f"dropped {format_count(count, 'row')} without a target."
            self.inferences.warnings.append(warning + remedy if is_default else warning)
        if self.time and (rows := np.flatnonzero(self.time.missing & self.has_target)).size:
            problem = f"the time '{self.time.name}' is missing. Fill it in, or remove the row."
            raise InputError(f"{table.locate_row(rows[0])}: {problem}")
