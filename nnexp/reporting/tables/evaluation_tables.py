"""The tables of `nnexp evaluate`."""

from collections.abc import Callable, Mapping
from math import isnan

from nnexp.analysis.evaluation import Columns, build_evaluation_tables, get_rarer_class
from nnexp.errors import format_count
from nnexp.metrics import get_description
from nnexp.model.description import describe_baseline, describe_shortfall
from nnexp.model.predictions import Predictions
from nnexp.reporting.number_formats import (
    NONE,
    count_decimals,
    format_metric,
    format_percent,
    format_significant,
)
from nnexp.reporting.tables.table import Table

MAX_CONFUSION_CLASS_COUNT = 30

_PERCENT_COLUMNS = ("precision", "recall", "f1", "accuracy", "balanced_accuracy")
_HEADINGS = {"auc": "AUC", "rmse": "RMSE", "mae": "MAE"}


def build_prediction_tables(title: str, predictions: Predictions) -> list[Table]:
    tables = build_evaluation_tables(predictions)
    score_table = _build_score_table(title, predictions)
    if predictions.task == "regression":
        return [score_table, *_build_regression_tables(tables)]
    return [score_table, *_build_class_tables(tables, predictions)]


def _build_score_table(title: str, predictions: Predictions) -> Table:
    scores, baseline, model = predictions.scores, predictions.baseline_scores, predictions.parts[0][0]
    rows = []
    for name, score in scores.items():
        heading = get_description(column := f"test_{name}").replace("test ", "", 1)
        rows.append(
            [heading[0].upper() + heading[1:], *(format_metric(v, column) for v in (score, baseline[name]))]
        )
    metric = "accuracy" if model.classes else "rmse"
    notes = [
        f"The baseline predicts {describe_baseline(model)}.",
        describe_shortfall(metric, scores[metric], baseline[metric]),
    ]
    if thresholds := {
        f"{each.threshold:.3g}": None for each, _ in predictions.parts if each.threshold is not None
    }:
        notes.append(f"The threshold is {', '.join(thresholds)}.")
    if model.lower_bounds is not None and (
        count := int((predictions.predicted == model.lower_bounds[:, None]).sum())
    ):
        notes.append(
            f"{format_count(count, 'prediction')} raised to 0: the target is never negative in training. "
            "`nnexp table` scores the network without that bound."
        )
    return Table(title, ["Metric", "Model", "Baseline"], rows, list(filter(None, notes)))


def _build_class_tables(tables: Mapping[str, Columns], predictions: Predictions) -> list[Table]:
    names, result = predictions.names, []
    if len(names) <= MAX_CONFUSION_CLASS_COUNT:
        rows = [[name, *map(str, row)] for name, row in zip(names, predictions.confusion_matrix, strict=True)]
        result.append(Table("Confusion matrix: a column for each predicted class", ["Actual", *names], rows))
    result.append(_format_columns("Classes", tables["classes"], "{:.3f}".format))
    subject = "each row's predicted class"
    if "thresholds" in tables:
        subject = f"'{names[1]}'"
        title = f"Thresholds: predict {subject} above this probability"
        note = (
            f"Predicted rows, precision and recall are those of '{names[get_rarer_class(predictions)]}'. "
            "A threshold that is chosen from this table scores better here than on new rows."
        )
        result.append(_format_columns(title, tables["thresholds"], "{:.3g}".format, note))
    title = f"Calibration: the probability of {subject}, and how often that is the actual class"
    return [*result, _format_columns(title, tables["calibration"], "{:.3f}".format)]


def _build_regression_tables(tables: Mapping[str, Columns]) -> list[Table]:
    result, errors = [], tables["errors"]
    for index, target in enumerate(tables["residuals"]["target"]):
        columns = {
            key: values[errors["target"] == target] for key, values in errors.items() if key != "target"
        }
        rmse = float(columns["rmse"].max())
        # The errors set the precision, since a target can be far from 0.
        format_value = (
            f"{{:z.{count_decimals(rmse, 3)}f}}".format if 1e-4 <= rmse < 1e7 else format_significant
        )
        residuals = {key: values[[index]] for key, values in tables["residuals"].items() if key != "target"}
        result += [
            _format_columns(f"Errors of {target} by size of prediction", columns, format_value),
            _format_columns(
                f"Percentiles of the residuals: actual less predicted {target}", residuals, format_value
            ),
        ]
    return result


def _format_columns(title: str, columns: Columns, format_float: Callable[[float], str], *notes: str) -> Table:
    header, entries = [], []
    for key, values in columns.items():
        heading = _HEADINGS.get(key) or key.replace("_", " ").capitalize()
        header.append(f"{heading} %" if key in _PERCENT_COLUMNS else heading)
        format_value = format_percent if key in _PERCENT_COLUMNS else format_float
        entries.append(
            [str(v) if values.dtype.kind != "f" else NONE if isnan(v) else format_value(v) for v in values]
        )
    rows = list(map(list, zip(*entries, strict=True)))
    return Table(title, header, rows, list(notes), left=int("class" in columns))
