"""`nnexp.load_model`: an exported model for use in Python. It imports neither Numba nor scikit-learn."""

import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nnexp.errors import InputError
from nnexp.model.description import describe_score, describe_size
from nnexp.model.exporters import encode_model
from nnexp.model.formulas import format_formulas
from nnexp.model.input_reading import read_model_records, read_raw_values
from nnexp.model.json_format import read_model
from nnexp.model.model import Model
from nnexp.network import Array

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


@dataclass(frozen=True, repr=False)
class Predictor:
    """Applies a model to `data`: a DataFrame, a file's path or, if training had no column names, an array.

    Unseen categories and values far outside the training range raise a `UserWarning`.
    """

    model: Model

    def __repr__(self) -> str:
        return f"<nnexp model. {describe_size(self.model)}. {describe_score(self.model)}>"

    @property
    def input_names(self) -> list[str]:
        """The columns that the network uses."""
        return [encoder.name for encoder in self.model.inputs]

    @property
    def classes(self) -> list[str] | None:
        """The class names in the order of `predict_proba`'s columns, or None for a regression."""
        return self.model.classes

    @property
    def importances(self) -> dict[str, float] | None:
        """The importance of each input column, in decreasing order, if `export` could measure it."""
        return self.model.importances

    @property
    def threshold(self) -> float | None:
        """The stored probability above which the second of two classes is predicted, if there is one."""
        return self.model.threshold

    def predict(self, data: Any, threshold: float | None = None) -> Array:
        """Return class names or values (row_count,); for several targets, (row_count, target_count).

        The second of two classes is predicted above the probability `threshold`, by default the model's.
        """
        model = self.model.apply_threshold(threshold)
        raw = self.read_raw_values(data)
        if not self.classes:
            return _transpose_values(model.predict_values(raw))
        return np.array(self.classes, object)[model.select_classes(model.compute_outputs(raw))]

    def predict_proba(self, data: Any) -> Array:
        """Return the probabilities (row_count, class_count)."""
        if not self.classes:
            raise InputError("predict_proba needs classes, and this model is a regression. Use predict.")
        return self.model.predict_numbers(self.read_raw_values(data)).T

    def predict_interval(self, data: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return the lower and the upper limits of a regression's intervals, each shaped as in `predict`."""
        self.model.validate_coverage(coverage)
        values = self.model.predict_values(self.read_raw_values(data))
        lower, upper = map(_transpose_values, self.model.compute_intervals(values, coverage))
        return lower, upper

    def explain(self) -> str:
        """Return the network as formulas, as `nnexp explain` prints them."""
        return format_formulas(self.model)

    def read_raw_values(self, data: Any) -> Array:
        """Return the numbers and level indices (len(input_names), row_count) that a C header takes."""
        records = read_model_records(self.model, Path(data) if isinstance(data, str | PathLike) else data)
        return read_raw_values(self.model, records, emit_warning, notify_missing=lambda message: None)

    def export(
        self, path: str | PathLike[str], *, threshold: float | None = None, integer: bool = False
    ) -> None:
        """Write the model in the format of the suffix of `path`: .json, .onnx or .h.

        `threshold` is stored in it. `integer` selects the C header without floating point, whose first
        comment gives its size.
        """
        notify = (lambda message: None) if integer else emit_warning
        Path(path).write_bytes(
            encode_model(self.model.apply_threshold(threshold), Path(path), notify, integer)
        )


def _transpose_values(values: Array) -> Array:
    return values[0] if len(values) == 1 else values.T


def emit_warning(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def load_model(path: str | PathLike[str]) -> Predictor:
    """Read a model.json that `nnexp export` or an estimator's `export` wrote."""
    return Predictor(read_model(Path(path)))
