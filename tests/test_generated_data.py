"""The generated data sets, against their defining formulas."""

import numpy as np
import pytest

from nnexp.data.loading import load_named


def load_columns(name):
    dataset = load_named(name)
    return np.array([column.values for column in dataset.inputs]), dataset.targets[0].values, dataset


def test_spirals_have_the_classic_training_points_and_distinct_test_points():
    points, labels, dataset = load_columns("spirals")
    train, _, test = dataset.get_row_indices(0, 0.2)
    assert (len(train), len(test), labels[train].sum()) == (194, 192, 97)
    # The first point, a quarter turn later, and the innermost one.
    assert pytest.approx(np.array([[0, 6.5], [6, 0], [0, 0.5]])) == points[:, train[[0, 8, 96]]].T
    assert points[:, labels == 0] == pytest.approx(-points[:, labels == 1])
    assert np.unique(points, axis=1).shape == points.shape


def test_sine_and_friedman1_are_their_formulas_with_the_stated_noise():
    (x,), y, _ = load_columns("sine")
    assert np.sqrt(np.mean((y - np.sin(2 * np.pi * x)) ** 2)) == pytest.approx(0.1, rel=0.1)
    (a, b, c, d, e, *irrelevant), y, _ = load_columns("friedman1")
    residuals = y - (10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)
    assert len(irrelevant) == 5 and np.sqrt(np.mean(residuals**2)) == pytest.approx(1, rel=0.1)
