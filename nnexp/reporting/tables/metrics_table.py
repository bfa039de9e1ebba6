"""The table of sizes and scores as mean ± sd, with the methods across where that fits a terminal."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

from nnexp import metrics
from nnexp.analysis import aggregates
from nnexp.analysis.groups import Group, find_differing_settings, format_cell_name, format_layers
from nnexp.analysis.published import get_published_values
from nnexp.metrics import EPOCHS
from nnexp.reporting.descriptions import describe_common_settings, describe_sample_size, format_title
from nnexp.reporting.number_formats import NONE, format_metric
from nnexp.reporting.tables import published
from nnexp.reporting.tables.group_columns import (
    build_group_notes,
    build_identity_columns,
    build_metric_column,
    build_run_columns,
)
from nnexp.reporting.tables.table import TERMINAL_WIDTH, Table, TableColumn, build_table
from nnexp.store.stored_cell import StoredCell

MAX_WIDE_COLUMN_COUNT = 6
PUBLISHED_HEADING = "published"


def build_metrics_tables(groups: list[Group], shows_cpu_time: bool) -> list[Table]:
    """Return one table for all `groups` if it fits a terminal, else one for each with the methods down."""
    if groups and all(len(group.cells) <= MAX_WIDE_COLUMN_COUNT and not group.tuning for group in groups):
        table = _build_wide_table(groups, shows_cpu_time)
        if table and table.width <= TERMINAL_WIDTH:
            return [table]
    return [_build_long_table(group, shows_cpu_time) for group in groups]


def _build_column(group: Group, column: str) -> TableColumn:
    # Without a target, fewer epochs are not better: a run that makes no progress stops first.
    return build_metric_column(group, column, is_ranked=column != EPOCHS)


def _build_wide_table(groups: list[Group], shows_cpu_time: bool) -> Table | None:
    """Return the table with a column for each method, or None unless `groups` share a few columns."""
    cells = [cell for group in groups for cell in group.cells]
    settings = list(dict.fromkeys(name for group in groups for name in group.differing_settings))
    if set(find_differing_settings(cells)) - set(settings):  # the data sets have different settings
        return None
    repeated_labels = {label for group in groups for label in group.repeated_labels}
    names = {cell: format_cell_name(cell, settings, repeated_labels) for cell in cells}
    if any(len({names[cell] for cell in group.cells}) < len(group.cells) for group in groups):
        return None
    if len(headings := list(dict.fromkeys(names.values()))) > MAX_WIDE_COLUMN_COUNT:
        return None
    rows: list[list[str]] = []
    breaks = []
    for group in groups:
        lines = build_run_columns(group, shows_cpu_time, shows_run_count=not describe_sample_size(cells))
        for column in aggregates.list_metric_columns(group.cells):
            lines.append(_build_column(group, column))
            if any(
                entries := [published.format_published_value(c, column, is_brief=True) for c in group.cells]
            ):
                lines.append(TableColumn(PUBLISHED_HEADING, entries))
        breaks.append(len(rows))
        for index, line in enumerate(lines):
            by_name = {names[cell]: entry for cell, entry in zip(group.cells, line.entries, strict=True)}
            data = ["" if index else group.data] if len(groups) > 1 else []
            rows.append([*data, line.heading, *(by_name.get(heading, NONE) for heading in headings)])
    row_headings = ["Data", ""] if len(groups) > 1 else [""]
    title, notes = _format_title(groups, settings), _build_notes(groups, settings, shows_cpu_time)
    return Table(title, [*row_headings, *headings], rows, notes, len(row_headings), tuple(breaks[1:]))


def _build_long_table(group: Group, shows_cpu_time: bool) -> Table:
    metric_columns = aggregates.list_metric_columns(group.cells)
    columns = [
        *build_identity_columns(group),
        *build_run_columns(group, shows_cpu_time),
        *(_build_column(group, column) for column in metric_columns),
    ]
    table = build_table(
        format_title(group), columns, _build_notes([group], group.differing_settings, shows_cpu_time)
    )
    rows = []
    for cell, row in zip(group.cells, table.rows, strict=True):
        rows.append(row)
        if any(entries := [published.format_published_value(cell, c, is_brief=True) for c in metric_columns]):
            rows.append([PUBLISHED_HEADING, *[""] * (len(row) - len(entries) - 1), *entries])
    return replace(table, rows=rows)


def _format_title(groups: list[Group], settings: list[str]) -> str:
    if len(groups) == 1:
        return format_title(groups[0])
    cells = [cell for group in groups for cell in group.cells]
    layers = format_layers(cells)
    common_settings = describe_common_settings(cells, [*settings, "hidden"] if layers else settings)
    return ", ".join([cells[0].experiment + layers, *describe_sample_size(cells), *common_settings])


def _build_notes(groups: list[Group], settings: Sequence[str], shows_cpu_time: bool) -> list[str]:
    cells = [cell for group in groups for cell in group.cells]
    notes = [_describe_standard_deviation(cells)]
    if any(EPOCHS in aggregates.list_metric_columns(group.cells) for group in groups):
        notes[0] += " Epochs are medians."
    if any(map(get_published_values, cells)):
        notes.append("In parentheses: where the published figure falls among our runs (pctl: percentile).")
    if any(map(aggregates.count_diverged_runs, cells)):
        notes.append("A diverged run counts with the worst score: 0% accuracy, or an infinite loss.")
    for is_regression, prediction in ((False, "the majority class"), (True, "the mean")):
        baselines = [
            _format_baseline(group.cells) + (f" on {group.data}" if len(groups) > 1 else "")
            for group in groups
            if (data := group.cells[0].info.data).regression == is_regression and not data.generated
        ]
        if baselines:
            notes.append(f"Baseline, always predicting {prediction}: {'; '.join(baselines)}.")
    return notes + list(
        dict.fromkeys(note for group in groups for note in build_group_notes(group, settings, shows_cpu_time))
    )


def _describe_standard_deviation(cells: Sequence[StoredCell]) -> str:
    if any(cell.info.data.folds for cell in cells):
        return "Mean ± sd over seeds and folds. Folds share training rows, so they are not independent."
    return "Mean ± sd over seeds. The split is fixed, so this is not the spread over new data."


def _format_baseline(cells: list[StoredCell]) -> str:
    parts = []
    for column in aggregates.list_pooled_test_columns(cells) or aggregates.list_score_columns(cells):
        if not isnan(score := aggregates.get_baseline_score(cells[0], column)):
            parts.append(metrics.get_description(column, format_metric(score, column)))
    return ", ".join(parts)
