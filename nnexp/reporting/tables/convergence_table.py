"""The table of convergence: how often and how fast each cell reaches its `target_error`."""

from nnexp.analysis import aggregates
from nnexp.analysis.groups import Group, is_comparable
from nnexp.analysis.published import get_published_values
from nnexp.metrics import EPOCHS, ERROR, get_description
from nnexp.reporting.descriptions import UNSOLVED, format_title
from nnexp.reporting.number_formats import format_percent
from nnexp.reporting.tables import published
from nnexp.reporting.tables.group_columns import (
    build_group_notes,
    build_identity_columns,
    build_metric_column,
    build_run_columns,
)
from nnexp.reporting.tables.table import Table, TableColumn, build_table, mark_best
from nnexp.store.stored_cell import StoredCell


def build_convergence_table(group: Group, shows_cpu_time: bool) -> Table:
    cells = group.cells
    columns = [*build_identity_columns(group), *build_run_columns(group, shows_cpu_time)]
    notes = ["The error is the median of all runs."]
    if group.has_target_error:
        notes = ["Epochs and error are medians of all runs; an unsolved run counts as never finishing."]
        if any(stopped_counts := list(map(aggregates.count_stopped_runs, cells))):
            columns.append(TableColumn("Stopped", list(map(str, stopped_counts))))
            notes.append("Stopped: runs that early stopping or the method's own rule ended, unsolved.")
        columns += [_build_solved_column(cells), build_metric_column(group, EPOCHS)]
    columns.append(build_metric_column(group, ERROR, is_ranked=not group.has_target_error))
    if aggregates.has_test_rows(cells[0]):
        columns.append(build_metric_column(group, aggregates.get_main_score(cells[0], "test")))
    if any(entries := list(map(_format_published_entry, cells))):
        columns.append(TableColumn("Published", entries, is_text=True))
    notes += build_group_notes(group, group.differing_settings, shows_cpu_time)
    return build_table(format_title(group), columns, notes)


def _build_solved_column(cells: list[StoredCell]) -> TableColumn:
    percents = list(map(aggregates.compute_solved_percent, cells))
    losses = [-p if p and is_comparable(cell) else None for cell, p in zip(cells, percents, strict=True)]
    return TableColumn("Solved %", mark_best(list(map(format_percent, percents)), losses))


def _format_published_entry(cell: StoredCell) -> str:
    values = get_published_values(cell)
    if values.get(EPOCHS) == UNSOLVED and ERROR in values:
        parts = [UNSOLVED, f"{ERROR} {published.format_published_value(cell, ERROR, is_brief=True)}"]
    else:
        prefixes = {EPOCHS: "", ERROR: f"{ERROR} "}
        parts = [
            prefixes.get(column, f"{get_description(column)} ")
            + published.format_published_value(cell, column)
            for column in values
        ]
    if (solved_percent := cell.info.published.get(published.SOLVED)) is not None:
        parts.append(f"{solved_percent:g}% solved")
    return ", ".join(parts)
