"""Builds the model that `export` writes, from a stored cell and the data that the cell names."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nnexp.analysis import summary
from nnexp.data.dataset import Dataset
from nnexp.data.loading import load_file, load_named
from nnexp.data.spec import DataSpec
from nnexp.errors import InputError, Notify
from nnexp.metrics import get_partition, is_metric
from nnexp.model.importance import add_importances
from nnexp.model.model import Model
from nnexp.network import Array
from nnexp.store.results import Results
from nnexp.store.stored_cell import StoredCell
from nnexp.workflows.export_selection import load_run_model, select_run

MAX_REFIT_SEED_COUNT = 5


def load_stored_model(
    results: Results, cell: StoredCell, seed: int | None, fold: int | None, notify: Notify
) -> Model:
    """Return the model of one stored run, with importances if its training rows are still available."""
    model = load_run_model(cell, *select_run(cell, seed, fold))
    try:
        dataset = _load_dataset(results, cell)
    except InputError as error:
        notify(f"The columns are not ranked by importance, which needs the training rows: {error}")
        return model
    training_rows = dataset.get_row_indices(fold or 0, cell.info.settings["validation_fraction"])[0]
    return add_importances(model, dataset, training_rows)


def refit_model(results: Results, cell: StoredCell, seed: int | None, plugins: Iterable[Path]) -> Model:
    """Train the method of `cell` on all rows of its data. Without `seed`, select among its first seeds."""
    from nnexp.plugins.registry import load_registry
    from nnexp.workflows.refit import fit_model  # deferred: the trainers are slow to import

    info, method_class = cell.info, load_registry(plugins).get(cell.info.method)
    if method_class is None:
        raise InputError(f"--refit: {info.method} is no built-in method. Give its file with --plugin.")
    if method_class.version != info.version:
        raise InputError(
            f"--refit: {info.method} has changed since these runs, so their score does not describe it. "
            "Repeat `nnexp run` first."
        )
    method = method_class.model_validate(method_class.get_added_settings() | info.settings, strict=False)
    try:
        dataset = _load_dataset(results, cell).merge_partitions()
    except InputError as error:
        raise InputError(f"--refit needs the data of these runs: {error}") from None
    seed_count = min(len(np.unique(cell.runs["seed"])), MAX_REFIT_SEED_COUNT)
    seeds = range(seed_count) if seed is None else range(seed, seed + 1)

    def select_refitted_run(runs: dict[str, Array], candidates: Array) -> tuple[int, str]:
        run_index, criterion = summary.select_preferred_run(replace(cell, runs=runs), candidates)
        return run_index, f" and chosen from {len(seeds)} by {criterion}"

    model = fit_model(dataset, method, seeds, select_refitted_run if len(seeds) > 1 else None)
    origin = {"experiment": cell.experiment, "dataset": info.data.name}
    return replace(model, origin=model.origin | origin | {"before_refit": _summarize_test_scores(cell)})


def _summarize_test_scores(cell: StoredCell) -> dict[str, Any]:
    """Return the fold count and the mean test scores over the seeds whose folds are all stored."""
    scores: dict[str, Any] = {"folds": cell.info.data.folds}
    for column in cell.runs:
        if is_metric(column) and get_partition(column) == "test":
            seed_means = summary.compute_seed_means(cell, column)[1]
            if len(seed_means) and np.isfinite(seed_means).all():
                scores[column] = float(seed_means.mean())
    return scores


def _load_dataset(results: Results, cell: StoredCell) -> Dataset:
    """Load the data of `cell` again. Raise `InputError` unless it is what the cell was trained on."""
    data = cell.info.data
    if options := results.load_data_spec(cell):
        dataset = load_file(DataSpec.model_validate(options), Path())
    elif name := data.source.get("bundled") or data.source.get("generated"):
        dataset = load_named(name, data.folds, data.source.get("split_seed", 0))
    else:
        raise InputError(
            f"{data.name} was passed to nnexp.run in memory and is not stored. Save it to a file and run "
            "that, or run with test_fraction: 0 for a network of all rows."
        )
    if dataset.digest != data.digest:
        name = options["path"] if options else data.name
        raise InputError(f"{name} has changed, or is read differently now. Repeat `nnexp run` first.")
    return dataset
