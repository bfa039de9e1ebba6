"""A network with its preprocessing and class names: the one path from raw values to predictions."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nnexp.data.encoding import (
    ColumnEncoder,
    InputEncoder,
    NumericScaler,
    OneHotEncoder,
    build_encoder,
    unscale_outputs,
)
from nnexp.data.schema import Schema
from nnexp.errors import InputError
from nnexp.metrics import compute_probabilities
from nnexp.model.intervals import Calibration
from nnexp.model.simplification import remove_dead_units
from nnexp.network import Array, Network, predict_class_indices


@dataclass(frozen=True, eq=False)
class Model:
    """`raw` arguments are float64, (len(inputs), row_count): numbers (NaN if missing) and level indices."""

    network: Network
    weights: Array  # (network.size,)
    inputs: list[ColumnEncoder]  # only the columns that the network uses
    unused_inputs: list[str]
    targets: list[ColumnEncoder]
    positions: list[str] | None  # all columns of a training file without a header
    schema: Schema  # how the training data was parsed; empty in format 1
    origin: dict[str, Any]
    importances: dict[str, float] | None = None  # by input column, in decreasing order
    threshold: float | None = None  # the second of two classes is predicted above this probability
    lower_bounds: Array | None = None  # (target_count,) of a regression's predictions; −inf for no bound
    calibrations: list[Calibration] | None = None  # for each target of a regression with held-out rows

    @cached_property
    def classes(self) -> list[str] | None:
        return self.targets[0].levels if isinstance(self.targets[0], OneHotEncoder) else None

    @cached_property
    def input_encoder(self) -> InputEncoder:
        return InputEncoder(self.inputs)

    @property
    def output_names(self) -> list[str]:
        return self.classes or [target.name for target in self.targets]

    @property
    def weight_count(self) -> int:
        """The number of non-zero weights, biases included."""
        return int(np.count_nonzero(self.weights))

    @property
    def preprocessing_constant_count(self) -> int:
        """The number of fitted constants outside the network: fills, transforms, offsets and scales."""
        scalers = [e for e in self.inputs if isinstance(e, NumericScaler) and e.has_value_unit]
        target_count = 0 if self.classes else len(self.targets)
        return sum(5 if scaler.transform else 3 for scaler in scalers) + 2 * target_count

    def list_scaled_units(self) -> list[tuple[int, NumericScaler]]:
        """Return the index of each input unit that holds a number, with its scaler."""
        return list(zip(self.input_encoder.list_units_by_kind()[0], self.input_encoder.scalers, strict=False))

    def is_date(self, encoder: ColumnEncoder) -> bool:
        return encoder.name in self.schema.columns and self.schema.columns[encoder.name].type == "date"

    def list_numeric_markers(self, encoder: ColumnEncoder) -> list[float]:
        """Return the numbers, such as −999, that `missing_values` declares missing in a numeric input."""
        column, numbers = self.schema.columns.get(encoder.name), set()
        if column and column.type == "number":
            for marker in column.missing_values or ():
                with suppress(ValueError):
                    numbers.add(float(marker.replace(column.decimal or ".", ".")))
        return sorted(filter(np.isfinite, numbers))

    def compute_outputs(self, raw: Array) -> Array:
        """Return the network's outputs (output_count, row_count). Memory use is that of one block."""
        network, weights = self.network, self.weights[None]
        blocks = [
            network.predict(weights, self.input_encoder.encode(raw[:, block]))[0]
            for block in network.iterate_blocks(max(1, raw.shape[1]))
        ]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def predict_values(self, raw: Array) -> Array:
        """Return a regression's predictions (target_count, row_count), in the targets' units."""
        return self._apply_bounds(unscale_outputs(self.targets, self.compute_outputs(raw)))

    def predict_numbers(self, raw: Array) -> Array:
        """Return the probabilities (class_count, row_count), or a regression's `predict_values`."""
        if self.classes:
            return self.compute_probabilities(self.compute_outputs(raw))
        return self.predict_values(raw)

    def validate_coverage(self, coverage: float) -> None:
        """Raise `InputError` unless the model can give intervals of `coverage`."""
        if not 0 < coverage < 1:
            raise InputError(f"The interval's coverage is {coverage:g}. Give a fraction, such as 0.9.")
        if self.classes:
            raise InputError(
                "An interval needs a regression, and this model has classes. Use its probabilities."
            )
        if self.calibrations is None:
            raise InputError(
                "An interval needs the errors of held-out rows, and this model has none. Export it from runs "
                "with folds or test rows, while their data is available."
            )

    def compute_intervals(self, values: Array, coverage: float) -> Array:
        """Return the lower and upper limits (2, target_count, row_count) around the predicted `values`."""
        pairs = zip(self.calibrations or (), values, strict=True)
        half_widths = np.array([calibration.compute_half_widths(row, coverage) for calibration, row in pairs])
        return self._apply_bounds(np.array([values - half_widths, values + half_widths]))

    def _apply_bounds(self, values: Array) -> Array:
        return values if self.lower_bounds is None else np.maximum(values, self.lower_bounds[:, None])

    def compute_probabilities(self, outputs: Array) -> Array:
        """Return `outputs` as probabilities (class_count, row_count): clipped, and scaled to sum to 1."""
        return compute_probabilities(outputs) if len(self.classes or ()) > 1 else np.ones_like(outputs)

    def select_classes(self, outputs: Array) -> Array:
        """Return the class index of each row of `outputs`."""
        if self.threshold is not None:
            return (self.compute_probabilities(outputs)[1] > self.threshold).astype(int)
        indices = predict_class_indices(outputs)
        return indices if len(self.classes or ()) > 1 else np.zeros_like(indices)

    def apply_threshold(self, threshold: float | None) -> Self:
        """Return this model with `threshold`, or unchanged for None. Raise `InputError` if it is invalid."""
        if threshold is None:
            return self
        if len(self.classes or ()) != 2:
            task = f"has {len(self.classes)} classes" if self.classes else "is a regression"
            raise InputError(f"A threshold needs a model of two classes, and this one {task}. Omit it.")
        if not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold:g}. Give a probability from 0 to 1.")
        return replace(self, threshold=float(threshold))


def extract_run_scores(runs: dict[str, Array], run_index: int) -> dict[str, Any]:
    """Return the seed and the finite measurements of one run, for `Model.origin`."""
    return {
        name: values[run_index].item()
        for name, values in runs.items()
        if name not in ("status", "fold") and np.isfinite(values[run_index])
    }


def build_model(network: Network, weights: Array, encoding: dict[str, Any], origin: dict[str, Any]) -> Model:
    """Combine `weights` (network.size,) with the `encoding` record of their split. Dead units are removed.

    A target that is never negative in the training rows gets the lower bound 0.
    """
    network, weights, is_live = remove_dead_units(network, weights)
    encoders = list(map(build_encoder, encoding["inputs"]))
    masks = np.split(is_live, np.cumsum([len(encoder.units) for encoder in encoders])[:-1])
    pairs = list(zip(encoders, masks, strict=True))
    targets = list(map(build_encoder, encoding["targets"]))
    is_bounded = [
        isinstance(each, NumericScaler) and each.training_range is not None and each.training_range[0] >= 0
        for each in targets
    ]
    return Model(
        network,
        weights,
        inputs=[encoder.select_units(mask) for encoder, mask in pairs if mask.any()],
        unused_inputs=[encoder.name for encoder, mask in pairs if not mask.any()],
        targets=targets,
        positions=encoding["positions"],
        schema=Schema.from_record(encoding.get("reading")),
        origin=origin,
        lower_bounds=np.where(is_bounded, 0.0, -np.inf) if any(is_bounded) else None,
    )
