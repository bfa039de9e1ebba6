"""The steps of `evaluate`: from stored runs, or from a model and a labelled table, to predictions."""

from dataclasses import dataclass
from pathlib import Path

from nnexp.analysis import aggregates
from nnexp.data.readers.frame import Table
from nnexp.data.spec import ReadOptions
from nnexp.errors import InputError, Notify, format_count
from nnexp.model.description import describe_origin
from nnexp.model.input_reading import read_model_records
from nnexp.model.model import Model
from nnexp.model.predictions import Predictions, pool_predictions, predict_records
from nnexp.workflows.export_selection import select_fold_runs
from nnexp.workflows.stored_runs import StoredRuns, Threshold


@dataclass(frozen=True)
class Evaluation:
    title: str
    predictions: Predictions


def evaluate_runs(runs: StoredRuns, seed: int | None, fold: int | None, threshold: Threshold) -> Evaluation:
    """Predict each test row with the run of its fold that `export` would select."""
    cell = runs.cell
    if not aggregates.has_test_rows(cell):
        raise InputError(
            f"The runs on {cell.info.data.name} have no held-out rows. Run with folds or a test_fraction, or "
            "export a model and give a labelled file: nnexp evaluate MODEL DATA."
        )
    selected = select_fold_runs(cell, seed, fold)
    predictions = pool_predictions([runs.predict_test_rows(index, threshold) for index, _ in selected])
    (run_index, reason), rows = selected[0], format_count(predictions.row_count, "held-out row")
    if len(selected) > 1:
        run = "each fold's seed" if seed is None else f"seed {seed}"
        rows += f" of {len(selected)} folds"
    else:
        run = f"seed {cell.runs['seed'][run_index]}"
        rows += f" of fold {cell.runs['fold'][run_index]}" if cell.info.data.folds else ""
    return Evaluation(f"{describe_origin(predictions.parts[0][0])}: {rows}, {run} {reason}", predictions)


def evaluate_model(
    model: Model, source: Path | Table, options: ReadOptions | None, threshold: Threshold, notify: Notify
) -> Evaluation:
    if isinstance(threshold, str):
        raise InputError(f"--threshold {threshold} needs the training rows. Give it to `nnexp export`.")
    model = model.apply_threshold(threshold)
    predictions = predict_records(model, read_model_records(model, source, options), notify)
    rows = format_count(predictions.row_count, "row")
    name = source.name if isinstance(source, Path) else "data"
    return Evaluation(f"{describe_origin(model)}: {rows} of {name}", predictions)
