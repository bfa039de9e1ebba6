"""`nnexp export` and `nnexp predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nnexp.cli.init import decimal_option, encoding_option, header_option, sheet_option
from nnexp.cli.run_options import add_run_options, load_stored_runs
from nnexp.cli.streams import FILE_TYPE, PATH_TYPE, print_message, write_output
from nnexp.errors import InputError, format_count, format_list
from nnexp.store.overwrite_guard import reject_input_overwrite

if TYPE_CHECKING:
    from nnexp.model.model import Model
    from nnexp.store.selection import Selection
    from nnexp.workflows.stored_runs import Threshold

MAX_LISTED_COLUMN_COUNT = 50


@click.command()
@add_run_options
@click.option("--refit", is_flag=True, help="Train the cell again on all rows, and export that network.")
@click.option("--integer", "is_integer", is_flag=True, help="Write a C header without floating point.")
@click.option("--output", "-o", required=True, type=FILE_TYPE, help="NAME.json, NAME.onnx or NAME.h")
def export(
    directory: Path,
    selection: Selection,
    seed: int | None,
    fold: int | None,
    threshold: Threshold,
    refit: bool,
    is_integer: bool,
    plugins: tuple[Path, ...],
    output: Path,
) -> None:
    """Write one trained network, with its preprocessing and class names."""
    from nnexp.model.exporters import encode_model, validate_suffix
    from nnexp.model.source_files import record_source_files
    from nnexp.workflows.export import build_export_model

    reject_input_overwrite(output, *plugins, results_directory=directory)
    validate_suffix(output, is_integer)
    runs = load_stored_runs(directory, selection, plugins)
    model = build_export_model(runs, refit, seed, fold, threshold, print_message)
    model = record_source_files(model, runs.results.input_paths, output)
    messages: list[str] = []
    write_output([encode_model(model, output, messages.append, is_integer)], output)
    _print_export_summary(model, output)
    for message in messages:
        print_message(message)


def _print_export_summary(model: Model, output: Path) -> None:
    from nnexp.model.description import describe_origin, describe_score, describe_size

    origin = model.origin
    print_message(f"Wrote {output}: {describe_origin(model)}, seed {origin['seed']}, {origin['choice']}.")
    print_message(describe_score(model))
    columns, order = [encoder.name for encoder in model.inputs], ""
    if model.importances:
        columns = [f"{name} ({share:.0%})" for name, share in model.importances.items()]
        order = ", by importance"
    print_message(
        f"{describe_size(model)}{order}: {format_list(columns, MAX_LISTED_COLUMN_COUNT) or 'none'}."
    )


@click.command()
@click.argument("model_path", type=PATH_TYPE, metavar="MODEL")
@click.argument("data_path", type=PATH_TYPE, metavar="DATA")
@click.option(
    "--keep",
    "kept_names",
    multiple=True,
    metavar="COLUMN",
    help="Copy this column to the output; repeatable.",
)
@click.option(
    "--threshold", type=float, metavar="P", help="Predict the second of two classes above this probability."
)
@click.option(
    "--interval", "coverage", type=float, metavar="P", help="Add limits that cover this fraction of the rows."
)
@sheet_option
@header_option
@decimal_option
@encoding_option
@click.option("--output", "-o", type=FILE_TYPE, help="NAME.csv, NAME.xlsx or NAME.parquet")
def predict(
    model_path: Path,
    data_path: Path,
    kept_names: tuple[str, ...],
    threshold: float | None,
    coverage: float | None,
    output: Path | None,
    **read_options: Any,
) -> None:
    """Apply an exported model.json to raw rows, and write one row of predictions for each."""
    import numpy as np

    from nnexp.data.spec import ReadOptions
    from nnexp.model.input_reading import read_model_records, read_raw_values
    from nnexp.model.prediction_output import (
        compute_prediction_columns,
        encode_columns,
        validate_output_suffix,
    )

    model = read_protected_model(model_path, data_path, output).apply_threshold(threshold)
    validate_output_suffix(output)
    if coverage is not None:
        model.validate_coverage(coverage)
    records = read_model_records(model, data_path, ReadOptions(**read_options))
    kept_columns = {name: np.array(records.read_texts(name), object) for name in kept_names}
    raw = read_raw_values(model, records, print_message, print_message)
    columns = compute_prediction_columns(model, raw, coverage)
    if conflicts := kept_columns.keys() & columns.keys():
        raise InputError(f"--keep {min(conflicts)}: an output column has that name. Rename the input column.")
    if model.threshold is not None and model.classes:
        rows = format_count(int((columns["prediction"] == model.classes[1]).sum()), "row")
        print_message(
            f"Predicted '{model.classes[1]}' for {rows}, where its probability is above {model.threshold:g}."
        )
    write_output(encode_columns(kept_columns | columns, output), output)


def read_protected_model(model_path: Path, data_path: Path, output: Path | None) -> Model:
    """Read a model, and refuse an `output` that is the model, `data_path` or a file that the model names."""
    from nnexp.model.json_format import read_model
    from nnexp.model.source_files import list_protected_paths

    model = read_model(model_path)
    if output is not None:
        reject_input_overwrite(
            output, data_path, model_path, *list_protected_paths(model, model_path, output)
        )
    return model
