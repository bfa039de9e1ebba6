"""The table of metrics: each one's name, function, tasks, direction and format.

A score is a metric with a function. It gives a column `<partition>_<name>` of the runs table for each of its
partitions, and for a regression with several targets a column `<partition>_<name>:<target>` for each target.
Any other metric is its own column.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from nnexp.network import Array, predict_class_indices

type Task = Literal["generated_classification", "classification", "regression"]
type Partition = Literal["train", "test"]

PARTITIONS: tuple[Partition, ...] = ("train", "test")
MIN_PROBABILITY = 1e-12  # bounds the log loss of one row

EPOCHS, ERROR, WEIGHTS, INPUTS = "epochs", "error", "weights", "inputs"
VALIDATION_LOSS, EVIDENCE = "validation_loss", "evidence"


@dataclass(frozen=True)
class Metric:
    name: str
    heading: str  # `{partition}` and `{Partition}` stand for train or test
    description: str  # for use inside a sentence
    number_format: Literal["percent", "count", "fraction", "significant"] = "significant"
    higher_is_better: bool = False
    best_value: float = 0.0
    worst_value: float = inf  # the value that a diverged run counts as
    # From outputs (run_count, output_count, row_count) and labels to shape (run_count,). Labels are class
    # indices (row_count,), or targets (target_count, row_count) in the same units as the outputs.
    compute: Callable[[Array, Array], Array] | None = None
    tasks: tuple[Task, ...] = ()
    partitions: tuple[Partition, ...] = ()
    # When tables show a score's test column. The runs table, CSV and JSON always hold it.
    visibility: Literal["always", "imbalanced", "never"] = "never"
    has_curve: bool = False  # whether the test score is also recorded during training

    @property
    def loss_sign(self) -> int:
        """The factor that turns values of this metric into values of which less is better."""
        return -1 if self.higher_is_better else 1


def compute_probabilities(outputs: Array) -> Array:
    """Return class probabilities (..., class_count, row_count): `outputs`, clipped and normalised.

    They have no floor above 0, which would tie the rows of a confident network.
    """
    if outputs.shape[-2] == 1:
        outputs = np.concatenate([1 - outputs, outputs], axis=-2)
    clipped = outputs.clip(0, 1)
    clipped += ~clipped.any(axis=-2, keepdims=True)  # uniform if no output is positive
    return clipped / clipped.sum(axis=-2, keepdims=True)


def _count_true(mask: Array) -> Array:
    """Return the count in each row of `mask`. Counting packed bits is several times faster than `sum`."""
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=np.int64)


def _compute_accuracy(outputs: Array, labels: Array) -> Array:
    return 100 * _count_true(predict_class_indices(outputs) == labels) / len(labels)


def _compute_balanced_accuracy(outputs: Array, labels: Array) -> Array:
    is_correct = predict_class_indices(outputs) == labels
    recalls = [_count_true(is_correct & mask) / mask.sum() for mask in labels == np.unique(labels)[:, None]]
    return 100 * np.asarray(sum(recalls)) / len(recalls)


def _compute_log_loss(outputs: Array, labels: Array) -> Array:
    if outputs.shape[1] == 1:  # the common case, without an array for both classes
        likelihoods = np.abs((labels == 0) - outputs[:, 0].clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    else:
        probabilities = compute_probabilities(np.maximum(outputs, MIN_PROBABILITY))
        likelihoods = probabilities[:, labels.clip(0, outputs.shape[1] - 1), np.arange(len(labels))]
    # A class that the training rows lack has no output.
    likelihoods[:, (labels < 0) | (labels >= max(outputs.shape[1], 2))] = MIN_PROBABILITY
    # C order keeps each run's values contiguous, so that their sum does not depend on the run count.
    return -np.log(likelihoods, order="C").mean(axis=1)


def _compute_auc(outputs: Array, labels: Array) -> Array:
    """Return the mean one-against-rest AUC of the classes in `labels`, or NaN if there is only one."""
    classes = np.unique(labels)
    if len(classes) < 2:
        return np.full(len(outputs), np.nan)
    if outputs.shape[1] == 1 and classes.tolist() == [0, 1]:
        return compute_binary_auc(outputs[:, 0], labels == 1)
    probabilities = compute_probabilities(outputs)
    areas = [
        compute_binary_auc(probabilities[:, label], labels == label)
        if 0 <= label < probabilities.shape[1]
        else np.full(len(outputs), 0.5)  # a class without an output ties on all rows
        for label in classes
    ]
    return np.asarray(sum(areas)) / len(areas)


def compute_binary_auc(scores: Array, is_positive: Array) -> Array:
    """Return the normalised Mann-Whitney U of `scores` (run_count, row_count). A tie counts as one half."""
    order = scores.argsort(axis=1)
    sorted_scores, positions = np.take_along_axis(scores, order, axis=1), np.arange(len(is_positive))
    is_boundary = np.ones((len(scores), len(positions) + 1), bool)
    is_boundary[:, 1:-1] = sorted_scores[:, 1:] != sorted_scores[:, :-1]
    # The first and the last position of each score's group of ties, whose mean is its rank.
    first = np.maximum.accumulate(is_boundary[:, :-1] * positions, axis=1)
    last = positions[-1] - np.maximum.accumulate(is_boundary[:, :0:-1] * positions, axis=1)[:, ::-1]
    rank_sums = ((first + last) * is_positive[order]).sum(axis=1) / 2
    positive_count = int(is_positive.sum())
    pair_count = positive_count * (len(positions) - positive_count)
    return (rank_sums - positive_count * (positive_count - 1) / 2) / pair_count


def _compute_squared_errors(outputs: Array, targets: Array) -> list[Array]:
    return [((outputs[:, index] - target) ** 2).mean(axis=1) for index, target in enumerate(targets)]


def _compute_rmse(outputs: Array, targets: Array) -> Array:
    return np.sqrt(sum(_compute_squared_errors(outputs, targets)) / len(targets))


def _compute_mae(outputs: Array, targets: Array) -> Array:
    errors = [np.abs(outputs[:, index] - target).mean(axis=1) for index, target in enumerate(targets)]
    return np.asarray(sum(errors)) / len(targets)


def _compute_r2(outputs: Array, targets: Array) -> Array:
    """Return the mean R² of the targets, or NaN if one of them is constant."""
    variances = np.where(np.ptp(targets, axis=1) > 0, targets.var(axis=1), np.nan)
    errors = zip(_compute_squared_errors(outputs, targets), variances, strict=True)
    return 1 - np.asarray(sum(error / variance for error, variance in errors)) / len(targets)


METRICS = {
    metric.name: metric
    for metric in (
        Metric(EPOCHS, "Epochs", "epochs", "count"),
        Metric(ERROR, "Error", "training error"),
        Metric(WEIGHTS, "Weights", "weights", "count"),
        Metric(INPUTS, "Inputs", "inputs", "count"),
        Metric(VALIDATION_LOSS, "Validation loss", "validation loss"),
        Metric(EVIDENCE, "Negative log evidence", "negative log evidence", best_value=-inf),
        Metric(
            "accuracy", "{Partition} %", "{partition} accuracy", "percent",
            higher_is_better=True, best_value=100.0, worst_value=0.0,
            compute=_compute_accuracy, tasks=("generated_classification", "classification"),
            partitions=PARTITIONS, visibility="always", has_curve=True,
        ),
        Metric(
            "balanced_accuracy", "Balanced {partition} %", "balanced {partition} accuracy", "percent",
            higher_is_better=True, best_value=100.0, worst_value=0.0,
            compute=_compute_balanced_accuracy, tasks=("classification",),
            partitions=PARTITIONS, visibility="imbalanced", has_curve=True,
        ),
        Metric(
            "auc", "{Partition} AUC", "{partition} AUC", "fraction",
            higher_is_better=True, best_value=1.0, worst_value=0.0,
            compute=_compute_auc, tasks=("classification",), partitions=("test",), visibility="imbalanced",
        ),
        Metric(
            "log_loss", "{Partition} log loss", "{partition} log loss",
            compute=_compute_log_loss, tasks=("classification",), partitions=("test",), has_curve=True,
        ),
        Metric(
            "rmse", "{Partition} RMSE", "{partition} RMSE",
            compute=_compute_rmse, tasks=("regression",),
            partitions=PARTITIONS, visibility="always", has_curve=True,
        ),
        Metric(
            "mae", "{Partition} MAE", "{partition} MAE",
            compute=_compute_mae, tasks=("regression",), partitions=("test",),
        ),
        Metric(
            "r2", "{Partition} R²", "{partition} R²", "fraction",
            higher_is_better=True, best_value=1.0, worst_value=-inf,
            compute=_compute_r2, tasks=("regression",), partitions=("test",), visibility="always",
        ),
    )
}  # fmt: skip

# Each column of the runs table that holds a metric, in the order of tables.
METRIC_BY_COLUMN = {
    column: metric
    for metric in METRICS.values()
    for column in [f"{partition}_{metric.name}" for partition in metric.partitions] or [metric.name]
}


def get_pooled_column(column: str) -> str:
    """Return `column` without its restriction to one target: `test_rmse` for `test_rmse:price`."""
    return column.partition(":")[0]


def is_metric(column: str) -> bool:
    return get_pooled_column(column) in METRIC_BY_COLUMN


def get_metric(column: str) -> Metric:
    """Return the metric of a `column` of the runs table, such as `weights` or `test_rmse:price`."""
    return METRIC_BY_COLUMN[get_pooled_column(column)]


def get_partition(column: str) -> str | None:
    """Return `train` or `test` for the `column` of a score, and None for any other metric."""
    return column.partition("_")[0] if get_metric(column).partitions else None


def get_target_name(column: str) -> str:
    """Return the target that `column` is restricted to, or the empty string."""
    return column.partition(":")[2]


def get_main_score(is_regression: bool, partition: Partition) -> str:
    """Return the column by which methods are ranked on the rows of `partition`."""
    return f"{partition}_{'rmse' if is_regression else 'accuracy'}"


def get_heading(column: str) -> str:
    return _fill_template(get_metric(column).heading, column)


def get_description(column: str, value: str = "") -> str:
    """Return `column` in words, such as `test accuracy (%)`, or with a `value`: `test accuracy 43.4%`."""
    metric = get_metric(column)
    suffix = ("%" if value else " (%)") if metric.number_format == "percent" else ""
    return _fill_template(metric.description, column) + (f" {value}" if value else "") + suffix


def _fill_template(template: str, column: str) -> str:
    partition, target = get_partition(column) or "", get_target_name(column)
    text = template.format(partition=partition, Partition=partition.title())
    return f"{text} of {target}" if target else text


def list_published_columns() -> list[str]:
    """Return the columns for which a config can give a published value."""
    return [column for column in METRIC_BY_COLUMN if column not in (VALIDATION_LOSS, EVIDENCE)]


def list_scores(task: Task, partition: Partition) -> list[Metric]:
    return [metric for metric in METRICS.values() if task in metric.tasks and partition in metric.partitions]


def compute_scores(
    metrics: Iterable[Metric], outputs: Array, labels: Array, target_names: list[str]
) -> dict[str, Array]:
    """Return each of `metrics` by name. `Metric.compute` gives the shapes of `outputs` and `labels`."""
    scores = {}
    for metric in metrics:
        assert metric.compute is not None
        scores[metric.name] = metric.compute(outputs, labels)
        for index, name in enumerate(target_names if len(target_names) > 1 else ()):
            scores[f"{metric.name}:{name}"] = metric.compute(outputs[:, [index]], labels[[index]])
    return scores
