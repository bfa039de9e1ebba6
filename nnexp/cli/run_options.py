"""The options with which `export` and `evaluate` select one stored cell and its runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nnexp.cli.selection_options import build_selection_options
from nnexp.cli.streams import PATH_TYPE, print_message
from nnexp.store.selection import Selection

if TYPE_CHECKING:
    from nnexp.workflows.stored_runs import StoredRuns

_CELL_OPTIONS = {
    "method": ("NAME", "Only cells of this method."),
    "label": ("TEXT", "Only cells with this label."),
    "dataset": ("NAME", "Only cells on this data set."),
    "cell": ("ID", "Only this cell; an ambiguous choice lists the candidates."),
}


def _parse_threshold(text: str) -> float | str:
    try:
        return text if text == "balanced" else float(text)
    except ValueError:
        raise ValueError(f"'{text}' is neither a probability nor `balanced`.") from None


def add_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Pass `directory`, `selection`, `seed`, `fold`, `threshold` and `plugins` to `command`."""

    @wraps(command)
    def call_command(selection: Selection, **arguments: Any) -> None:
        conditions = [(key, value) for key in _CELL_OPTIONS if (value := arguments.pop(key)) is not None]
        command(selection=replace(selection, where=(*selection.where, *conditions)), **arguments)

    parameters = [
        build_selection_options(has_all=False),
        *(
            click.option(f"--{key}", metavar=metavar, help=text)
            for key, (metavar, text) in _CELL_OPTIONS.items()
        ),
        click.option(
            "--seed",
            type=click.IntRange(0),
            metavar="N",
            help="Take this run.  [default: by validation loss, else evidence, else training error]",
        ),
        click.option("--fold", type=int, metavar="K", help="Take this fold's network, from 0."),
        click.option(
            "--threshold",
            type=_parse_threshold,
            metavar="P|balanced",
            help="Predict the second of two classes above this probability, or above its training frequency.",
        ),
        click.option(
            "--plugin",
            "plugins",
            multiple=True,
            type=PATH_TYPE,
            help="The file of the runs' method or activation.",
        ),
    ]
    decorated: Callable[..., None] = call_command
    for parameter in reversed(parameters):
        decorated = parameter(decorated)
    return decorated


def load_stored_runs(directory: Path, selection: Selection, plugins: tuple[Path, ...]) -> StoredRuns:
    from nnexp.workflows.export_selection import select_cell
    from nnexp.workflows.stored_runs import StoredRuns

    return StoredRuns(*select_cell(directory, selection, print_message), plugins)
