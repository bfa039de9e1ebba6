"""From results and the options of `table` to output in one format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING, Any

from nnexp.analysis import frames, summary
from nnexp.analysis.best import select_best_groups
from nnexp.analysis.groups import Group, group_cells, is_comparable
from nnexp.csv_output import format_setting, iterate_csv_chunks, to_csv_value
from nnexp.errors import InputError, RunsFailed, format_list
from nnexp.reporting.tables import formats, latex
from nnexp.reporting.tables.convergence_table import build_convergence_table
from nnexp.reporting.tables.grids import build_grid_table, find_grids
from nnexp.reporting.tables.metrics_table import build_metrics_tables
from nnexp.reporting.tables.table import TERMINAL_WIDTH, Table
from nnexp.store.files import write_atomically
from nnexp.store.results import Results
from nnexp.store.saved_tables import SAVED_TABLE_FORMATS
from nnexp.store.stored_cell import StoredCell

if TYPE_CHECKING:
    from nnexp.analysis.comparisons import Comparison

# Characters past which a summary omits its standard deviations. LaTeX would scale it to an illegible size.
MAX_SUMMARY_WIDTHS = {"text": TERMINAL_WIDTH, "latex": 130}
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


def render_results(results: list[Results], view: View, output_format: str) -> Iterator[str]:
    """Return the chunks of the output. Any InputError is raised before the first chunk."""
    if view.summary:
        return _render_summary([cell for each in results for cell in each.cells], view, output_format)
    if view.runs or view.grid or output_format in _RECORD_RENDERERS:
        view = replace(view, trials=True)
    groups_by_experiment = [select_groups(each.cells, view) for each in results]
    groups = [group for experiment_groups in groups_by_experiment for group in experiment_groups]
    if view.runs:
        return _render_runs([cell for group in groups for cell in group.cells], output_format)
    comparisons = _compare_groups(groups, view.baseline) if view.stats or view.baseline else {}
    if output_format in _RECORD_RENDERERS:
        cell_records = [
            record for group in groups for record in _build_records(group, comparisons.get(id(group)))
        ]
        header = frames.build_record_header([cell for group in groups for cell in group.cells], cell_records)
        return _render_records(header, cell_records, output_format)
    tables = [
        table
        for experiment_groups in groups_by_experiment
        for table in build_tables(experiment_groups, view.grid, comparisons)
    ]
    if not tables:
        raise InputError("--grid: no method here has a grid of two or more learning rates or momenta.")
    has_hidden_trials = not view.best and any(group.tuning for group in groups)
    return iter(
        [
            _TABLE_RENDERERS[output_format](tables),
            TRIALS_HINT * (has_hidden_trials and output_format == "text"),
        ]
    )


def select_groups(cells: Sequence[StoredCell], view: View) -> list[Group]:
    """Return the groups that `view` shows of one experiment's `cells`."""
    groups = []
    for group in group_cells(cells):
        group = replace(group, shows_cpu_time=view.cpu_time)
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
    from nnexp.analysis.study import IncompleteStudyError, build_study
    from nnexp.reporting.tables.study_table import build_study_records, build_study_tables

    try:
        study = build_study(cells, view.baseline)
    except IncompleteStudyError as error:
        raise InputError(f"--summary: {error}") from None
    if output_format in _TABLE_RENDERERS:
        max_width = MAX_SUMMARY_WIDTHS.get(output_format, inf)
        tables = build_study_tables(study, shows_cpu_time=view.cpu_time, max_width=max_width)
        return iter([_TABLE_RENDERERS[output_format](tables)])
    method_records = build_study_records(study, shows_cpu_time=view.cpu_time)
    return _render_records(list(method_records[0]), method_records, output_format)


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


def _build_records(group: Group, comparison: Comparison | None) -> Iterator[dict[str, Any]]:
    for cell in group.cells:
        record = frames.build_cell_record(cell) | (comparison.to_record(cell) if comparison else {})
        if group.tuning:
            record["settings_tried"] = len(group.tuning.candidates[group.get_cell_name(cell)])
            record["chosen_by"] = group.tuning.criterion
        if group.shows_cpu_time:
            record["cpu_seconds_per_run"] = summary.compute_cpu_seconds_per_run(cell)
        yield record


def build_tables(groups: list[Group], grid: bool, comparisons: dict[int, Comparison]) -> list[Table]:
    """Return the tables of one experiment's `groups`. `comparisons` is keyed by the `id` of a group."""
    if grid:
        tables = [build_grid_table(group, each) for group in groups for each in find_grids(group)]
    else:
        tables = [build_convergence_table(group) for group in groups if group.compares_convergence]
        tables += build_metrics_tables([group for group in groups if not group.compares_convergence])
    if comparisons:
        from nnexp.reporting.tables.comparison_tables import build_comparison_tables

        tables += [table for group in groups for table in build_comparison_tables(comparisons[id(group)])]
    return tables


def _compare_groups(groups: list[Group], baseline: str | None) -> dict[int, Comparison]:
    from nnexp.analysis.comparisons import compare_cells

    baselines = [_find_baseline(group, baseline) if baseline else None for group in groups]
    if baseline and not any(baselines):
        names = dict.fromkeys(f"'{name}'" for group in groups for name in group.names)
        raise InputError(
            f"--baseline: no complete row is called '{baseline}'. Give a row's number from 1, its method, "
            f"or one of: {format_list(names, 12)}."
        )
    return {id(group): compare_cells(group, cell) for group, cell in zip(groups, baselines, strict=True)}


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


def save_tables(results: list[Results]) -> None:
    """Write the default table of each experiment in `results` into its directory."""
    for each in results:
        for name, output_format in SAVED_TABLE_FORMATS.items():
            path = each.directory / name
            try:
                write_atomically(path, map(str.encode, render_results([each], View(), output_format)))
            except OSError as error:
                raise RunsFailed(f"cannot write {path}: {error.strerror}. The runs are stored.") from None
