"""Aggregates of one cell's runs. No run is dropped: a failed one counts as its metric's worst value."""

from dataclasses import dataclass
from math import inf, isfinite, isinf, isnan, nan

import numpy as np

from nnexp import metrics
from nnexp.metrics import EPOCHS, ERROR, EVIDENCE, VALIDATION_LOSS
from nnexp.network import Array
from nnexp.reporting.tables.table import NONE, format_metric
from nnexp.status import CONVERGED, DIVERGED, MAX_EPOCHS, STOPPED
from nnexp.store.stored_cell import StoredCell

MAX_LISTED_TARGET_COUNT = 6
UNSOLVED = "unsolved"


@dataclass(frozen=True)
class MeanStd:
    mean: float
    sd: float  # NaN for a single run


def is_iterative(cell: StoredCell) -> bool:
    """Return whether the method of `cell` trains epoch by epoch under the shared stopping rule."""
    return ERROR in cell.runs


def has_target_error(cell: StoredCell) -> bool:
    return bool(cell.info.settings.get("target_error")) and is_iterative(cell)


def has_test_rows(cell: StoredCell) -> bool:
    return get_main_score(cell, "test") in cell.runs


def get_main_score(cell: StoredCell, partition: metrics.Partition) -> str:
    return metrics.get_main_score(cell.info.data.regression, partition)


def get_converged_mask(cell: StoredCell) -> Array:
    return cell.runs["status"] == CONVERGED


def compute_solved_percent(cell: StoredCell) -> float:
    return 100 * int(get_converged_mask(cell).sum()) / len(cell)


def count_diverged_runs(cell: StoredCell) -> int:
    return int((cell.runs["status"] == DIVERGED).sum())


def count_stopped_runs(cell: StoredCell) -> int:
    return int((cell.runs["status"] == STOPPED).sum())


def get_metric_values(cell: StoredCell, column: str) -> Array:
    """Return `column` for each run of `cell`, with NaN where it was not recorded.

    A diverged run has the metric's worst value. Under a `target_error`, an unsolved run has infinite epochs.
    """
    if column not in cell.runs:
        return np.full(len(cell), nan)
    if column == EPOCHS and has_target_error(cell):
        return np.where(get_converged_mask(cell), cell.runs[EPOCHS], inf)
    values = cell.runs[column].astype(float)
    has_failed = np.isnan(values) & (cell.runs["status"] == DIVERGED)
    return np.where(has_failed, metrics.get_metric(column).worst_value, values)


def compute_median(cell: StoredCell, column: str) -> float:
    values = np.sort(get_metric_values(cell, column))  # NaN sorts last
    return nan if isnan(values[-1]) else float(values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2


def compute_mean_std(cell: StoredCell, column: str) -> MeanStd:
    values = get_metric_values(cell, column)
    with np.errstate(over="ignore"):
        mean = float(values.mean())
        return MeanStd(mean, float(values.std(ddof=1)) if len(values) > 1 and isfinite(mean) else nan)


def is_summarized_by_median(column: str) -> bool:
    """Return whether tables give the median of `column`, whose distribution is censored or heavy-tailed."""
    return column in (EPOCHS, ERROR)


def compute_average(cell: StoredCell, column: str) -> float:
    """Return the median or the mean of `column`, whichever tables give."""
    if is_summarized_by_median(column):
        return compute_median(cell, column)
    return compute_mean_std(cell, column).mean


def describe_average(column: str) -> str:
    return f"{'median' if is_summarized_by_median(column) else 'mean'} {metrics.get_description(column)}"


def compute_expected_epochs(cell: StoredCell) -> float:
    """Return the expected epochs to a solution with a restart after each failed run."""
    solved_count = int(get_converged_mask(cell).sum())
    return float(cell.runs[EPOCHS].sum(dtype=np.int64)) / solved_count if solved_count else inf


def compute_seed_means(cell: StoredCell, column: str) -> tuple[Array, Array]:
    """Return the seeds that have all folds, and each one's mean of `column` over the folds."""
    seeds, indices, counts = np.unique(cell.runs["seed"], return_inverse=True, return_counts=True)
    means = np.bincount(indices, get_metric_values(cell, column)) / counts
    is_complete = (counts == (cell.info.data.folds or 1)) & ~np.isnan(means)
    return seeds[is_complete], means[is_complete]


def compute_cpu_seconds_per_run(cell: StoredCell) -> float:
    """Return the mean CPU time of the runs of `cell`, or NaN if it was not recorded."""
    return nan if cell.cpu_seconds is None else cell.cpu_seconds / len(cell)


def select_preferred_run(cell: StoredCell, run_indices: Array) -> tuple[int, str]:
    """Return the index of the best of `run_indices`, and the criterion. No test score is used."""
    criteria = (VALIDATION_LOSS, EVIDENCE, ERROR, get_main_score(cell, "train"))
    column = next(column for column in criteria if column in cell.runs)
    metric = metrics.get_metric(column)
    losses = metric.loss_sign * get_metric_values(cell, column)[run_indices]
    criterion = f"the {'highest' if metric.higher_is_better else 'least'} {metrics.get_description(column)}"
    suffix = "" if column in criteria[:2] else " (there are no validation rows)"
    return int(run_indices[losses.argmin()]), criterion + suffix


def list_score_columns(cells: list[StoredCell]) -> list[str]:
    """Return the columns of the scores that tables show for `cells`, which share their data set."""
    recorded = dict.fromkeys(column for cell in cells for column in cell.runs)
    is_imbalanced = any(cell.header.baseline.get("dominant") for cell in cells)
    visibilities = ("always", "imbalanced") if is_imbalanced else ("always",)
    columns = [get_main_score(cells[0], "train")] + [
        column
        for column, metric in metrics.METRIC_BY_COLUMN.items()
        if column in recorded
        and metric.visibility in visibilities
        and metrics.get_partition(column) == "test"
    ]
    main_score = get_main_score(cells[0], "test")
    by_target = [c for c in recorded if c != main_score and metrics.get_pooled_column(c) == main_score]
    return columns + (by_target if len(by_target) <= MAX_LISTED_TARGET_COUNT else [])


def list_pooled_test_columns(cells: list[StoredCell]) -> list[str]:
    """Return those of `list_score_columns` that score the test rows on all targets together."""
    return [
        column
        for column in list_score_columns(cells)
        if metrics.get_partition(column) == "test" and not metrics.get_target_name(column)
    ]


def get_baseline_score(cell: StoredCell, column: str) -> float:
    """Return the score of always predicting the majority class or the mean, averaged over the folds."""
    by_fold = {batch.fold: batch.header.baseline.get(column, nan) for batch in cell.batches}
    return sum(by_fold.values()) / len(by_fold)


def format_value(cell: StoredCell, column: str, value: float) -> str:
    """Format `value`, an aggregate of `column` over the runs of `cell`."""
    if column != EPOCHS:
        return format_metric(value, column)
    if isinf(value):  # `>max_epochs` would be false of a run that ended earlier
        has_reached_limit = np.isin(cell.runs["status"], (CONVERGED, MAX_EPOCHS)).all()
        return f">{cell.info.settings['max_epochs']}" if has_reached_limit else UNSOLVED
    return NONE if isnan(value) else f"{value:.1f}".removesuffix(".0")


def format_average(cell: StoredCell, column: str) -> str:
    """Format `compute_average`: a median alone, or a mean with its standard deviation."""
    if is_summarized_by_median(column):
        return format_value(cell, column, compute_median(cell, column))
    statistics = compute_mean_std(cell, column)
    return format_metric(statistics.mean, column, statistics.sd)
