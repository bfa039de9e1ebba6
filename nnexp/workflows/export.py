"""Builds the model that `export` writes, from a stored cell and the data that the cell names."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnexp.analysis import aggregates
from nnexp.errors import InputError, Notify
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.model.description import summarize_scores
from nnexp.model.exporters import validate_activation
from nnexp.model.model import Model
from nnexp.model.predictions import pool_predictions
from nnexp.status import DIVERGED
from nnexp.workflows.export_selection import select_fold_runs, select_run
from nnexp.workflows.stored_runs import StoredRuns, Threshold, add_calibrations, measure_model

MAX_REFIT_SEED_COUNT = 5


def build_export_model(
    runs: StoredRuns, refit: bool, seed: int | None, fold: int | None, threshold: Threshold, notify: Notify
) -> Model:
    """Return one of the stored networks or, with `refit`, one that is trained on all rows."""
    validate_activation(runs.cell.header.network.activation)
    if refit and fold is not None:
        raise InputError("--refit trains on all rows, and --fold takes a stored network. Give one of them.")
    if not refit and fold is None and (fold_count := runs.cell.info.data.folds):
        raise InputError(
            f"These runs have {fold_count} folds, so each network saw only part of the rows. Add "
            "--refit to train one on all rows, or take one fold's network with --fold 0."
        )
    if refit:
        return _refit_model(runs, seed, threshold)
    return _load_model(runs, seed, fold or 0, threshold, notify)


def _load_model(runs: StoredRuns, seed: int | None, fold: int, threshold: Threshold, notify: Notify) -> Model:
    """Return the model of one run. Without its data, it has the stored scores and nothing measured."""
    model = runs.load_model(*select_run(runs.cell, seed, fold))
    try:
        training_rows, test_rows = runs.get_rows(fold)
    except InputError as error:
        if isinstance(threshold, str):
            raise InputError(f"--threshold {threshold} needs the training rows: {error}") from None
        notify(f"The columns are not ranked and there are no intervals, which need the data: {error}")
        return model.apply_threshold(threshold)
    return measure_model(model, threshold, runs.dataset, training_rows, test_rows)


def _refit_model(runs: StoredRuns, seed: int | None, threshold: Threshold) -> Model:
    """Train the cell's method on all rows. Without `seed`, select among its first seeds."""
    from nnexp.workflows.refit import fit_model  # deferred: the trainers are slow to import

    cell, method = runs.cell, runs.build_method("--refit")
    try:
        dataset = runs.dataset.merge_partitions()
    except InputError as error:
        raise InputError(f"--refit needs the data of these runs: {error}") from None
    origin: dict[str, Any] = {"experiment": cell.experiment, "dataset": cell.info.data.name}
    held_out = None
    if aggregates.has_test_rows(cell):  # before the training, so that an invalid threshold is refused at once
        held_out = pool_predictions([runs.predict_test_rows(index) for index, _ in select_fold_runs(cell)])
        is_evaluation_run = cell.runs["seed"] >= FIRST_EVALUATION_SEED
        is_reported = (is_evaluation_run == is_evaluation_run.any()) & (cell.runs["status"] != DIVERGED)
        run_indices = np.flatnonzero(is_reported).tolist()
        predictions = (runs.predict_test_rows(index, threshold) for index in run_indices)
        origin["before_refit"] = {"folds": cell.info.data.folds} | summarize_scores(predictions, "test")
    seed_count = min(len(np.unique(cell.runs["seed"])), MAX_REFIT_SEED_COUNT)
    seeds = range(seed_count) if seed is None else range(seed, seed + 1)
    model = fit_model(dataset, method, seeds, threshold)
    model = replace(model, origin=model.origin | origin)
    return add_calibrations(model, held_out) if held_out else model
