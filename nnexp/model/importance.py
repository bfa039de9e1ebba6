"""Permutation importance of a model's input columns."""

from dataclasses import replace

import numpy as np

from nnexp.data.dataset import Dataset
from nnexp.data.encoding import get_raw_values
from nnexp.model.model import Model
from nnexp.network import Array

SAMPLE_ROW_COUNT = 1024


def add_importances(model: Model, dataset: Dataset, training_rows: Array) -> Model:
    """Return `model` with the importance of each input column, measured on `training_rows` of `dataset`.

    A column's importance is the root-mean-square change of the outputs when its values are exchanged
    between random rows. The importances are normalised to sum to 1.
    """
    if not model.inputs:
        return replace(model, importances={})
    generator = np.random.default_rng(0)
    # Small tables are repeated, so that each row is paired with several others.
    rows, replacement_rows = (
        generator.permutation(np.resize(generator.permutation(training_rows), SAMPLE_ROW_COUNT))
        for _ in range(2)
    )
    columns = {column.name: column for column in dataset.inputs}
    values = [get_raw_values(encoder, columns[encoder.name]) for encoder in model.inputs]
    raw = np.array([column[rows] for column in values], float)
    outputs = model.compute_outputs(raw)
    changes = np.empty(len(values))
    for index, column in enumerate(values):
        raw[index] = column[replacement_rows]
        changes[index] = np.linalg.norm(model.compute_outputs(raw) - outputs)
        raw[index] = column[rows]
    fractions = changes / (changes.sum() or 1.0)
    ranking = np.argsort(-fractions, kind="stable")
    return replace(
        model, importances={model.inputs[index].name: float(fractions[index]) for index in ranking}
    )
