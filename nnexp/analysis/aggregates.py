"""Aggregates of one cell's runs. No run is dropped: a failed one counts as its metric's worst value."""

from math import inf, isnan, nan

import numpy as np

from nnexp import metrics
from nnexp.analysis import statistics
from nnexp.metrics import EPOCHS, ERROR, EVIDENCE, INPUTS, VALIDATION_LOSS, WEIGHTS
from nnexp.network import Array
from nnexp.status import CONVERGED, DIVERGED, STOPPED
from nnexp.store.stored_cell import StoredCell

MAX_LISTED_TARGET_COUNT = 6


def has_paths(cell: StoredCell) -> bool:
    return any("paths" in batch.header.array_names for batch in cell.batches)


def is_iterative(cell: StoredCell) -> bool:
    """Return whether the method of `cell` trains epoch by epoch under the shared stopping rule."""
    return ERROR in cell.runs


def has_target_error(cell: StoredCell) -> bool:
    return bool(cell.info.settings.get("target_error")) and is_iterative(cell)


def has_test_rows(cell: StoredCell) -> bool:
    return get_main_score(cell, "test") in cell.runs


def get_main_score(cell: StoredCell, partition: metrics.Partition) -> str:
    return metrics.get_main_score(cell.info.data.regression, partition)


def get_reported_score(cell: StoredCell) -> str:
    """Return the main test score, or without test rows the main training score."""
    return get_main_score(cell, "test" if has_test_rows(cell) else "train")


def get_converged_mask(cell: StoredCell) -> Array:
    return cell.runs["status"] == CONVERGED


def compute_solved_percent(cell: StoredCell) -> float:
    return 100 * int(get_converged_mask(cell).sum()) / len(cell)


def compute_solved_interval(cell: StoredCell) -> statistics.Interval:
    return statistics.compute_proportion_interval(int(get_converged_mask(cell).sum()), len(cell))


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


@np.errstate(over="ignore")
def compute_mean(cell: StoredCell, column: str) -> float:
    return float(get_metric_values(cell, column).mean())


@np.errstate(over="ignore", invalid="ignore")
def compute_sd(cell: StoredCell, column: str) -> float:
    """Return NaN for a single run, or if a value is infinite."""
    return float(get_metric_values(cell, column).std(ddof=1)) if len(cell) > 1 else nan


def is_summarized_by_median(column: str) -> bool:
    """Return whether tables give the median of `column`, whose distribution is censored or heavy-tailed."""
    return column in (EPOCHS, ERROR)


def compute_average(cell: StoredCell, column: str) -> float:
    """Return the median or the mean of `column`, whichever tables give."""
    return (compute_median if is_summarized_by_median(column) else compute_mean)(cell, column)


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


def compute_interval(cell: StoredCell, column: str) -> statistics.Interval:
    """Return the interval of `compute_average`, within the range of the metric."""
    if is_summarized_by_median(column):
        return statistics.compute_median_interval(get_metric_values(cell, column))
    metric = metrics.get_metric(column)
    interval = statistics.compute_mean_interval(compute_seed_means(cell, column)[1])
    minimum, maximum = sorted((metric.best_value, metric.worst_value))
    low, high = np.clip(interval, minimum, maximum).tolist()
    return low, high


def pair_by_seed(baseline: StoredCell, cell: StoredCell, column: str) -> tuple[Array, Array]:
    """Return `compute_seed_means` of both cells, on their common seeds."""
    baseline_seeds, baseline_values = compute_seed_means(baseline, column)
    seeds, values = compute_seed_means(cell, column)
    _, baseline_indices, indices = np.intersect1d(baseline_seeds, seeds, return_indices=True)
    return baseline_values[baseline_indices], values[indices]


def compute_cpu_seconds_per_run(cell: StoredCell) -> float:
    """Return the mean CPU time of the runs of `cell`, or NaN if it was not recorded."""
    return nan if cell.cpu_seconds is None else cell.cpu_seconds / len(cell)


def compute_cpu_seconds_to_target(cell: StoredCell) -> float:
    """Return the median epochs times the mean CPU time of an epoch. Only batches of runs are timed."""
    epoch_count = max(1, int(cell.runs[EPOCHS].sum(dtype=np.int64)))
    return compute_median(cell, EPOCHS) * compute_cpu_seconds_per_run(cell) * len(cell) / epoch_count


def select_preferred_run(runs: dict[str, Array], run_indices: Array) -> tuple[int, str]:
    """Return the best of `run_indices` into the columns `runs`, and the criterion. No test score is used."""
    criteria = (VALIDATION_LOSS, EVIDENCE, ERROR, "train_accuracy", "train_rmse")
    column = next(column for column in criteria if column in runs)
    metric = metrics.get_metric(column)
    losses = np.fmin(metric.loss_sign * runs[column][run_indices].astype(float), inf)  # NaN is the worst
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


def list_metric_columns(cells: list[StoredCell]) -> list[str]:
    """Return the metrics that compare `cells`. A count that is the same in every run is dropped."""
    is_any_iterative = any(map(is_iterative, cells))
    counts = [WEIGHTS, INPUTS, EPOCHS] if is_any_iterative else [WEIGHTS, INPUTS]
    columns = {column for column in counts if not _is_constant(cells, column)}
    # A pruning method's size is its result, even if all runs agree.
    if any(has_paths(cell) or not is_iterative(cell) for cell in cells):
        columns.add(WEIGHTS)
    if is_any_iterative and any(VALIDATION_LOSS in cell.runs for cell in cells):
        columns.add(VALIDATION_LOSS)
    scores = list_score_columns(cells)
    columns.update(scores, *(cell.info.published.keys() & cell.runs.keys() for cell in cells))
    by_target = list(filter(metrics.get_target_name, scores))
    return [column for column in metrics.METRIC_BY_COLUMN if column in columns] + by_target


def _is_constant(cells: list[StoredCell], column: str) -> bool:
    values = np.concatenate([get_metric_values(cell, column) for cell in cells])
    return len(np.unique(values[~np.isnan(values)])) <= 1


def get_baseline_score(cell: StoredCell, column: str) -> float:
    """Return the score of always predicting the majority class or the mean, averaged over the folds."""
    by_fold = {batch.fold: batch.header.baseline.get(column, nan) for batch in cell.batches}
    return sum(by_fold.values()) / len(by_fold)
