"""Resolves the options that refer to columns, and holds the decisions that no option specified."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nnexp.data.readers.raw_table import RawTable
from nnexp.data.spec import COLUMN_LISTS, SPLITS, ColumnName, DataSpec
from nnexp.errors import ErrorCollector, InputError, format_list


@dataclass(frozen=True)
class Question:
    """`column` may have the `role`, and the score on `target` depends on whether it does."""

    role: Literal["copy", "counter", "group"]
    column: str
    target: str


@dataclass(frozen=True)
class Inferences:
    dropped_columns: dict[str, str] = field(default_factory=dict)  # name: reason
    options: dict[str, Any] = field(default_factory=dict)  # the `DataSpec` options that state the decisions
    warnings: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)


def resolve_column_options(spec: DataSpec, table: RawTable) -> DataSpec:
    """Return `spec` with each column as `table` names it, and with the defaults that `table` declares."""
    if len(splits := [option for option in SPLITS if getattr(spec, option) is not None]) > 1:
        raise InputError(f"{' and '.join(splits)} each decide the test rows. Keep one of them.")
    errors = ErrorCollector()

    def find_name(option: str, column: ColumnName | None) -> ColumnName | None:
        with errors.collect_errors(option):
            return column if column is None or column is False else table.find_column(column)

    update: dict[str, Any] = {o: find_name(o, getattr(spec, o)) for o in ("split", "group", "time")}
    update |= {o: [*dict.fromkeys(find_name(o, name) for name in getattr(spec, o))] for o in COLUMN_LISTS}
    if isinstance(markers := spec.missing_values, dict):
        update["missing_values"] = {find_name("missing_values", name): markers[name] for name in markers}
    errors.raise_if_any()
    update["split"] = update["split"] if splits else table.split
    targets = update["target"] = update["target"] or table.default_target
    if not targets:
        names = format_list(table.columns, 30)
        raise InputError(f"target: name the column to predict. {table.file} has: {names}.")
    if spec.task == "classification" and len(targets) > 1:
        raise InputError("target: a classification has one target column. Name one.")
    for option in ("group", "time"):
        if update[option] in targets:
            raise InputError(f"{option}: '{update[option]}' is the target. Name another column.")
    return spec.model_copy(update=update)
