"""How a model's outputs depend on each input column: its permutation importance, and its mean effect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnexp.data.dataset import Dataset
from nnexp.data.encoding import ColumnEncoder, OneHotEncoder
from nnexp.data.schema import ColumnType
from nnexp.model.input_reading import get_dataset_values
from nnexp.model.model import Model
from nnexp.network import Array

SAMPLE_ROW_COUNT = 1024
EFFECT_ROW_COUNT = 256
MAX_EFFECT_COUNT = 48
MAX_LEVEL_COUNT = 12
QUANTILES = np.linspace(0.02, 0.98, 25)


@dataclass(frozen=True)
class PartialDependence:
    """The partial dependence on one column: the mean prediction if all rows had each of its values."""

    name: str
    kind: ColumnType
    points: list[float] | list[str]  # numbers, or the most frequent levels
    means: Array  # (class_count or target_count, point_count)


def add_importances(model: Model, dataset: Dataset, training_rows: Array) -> Model:
    """Return `model` with the importance of each input column, measured on `training_rows` of `dataset`.

    A column's importance is the root-mean-square change of the outputs when its values are exchanged
    between random rows. The importances are normalised to sum to 1.
    """
    generator = np.random.default_rng(0)
    # Small tables are repeated, so that each row is paired with several others.
    samples = (np.resize(generator.permutation(training_rows), SAMPLE_ROW_COUNT) for _ in range(2))
    raw, replacements = (get_dataset_values(model, dataset, generator.permutation(rows)) for rows in samples)
    changes = _measure_changes(model, raw, replacements)
    total = sum(changes.values()) or 1.0
    ranking = sorted(changes, key=lambda name: -changes[name])
    return replace(model, importances={name: changes[name] / total for name in ranking})


def _measure_changes(model: Model, raw: Array, replacements: Array) -> dict[str, float]:
    """Return for each column the norm of the outputs' change when it takes its values from `replacements`."""
    outputs, modified, changes = model.compute_outputs(raw), raw.copy(), {}
    for index, encoder in enumerate(model.inputs):
        modified[index] = replacements[index]
        changes[encoder.name] = float(np.linalg.norm(model.compute_outputs(modified) - outputs))
        modified[index] = raw[index]
    return changes


def compute_effects(parts: Sequence[tuple[Model, Array]], names: list[str]) -> list[PartialDependence]:
    """Return the effects of the most important columns on the classes or targets `names`, in that order.

    `parts` are models, each with the raw values of its rows. Their effects are averaged.
    """
    generator, sample_size = np.random.default_rng(0), max(16, EFFECT_ROW_COUNT // len(parts))
    samples = [(model, raw[:, generator.permutation(raw.shape[1])[:sample_size]]) for model, raw in parts]
    changes: Counter[str] = Counter()
    for model, raw in samples:
        changes.update(_measure_changes(model, raw, np.roll(raw, 1, axis=1)))
    columns = {
        encoder.name: (model, encoder, values)
        for model, raw in parts
        for encoder, values in zip(model.inputs, raw, strict=True)
    }
    effects = []
    for name, _ in changes.most_common(MAX_EFFECT_COUNT):
        kind, points = _select_points(*columns[name])
        means = np.mean([_compute_means(model, raw, name, points, names) for model, raw in samples], axis=0)
        effects.append(PartialDependence(name, kind, points, means))
    return effects


def _select_points(
    model: Model, encoder: ColumnEncoder, values: Array
) -> tuple[ColumnType, list[float] | list[str]]:
    if isinstance(encoder, OneHotEncoder):
        counts = np.array([np.count_nonzero(values == index) for index in range(len(encoder.levels))])
        indices = np.argsort(-counts, kind="stable")[:MAX_LEVEL_COUNT]
        return "category", [encoder.levels[index] for index in sorted(indices)]
    present = values[~np.isnan(values)]
    points = np.quantile(present if len(present) else [encoder.fill], QUANTILES, method="nearest")
    if np.ptp(points) == 0 and len(others := present[present != points[0]]):  # a rare flag
        points = np.append(points, np.quantile(others, 0.5, method="nearest"))
    return "date" if model.is_date(encoder) else "number", np.unique(points).tolist()


def _compute_means(
    model: Model, raw: Array, column: str, points: Sequence[float | str], names: list[str]
) -> Array:
    """Return the mean predictions (len(names), len(points)) for `raw` with each of `points` in `column`."""
    grid = np.tile(raw, len(points))
    for encoder, values in zip(model.inputs, grid, strict=True):
        if encoder.name == column:
            if isinstance(encoder, OneHotEncoder):
                indices = {level: index for index, level in enumerate(encoder.levels)}
                points = [indices.get(str(point), -1) for point in points]
            values[:] = np.repeat(points, raw.shape[1])
    predictions = np.zeros((len(names), grid.shape[1]))  # the training rows of a fold can lack a class
    predictions[list(map(names.index, model.output_names))] = model.predict_numbers(grid)
    return predictions.reshape(len(names), len(points), -1).mean(axis=2)
