"""Fits one model to all rows of a data set, with no files: for the estimators and `export --refit`."""

import numpy as np

from nnexp.analysis.aggregates import select_preferred_run
from nnexp.data.dataset import Dataset
from nnexp.errors import InputError
from nnexp.model.model import Model, build_model, extract_run_scores
from nnexp.status import DIVERGED
from nnexp.trainers.fitting import fit_methods
from nnexp.trainers.method import Method
from nnexp.workflows.stored_runs import Threshold, measure_model

MAX_SEED = 10**18  # fits int64


def fit_model(dataset: Dataset, method: Method, seeds: range, threshold: Threshold = None) -> Model:
    """Fit `method` to `dataset`, which has no test rows, and return the preferred run of `seeds`."""
    if not 0 <= seeds[0] <= MAX_SEED:
        raise InputError(f"The seed is {seeds[0]}. Give an integer from 0 to {MAX_SEED}.")
    if errors := [
        f"{key} of {method.name}: {reason}" for key, reason in method.validate_settings(dataset.info)
    ]:
        raise InputError(*errors)
    split = dataset.build_split(0, method.validation_fraction, method.get_input_transform())
    (result,) = fit_methods(split, [(method, seeds)])
    runs = {"seed": np.array(seeds)} | result.columns
    candidates = np.flatnonzero(runs["status"] != DIVERGED)
    if not len(candidates):
        raise InputError(f"{method.name} diverged on all rows. Choose another seed or other settings.")
    run_index, criterion = select_preferred_run(runs, candidates)
    holdout = f" ({method.validation_fraction:.0%} as validation rows)" if method.validation_fraction else ""
    reason = f" and chosen from {len(seeds)} by {criterion}" if len(seeds) > 1 else ""
    choice = f"trained on all rows{holdout}{reason}"
    origin = {"dataset": dataset.name, "method": method.name, "choice": choice}
    scores, settings = extract_run_scores(runs, run_index), {"settings": method.model_dump(mode="json")}
    model = build_model(
        result.network, result.weights[run_index], split.describe_encoding(), origin | scores | settings
    )
    rows = np.arange(len(dataset.split_assignments))
    return measure_model(model, threshold, dataset, rows, test_rows=rows[:0])
