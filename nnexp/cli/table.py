"""`nnexp table`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from nnexp.cli.selection_options import selection_options
from nnexp.cli.streams import FILE_TYPE, print_message, write_output
from nnexp.errors import InputError
from nnexp.store.overwrite_guard import reject_input_overwrite
from nnexp.store.selection import Selection

FORMAT_BY_SUFFIX = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}
# For each option that selects a layout, the options that do not apply to it.
CONFLICTS = {
    "runs": ("stats", "baseline", "grid", "summary", "cpu_time"),
    "grid": ("best", "summary", "cpu_time"),
    "trials": ("best", "summary"),
}


def _parse_densities(context: click.Context, option: click.Parameter, text: str | None) -> tuple[float, ...]:
    with suppress(ValueError):
        densities = () if text is None else tuple(dict.fromkeys(map(float, text.split(","))))
        if all(0 < density <= 1 for density in densities):
            return densities
    raise InputError(f"--density {text}: give fractions above 0 and up to 1, such as 0.5,0.2,0.1.")


@click.command()
@selection_options
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", *FORMAT_BY_SUFFIX.values()], case_sensitive=False),
    help="[default: by the suffix of -o, else text]",
)
@click.option("--summary", is_flag=True, help="Data sets against methods, with ranks and tests.")
@click.option(
    "--density",
    "densities",
    metavar="D,...",
    callback=_parse_densities,
    help="The summary of pruning methods, at these fractions of the starting weights.",
)
@click.option("--best", is_flag=True, help="Each method at its best setting.")
@click.option("--grid", is_flag=True, help="Learning rate against momentum.")
@click.option("--trials", is_flag=True, help="A row for each trial, not only each method's best.")
@click.option("--runs", is_flag=True, help="A row for each run.")
@click.option(
    "--stats", is_flag=True, help="Add intervals, and paired tests against the first row or --baseline."
)
@click.option("--baseline", metavar="ROW", help="The baseline's row number, label or method.")
@click.option("--cpu-time", is_flag=True, help="Add CPU time, which compares implementations.")
@click.option("--output", "-o", type=FILE_TYPE, help="Write to this file.")
def table(
    directory: Path, selection: Selection, output_format: str | None, output: Path | None, **options: Any
) -> None:
    """Print comparison tables of the runs in a results directory."""
    from nnexp.reporting.tables.render import View, render_results
    from nnexp.store.results import read_results

    output_format = output_format or FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    options["summary"] |= bool(options["densities"])
    for layout, conflicts in CONFLICTS.items():
        for name in conflicts:
            if options[layout] and options[name]:
                raise InputError(f"--{layout} cannot be combined with --{name.replace('_', '-')}. Omit one.")
    if options["grid"] and output_format in ("csv", "json"):
        raise InputError(
            f"--grid has no {output_format} format. Use text, markdown or latex, or omit --grid."
        )
    reject_input_overwrite(output, results_directory=directory)
    results = read_results(directory, selection, print_message)
    write_output(render_results(results, View(**options), output_format), output)
