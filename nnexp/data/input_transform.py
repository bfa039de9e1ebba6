"""Selects an asinh transform for the skewed numeric inputs, from training rows only.

The shape of each transform maximises the Gaussian likelihood of its column. The targets decide only whether
it is applied, so it holds two constants and almost no information about them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnexp.network import Array

WIDTHS = (0.03, 0.1, 0.3, 1.0, 3.0)  # in standard deviations of the column
MIN_DISTINCT_VALUE_COUNT = 7
MAX_TIED_FRACTION = 0.02  # of values at the centre; past it the likelihood rewards the narrowest width
MIN_LIKELIHOOD_GAIN = 2.0  # nats of the column's likelihood, for the transform's two constants
MIN_REGRESSION_GAIN = 0.5  # nats of the targets' likelihood under ridge regression
MAX_SAMPLE_ROW_COUNT = 5000
MAX_REGRESSOR_COUNT = 200  # the inputs most correlated with the targets; the others are not transformed


@dataclass(frozen=True)
class AsinhTransform:
    """x ↦ asinh((x − center) / width): linear within `width` of `center`, and logarithmic beyond."""

    center: float
    width: float

    def apply(self, values: Array) -> Array:
        return np.arcsinh((values - self.center) / self.width)

    def invert(self, values: Array) -> Array:
        return np.sinh(values) * self.width + self.center


def select_transforms(
    raw_columns: Mapping[int, Array], inputs: Array, targets: Array
) -> dict[int, AsinhTransform]:
    """Return the transforms that improve a ridge regression of `targets` on `inputs`, by input index.

    `inputs` (input_count, row_count) and `targets` (output_count, row_count) are the training rows, encoded
    without transforms. `raw_columns` maps the input index of each numeric column to its values in those
    rows, with NaN where one is missing.
    """
    row_count = inputs.shape[1]
    sample = np.sort(np.random.default_rng(0).permutation(row_count)[:MAX_SAMPLE_ROW_COUNT])
    inputs, targets = _standardize(inputs[:, sample]), targets[:, sample]
    targets = targets - targets.mean(axis=1, keepdims=True)
    regressors = np.argsort(-((inputs @ targets.T) ** 2).sum(axis=1), kind="stable")[:MAX_REGRESSOR_COUNT]
    regressors.sort()
    transforms = {
        index: transform
        for index in regressors.tolist()
        if index in raw_columns and (transform := fit_transform(raw_columns[index][sample]))
    }
    if not transforms or not targets.any():
        return {}
    transformed = np.array([transforms[index].apply(raw_columns[index][sample]) for index in transforms])
    transformed = np.where(np.isnan(transformed), np.nanmean(transformed, axis=1, keepdims=True), transformed)
    positions = np.searchsorted(regressors, list(transforms))
    is_selected = _select_replacements(inputs[regressors], _standardize(transformed), positions, targets)
    return {index: transforms[index] for index, keep in zip(transforms, is_selected, strict=True) if keep}


def fit_transform(values: Array) -> AsinhTransform | None:
    """Return the transform under which `values` are most likely Gaussian, or None for the identity."""
    values = values[~np.isnan(values)]
    if len(np.unique(values)) < MIN_DISTINCT_VALUE_COUNT or not 0 < (deviation := values.std()) < np.inf:
        return None
    best_transform, best_likelihood = None, MIN_LIKELIHOOD_GAIN / len(values)  # per row, over the identity's
    for center in (values.min(), np.median(values), values.max()):
        distances = (values - center) / deviation
        for width in WIDTHS[int((distances == 0).mean() > MAX_TIED_FRACTION) :]:
            log_jacobian = -0.5 * np.log(distances**2 + width**2).mean()
            likelihood = log_jacobian - np.log(np.arcsinh(distances / width).std())
            if likelihood > best_likelihood:
                best_transform = AsinhTransform(float(center), float(width * deviation))
                best_likelihood = likelihood
    return best_transform


def _standardize(inputs: Array) -> Array:
    deviations = inputs.std(axis=1, keepdims=True)
    return (inputs - inputs.mean(axis=1, keepdims=True)) / np.where(deviations > 0, deviations, 1.0)


def _select_replacements(inputs: Array, replacements: Array, positions: Array, targets: Array) -> Array:
    """Return a mask of the `replacements` that lower the ridge error in place of `inputs[positions]`.

    Correlated columns gain only when they are replaced together, so the coordinate search starts both from
    none and from all.
    """
    regressors = np.concatenate([inputs, replacements])
    gram, moments = regressors @ regressors.T + np.eye(len(regressors)), regressors @ targets.T
    total_square = (targets**2).sum()

    def compute_cost(mask: Array) -> float:
        indices = np.arange(len(inputs))
        indices[positions[mask]] = len(inputs) + np.flatnonzero(mask)
        coefficients = np.linalg.solve(gram[np.ix_(indices, indices)], moments[indices])
        residual_square = total_square - (moments[indices] * coefficients).sum()
        return 0.5 * targets.shape[1] * np.log(residual_square) + MIN_REGRESSION_GAIN * mask.sum()

    results = []
    for initial_value in (False, True):
        mask = np.full(len(positions), initial_value)
        cost = compute_cost(mask)
        for index in 2 * list(range(len(mask))):
            trial_mask = mask ^ (np.arange(len(mask)) == index)
            if (trial_cost := compute_cost(trial_mask)) < cost:
                mask, cost = trial_mask, trial_cost
        results.append((cost, mask))
    return min(results, key=lambda result: result[0])[1]
