"""The numbers of `nnexp evaluate`. A table is its columns by name; rates are percentages."""

import numpy as np

from nnexp.metrics import compute_binary_auc
from nnexp.model.predictions import Predictions, compute_percent
from nnexp.network import Array

type Columns = dict[str, Array]

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
CALIBRATION_BIN_COUNT = 10
PREDICTION_BIN_COUNT = 5
RESIDUAL_PERCENTILES = (0, 5, 25, 50, 75, 95, 100)


def build_score_columns(predictions: Predictions) -> Columns:
    scores, baseline = predictions.scores, predictions.baseline_scores
    return {
        "metric": np.array(list(scores), object),
        "model": np.array(list(scores.values())),
        "baseline": np.array(list(baseline.values())),
    }


def build_class_columns(predictions: Predictions) -> Columns:
    """Return the counts, precision, recall and one-against-rest AUC of each class."""
    assert predictions.probabilities is not None
    matrix = predictions.confusion_matrix
    row_counts, predicted_counts = matrix.sum(axis=1), matrix.sum(axis=0)
    areas = [
        compute_binary_auc(probabilities[None], predictions.actual == index)[0]
        if 0 < row_counts[index] < predictions.row_count
        else np.nan
        for index, probabilities in enumerate(predictions.probabilities)
    ]
    return {
        "class": np.array(predictions.names, object),
        "rows": row_counts,
        "predicted_rows": predicted_counts,
        "precision": compute_percent(matrix.diagonal(), predicted_counts),
        "recall": predictions.recalls,
        "f1": compute_percent(2 * matrix.diagonal(), row_counts + predicted_counts),
        "auc": np.array(areas),
    }


def get_rarer_class(predictions: Predictions) -> int:
    """Return the index of the rarer of two classes. A tie gives the second."""
    return int(predictions.baseline[1] <= predictions.baseline[0])


def build_threshold_columns(predictions: Predictions, thresholds: Array | None = None) -> Columns:
    """Return the scores of predicting the second of two classes above each of `thresholds`.

    The count, precision and recall are those of the rarer class. The default `thresholds` include the
    frequency of the second class, which is the balanced one, and one that all models apply.
    """
    assert predictions.probabilities is not None
    if thresholds is None:
        applied = {model.threshold for model, _ in predictions.parts}
        shared = [each for each in applied if each is not None and len(applied) == 1]
        thresholds = np.unique([*THRESHOLDS, predictions.baseline[1], *shared])
    by_class = [np.sort(predictions.probabilities[1, predictions.actual == index]) for index in range(2)]
    row_counts = np.array([[len(each)] for each in by_class])
    first_counts = np.array([each.searchsorted(thresholds, side="right") for each in by_class])
    counts = np.array([first_counts, row_counts - first_counts])  # (predicted class, actual class, threshold)
    correct_counts, rarer = counts[[0, 1], [0, 1]], get_rarer_class(predictions)
    recalls, predicted_counts = compute_percent(correct_counts, row_counts), counts[rarer].sum(axis=0)
    return {
        "threshold": thresholds,
        "predicted_rows": predicted_counts,
        "precision": compute_percent(correct_counts[rarer], predicted_counts),
        "recall": recalls[rarer],
        "accuracy": 100 * correct_counts.sum(axis=0) / predictions.row_count,
        "balanced_accuracy": np.nanmean(recalls, axis=0),
    }


def build_calibration_columns(predictions: Predictions) -> Columns:
    """Return the mean probability and the observed frequency in equal bins of probability that have rows.

    The probability is that of the second of two classes, or else of each row's predicted class.
    """
    assert predictions.probabilities is not None
    classes = np.ones(predictions.row_count, int) if len(predictions.names) == 2 else predictions.predicted
    probabilities = predictions.probabilities[classes, np.arange(predictions.row_count)]
    edges = np.linspace(0, 1, CALIBRATION_BIN_COUNT + 1)
    bins, indices, counts = np.unique(
        edges[1:-1].searchsorted(probabilities), return_inverse=True, return_counts=True
    )
    return {
        "from": edges[bins],
        "to": edges[bins + 1],
        "rows": counts,
        "mean_probability": np.bincount(indices, probabilities) / counts,
        "frequency": np.bincount(indices, predictions.actual == classes) / counts,
    }


def build_error_columns(predictions: Predictions) -> Columns:
    """Return the errors of each target in each fifth of its predictions. Equal predictions share a row."""
    records = []
    for name, predicted, actual in zip(
        predictions.names, predictions.predicted, predictions.actual, strict=True
    ):
        edges = np.quantile(predicted, np.linspace(0, 1, PREDICTION_BIN_COUNT + 1)[1:-1])
        bins = edges.searchsorted(predicted)
        for is_in_bin in bins == np.unique(bins)[:, None]:
            values, errors = predicted[is_in_bin], (actual - predicted)[is_in_bin]
            records.append(
                {
                    "target": name,
                    "from": values.min(),
                    "to": values.max(),
                    "rows": len(values),
                    "mean_prediction": values.mean(),
                    "mean_residual": errors.mean(),
                    "rmse": np.sqrt((errors**2).mean()),
                    "mae": np.abs(errors).mean(),
                }
            )
    return {key: np.array([each[key] for each in records]) for key in records[0]}


def build_residual_columns(predictions: Predictions) -> Columns:
    """Return percentiles of each target's residuals, which are the actual less the predicted values."""
    percentiles = np.percentile(predictions.actual - predictions.predicted, RESIDUAL_PERCENTILES, axis=1)
    names = (f"{percent}%" for percent in RESIDUAL_PERCENTILES)
    return {"target": np.array(predictions.names, object)} | dict(zip(names, percentiles, strict=True))


def build_evaluation_tables(predictions: Predictions) -> dict[str, Columns]:
    """Return the tables that apply to the task of `predictions`, other than the confusion matrix."""
    builders = {"scores": build_score_columns}
    if predictions.task == "regression":
        builders |= {"errors": build_error_columns, "residuals": build_residual_columns}
    else:
        builders["classes"] = build_class_columns
        if len(predictions.names) == 2:
            builders["thresholds"] = build_threshold_columns
        builders["calibration"] = build_calibration_columns
    return {name: build_columns(predictions) for name, build_columns in builders.items()}


def build_row_columns(predictions: Predictions) -> Columns:
    """Return a row for each prediction, with the column names of `predict` and the actual values."""
    columns, names = {"row": predictions.source_rows}, predictions.names
    if predictions.probabilities is not None:
        classes = np.array(names, object)
        columns |= {"actual": classes[predictions.actual], "prediction": classes[predictions.predicted]}
        return columns | {
            f"probability_{n}": p for n, p in zip(names, predictions.probabilities, strict=True)
        }
    for name, actual, predicted in zip(names, predictions.actual, predictions.predicted, strict=True):
        suffix = f"_{name}" if len(names) > 1 else ""
        columns |= {f"actual{suffix}": actual, f"prediction{suffix}": predicted}
    return columns
