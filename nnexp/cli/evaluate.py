"""`nnexp evaluate` and `nnexp explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nnexp.cli.init import decimal_option, encoding_option, header_option, sheet_option
from nnexp.cli.models import read_protected_model
from nnexp.cli.run_options import add_run_options, load_stored_runs
from nnexp.cli.streams import FILE_TYPE, PATH_TYPE, print_message, write_output
from nnexp.errors import InputError
from nnexp.store.overwrite_guard import reject_input_overwrite
from nnexp.store.selection import Selection

if TYPE_CHECKING:
    from nnexp.workflows.stored_runs import Threshold

OUTPUT_SUFFIXES = (".html", ".csv", ".xlsx", ".parquet")


@click.command()
@add_run_options
@click.argument("data_path", type=PATH_TYPE, required=False, metavar="| MODEL DATA")
@sheet_option
@header_option
@decimal_option
@encoding_option
@click.option(
    "--output",
    "-o",
    type=FILE_TYPE,
    help="NAME.html with figures, or each row in NAME.csv, .xlsx or .parquet.",
)
def evaluate(
    directory: Path,
    data_path: Path | None,
    selection: Selection,
    seed: int | None,
    fold: int | None,
    threshold: Threshold,
    plugins: tuple[Path, ...],
    output: Path | None,
    **read_options: Any,
) -> None:
    """Show what a model gets wrong: on the held-out rows of stored runs, or on a labelled file."""
    from nnexp.analysis.evaluation import build_row_columns
    from nnexp.data.spec import ReadOptions
    from nnexp.model.prediction_output import encode_columns
    from nnexp.reporting.tables.evaluation_tables import build_prediction_tables
    from nnexp.reporting.tables.formats import render_text
    from nnexp.workflows.evaluate import evaluate_model, evaluate_runs

    if output is not None and output.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(f"-o {output}: the name must end in .html, .csv, .xlsx or .parquet.")
    if data_path is not None:
        if selection != Selection() or plugins or (seed, fold) != (None, None):
            raise InputError("MODEL is one network. Omit the options that select among stored runs.")
        model = read_protected_model(directory, data_path, output)
        evaluation = evaluate_model(model, data_path, ReadOptions(**read_options), threshold, print_message)
    elif directory.is_file():
        raise InputError(f"{directory} is a file. To evaluate a model, add a labelled table: MODEL DATA.")
    elif given := [name for name, value in read_options.items() if value is not None]:
        raise InputError(f"--{given[0]} applies to DATA. Stored runs read their file as `run` did.")
    else:
        reject_input_overwrite(output, *plugins, results_directory=directory)
        evaluation = evaluate_runs(load_stored_runs(directory, selection, plugins), seed, fold, threshold)
    if output is not None and output.suffix.lower() == ".html":
        from nnexp.reporting.evaluation_page import render_evaluation_page

        write_output([render_evaluation_page(evaluation.title, evaluation.predictions)], output)
    elif output is not None:
        write_output(encode_columns(build_row_columns(evaluation.predictions), output), output)
    write_output([render_text(build_prediction_tables(evaluation.title, evaluation.predictions))], None)


@click.command()
@click.argument("model_path", type=PATH_TYPE, metavar="MODEL")
def explain(model_path: Path) -> None:
    """Print an exported model.json as formulas, in the units of its columns."""
    from nnexp.model.formulas import format_formulas
    from nnexp.model.json_format import read_model

    write_output([format_formulas(read_model(model_path))], None)
