"""`nnexp init`, and the options that say how a data file is read."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnexp.cli.streams import FILE_TYPE, PATH_TYPE, print_message, write_output
from nnexp.errors import InputError
from nnexp.store.overwrite_guard import reject_input_overwrite

if TYPE_CHECKING:
    from nnexp.data.inference.options import Question
    from nnexp.data.spec import DataSpec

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
    "--keep", multiple=True, metavar="COLUMN", help="Use this column as an input, whatever it looks like."
)
@click.option("--group", metavar="COLUMN", help="Keep rows with one value on one side of every split.")
@click.option("--no-group", is_flag=True, help="All rows are independent, even equal ones.")
@click.option("--time", metavar="COLUMN", help="Test on the latest rows by this column.")
@click.option(
    "--missing-values",
    multiple=True,
    metavar="TEXT",
    help="A marker of missing values, in place of the default ones. Give '' for empty fields only.",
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
def init(data: Path, output: Path | None, force: bool, no_group: bool, **options: object) -> None:
    """Write a config for your own table, and describe its columns.

    DATA is CSV or TSV (also .gz), a workbook, Parquet, ARFF or PROBEN1. Repeat --target for a regression
    with several. Where a column's role is unclear, init asks, or without a terminal lists the options.
    """
    from nnexp.config.questions import Answer, reject_questions
    from nnexp.config.template import build_template
    from nnexp.data.loading import load_file
    from nnexp.data.spec import DataSpec

    reject_input_overwrite(output, data)
    given = {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()}
    given["missing_values"] = given["missing_values"] or None
    if no_group and given["group"]:
        raise InputError("--group and --no-group contradict each other. Give one of them.")
    given["group"] = False if no_group else given["group"]
    spec = DataSpec.model_validate({"path": str(data), **given})
    while questions := (dataset := load_file(spec, Path())).inferences.questions:
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            reject_questions(spec.path, questions, Answer.format_flag)
        for question in questions:
            if question.column not in (*spec.ignore, *spec.keep):  # one column may raise two questions
                spec = _ask_question(question, spec)
    config, report = build_template(spec, dataset, output)
    if output and output.is_file() and not force and output.read_bytes() not in (b"", config.encode()):
        raise InputError(f"{output} exists. Choose another name, or replace it with --force.")
    write_output([config], output)
    print_message("\n".join(report))


def _ask_question(question: Question, spec: DataSpec) -> DataSpec:
    """Return `spec` with the user's answer."""
    from nnexp.config.questions import format_question, list_answers

    answers = list_answers(question)
    print_message(format_question(question))
    for number, answer in enumerate(answers, 1):
        print_message(f"  {number}. {answer.meaning} ({answer.format_option()})")
    return answers[click.prompt("Answer", type=click.IntRange(1, len(answers)), err=True) - 1].apply(spec)
