"""One self-contained HTML file: the summary, then each experiment's tables, figures and settings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from nnexp.analysis.aggregates import has_paths
from nnexp.analysis.best import select_best_groups
from nnexp.analysis.comparisons import compare_cells
from nnexp.analysis.groups import Group, format_method_name, group_cells
from nnexp.analysis.study import limit_density
from nnexp.csv_output import format_setting
from nnexp.errors import InputError, Notify
from nnexp.reporting.number_formats import NONE
from nnexp.reporting.pages import render_page
from nnexp.reporting.plots import EXPERIMENT_KINDS, GROUP_KINDS, STUDY_KINDS, FigureRenderer, find_studies
from nnexp.reporting.plots.plotted_cells import PlotOptions
from nnexp.reporting.plots.rendering import INDEXED_PNG, RenderedFigure
from nnexp.reporting.tables.comparison_tables import build_comparison_tables
from nnexp.reporting.tables.grids import build_grid_tables
from nnexp.reporting.tables.render import View, build_tables
from nnexp.reporting.tables.study_table import build_study_tables
from nnexp.reporting.tables.table import Table
from nnexp.store.results import Results

DENSITIES = (0.5, 0.2, 0.1)  # at which a summary of pruning methods is repeated
MAX_LISTED_CELL_COUNT = 24  # a larger group is a sweep, which is summarised before it is listed
MAX_OPEN_ROW_COUNT = 48  # a longer table is collapsed
MAX_OPEN_PART_COUNT = 3  # with more data sets, the statistics and figures of each are collapsed
MAX_DRAWN_PART_COUNT = 8  # with more data sets, only the figures across them are drawn


@dataclass(frozen=True)
class Part:
    """A summary, or the statistics and figures of one data set."""

    name: str
    tables: list[Table]
    figures: list[RenderedFigure]


@dataclass(frozen=True)
class Section:
    """One experiment."""

    results: Results
    tables: list[Table]
    figures: list[RenderedFigure]  # of all its data sets together, if no summary has them
    parts: list[Part]
    settings: list[Table]
    environments: list[str]


def render_report(all_results: Sequence[Results], notify: Notify) -> str:
    """Return the HTML. A figure that cannot be drawn is named in it, and passed to `notify`."""
    renderer = FigureRenderer([*STUDY_KINDS, *EXPERIMENT_KINDS, *GROUP_KINDS], INDEXED_PNG, PlotOptions())
    figures_by_name = {each.name: list(renderer.render_experiment(each)) for each in all_results}
    summaries = []
    study_errors: dict[str, str] = {}
    for named in find_studies(all_results, study_errors):
        study, studies = named.study, [named.study]
        figures = [*figures_by_name.pop(named.name, []), *renderer.render_study(named)]
        if all(has_paths(cell) for row in (*study.rows, *study.incomplete_rows) for cell in row.group.cells):
            studies += [limit_density(study, density) for density in DENSITIES]
        if study.has_ranking or any(row.group.has_trials for row in study.rows):
            summaries.append(Part(named.name, build_study_tables(studies), figures))
        else:
            figures_by_name[named.name] = figures
    sections = [_build_section(each, renderer, figures_by_name.get(each.name, [])) for each in all_results]
    for failure in renderer.failures:
        notify(failure)
    return render_page(
        "report.html",
        summaries=summaries,
        sections=sections,
        failures=renderer.failures,
        study_errors=study_errors,
        max_open_row_count=MAX_OPEN_ROW_COUNT,
        max_open_part_count=MAX_OPEN_PART_COUNT,
        max_drawn_part_count=MAX_DRAWN_PART_COUNT,
    )


def _build_section(results: Results, renderer: FigureRenderer, figures: list[RenderedFigure]) -> Section:
    sweep_tables, listed_groups, parts = [], [], []
    figures_by_group: dict[Group, list[RenderedFigure]] = {group: [] for group in group_cells(results.cells)}
    if len(figures_by_group) <= MAX_DRAWN_PART_COUNT:
        figures_by_group = dict(renderer.render_groups(results))
    for group, group_figures in figures_by_group.items():
        compared_groups = [group]
        if group.has_trials or len(group.cells) > MAX_LISTED_CELL_COUNT:
            sweep_tables += build_grid_tables(group)
            compared_groups = []
            with suppress(InputError):  # only test rows could select a setting
                compared_groups = select_best_groups(group)
        if group.has_trials and compared_groups:
            listed_groups += compared_groups
        else:
            listed_groups.append(group)
            sweep_tables += build_tables([each for each in compared_groups if each is not group], View())
        comparisons = [compare_cells(each, None) for each in compared_groups]
        statistics = [table for comparison in comparisons for table in build_comparison_tables(comparison)]
        parts.append(Part(group.data, statistics, group_figures))
    environments = {
        ", ".join([*map(" ".join, batch.header.versions.items()), *batch.header.machine.values()])
        for cell in results.cells
        for batch in cell.batches
    }
    return Section(
        results,
        sweep_tables + build_tables(listed_groups, View()),
        figures,
        parts,
        [table for group in listed_groups for table in _build_settings_tables(group)],
        sorted(environments),
    )


def _build_settings_tables(group: Group) -> list[Table]:
    """Return every resolved setting: a table of those that all cells share, and one of the others by cell."""
    names = list(dict.fromkeys(name for cell in group.cells for name in cell.info.settings))
    texts = {n: [format_setting(cell.info.settings.get(n)) or NONE for cell in group.cells] for n in names}
    varying_names, data = [name for name in names if len(set(texts[name])) > 1], group.cells[0].info.data
    shared_rows = [[name, texts[name][0]] for name in names if name not in varying_names]
    shared_rows += [["data", format_setting(data.source)], ["data hash", data.digest]]
    cell_rows = [
        [format_method_name(cell), cell.info.id, *(texts[name][index] for name in varying_names)]
        for index, cell in enumerate(group.cells)
    ]
    return [
        Table(f"{group.subject}: in all cells", ["Setting", "Value"], shared_rows, left=2),
        Table(f"{group.subject}: by cell", ["Method", "Cell", *varying_names], cell_rows, left=2),
    ]
