"""The columns and notes that the tables of a group share."""

from collections.abc import Sequence

from nnexp import metrics
from nnexp.analysis import aggregates
from nnexp.analysis.groups import (
    RATES,
    Group,
    format_assignments,
    format_method_name,
    format_short_value,
    is_comparable,
)
from nnexp.reporting.descriptions import (
    describe_differing_defaults,
    describe_missing_runs,
    describe_sample_size,
    describe_tuning,
    format_average,
    format_average_with_interval,
)
from nnexp.reporting.number_formats import compute_rounded_loss, format_heading, format_significant
from nnexp.reporting.tables import published
from nnexp.reporting.tables.table import TableColumn, mark_best
from nnexp.store.stored_cell import StoredCell

INTERVAL_NOTE = "In brackets: the 95% interval over seeds. A median needs six."
CPU_TIME_NOTE = "CPU time compares implementations, not methods, and depends on the machine."


def _has_settings_in_note(group: Group) -> bool:
    """Return whether tuned values go into a note: methods search different settings, too many for columns."""
    return group.tuning is not None and group.has_trials


def _list_setting_columns(group: Group) -> list[str]:
    if _has_settings_in_note(group):
        return [name for name in group.differing_settings if name not in group.tuned_settings]
    rates = [name for name in RATES if any(name in cell.info.settings for cell in group.cells)]
    return list(dict.fromkeys([*(rates if group.compares_convergence else ()), *group.differing_settings]))


def build_identity_columns(group: Group) -> list[TableColumn]:
    """Return the columns that identify the cell of each row."""
    return [TableColumn("Method", list(map(format_method_name, group.cells)))] + [
        TableColumn(
            format_heading(name), [format_short_value(c.info.settings.get(name)) for c in group.cells]
        )
        for name in _list_setting_columns(group)
    ]


def build_run_columns(group: Group, shows_cpu_time: bool, shows_run_count: bool = False) -> list[TableColumn]:
    """Return the counts of settings tried, runs and diverged runs, and the CPU time, where each applies."""
    cells, columns = group.cells, []
    if group.tuning:
        counts = [str(len(candidates)) for candidates in group.tuning.candidates.values()]
        columns.append(TableColumn("Settings tried", counts))
    if shows_run_count or not describe_sample_size(cells):
        counts = [
            f"{len(c)} of {len(c) + c.missing_run_count}" if c.missing_run_count else str(len(c))
            for c in cells
        ]
        columns.append(TableColumn("Runs", counts))
    if any(diverged_counts := list(map(aggregates.count_diverged_runs, cells))):
        columns.append(TableColumn("Diverged", list(map(str, diverged_counts))))
    if shows_cpu_time:
        seconds = map(aggregates.compute_cpu_seconds_per_run, cells)
        columns.append(TableColumn("CPU ms per run", [format_significant(1000 * value) for value in seconds]))
    return columns


def build_metric_column(group: Group, column: str, *, is_ranked: bool = True) -> TableColumn:
    """Return the average of `column` for each cell. If `is_ranked`, the best is marked.

    A training score is never marked, nor is a mean that includes a diverged run.
    """
    is_ranked = is_ranked and metrics.get_partition(column) != "train"
    is_robust = aggregates.is_summarized_by_median(column)
    losses = [
        compute_rounded_loss(aggregates.compute_average(cell, column), column)
        if is_ranked and is_comparable(cell) and (is_robust or not aggregates.count_diverged_runs(cell))
        else None
        for cell in group.cells
    ]
    has_interval = group.tuning and column == group.ranked_column
    entries = [
        (format_average_with_interval if has_interval else format_average)(c, column) for c in group.cells
    ]
    return TableColumn(metrics.get_heading(column), mark_best(entries, losses))


def build_group_notes(group: Group, shown_settings: Sequence[str], shows_cpu_time: bool) -> list[str]:
    """Return the notes that any table of `group` needs. `shown_settings` are in its columns already."""
    notes = [*([describe_tuning(group.tuning), INTERVAL_NOTE] if group.tuning else []), *group.notes]
    if group.tuning and _has_settings_in_note(group):
        for name, cell in zip(group.names, group.cells, strict=True):
            if assignments := format_assignments(cell, _list_tuned_cell_settings(group, cell)):
                notes.append(f"Best {name}: {', '.join(assignments)}.")
    return [
        *notes,
        *([CPU_TIME_NOTE] if shows_cpu_time else []),
        *published.describe_sources(group.cells),
        *describe_missing_runs(group.cells),
        *describe_differing_defaults(group.cells, [*shown_settings, *_list_setting_columns(group)]),
    ]


def _list_tuned_cell_settings(group: Group, cell: StoredCell) -> list[str]:
    return [
        name for name in group.tuned_settings if name in (*cell.info.non_default_names, *cell.info.searched)
    ]
