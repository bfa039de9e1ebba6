"""How a model's outputs depend on each input column: its permutation importance, and its mean effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnexp.data.dataset import Dataset
from nnexp.data.encoding import OneHotEncoder
from nnexp.model.input_reading import get_dataset_values
from nnexp.model.model import Model
from nnexp.network import Array

SAMPLE_ROW_COUNT = 1024
EFFECT_ROW_COUNT = 256
MAX_EFFECT_POINT_COUNT = 25


@dataclass(frozen=True)
class Effect:
    """The partial dependence on one column: the mean prediction if all rows had each of its values."""

    name: str
    points: list[float] | list[str]  # numbers, or the most frequent levels
    means: Array  # (class_count or target_count, point_count)
    is_date: bool


def add_importances(model: Model, dataset: Dataset, training_rows: Array) -> Model:
    """Return `model` with the importance of each input column, measured on `training_rows` of `dataset`.

    A column's importance is the root-mean-square change of the outputs when its values are exchanged
    between random rows. The importances are normalised to sum to 1.
    """
    generator = np.random.default_rng(0)
    # Small tables are repeated, so that each row is paired with several others.
    raw, replacements = (
        get_dataset_values(
            model,
            dataset,
            generator.permutation(np.resize(generator.permutation(training_rows), SAMPLE_ROW_COUNT)),
        )
        for _ in range(2)
    )
    outputs = model.compute_outputs(raw)
    changes = np.empty(len(raw))
    for index, replacement in enumerate(replacements):
        original, raw[index] = raw[index].copy(), replacement
        changes[index] = np.linalg.norm(model.compute_outputs(raw) - outputs)
        raw[index] = original
    fractions = changes / (changes.sum() or 1.0)
    ranking = np.argsort(-fractions, kind="stable")
    return replace(
        model, importances={model.inputs[index].name: float(fractions[index]) for index in ranking}
    )


def compute_effects(parts: Sequence[tuple[Model, Array]], names: list[str]) -> list[Effect]:
    """Return the effect of each used column on the classes or targets `names`, the largest first.

    `parts` are models, each with the raw values of its rows. Their effects are averaged.
    """
    generator, sample_size = np.random.default_rng(0), max(16, EFFECT_ROW_COUNT // len(parts))
    samples = [(model, raw[:, generator.permutation(raw.shape[1])[:sample_size]]) for model, raw in parts]
    effects = {}
    for model, raw in parts:
        for encoder, values in zip(model.inputs, raw, strict=True):
            if encoder.name in effects:
                continue
            points: list[float] | list[str]
            if isinstance(encoder, OneHotEncoder):
                counts = np.bincount(values[values >= 0].astype(int), minlength=len(encoder.levels))
                frequent = np.argsort(-counts[: len(encoder.levels)], kind="stable")[:MAX_EFFECT_POINT_COUNT]
                points = [encoder.levels[index] for index in sorted(frequent)]
            else:
                present = np.append(values[~np.isnan(values)], encoder.training_range or encoder.fill)
                quantiles = np.linspace(0.02, 0.98, MAX_EFFECT_POINT_COUNT)
                points = np.unique(np.quantile(present, quantiles, method="nearest")).tolist()
            means = np.mean(
                [_compute_means(*sample, encoder.name, points, names) for sample in samples], axis=0
            )
            schema = model.schema.columns.get(encoder.name)
            effects[encoder.name] = Effect(
                encoder.name, points, means, bool(schema and schema.type == "date")
            )
    return sorted(effects.values(), key=lambda effect: -np.ptp(effect.means, axis=1).sum())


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
    if model.classes is None:
        predictions = model.predict_values(grid)
    else:
        predictions = np.zeros((len(names), grid.shape[1]))
        predictions[list(map(names.index, model.classes))] = model.compute_probabilities(
            model.compute_outputs(grid)
        )
    return predictions.reshape(len(names), len(points), -1).mean(axis=2)
