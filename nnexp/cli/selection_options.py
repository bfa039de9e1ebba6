"""The options that select stored results, shared by every command that reads them."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from nnexp.cli.streams import PATH_TYPE
from nnexp.errors import InputError
from nnexp.store.selection import Selection

type Command = Callable[..., None]


def build_selection_options(has_all: bool = True, has_latest: bool = True) -> Callable[[Command], Command]:
    """Return a decorator that adds the options, and passes them on as `directory` and `selection`."""
    parameters = [
        click.argument("directory", default="results", type=PATH_TYPE, metavar="[DIR]"),
        click.option(
            "--experiment", "-e", "experiments", multiple=True, metavar="NAME", help="Only these experiments."
        ),
        click.option(
            "--where",
            multiple=True,
            metavar="KEY=VALUE",
            help="Only cells with this method, label, dataset, trial, cell ID, setting or data option.",
        ),
    ]
    if has_latest:
        help_text = "Only the cells and seeds of each experiment's last `run`."
        parameters.append(click.option("--latest", is_flag=True, help=help_text))
    if has_all:
        help_text = "Also superseded cells: those of older data, an older method or older defaults."
        parameters.append(click.option("--all", "include_superseded", is_flag=True, help=help_text))

    def add_options(command: Command) -> Command:
        @wraps(command)
        def call_command(
            experiments: tuple[str, ...],
            where: tuple[str, ...],
            latest: bool = False,
            include_superseded: bool = False,
            **arguments: Any,
        ) -> None:
            conditions = tuple(map(_parse_condition, where))
            command(selection=Selection(experiments, conditions, latest, include_superseded), **arguments)

        decorated: Command = call_command
        for parameter in reversed(parameters):
            decorated = parameter(decorated)
        return decorated

    return add_options


selection_options = build_selection_options()


def _parse_condition(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key.strip() or not value.strip():
        raise InputError(f"--where {text}: give KEY=VALUE, such as --where method=bp.")
    return key, value
