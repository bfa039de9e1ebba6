"""From results and the options of `table` to output in one format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nnexp.analysis import aggregates, frames
from nnexp.analysis.aggregates import has_paths
from nnexp.analysis.best import select_best_groups
from nnexp.analysis.comparisons import Comparison, compare_cells
from nnexp.analysis.groups import Group, group_cells, is_comparable
from nnexp.analysis.study import build_study, limit_density
from nnexp.analysis.study_records import build_study_records
from nnexp.csv_output import format_setting, iterate_csv_chunks, to_csv_value
from nnexp.errors import InputError, format_list
from nnexp.reporting.descriptions import describe_tuning
from nnexp.reporting.tables import formats, latex
from nnexp.reporting.tables.comparison_tables import build_comparison_tables
from nnexp.reporting.tables.convergence_table import build_convergence_table
from nnexp.reporting.tables.grids import build_grid_tables
from nnexp.reporting.tables.metrics_table import build_metrics_tables
from nnexp.reporting.tables.study_table import build_study_tables
from nnexp.reporting.tables.table import Table
from nnexp.store.results import Results
from nnexp.store.stored_cell import StoredCell

TRIALS_HINT = (
    "\n`nnexp table --summary` ranks the methods across data sets, and `--trials` lists every trial.\n"
)

_TABLE_RENDERERS = {
    "text": formats.render_text,
    "markdown": formats.render_markdown,
    "latex": latex.render_latex,
}
# For each format of records: the function that yields its text, and the one that converts a value.
_RECORD_RENDERERS = {
    "csv": (iterate_csv_chunks, to_csv_value),
    "json": (formats.iterate_json_chunks, formats.to_json_value),
}


@dataclass(frozen=True)
class View:
    """The options of `nnexp table`."""

    runs: bool = False
    best: bool = False
    grid: bool = False
    stats: bool = False
    baseline: str | None = None
    summary: bool = False
    trials: bool = False  # a row for each trial, in place of each method's best one
    cpu_time: bool = False
    densities: tuple[float, ...] = ()


def render_results(results: list[Results], view: View, output_format: str) -> Iterator[str]:
    """Return the chunks of the output. Any InputError is raised before the first chunk."""
    all_cells = [cell for each in results for cell in each.cells]
    if view.summary:
        return _render_summary(all_cells, view, output_format)
    if view.runs and not view.best:
        return _render_runs(all_cells, output_format)
    if view.grid or output_format in _RECORD_RENDERERS:
        view = replace(view, trials=True)
    groups_by_experiment = [_select_groups(each.cells, view) for each in results]
    groups = [group for experiment_groups in groups_by_experiment for group in experiment_groups]
    cells = [cell for group in groups for cell in group.cells]
    if view.runs:
        return _render_runs(cells, output_format)
    comparisons = _compare_groups(groups, view.baseline) if view.stats or view.baseline else {}
    if output_format in _RECORD_RENDERERS:
        records = [
            r for group in groups for r in _build_records(group, comparisons.get(group), view.cpu_time)
        ]
        return _render_records(frames.build_record_header(cells, records), records, output_format)
    tables = []
    for experiment_groups in groups_by_experiment:
        tables += build_tables(experiment_groups, view)
        for group in experiment_groups if comparisons else ():
            tables += build_comparison_tables(comparisons[group])
    if not tables:
        raise InputError("--grid: no method here has a grid of two or more learning rates or momenta.")
    shows_hint = output_format == "text" and not view.best and any(group.tuning for group in groups)
    return iter([_TABLE_RENDERERS[output_format](tables), TRIALS_HINT if shows_hint else ""])


def _select_groups(cells: Sequence[StoredCell], view: View) -> list[Group]:
    """Return the groups that `view` shows of one experiment's `cells`."""
    groups = []
    for group in group_cells(cells):
        if view.best:
            groups += select_best_groups(group)
        elif group.has_trials and not view.trials:
            try:
                groups += select_best_groups(group)
            except InputError as error:
                groups.append(replace(group, notes=(f"Every trial is listed, because {error}",)))
        else:
            groups.append(group)
    return groups


def _render_summary(cells: list[StoredCell], view: View, output_format: str) -> Iterator[str]:
    if view.densities and not (cells := list(filter(has_paths, cells))):
        raise InputError("--density: no selected method has a pruning path. Run one, such as ngarp.")
    study = build_study(cells, view.baseline)
    studies = [limit_density(study, density) for density in view.densities] or [study]
    if output_format in _TABLE_RENDERERS:
        return iter([_TABLE_RENDERERS[output_format](build_study_tables(studies, view.cpu_time))])
    records = [record for study in studies for record in build_study_records(study, view.cpu_time)]
    return _render_records(list(records[0]), records, output_format)


def _render_runs(cells: list[StoredCell], output_format: str) -> Iterator[str]:
    header = frames.build_run_header(cells)
    if output_format in _RECORD_RENDERERS:
        iterate_chunks, convert = _RECORD_RENDERERS[output_format]
        return iterate_chunks(header, frames.iterate_run_rows(cells, convert))
    rows = [list(map(format_setting, row)) for row in frames.iterate_run_rows(cells, formats.to_json_value)]
    return iter([_TABLE_RENDERERS[output_format]([Table("Runs", header, rows, left=len(frames.IDENTITY))])])


def _render_records(header: list[str], rows: list[dict[str, Any]], output_format: str) -> Iterator[str]:
    iterate_chunks, convert = _RECORD_RENDERERS[output_format]
    return iterate_chunks(header, ([convert(row.get(name)) for name in header] for row in rows))


def _build_records(
    group: Group, comparison: Comparison | None, shows_cpu_time: bool
) -> Iterator[dict[str, Any]]:
    for cell, name in zip(group.cells, group.names, strict=True):
        record = frames.build_cell_record(cell) | (comparison.to_record(cell) if comparison else {})
        if group.tuning:
            record["settings_tried"] = len(group.tuning.candidates[name])
            record["chosen_by"] = describe_tuning(group.tuning)
        if shows_cpu_time:
            record["cpu_seconds_per_run"] = aggregates.compute_cpu_seconds_per_run(cell)
        yield record


def build_tables(groups: list[Group], view: View) -> list[Table]:
    """Return the tables of one experiment's `groups`."""
    if view.grid:
        return [table for group in groups for table in build_grid_tables(group)]
    tables = [build_convergence_table(group, view.cpu_time) for group in groups if group.compares_convergence]
    return tables + build_metrics_tables([g for g in groups if not g.compares_convergence], view.cpu_time)


def _compare_groups(groups: list[Group], baseline: str | None) -> dict[Group, Comparison]:
    baselines = [_find_baseline(group, baseline) if baseline else None for group in groups]
    if baseline and not any(baselines):
        names = dict.fromkeys(f"'{name}'" for group in groups for name in group.names)
        raise InputError(
            f"--baseline: no complete row is called '{baseline}'. Give a row's number from 1, its method, "
            f"or one of: {format_list(names, 12)}."
        )
    return {group: compare_cells(group, cell) for group, cell in zip(groups, baselines, strict=True)}


def _find_baseline(group: Group, baseline: str) -> StoredCell | None:
    """Return the complete row whose number, name or label is `baseline`, else the first of that method."""
    key = baseline.casefold()
    matches = [
        cell
        for number, (cell, name) in enumerate(zip(group.cells, group.names, strict=True), 1)
        if key in (str(number), name.casefold(), (cell.info.label or "").casefold())
    ]
    matches += [cell for cell in group.cells if cell.info.method.casefold() == key]
    return next(filter(is_comparable, matches), None)
