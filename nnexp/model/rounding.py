"""Rounds a model's constants, and draws the rows on which the effect of that is measured."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnexp.data.encoding import ColumnEncoder, NumericScaler
from nnexp.data.input_transform import AsinhTransform
from nnexp.model.model import Model
from nnexp.network import Array

PROBE_ROW_COUNT = 1024


def round_model(model: Model, round_values: Callable[[Array], Array]) -> Model:
    """Return `model` with `round_values` applied to its weights and to the constants of its inputs."""

    def round_encoder(encoder: ColumnEncoder) -> ColumnEncoder:
        if not isinstance(encoder, NumericScaler):
            return encoder
        fill, offset, scale = round_values(np.array([encoder.fill, encoder.offset, encoder.scale]))
        if transform := encoder.transform:
            transform = AsinhTransform(*round_values(np.array([transform.center, transform.width])))
        return replace(encoder, fill=fill, offset=offset, scale=scale, transform=transform)

    return replace(model, weights=round_values(model.weights), inputs=list(map(round_encoder, model.inputs)))


def draw_probe_rows(model: Model) -> Array:
    """Return raw values (len(model.inputs), PROBE_ROW_COUNT) in the training ranges, alike in every call."""
    generator = np.random.default_rng(0)
    raw = np.array([_draw_values(encoder, generator) for encoder in model.inputs], float)
    return raw.reshape(len(model.inputs), PROBE_ROW_COUNT)


def _draw_values(encoder: ColumnEncoder, generator: np.random.Generator) -> Array:
    if not isinstance(encoder, NumericScaler):
        return generator.integers(len(encoder.levels), size=PROBE_ROW_COUNT)
    # Format 1 stores no range.
    bounds = np.array(encoder.training_range or encoder.fill + encoder.scale * np.array([-2, 2]))
    transform = encoder.transform
    low, high = transform.apply(bounds) if transform else bounds
    values = generator.uniform(low, high, PROBE_ROW_COUNT)
    values = transform.invert(values) if transform else values
    values[:2] = bounds
    return values
