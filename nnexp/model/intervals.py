"""Conformal prediction intervals whose width follows the size of the prediction.

The held-out rows are sorted by prediction. Each of several overlapping windows of them gives the conformal
quantile of its absolute errors, and the half-width is interpolated between the windows' centres. This covers
each range of predictions more evenly than one quantile of errors that a fitted scale has normalised.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from nnexp.errors import InputError, format_count
from nnexp.network import Array

MAX_ERROR_COUNT = 2000  # bounds the size of a model file
QUANTILE_COUNT = 51
WINDOW_COUNT = 21
MIN_WINDOW_SIZE = 19


@dataclass(frozen=True)
class Calibration:
    """The held-out rows of one target. It holds no row's target value."""

    prediction_quantiles: list[float]  # at equal steps from 0 to 1
    errors: list[float]  # absolute, in increasing order of the prediction

    def compute_half_widths(self, predictions: Array, coverage: float) -> Array:
        """Return the half-width of the interval around each of `predictions`."""
        errors = np.array(self.errors)
        # The conformal quantile of this many rows is their second largest error.
        min_size = max(MIN_WINDOW_SIZE, ceil(round(2 / (1 - coverage), 6)) - 1)
        if len(errors) < min_size:
            remedy = "Lower the coverage" + (", or train with folds." if min_size <= MAX_ERROR_COUNT else ".")
            raise InputError(
                f"An interval of coverage {coverage:g} needs {min_size:,} held-out rows, and this model has "
                f"the errors of {format_count(len(errors), 'row')}. "
                + (remedy if len(errors) >= MIN_WINDOW_SIZE else "Train with folds, or on more rows.")
            )
        # The windows grow more slowly than the row count, so both their noise and their span shrink.
        size = max(min_size, int(1.5 * len(errors) ** 0.6))
        starts = np.linspace(0, len(errors) - size, WINDOW_COUNT).round().astype(int)
        half_widths = np.quantile(
            errors[starts[:, None] + np.arange(size)], coverage, axis=1, method="weibull"
        )
        ranks = np.linspace(0, len(errors) - 1, len(self.prediction_quantiles))
        centers = np.interp(starts + (size - 1) / 2, ranks, self.prediction_quantiles)
        centers, indices, counts = np.unique(centers, return_inverse=True, return_counts=True)
        return np.interp(predictions, centers, np.bincount(indices, half_widths) / counts)


def fit_calibration(predictions: Array, targets: Array) -> Calibration:
    """Return the calibration of held-out `predictions` and their `targets`, both (row_count,)."""
    # The shuffle keeps the order of a sorted file out of tied predictions.
    rows = np.random.default_rng(0).permutation(len(predictions))
    rows = rows[predictions[rows].argsort(kind="stable")]
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_ERROR_COUNT)).round().astype(int)]
    return Calibration(
        np.quantile(predictions, np.linspace(0, 1, QUANTILE_COUNT)).tolist(),
        [float(f"{error:.3g}") for error in np.abs(targets - predictions)[rows]],
    )
