"""Builds the model that `export` writes, from a stored cell and the data that the cell names."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnexp.analysis import summary
from nnexp.errors import InputError, Notify
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.model.description import summarize_scores
from nnexp.model.exporters import validate_activation
from nnexp.model.importance import add_importances
from nnexp.model.intervals import fit_calibration
from nnexp.model.model import Model
from nnexp.model.predictions import Predictions, pool_predictions, predict_dataset_rows
from nnexp.network import Array
from nnexp.status import DIVERGED
from nnexp.workflows.export_selection import select_fold_runs, select_run
from nnexp.workflows.stored_runs import StoredRuns, Threshold, apply_threshold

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
    model = apply_threshold(model, threshold, runs.dataset, training_rows)
    model = add_importances(model, runs.dataset, training_rows)
    predictions = predict_dataset_rows(
        model, runs.dataset, test_rows if len(test_rows) else training_rows, training_rows
    )
    model = model.add_scores(summarize_scores([predictions], "test" if len(test_rows) else "train"))
    return _add_calibrations(model, predictions) if len(test_rows) else model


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
    if summary.has_test_rows(cell):  # before the training, so that an invalid threshold is refused at once
        held_out = pool_predictions([runs.predict_test_rows(index) for index, _ in select_fold_runs(cell)])
        is_evaluation_run = cell.runs["seed"] >= FIRST_EVALUATION_SEED
        is_reported = (is_evaluation_run == is_evaluation_run.any()) & (cell.runs["status"] != DIVERGED)
        predictions = (
            runs.predict_test_rows(index, threshold) for index in np.flatnonzero(is_reported).tolist()
        )
        origin["before_refit"] = {"folds": cell.info.data.folds} | summarize_scores(predictions, "test")
    seed_count = min(len(np.unique(cell.runs["seed"])), MAX_REFIT_SEED_COUNT)
    seeds = range(seed_count) if seed is None else range(seed, seed + 1)

    def select_refitted_run(columns: dict[str, Array], candidates: Array) -> tuple[int, str]:
        run_index, criterion = summary.select_preferred_run(replace(cell, runs=columns), candidates)
        return run_index, f" and chosen from {len(seeds)} by {criterion}"

    model = fit_model(dataset, method, seeds, select_refitted_run if len(seeds) > 1 else None, threshold)
    model = replace(model, origin=model.origin | origin)
    return _add_calibrations(model, held_out) if held_out else model


def _add_calibrations(model: Model, held_out: Predictions) -> Model:
    if model.classes:
        return model
    return replace(
        model, calibrations=list(map(fit_calibration, held_out.predicted, held_out.actual, strict=True))
    )
