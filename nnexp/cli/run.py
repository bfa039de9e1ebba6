"""`nnexp run`."""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nnexp.cli.streams import PATH_TYPE, print_message, write_output
from nnexp.csv_output import format_setting
from nnexp.errors import ErrorCollector, format_count

if TYPE_CHECKING:
    from nnexp.execution.runner import ExperimentRunner

plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=PATH_TYPE,
    metavar="FILE",
    help="A Python file with your own methods.",
)


@click.command()
@click.argument("configs", nargs=-1, required=True, metavar="CONFIG...")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Override a setting.")
@click.option("--lr", multiple=True, metavar="V", help="Short for --set learning_rate=V.")
@click.option("--momentum", multiple=True, metavar="V", help="Short for --set momentum=V.")
@click.option("--seeds", multiple=True, metavar="N", help="Run the seeds 0 to N-1.")
@click.option(
    "--out",
    default="results",
    type=PATH_TYPE,
    metavar="DIR",
    show_default=True,
    help="The results directory.",
)
@click.option("--jobs", "-j", metavar="N", help="Worker processes.  [default: all CPUs]")
@click.option("--dry-run", is_flag=True, help="Show the cells and how many runs are stored; train nothing.")
@click.option("--quiet", "-q", is_flag=True, help="No progress bar and no warnings on standard error.")
@plugin_option
@click.option("--shard", metavar="I/N", help="Run only the I-th of N parts of the plan; I counts from 1.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
def run(
    configs: tuple[str, ...],
    assignments: tuple[str, ...],
    lr: tuple[str, ...],
    momentum: tuple[str, ...],
    seeds: tuple[str, ...],
    out: Path,
    jobs: str | None,
    dry_run: bool,
    quiet: bool,
    plugins: tuple[Path, ...],
    shard: str | None,
    scheduler: str | None,
) -> None:
    """Train the runs that are not yet stored, and print the table.

    CONFIG is a YAML file, or the name of a bundled config. A value may sweep: --lr 0.1,0.5,
    --momentum 0.1:0.9:0.1 (from, to, step) or --lr log:0.01:10:7 (from, to, count).
    """
    from nnexp.config.sweeps import parse_overrides
    from nnexp.execution.runner import RunOptions
    from nnexp.workflows.run import plan_runs

    errors = ErrorCollector()
    shard_parts: Any = None if shard is None else tuple(map(_parse_integer, shard.split("/")))
    options = RunOptions(out, plugins, _parse_integer(jobs), shard_parts, scheduler, quiet)
    given = [(f"--set {text}", text) for text in assignments]
    for option, key, texts in (
        ("--lr", "learning_rate", lr),
        ("--momentum", "momentum", momentum),
        ("--seeds", "seeds", seeds),
    ):
        given += [(f"{option} {text}", f"{key}={text}") for text in texts]
    runner = plan_runs(configs, parse_overrides(given, errors), options, print_message, errors)
    if dry_run:
        _print_dry_run(runner)
    else:
        _execute_and_print(runner)


def _parse_integer(text: str | None) -> Any:
    """Return other text as it is, for `plan_runs` to report together with all other errors."""
    return int(text) if text and re.fullmatch("[0-9]{1,9}", text) else text


def _execute_and_print(runner: ExperimentRunner) -> None:
    from nnexp.execution.pools import close_idle_pool
    from nnexp.reporting.tables.render import View, render_results
    from nnexp.workflows.run import execute_runs

    try:
        all_results = execute_runs(runner, format_command())
    except KeyboardInterrupt:
        stored_count = runner.reused_run_count + runner.computed_run_count
        print_message(
            f"\nStopped. {stored_count:,} of {runner.requested_run_count:,} runs are stored. Repeat the "
            "command to resume."
        )
        raise
    close_idle_pool()
    if shown := [results for results in all_results if results.cells]:
        write_output(render_results(shown, View(), "text"), None)
    if not runner.options.quiet:
        print_message(
            f"\n{format_count(runner.computed_run_count, 'run')} computed, {runner.reused_run_count:,} "
            f"already stored, in {runner.options.output_directory}."
        )
    runner.raise_failures()


def format_command() -> str:
    return shlex.join(["nnexp", *sys.argv[1:]])


def format_settings(settings: dict[str, Any], names: Iterable[str]) -> str:
    return " ".join(f"{name}={format_setting(settings[name])[:24]}" for name in names)


def _print_dry_run(runner: ExperimentRunner) -> None:
    from nnexp.reporting.tables.formats import render_text
    from nnexp.reporting.tables.table import Table

    requested_counts: Counter[tuple[str, str]] = Counter()
    missing_counts: Counter[tuple[str, str]] = Counter()
    for counts, ranges in (
        (requested_counts, runner.requested_ranges),
        (missing_counts, runner.missing_ranges),
    ):
        for seed_range in ranges:
            counts[seed_range.directory.name, seed_range.cell.id] += len(seed_range.seeds)
    tables = []
    for experiment in runner.experiments:
        rows = []
        for cell in experiment.cells:
            key, network = (experiment.name, cell.id), cell.method.network(cell.dataset.info)
            rows.append(
                [
                    cell.dataset.name,
                    cell.label or cell.method.name,
                    format_settings(
                        cell.settings, (name for name in cell.non_default_names if name != "hidden")
                    ),
                    "-".join(map(str, network.sizes)),
                    str(network.size),
                    str(requested_counts[key]),
                    str(requested_counts[key] - missing_counts[key]),
                ]
            )
        sizes = f"{format_count(len(rows), 'cell')}, {format_count(experiment.seed_count, 'seed')}"
        header = ["Data", "Method", "Settings", "Layers", "Weights", "Runs", "Stored"]
        evaluation_seeds = format_count(experiment.evaluation_seed_count, "evaluation seed")
        notes = (
            [f"Then {evaluation_seeds} for each selected trial."] if experiment.evaluation_seed_count else []
        )
        tables.append(Table(f"{experiment.name}: {sizes}", header, rows, notes, left=4))
    total, stored = runner.requested_run_count, runner.reused_run_count
    summary = f"\n{format_count(total, 'run')}: {stored:,} stored, {total - stored:,} to compute.\n"
    write_output([render_text(tables), summary], None)
