"""Searches across data sets: the expected result of each tuning budget, and the rank of each trial."""

from math import isfinite

import numpy as np

from nnexp.analysis import aggregates
from nnexp.analysis.best import compute_selection_key, filter_seed_parity
from nnexp.analysis.groups import is_trial
from nnexp.analysis.study import Study, StudyRow, rank_keys
from nnexp.metrics import EPOCHS, get_metric
from nnexp.network import Array
from nnexp.store.stored_cell import StoredCell


def rank_trials(study: Study, method: str) -> dict[StoredCell, float]:
    """Return the rank of each trial of `method` on its data set, by the measure that selects there."""
    ranks: dict[StoredCell, float] = {}
    for row in study.rows:
        cells = list(filter(is_trial, row.tuning.candidates[method]))
        keys = [compute_selection_key(cell, row.tuning.column) for cell in cells]
        ranks |= zip(cells, rank_keys(keys), strict=True)
    return ranks


def compute_expected_scores(scores: Array) -> Array:
    """Return the expected score of the selected trial for each budget from 1 to `len(scores)`.

    `scores` is in the order of selection. With k of n trials drawn without replacement, the one at index i
    is selected with probability C(n − 1 − i, k − 1) / C(n, k).
    """
    trial_count, expected = len(scores), []
    remaining_counts = np.arange(trial_count - 1, 0, -1)
    for budget in range(1, trial_count + 1):
        ratios = (remaining_counts - budget + 1).clip(0) / remaining_counts  # of consecutive probabilities
        expected.append(budget / trial_count * np.cumprod([1.0, *ratios]) @ scores)
    return np.array(expected)


def has_tuning_curves(row: StudyRow) -> bool:
    """Return whether `row` has settings to select among, and odd seeds on which to score them."""
    return any(len(cells) > 1 and cells[0].runs["seed"].max() > 0 for cells in row.tuning.candidates.values())


def compute_tuning_curves(row: StudyRow) -> dict[str, Array]:
    """Return `compute_expected_scores` for each method on one data set, with unbounded losses capped.

    Only the selected trial has evaluation runs, so the even tuning seeds select and the odd ones score.
    """
    scores, column = {}, row.tuning.column
    for method, cells in row.tuning.candidates.items():
        ordered = sorted(cells, key=lambda cell: compute_selection_key(filter_seed_parity(cell, 0), column))
        scores[method] = np.array(
            [aggregates.compute_average(filter_seed_parity(c, 1), row.column) for c in ordered]
        )
    cap = _get_loss_cap(row, np.concatenate(list(scores.values())))
    # The selected trial is not capped unless it failed, so that the curve ends at its result.
    return {
        method: compute_expected_scores(np.fmin(values, max(cap, values[0]) if isfinite(values[0]) else cap))
        for method, values in scores.items()
    }


def _get_loss_cap(row: StudyRow, scores: Array) -> float:
    if get_metric(row.column).higher_is_better:
        return np.inf
    if row.column == EPOCHS:
        return row.group.max_epochs
    baseline = aggregates.get_baseline_score(row.group.cells[0], row.column)
    return baseline if isfinite(baseline) else scores[np.isfinite(scores)].max(initial=0)
