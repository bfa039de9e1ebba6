"""A model's predictions for labelled rows, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nnexp.data.columns import MISSING, UNSEEN, CategoricalColumn
from nnexp.data.dataset import Dataset
from nnexp.data.encoding import OneHotEncoder
from nnexp.data.model_inputs import Records
from nnexp.errors import InputError, Notify, format_count, format_list
from nnexp.metrics import Task, compute_scores, list_scores
from nnexp.model.input_reading import get_dataset_values, read_raw_values
from nnexp.model.model import Model
from nnexp.network import Array

UNSEEN_CLASS = "(unseen)"
_DECISION_METRICS = ("accuracy", "balanced_accuracy")  # they depend on the threshold


@dataclass(frozen=True)
class Predictions:
    """`actual` and `predicted` are indices (row_count,) into `names`, or values (len(names), row_count)."""

    names: list[str]  # the classes, or the targets of a regression
    actual: Array
    predicted: Array
    probabilities: Array | None  # (len(names), row_count); None for a regression
    baseline: Array  # (len(names),): the constant prediction, which is the class frequencies or the means
    source_rows: Array  # (row_count,): each row's index among the records of its file
    parts: list[tuple[Model, Array]]  # the models, each with the raw values of its rows

    @property
    def row_count(self) -> int:
        return len(self.source_rows)

    @property
    def task(self) -> Task:
        return "regression" if self.probabilities is None else "classification"

    @cached_property
    def confusion_matrix(self) -> Array:
        """Row counts (class_count, class_count), by actual and then predicted class."""
        count = len(self.names)
        return np.bincount(self.actual * count + self.predicted, minlength=count**2).reshape(count, count)

    @cached_property
    def recalls(self) -> Array:
        """Percentages (class_count,), and NaN for a class without rows."""
        return compute_percent(self.confusion_matrix.diagonal(), self.confusion_matrix.sum(axis=1))

    @cached_property
    def scores(self) -> dict[str, float]:
        """The task's scores, by the names of `compute_scores`."""
        if self.probabilities is None:
            return self._score_outputs(self.predicted)
        decisions = self.predicted == np.arange(len(self.names))[:, None]
        return self._score_outputs(self.probabilities, decisions)

    @cached_property
    def baseline_scores(self) -> dict[str, float]:
        return self._score_outputs(np.tile(self.baseline[:, None], self.row_count))

    def _score_outputs(self, outputs: Array, decisions: Array | None = None) -> dict[str, float]:
        is_regression = self.probabilities is None
        scores: dict[str, Array] = {}
        for metric in list_scores(self.task, "test"):
            values = decisions if decisions is not None and metric.name in _DECISION_METRICS else outputs
            if not is_regression and len(self.names) <= 2:  # one output: the probability of any second class
                values = values[1:].sum(axis=0, keepdims=True)
            scores |= compute_scores([metric], values[None], self.actual, self.names if is_regression else [])
        return {name: float(value) for name, (value,) in scores.items()}


def compute_percent(counts: Array, totals: Array) -> Array:
    """Return 100 × `counts` / `totals`, and NaN where a total is 0."""
    return 100 * counts / np.where(totals > 0, totals, np.nan)


def predict_dataset_rows(model: Model, dataset: Dataset, rows: Array, training_rows: Array) -> Predictions:
    """Apply `model` to `rows` of `dataset`. The baseline is fitted to `training_rows`."""
    if isinstance(target := dataset.targets[0], CategoricalColumn):
        names, labels = target.levels, target.values
    else:
        names = [column.name for column in dataset.targets]
        labels = np.array([column.values for column in dataset.targets])
    source_rows = rows if dataset.source_rows is None else dataset.source_rows[rows]
    raw = get_dataset_values(model, dataset, rows)
    return _predict_rows(model, raw, names, labels[..., rows], labels[..., training_rows], source_rows)


def predict_records(model: Model, records: Records, notify: Notify) -> Predictions:
    """Apply `model` to those of `records` that have a target. The baseline is fitted to the same rows."""
    if isinstance(target := model.targets[0], OneHotEncoder):
        match = records.read_levels(target.name, target.spellings)
        names, labels, has_target = target.levels, match.indices, match.indices != MISSING
        if unseen_count := int((labels == UNSEEN).sum()):
            message = (
                f"{target.name}: {format_count(unseen_count, 'row')} with a class unseen in training "
                f"({format_list(match.unseen, 5)})"
            )
            if unseen_count == has_target.sum():
                raise InputError(f"{message}, and none with a known class: {format_list(names)}.")
            notify(f"{message}, counted as errors under {UNSEEN_CLASS}.")
            names, labels = [*names, UNSEEN_CLASS], np.where(labels == UNSEEN, len(names), labels)
    else:
        names = model.output_names
        labels = np.array(list(map(records.read_numbers, names)))
        has_target = ~np.isnan(labels).any(axis=0)
    rows = np.flatnonzero(has_target)
    if not len(rows):
        raise InputError(f"No row has a value of {target.name}. `nnexp predict` takes rows without a target.")
    if len(rows) < records.row_count:
        notify(f"Skipped {format_count(records.row_count - len(rows), 'row')} without a target.")
    raw, labels = read_raw_values(model, records, notify, notify)[:, rows], labels[..., rows]
    return _predict_rows(model, raw, names, labels, labels, rows)


def _predict_rows(
    model: Model, raw: Array, names: list[str], actual: Array, baseline_labels: Array, source_rows: Array
) -> Predictions:
    if model.classes is None:
        predicted, probabilities, baseline = model.predict_values(raw), None, baseline_labels.mean(axis=1)
    else:
        # The training rows of a fold can lack a class.
        class_indices, outputs = np.array(list(map(names.index, model.classes))), model.compute_outputs(raw)
        predicted = class_indices[model.select_classes(outputs)]
        probabilities = np.zeros((len(names), len(actual)))
        probabilities[class_indices] = model.compute_probabilities(outputs)
        baseline = np.bincount(baseline_labels, minlength=len(names)) / len(baseline_labels)
    return Predictions(names, actual, predicted, probabilities, baseline, source_rows, [(model, raw)])


def pool_predictions(folds: Sequence[Predictions]) -> Predictions:
    """Return the rows of all `folds` together, with the mean of their baselines."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(fold, name) for fold in folds], axis=-1)
        for name in ("actual", "predicted", "probabilities", "source_rows")
        if getattr(folds[0], name) is not None
    }
    baseline = np.mean([fold.baseline for fold in folds], axis=0)
    return replace(folds[0], **arrays, baseline=baseline, parts=[p for fold in folds for p in fold.parts])
