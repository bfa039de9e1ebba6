"""Fits methods to an in-memory split and scores the networks. No other module evaluates test rows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from math import isfinite
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from nnexp.data.dataset import EvaluationSet, Split
from nnexp.data.encoding import unscale_outputs
from nnexp.data.problem import DatasetInfo
from nnexp.metrics import (
    EPOCHS,
    INPUTS,
    VALIDATION_LOSS,
    WEIGHTS,
    Metric,
    Partition,
    Task,
    compute_scores,
    get_main_score,
    list_scores,
)
from nnexp.network import Array, Network
from nnexp.status import DIVERGED
from nnexp.trainers.isolation import Cells, fit_isolated
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.method import Fit, Fits, Method
from nnexp.trainers.objective import compute_validation_loss

CHUNK_VALUE_COUNT = 100_000  # unit outputs that scoring holds at a time, few enough to stay in cache
# Percentages of the majority class from which accuracy alone is misleading.
DOMINANT_PERCENT, DOMINANT_PERCENT_OF_TWO_CLASSES = 50, 65


@dataclass(frozen=True)
class FitResult:
    """The runs of one method on consecutive seeds."""

    network: Network
    weights: Array  # (run_count, network.size)
    columns: dict[str, Array]  # of the runs table, each (run_count,)
    curves: dict[str, Array]
    paths: list[dict[str, Array]]  # for each run that prunes, columns of shape (step_count,)


def load_kernels(method: Method, shape: DatasetInfo) -> None:
    """Load or compile the kernels that fitting and scoring `method` on data of `shape` call."""
    method.load_kernels(shape)
    if isinstance(method, Iterative) and not shape.generated:
        from nnexp.trainers.snapshot_outputs import load_predictor_kernel  # imports Numba

        load_predictor_kernel()
    _get_blas_controller("scipy.linalg" in sys.modules)


def fit_methods(split: Split, methods: Cells) -> list[FitResult]:
    """Fit and score each of `methods`, which are instances of one class, with its range of seeds."""
    for method, _ in methods:
        method.load_kernels(split.problem.shape)
    return score_fits(split, methods, train_methods(split, methods))


def train_methods(split: Split, methods: Cells) -> list[Fits]:
    """`load_kernels` must come first, so that the thread limit reaches the libraries that it imports."""
    with _make_repeatable():
        return fit_isolated(split.problem, methods)


def score_fits(split: Split, methods: Cells, all_fits: list[Fits]) -> list[FitResult]:
    with _make_repeatable():
        return [
            _build_result(method, split, fits, seeds)
            for (method, seeds), fits in zip(methods, all_fits, strict=True)
        ]


@contextmanager
def _make_repeatable() -> Iterator[None]:
    # More threads would sum in another order, and so change the last bits. SciPy has its own BLAS.
    blas = _get_blas_controller("scipy.linalg" in sys.modules)
    with blas.limit(limits=1), np.errstate(all="ignore"):  # overflow is a result: the run has diverged
        yield


@cache
def _get_blas_controller(has_scipy: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _build_result(method: Method, split: Split, fits: Fits, seeds: range) -> FitResult:
    problem = split.problem
    network = method.network(problem.shape)
    if fits.weights.shape != (len(seeds), network.size):
        raise ValueError(
            f"the network has {network.size} weights, but fit gave an array of shape {fits.weights.shape[1:]}"
        )
    scores = score_networks(network, fits.weights, split)
    if problem.validation is not None:
        scores[VALIDATION_LOSS] = compute_validation_loss(
            network, fits.weights, problem.validation, problem.shape.regression
        )
    main_score = scores[get_main_score(problem.shape.regression, "train")]
    is_finite = np.isfinite(fits.weights).all(axis=1) & np.isfinite(main_score)
    status = np.where(is_finite, fits.columns["status"], DIVERGED)
    columns = {
        "status": status,
        EPOCHS: fits.columns[EPOCHS],
        WEIGHTS: np.count_nonzero(fits.weights, axis=1),
    }
    if _get_task(split) != "generated_classification":
        columns[INPUTS] = count_used_columns(network, fits.weights, problem.input_columns)
    for name, values in (fits.columns | scores).items():
        columns.setdefault(name, np.where(status == DIVERGED, np.nan, values))
    paths = [_score_path(network, split, seed, fit) for seed, fit in fits.paths.items()]
    return FitResult(network, fits.weights, columns, _score_curves(network, fits.curves, split), paths)


def count_used_columns(network: Network, weights: Array, input_columns: Array | None) -> Array:
    """Return for each run of `weights` the number of source columns with a path to an output.

    `input_columns` (input_count,) has the source column of each input. By default each input is a column.
    """
    columns = np.arange(network.sizes[0]) if input_columns is None else input_columns
    counts = np.full(len(weights), len(np.unique(columns)), np.int32)
    for run_index in np.flatnonzero(~weights.all(axis=1)):
        counts[run_index] = len(np.unique(columns[network.find_used_inputs(weights[run_index])]))
    return counts


def _score_curves(network: Network, curves: dict[str, Array], split: Split) -> dict[str, Array]:
    """Return `curves` with test scores in place of the weights (run_count, point_count, network.size)."""
    scored = {name: values for name, values in curves.items() if name != WEIGHTS}
    snapshots = curves.get(WEIGHTS)
    if snapshots is None or split.test is None or not snapshots.size:
        return scored
    # A finished run repeats its last snapshot, which is scored once.
    is_new = np.ones(snapshots.shape[:2], bool)
    is_new[:, 1:] = (snapshots[:, 1:] != snapshots[:, :-1]).any(axis=2)
    is_finite = np.isfinite(snapshots).all(axis=2)
    is_new[:, 1:] &= is_finite[:, 1:] | is_finite[:, :-1]
    source_indices = (is_new.cumsum() - 1).reshape(is_new.shape)
    metrics = [metric for metric in list_scores(_get_task(split), "test") if metric.has_curve]
    from nnexp.trainers.snapshot_outputs import build_predictor  # imports Numba

    predict = build_predictor(network, split.test.inputs)
    for name, values in _score_rows(network, snapshots[is_new], split, split.test, metrics, predict).items():
        scored[f"test_{name}"] = np.where(is_finite, values[source_indices], np.nan)
    return scored


def _score_path(network: Network, split: Split, seed: int, fit: Fit) -> dict[str, Array]:
    """Return the columns of the path of `fit`. A selected network that is not on the path is added to it."""
    weights = np.array(fit.path, dtype=float)
    is_result = (weights == fit.weights).all(axis=1)
    if not is_result.any() and not fit.path_columns:
        index = np.count_nonzero(np.count_nonzero(weights, axis=1) >= np.count_nonzero(fit.weights))
        weights, is_result = np.insert(weights, index, fit.weights, 0), np.insert(is_result, index, True)
    columns = {"seed": np.full(len(weights), seed), WEIGHTS: np.count_nonzero(weights, axis=1)}
    for name in ("loss", "criterion", "penalty"):
        columns[name] = np.asarray(fit.path_columns.get(name, np.full(len(weights), np.nan)), dtype=float)
    columns["selected"] = is_result & (is_result.cumsum() == 1)
    return columns | score_networks(network, weights, split)


def score_networks(network: Network, weights: Array, split: Split) -> dict[str, Array]:
    """Return the training and test scores, each (run_count,), of `weights` (run_count, network.size)."""
    return {
        f"{partition}_{name}": values
        for partition, rows in _get_partitions(split).items()
        for name, values in _score_rows(
            network, weights, split, rows, list_scores(_get_task(split), partition)
        ).items()
    }


def _score_rows(
    network: Network,
    weights: Array,
    split: Split,
    rows: EvaluationSet,
    metrics: list[Metric],
    predict: Callable[[Array], Array] | None = None,
) -> dict[str, Array]:
    predict = predict or partial(network.predict, inputs=rows.inputs)
    chunk_size = max(1, CHUNK_VALUE_COUNT // (rows.inputs.shape[1] * max(network.sizes[1:])))
    chunks = [
        _score_outputs(predict(weights[start : start + chunk_size]), split, rows, metrics)
        for start in range(0, len(weights), chunk_size)
    ]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def score_baseline(split: Split) -> dict[str, Any]:
    """Return the scores of always predicting the training rows' class frequencies, or their mean."""
    means = split.problem.train.targets.mean(axis=1)
    scores: dict[str, Any] = {}
    for partition, rows in _get_partitions(split).items():
        outputs = np.tile(means[None, :, None], rows.inputs.shape[1])
        for name, (value,) in _score_outputs(
            outputs, split, rows, list_scores(_get_task(split), partition)
        ).items():
            if isfinite(value):
                scores[f"{partition}_{name}"] = float(value)
    if not split.problem.shape.regression:
        threshold = DOMINANT_PERCENT if len(means) > 2 else DOMINANT_PERCENT_OF_TWO_CLASSES
        scores["dominant"] = scores[get_main_score(False, "train")] >= threshold
    return scores


def _get_partitions(split: Split) -> dict[Partition, EvaluationSet]:
    return {"train": split.train, "test": split.test} if split.test else {"train": split.train}


def _get_task(split: Split) -> Task:
    shape = split.problem.shape
    return (
        "regression"
        if shape.regression
        else "generated_classification"
        if shape.generated
        else "classification"
    )


def _score_outputs(
    outputs: Array, split: Split, rows: EvaluationSet, metrics: list[Metric]
) -> dict[str, Array]:
    if split.problem.shape.regression:
        outputs = unscale_outputs(split.targets, outputs)
    return compute_scores(metrics, outputs, rows.labels, [encoder.name for encoder in split.targets])
