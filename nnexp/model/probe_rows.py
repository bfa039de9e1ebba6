"""Random rows within a model's training ranges, on which the effect of rounding is measured."""

import numpy as np

from nnexp.data.encoding import ColumnEncoder, NumericScaler
from nnexp.model.model import Model
from nnexp.network import Array

PROBE_ROW_COUNT = 1024


def draw_probe_rows(model: Model) -> Array:
    """Return raw values (len(model.inputs), PROBE_ROW_COUNT). They are the same in every call."""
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
