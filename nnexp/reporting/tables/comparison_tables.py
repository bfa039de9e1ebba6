"""The tables of `--stats`."""

from collections.abc import Callable, Mapping
from functools import partial
from math import isinf, isnan

from nnexp.analysis import aggregates
from nnexp.analysis.comparisons import Comparison, EpochComparison
from nnexp.analysis.groups import Group
from nnexp.analysis.statistics import Effect
from nnexp.metrics import EPOCHS, get_heading
from nnexp.reporting.descriptions import format_average_with_interval
from nnexp.reporting.number_formats import (
    NONE,
    format_difference,
    format_interval,
    format_p_value,
    format_percent,
    format_significant,
)
from nnexp.reporting.tables.group_columns import build_identity_columns
from nnexp.reporting.tables.table import Table, TableColumn, build_table
from nnexp.store.stored_cell import StoredCell


def build_comparison_tables(comparison: Comparison) -> list[Table]:
    """Return the table of intervals and, if there is a cell besides the baseline, that of paired tests."""
    tables = [_build_interval_table(comparison)]
    if comparison.baseline is not None and any(comparison.effects.values()):
        tables.append(_build_test_table(comparison, comparison.baseline))
    return tables


def _build_interval_table(comparison: Comparison) -> Table:
    group = comparison.group
    columns, notes = build_identity_columns(group), [_describe_coverage(group)]
    if group.has_target_error:
        entries = [
            format_percent(aggregates.compute_solved_percent(cell))
            + format_interval(aggregates.compute_solved_interval(cell), format_percent)
            for cell in group.cells
        ]
        columns.append(TableColumn("Solved %", entries))
    for column in comparison.effects:
        entries = [format_average_with_interval(cell, column) for cell in group.cells]
        columns.append(TableColumn("Median epochs" if column == EPOCHS else get_heading(column), entries))
    if group.has_target_error:
        expected_epochs = map(aggregates.compute_expected_epochs, group.cells)
        columns.append(
            TableColumn("With restarts", ["∞" if isinf(e) else f"{e:.0f}" for e in expected_epochs])
        )
        notes.append(
            "With restarts: the expected epochs to a solution if each failed run is followed by a new one."
        )
    if comparison.epoch_comparisons:
        columns.append(
            _build_paired_column(comparison, "Speed-up", comparison.epoch_comparisons, _format_speed_up)
        )
        notes.append(
            "Speed-up is the baseline's median epochs over the row's: a bound if one median run is unsolved, "
            "empty if both are."
        )
    return build_table(f"{group.subject}: 95% intervals", columns, notes)


def _build_paired_column[T](
    comparison: Comparison, heading: str, results: Mapping[StoredCell, T], format_result: Callable[[T], str]
) -> TableColumn:
    entries = {comparison.baseline: "baseline"} | {cell: format_result(results[cell]) for cell in results}
    return TableColumn(heading, [entries.get(cell, NONE) for cell in comparison.group.cells])


def _format_speed_up(epochs: EpochComparison) -> str:
    speed_up = epochs.speed_up
    if isnan(speed_up.value):
        return ""
    interval = format_interval(speed_up.interval, format_significant)
    return f"{speed_up.bound}{format_significant(speed_up.value)}×{interval}"


def _build_test_table(comparison: Comparison, baseline: StoredCell) -> Table:
    group = comparison.group
    columns, notes = build_identity_columns(group), []
    for column, effects in comparison.effects.items():
        heading = "Faster %" if column == EPOCHS else f"{get_heading(column)} difference"
        columns.append(_build_paired_column(comparison, heading, effects, partial(_format_effect, column)))
        if column == EPOCHS:
            counts = map(comparison.epoch_comparisons.get, group.cells)
            entries = [f"{c.faster_seed_count} / {c.slower_seed_count}" if c else "" for c in counts]
            columns.append(TableColumn("Seeds faster / slower", entries))
        columns.append(
            TableColumn("p", [format_p_value(effects[c].p) if c in effects else "" for c in group.cells])
        )
    if EPOCHS in comparison.effects:
        notes.append(
            "Faster %: of the common seeds on which the rows differ, with the sign test against 50%."
        )
    if comparison.effects.keys() - {EPOCHS}:
        notes.append("A difference is the mean over common seeds, with the sign-flip permutation test.")
    notes.append(
        "p-values and 95% intervals have Holm's correction over the rows, so an interval excludes no effect "
        "exactly when p < 0.05."
    )
    return build_table(f"{group.subject}: against {group.names[group.cells.index(baseline)]}", columns, notes)


def _format_effect(column: str, effect: Effect) -> str:
    if isnan(effect.value):
        return ""
    format_number = format_percent if column == EPOCHS else partial(format_difference, column=column)
    return format_number(effect.value) + format_interval(effect.interval, format_number)


def _describe_coverage(group: Group) -> str:
    data = group.cells[0].info.data
    if data.folds:
        return (
            "The intervals cover the choice of seed, not new data. Folds are not independent: "
            "scores and paired tests use each seed's mean over them."
        )
    suffix = "" if data.generated else " on this one split, not new data"
    return f"The intervals cover the choice of seed{suffix}."
