"""`nnexp plot` and `nnexp report`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnexp.cli.selection_options import selection_options
from nnexp.cli.streams import FILE_TYPE, PATH_TYPE, print_message, write_output
from nnexp.errors import InputError, RunsFailed, format_suggestion
from nnexp.store.overwrite_guard import reject_input_overwrite
from nnexp.store.selection import Selection

if TYPE_CHECKING:
    from nnexp.reporting.plots import FigureRenderer
    from nnexp.reporting.plots.rendering import RenderedFigure
    from nnexp.store.results import Results

# Repeated from reporting.plots, so that --help does not import Matplotlib.
STUDY_KINDS = ("ranks", "profile", "tuning", "trials", "convergence")
PLOT_KINDS = (
    *STUDY_KINDS,
    "curves",
    "solved",
    "sweep",
    "slopes",
    "saturation",
    "sparsity",
    "path",
    "network",
)
FILE_FORMATS = ("png", "svg", "pdf")


@click.command()
@selection_options
@click.option(
    "--kind", "kinds", multiple=True, type=click.Choice(PLOT_KINDS), help="[default: all that apply]"
)
@click.option("--best", is_flag=True, help="Overlay the methods, each at its best setting.")
@click.option(
    "--setting",
    "settings",
    multiple=True,
    metavar="NAME",
    help="Draw the sensitivity to this swept setting, or to two if it is repeated.",
)
@click.option("--format", "file_format", default="png", type=click.Choice(FILE_FORMATS, case_sensitive=False))
@click.option(
    "--output", "-o", type=PATH_TYPE, metavar="DIR", help="[default: plots/ in each experiment's directory]"
)
def plot(
    directory: Path,
    selection: Selection,
    kinds: tuple[str, ...],
    best: bool,
    settings: tuple[str, ...],
    file_format: str,
    output: Path | None,
) -> None:
    """Draw the figures that the results allow, and print their paths."""
    from nnexp.reporting.plots import FigureRenderer
    from nnexp.reporting.plots.plotted_cells import PlotOptions
    from nnexp.store.results import read_results

    if output and output.suffix.lower().removeprefix(".") in FILE_FORMATS:
        raise InputError(
            f"-o {output}: give a directory, since there may be several figures. --format sets their type."
        )
    all_results = read_results(directory, selection, print_message)
    options = PlotOptions(best, _resolve_settings(settings, all_results))
    kinds = tuple(dict.fromkeys(kinds)) or (("sweep",) if settings else PLOT_KINDS)
    renderer, figure_count = FigureRenderer(kinds, file_format, options), 0
    for experiment_directory, figure in _render_figures(renderer, all_results):
        path = (output or experiment_directory / "plots") / f"{figure.name}.{file_format}"
        write_output([figure.content], path)
        click.echo(path)
        figure_count += 1
    if renderer.failures:
        raise (RunsFailed if figure_count else InputError)("\n".join(renderer.failures))
    if not figure_count:
        scope = "" if kinds == PLOT_KINDS else " of that kind"
        raise InputError(
            f"{directory} has nothing to draw{scope}. docs/figures.md says what each figure needs."
        )


def _render_figures(
    renderer: FigureRenderer, all_results: list[Results]
) -> Iterator[tuple[Path, RenderedFigure]]:
    """Yield each figure with the directory of its experiment."""
    from nnexp.reporting.plots import find_studies

    errors: dict[str, str] = {}
    for named in find_studies(all_results, errors) if set(renderer.kinds) & set(STUDY_KINDS) else ():
        yield from ((named.directory, figure) for figure in renderer.render_study(named))
    if renderer.kinds != PLOT_KINDS:  # a figure that was not requested need not apply
        renderer.failures += [
            f"cannot compare the methods of {name}: {cause}" for name, cause in errors.items()
        ]
    for results in all_results:
        yield from ((results.directory, figure) for figure in renderer.render_experiment(results))
        for _, figures in renderer.render_groups(results):
            yield from ((results.directory, figure) for figure in figures)


def _resolve_settings(names: tuple[str, ...], all_results: list[Results]) -> tuple[str, ...]:
    """Return the distinct `names` of --setting as stored. Raise InputError unless a method sweeps them."""
    from nnexp.analysis.groups import group_cells
    from nnexp.analysis.sweeps import group_into_sweeps

    spellings = (name.lower().replace("-", "_") for name in names)
    settings = tuple(dict.fromkeys("learning_rate" if name == "lr" else name for name in spellings))
    if not settings:
        return ()
    if len(settings) > 2:
        raise InputError(f"--setting: a figure shows one or two settings, and {len(settings)} were given.")
    groups = [group for results in all_results for group in group_cells(results.cells)]
    sweeps = [sweep for group in groups for sweep in group_into_sweeps(group.cells)]
    swept_names = list(dict.fromkeys(name for sweep in sweeps for name in sweep.settings))
    for name in settings:
        if name not in swept_names:
            remedy = format_suggestion(name, swept_names) if swept_names else "Run several values of it."
            raise InputError(f"--setting {name}: no method has more than one value of it. {remedy}")
    if not any(set(settings) <= set(sweep.settings) for sweep in sweeps):
        raise InputError(f"--setting: no method sweeps both {' and '.join(settings)}. Give one at a time.")
    return settings


@click.command()
@selection_options
@click.option(
    "--output", "-o", default="report.html", type=FILE_TYPE, show_default=True, help="Write to this file."
)
def report(directory: Path, selection: Selection, output: Path) -> None:
    """Write one self-contained HTML file: the summary, tables, figures, settings and commands."""
    from nnexp.reporting.report import render_report
    from nnexp.store.results import read_results

    reject_input_overwrite(output, results_directory=directory)
    write_output([render_report(read_results(directory, selection, print_message), print_message)], output)
    if str(output) != "-":
        click.echo(output)
