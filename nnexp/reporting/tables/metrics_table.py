"""The table of sizes and scores as mean ± sd, with the methods across where that fits a terminal."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

import numpy as np

from nnexp import metrics
from nnexp.analysis import summary
from nnexp.analysis.groups import (
    Group,
    describe_common_settings,
    describe_sample_size,
    find_differing_settings,
    format_cell_name,
    format_layers,
)
from nnexp.metrics import EPOCHS, INPUTS, VALIDATION_LOSS, WEIGHTS
from nnexp.reporting.tables import published
from nnexp.reporting.tables.columns import (
    build_group_notes,
    build_identity_columns,
    build_metric_column,
    build_run_columns,
)
from nnexp.reporting.tables.table import NONE, TERMINAL_WIDTH, Table, TableColumn, build_table, format_metric
from nnexp.store.stored_cell import StoredCell

MAX_WIDE_COLUMN_COUNT = 6
PUBLISHED_HEADING = "published"


def build_metrics_tables(groups: list[Group]) -> list[Table]:
    """Return one table for all `groups` if it fits a terminal, else one for each with the methods down."""
    if groups and all(len(group.cells) <= MAX_WIDE_COLUMN_COUNT and not group.tuning for group in groups):
        table = _build_wide_table(groups)
        if (
            table
            and len(table.header) - table.left <= MAX_WIDE_COLUMN_COUNT
            and table.width <= TERMINAL_WIDTH
        ):
            return [table]
    return [_build_long_table(group) for group in groups]


def list_table_columns(cells: list[StoredCell]) -> list[str]:
    """Return the metrics to show for `cells`. A count that is the same in every run is dropped."""
    has_iterative_method = any(map(summary.is_iterative, cells))
    counts = [WEIGHTS, INPUTS, EPOCHS] if has_iterative_method else [WEIGHTS, INPUTS]
    # A pruning method's weight count is its result, even where all runs agree.
    kept = [] if all(map(summary.is_iterative, cells)) else [WEIGHTS]
    columns = [column for column in counts if column in kept or not _is_constant(cells, column)]
    if has_iterative_method and any(VALIDATION_LOSS in cell.runs for cell in cells):
        columns.append(VALIDATION_LOSS)
    columns += summary.list_score_columns(cells)
    published_columns = [column for cell in cells for column in published.get_published_values(cell)]
    order = list(metrics.METRICS.values())
    return sorted(
        dict.fromkeys(columns + published_columns),
        key=lambda column: (
            len(order) if metrics.get_target_name(column) else order.index(metrics.get_metric(column))
        ),
    )


def _is_constant(cells: list[StoredCell], column: str) -> bool:
    values = np.concatenate([summary.get_metric_values(cell, column) for cell in cells])
    return len(np.unique(values[~np.isnan(values)])) <= 1


def _build_column(cells: list[StoredCell], column: str) -> TableColumn:
    # Without a target, fewer epochs are not better: a run that makes no progress stops first.
    return build_metric_column(cells, column, is_ranked=column != EPOCHS)


def _build_wide_table(groups: list[Group]) -> Table | None:
    """Return the table with a column for each method, or None if `groups` do not share their columns."""
    cells = [cell for group in groups for cell in group.cells]
    settings = list(dict.fromkeys(name for group in groups for name in group.differing))
    if set(find_differing_settings(cells)) - set(settings):  # the data sets have different settings
        return None
    repeated_labels = {label for group in groups for label in group.repeated_labels}
    names = {cell: format_cell_name(cell, settings, repeated_labels) for cell in cells}
    if any(len({names[cell] for cell in group.cells}) < len(group.cells) for group in groups):
        return None
    headings = list(dict.fromkeys(names.values()))
    rows: list[list[str]] = []
    breaks = []
    for group in groups:
        lines = build_run_columns(group, shows_run_count=not describe_sample_size(cells))
        for column in list_table_columns(group.cells):
            lines.append(_build_column(group.cells, column))
            if any(
                entries := [published.format_published_value(c, column, is_brief=True) for c in group.cells]
            ):
                lines.append(TableColumn(PUBLISHED_HEADING, entries))
        breaks.append(len(rows))
        for index, line in enumerate(lines):
            by_name = {names[cell]: entry for cell, entry in zip(group.cells, line.entries, strict=True)}
            data = ["" if index else group.data] * (len(groups) > 1)
            rows.append([*data, line.heading, *(by_name.get(heading, NONE) for heading in headings)])
    row_headings = ["Data", ""] if len(groups) > 1 else [""]
    title, notes = _format_title(groups, settings), _build_notes(groups, settings)
    return Table(title, [*row_headings, *headings], rows, notes, len(row_headings), tuple(breaks[1:]))


def _build_long_table(group: Group) -> Table:
    metric_columns = list_table_columns(group.cells)
    columns = [
        *build_identity_columns(group),
        *build_run_columns(group),
        *(_build_column(group.cells, column) for column in metric_columns),
    ]
    table = build_table(group.title, columns, _build_notes([group], group.differing))
    rows = []
    for cell, row in zip(group.cells, table.rows, strict=True):
        rows.append(row)
        if any(entries := [published.format_published_value(cell, c, is_brief=True) for c in metric_columns]):
            rows.append([PUBLISHED_HEADING, *[""] * (len(row) - len(entries) - 1), *entries])
    return replace(table, rows=rows)


def _format_title(groups: list[Group], settings: list[str]) -> str:
    if len(groups) == 1:
        return groups[0].title
    cells = [cell for group in groups for cell in group.cells]
    layers = format_layers(cells)
    common_settings = describe_common_settings(cells, [*settings, *["hidden"] * bool(layers)])
    return ", ".join([cells[0].experiment + layers, *describe_sample_size(cells), *common_settings])


def _build_notes(groups: list[Group], settings: Sequence[str]) -> list[str]:
    cells = [cell for group in groups for cell in group.cells]
    notes = [_describe_standard_deviation(cells)]
    if any(EPOCHS in list_table_columns(group.cells) for group in groups):
        notes[0] += " Epochs are medians."
    if any(map(published.get_published_values, cells)):
        notes.append("In brackets: where the published figure falls among our runs (pctl: percentile).")
    if any(map(summary.count_diverged_runs, cells)):
        notes.append("A diverged run counts with the worst score: 0% accuracy, or an infinite loss.")
    for is_regression, prediction in ((False, "the majority class"), (True, "the mean")):
        baselines = [
            _format_baseline(group.cells) + f" on {group.data}" * (len(groups) > 1)
            for group in groups
            if (data := group.cells[0].info.data).regression == is_regression and not data.generated
        ]
        if baselines:
            notes.append(f"Baseline, always predicting {prediction}: {'; '.join(baselines)}.")
    return notes + list(
        dict.fromkeys(note for group in groups for note in build_group_notes(group, settings))
    )


def _describe_standard_deviation(cells: Sequence[StoredCell]) -> str:
    if any(cell.info.data.folds for cell in cells):
        return "Mean ± sd over seeds and folds. Folds share training rows, so they are not independent."
    return "Mean ± sd over seeds. The split is fixed, so this is not the spread over new data."


def _format_baseline(cells: list[StoredCell]) -> str:
    parts = []
    for column in summary.list_pooled_test_columns(cells) or summary.list_score_columns(cells):
        if not isnan(score := summary.get_baseline_score(cells[0], column)):
            parts.append(metrics.get_description(column, format_metric(score, column)))
    return ", ".join(parts)
