"""`nnexp init`, and the options that say how a data file is read."""

from pathlib import Path

import click

from nnexp.cli.streams import FILE_TYPE, PATH_TYPE, print_message, reject_input_overwrite, write_output
from nnexp.errors import InputError

sheet_option = click.option(
    "--sheet", metavar="NAME", help="The workbook's sheet, where it has several tables."
)
header_option = click.option(
    "--header/--no-header", default=None, help="Whether the first row names the columns."
)
decimal_option = click.option(
    "--decimal", type=click.Choice([".", ","]), help="Settles numbers such as 1,234."
)
encoding_option = click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252.")


@click.command()
@click.argument("data", type=PATH_TYPE)
@click.option(
    "--target",
    "-t",
    multiple=True,
    metavar="COLUMN",
    help="The column to predict: a name, or a number from 1.",
)
@click.option("--task", type=click.Choice(["classification", "regression"]), help="[default: guessed]")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out.")
@click.option(
    "--categorical", multiple=True, metavar="COLUMN", help="Read this column's numbers as categories."
)
@click.option("--numeric", multiple=True, metavar="COLUMN", help="Read this column as amounts, not codes.")
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Use this column although it would be left out."
)
@click.option("--group", metavar="COLUMN", help="Keep rows with one value on one side of every split.")
@click.option("--time", metavar="COLUMN", help="Test on the latest rows by this column.")
@click.option(
    "--missing-values",
    multiple=True,
    metavar="TEXT",
    help="A marker of missing values, in place of the default ones. Give '' for empty cells only.",
)
@click.option("--day-first/--month-first", default=None, help="Settles dates such as 01/02/2024.")
@sheet_option
@header_option
@decimal_option
@encoding_option
@click.option(
    "--output", "-o", type=FILE_TYPE, metavar="CONFIG", help="Write to this file.  [default: standard output]"
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
def init(data: Path, output: Path | None, force: bool, **options: object) -> None:
    """Write a config for your own table, and describe its columns.

    DATA is CSV or TSV (also .gz), a workbook, Parquet, ARFF or PROBEN1. Repeat --target for a regression
    with several.
    """
    from nnexp.config.template import build_template
    from nnexp.data.spec import DataSpec

    reject_input_overwrite(output, data)
    given = {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()}
    given["missing_values"] = given["missing_values"] or None
    config, report = build_template(DataSpec.model_validate({"path": str(data), **given}), output)
    if output and output.is_file() and not force and output.read_bytes() not in (b"", config.encode()):
        raise InputError(f"{output} exists. Choose another name, or replace it with --force.")
    write_output([config], output)
    print_message("\n".join(report))
