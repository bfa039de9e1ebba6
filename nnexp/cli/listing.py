"""`nnexp list`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnexp.cli.run import plugin_option
from nnexp.cli.streams import write_output
from nnexp.errors import InputError, format_suggestion

if TYPE_CHECKING:
    from nnexp.plugins.definitions import Definitions
    from nnexp.trainers.method import Method


@click.command("list")
@click.argument("method", required=False)
@plugin_option
def list_(method: str | None, plugins: tuple[Path, ...]) -> None:
    """Show the methods with their settings, the data sets and the bundled configs.

    With a METHOD, explain it and each of its settings.
    """
    from nnexp.config.fields import match_name
    from nnexp.plugins.registry import load_registry

    registry = load_registry(plugins)
    methods = registry.methods
    if method is None:
        lines = [
            "Methods (`nnexp list METHOD` explains one)",
            *(line for m in methods.values() for line in _format_method_summary(m)),
        ]
        lines += _format_bundled_items()
    elif name := match_name(method, methods):
        lines = list(_format_method_details(methods[name], registry))
    else:
        raise InputError(f"unknown method '{method}'. {format_suggestion(method, methods)}")
    write_output([f"{line}\n" for line in lines], None)


def _wrap_text(text: str, indent: int) -> str:
    return click.wrap_text(text, 100, " " * indent, " " * indent)


def _get_description(method: type[Method]) -> str:
    return inspect.cleandoc(method.__doc__ or "A method of your own.")


def _format_method_summary(method: type[Method]) -> Iterator[str]:
    yield f"\n  {method.name:<9} {_wrap_text(_get_description(method).partition(chr(10))[0], 12).lstrip()}"
    yield _wrap_text("Settings: " + ", ".join(reversed(method.model_fields)), 12)


def _format_method_details(method: type[Method], registry: Definitions) -> Iterator[str]:
    from nnexp.config.defaults import resolve_defaults
    from nnexp.config.fields import describe_accepted_values
    from nnexp.csv_output import format_setting
    from nnexp.data.problem import DatasetInfo

    yield f"{method.name}: {_get_description(method)}\n"
    shapes = {
        "": DatasetInfo(2, 1, 4, regression=False, generated=True),
        " on a file of classes": DatasetInfo(10, 3, 1000, regression=False, generated=False),
        " on a regression": DatasetInfo(10, 1, 1000, regression=True, generated=False),
    }
    for key, field in reversed(method.model_fields.items()):
        defaults = {
            context: format_setting(resolve_defaults(method, shape, {}).get(key)) or "none"
            for context, shape in shapes.items()
        }
        generated, classes, regression = defaults.values()
        parts = [generated] + (
            [f"{classes} on a file"] * (classes != generated)
            if classes == regression
            else [value + context for context, value in defaults.items() if value != generated]
        )
        yield f"  {key} = {'; '.join(parts)}"
        choices = ", ".join(map(repr, registry.list_choices(method, key)))
        accepted = f"one of {choices}" if choices else describe_accepted_values(field)
        yield _wrap_text(f"{field.description}: {accepted}" if field.description else accepted, 6)
    if search_space := method.get_search_space():
        yield "\nSearch space under `trials`"
        yield from (f"  {key}: {format_setting(values)}" for key, values in search_space.items())


def _format_bundled_items() -> Iterator[str]:
    from nnexp import bundled
    from nnexp.data.catalog import TABLES
    from nnexp.data.generated import DESCRIPTIONS

    yield "\nData sets\n"
    yield from (f"  {name:<18} {text}" for name, text in DESCRIPTIONS.items())
    yield f"  {'monk1 to monk3':<18} the MONK's problems: 17 inputs, 2 classes"
    yield f"  {'glass_s, glass_l':<18} Glass, 107 or 161 training rows; also glass2_s to glass3_l"
    yield _wrap_text(f"Real tables, which take folds and split_seed: {', '.join(TABLES)}", 2)
    yield "\nConfigs (`nnexp run NAME`)\n"
    for name in bundled.list_config_names():
        first_line = (bundled.CONFIGS / f"{name}.yaml").read_text(encoding="utf-8").partition("\n")[0]
        yield f"  {name:<18} {first_line.removeprefix('# ')}"
