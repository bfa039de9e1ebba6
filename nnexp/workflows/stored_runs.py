"""Turns the runs of a stored cell into models, and applies them to the data that the cell names."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nnexp.activations import ACTIVATIONS, Activation
from nnexp.data.dataset import Dataset
from nnexp.data.in_memory import load_frame
from nnexp.data.loading import load_file, load_named
from nnexp.data.readers.frame import Table
from nnexp.data.spec import DataSpec
from nnexp.errors import InputError
from nnexp.model.description import summarize_scores
from nnexp.model.importance import add_importances
from nnexp.model.intervals import fit_calibration
from nnexp.model.model import Model, build_model, extract_run_scores
from nnexp.model.predictions import Predictions, predict_dataset_rows
from nnexp.network import Array
from nnexp.store.results import Results
from nnexp.store.stored_cell import StoredCell

if TYPE_CHECKING:
    from nnexp.trainers.method import Method

type Threshold = float | Literal["balanced"] | None


def measure_model(
    model: Model, threshold: Threshold, dataset: Dataset, training_rows: Array, test_rows: Array
) -> Model:
    """Return `model` with `threshold`, importances, and its scores on `test_rows`, else `training_rows`."""
    model = _apply_threshold(model, threshold, dataset, training_rows)
    model = add_importances(model, dataset, training_rows)
    rows = test_rows if len(test_rows) else training_rows
    predictions = predict_dataset_rows(model, dataset, rows, training_rows)
    scores = summarize_scores([predictions], "test" if len(test_rows) else "train")
    model = replace(model, origin=model.origin | scores | {"scored_threshold": model.threshold})
    return add_calibrations(model, predictions) if len(test_rows) else model


def add_calibrations(model: Model, held_out: Predictions) -> Model:
    if model.classes:
        return model
    calibrations = list(map(fit_calibration, held_out.predicted, held_out.actual, strict=True))
    return replace(model, calibrations=calibrations)


def _apply_threshold(model: Model, threshold: Threshold, dataset: Dataset, training_rows: Array) -> Model:
    """Return `model` with `threshold`. `balanced` is the frequency of the second class in `training_rows`.

    For calibrated probabilities, that threshold maximises the balanced accuracy.
    """
    if not isinstance(threshold, str):
        return model.apply_threshold(threshold)
    if threshold != "balanced":
        raise InputError(f"The threshold is {threshold!r}. Give a probability from 0 to 1, or 'balanced'.")
    classes = model.apply_threshold(0.5).classes or []  # refuses any other task
    target = dataset.targets[0]
    index = getattr(target, "levels", []).index(classes[1])
    return model.apply_threshold(float(np.mean(target.values[training_rows] == index)))


@dataclass(frozen=True)
class StoredRuns:
    """The runs of `cell`. `frame` is the table that `nnexp.run` was given in memory, if any."""

    results: Results
    cell: StoredCell
    plugin_paths: tuple[Path, ...] = ()
    frame: Table | None = None
    datasets: dict[str, Dataset] = field(default_factory=dict)  # by digest; several cells can share it
    _rows_by_fold: dict[int, tuple[Array, Array]] = field(default_factory=dict)

    @property
    def dataset(self) -> Dataset:
        """The data of `cell`, loaded again. Raises `InputError` unless it is what the cell was trained on."""
        if (digest := self.cell.info.data.digest) not in self.datasets:
            self.datasets[digest] = self._load_dataset()
        return self.datasets[digest]

    def _load_dataset(self) -> Dataset:
        data = self.cell.info.data
        remedy = "has changed, or is read differently now. Repeat `nnexp run` first."
        if name := data.source.get("bundled") or data.source.get("generated"):
            dataset = load_named(name, data.folds, data.source.get("split_seed", 0))
        elif options := self.results.load_data_spec(self.cell):
            name = options["path"]
            dataset = load_file(DataSpec.model_validate(options | data.parsing_options), Path())
        elif self.frame is not None:
            name, remedy = "data", f"is not the table of {data.name}. Pass the one that nnexp.run was given."
            options = data.source | data.parsing_options | {"path": name, "name": data.name}
            dataset = load_frame(self.frame, DataSpec.model_validate(options))
        else:
            raise InputError(
                f"{data.name} was passed to nnexp.run in memory and is not stored. Pass it as `data` to "
                "nnexp.export, nnexp.evaluate or nnexp.load_predictions."
            )
        if dataset.digest != data.digest:
            raise InputError(f"{name} {remedy}")
        return dataset

    @cached_property
    def _plugin_activation(self) -> Activation | None:
        if (name := self.cell.header.network.activation) in ACTIVATIONS:
            return None
        return self.build_method(f"The activation '{name}'").components["activation"]

    def build_method(self, purpose: str) -> Method:
        """Return the method of `cell`, if its code is unchanged. `purpose` starts the error messages."""
        from nnexp.plugins.registry import build_method, load_registry  # the trainers are slow to import
        from nnexp.plugins.versions import get_version

        info, registry = self.cell.info, load_registry(self.plugin_paths)
        method = (
            build_method(registry, info.method, info.settings) if info.method in registry.methods else None
        )
        if method is None or any(
            value not in choices
            for name, value in info.settings.items()
            if (choices := registry.list_choices(type(method), name))
        ):
            raise InputError(f"{purpose} needs the plugin of these runs. Give its file with --plugin.")
        if get_version(method) != info.version:
            raise InputError(
                f"{purpose} needs the code of these runs, but {info.method} or its plugin has changed since. "
                "Repeat `nnexp run` first."
            )
        return method

    def get_rows(self, fold: int) -> tuple[Array, Array]:
        """Return the indices of the training and the test rows of `fold`."""
        if fold not in self._rows_by_fold:
            training_rows, _, test_rows = self.dataset.get_row_indices(
                fold, self.cell.info.settings["validation_fraction"]
            )
            self._rows_by_fold[fold] = training_rows, test_rows
        return self._rows_by_fold[fold]

    def load_model(self, run_index: int, reason: str = "") -> Model:
        """Return the model of the run at `run_index`. `reason` describes how that run was selected."""
        cell, info = self.cell, self.cell.info
        batch, network, weights = cell.load_network(run_index)
        origin: dict[str, Any] = {"experiment": cell.experiment, "dataset": info.data.name}
        origin |= {"method": info.method, "choice": reason}
        origin |= {"fold": batch.header.fold} if info.data.folds else {}
        origin |= extract_run_scores(cell.runs, run_index)
        origin |= {"baseline": batch.header.baseline, "settings": info.settings}
        network = replace(network, plugin_activation=self._plugin_activation)
        return build_model(network, weights, batch.header.encoding, origin)

    def predict_test_rows(self, run_index: int, threshold: Threshold = None) -> Predictions:
        training_rows, test_rows = self.get_rows(int(self.cell.runs["fold"][run_index]))
        model = _apply_threshold(self.load_model(run_index), threshold, self.dataset, training_rows)
        return predict_dataset_rows(model, self.dataset, test_rows, training_rows)
