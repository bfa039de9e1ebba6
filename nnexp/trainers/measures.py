"""The error measures and the validation loss. `kernels.measures` compiles the elementwise terms."""

from typing import Any, Literal, NamedTuple

import numpy as np

from nnexp.data.problem import Problem
from nnexp.network import Array

type Values = Any  # an array or a SIMD vector

ErrorMeasure = Literal["half_sse", "sse", "mse", "sum_abs", "max_abs"]

SQUARES, ABSOLUTES, LARGEST = range(3)  # reductions of the residuals


class Measures(NamedTuple):
    reduction_kind: int
    error_factor: float
    target_scales: Array  # (output_count,); residuals times these are in the target's units
    validation_factor: float  # 1 / the number of validation targets
    output_range: tuple[float, float]  # to which the validation loss clips the outputs


def build_measures(error_measure: ErrorMeasure, problem: Problem) -> Measures:
    targets, validation = problem.train.targets, problem.validation
    reduction_kind, error_factor = {
        "half_sse": (SQUARES, 0.5),
        "sse": (SQUARES, 1.0),
        "mse": (SQUARES, 1 / targets.size),
        "sum_abs": (ABSOLUTES, 1.0),
        "max_abs": (LARGEST, 1.0),
    }[error_measure]
    return Measures(
        reduction_kind,
        error_factor,
        np.ones(len(targets)) if problem.target_scales is None else np.array(problem.target_scales, float),
        0.0 if validation is None else 1 / validation.targets.size,
        get_output_range(problem.shape.regression),
    )


def get_output_range(regression: bool) -> tuple[float, float]:
    return (-np.inf, np.inf) if regression else (0.0, 1.0)


def add_error_term(reduction_kind: int, residual: Values, total: Values) -> Values:
    if reduction_kind == SQUARES:
        return residual * residual + total
    return np.maximum(abs(residual), total) if reduction_kind == LARGEST else abs(residual) + total


def compute_validation_residual(output: Values, target: Values, lower: Values, upper: Values) -> Values:
    """The validation loss is the mean square of this, whatever is minimised: the Brier score for classes."""
    output = np.where(lower > output, lower, output)
    return np.where(upper < output, upper, output) - target


def add_error(measures: Measures, residual: Array, total: Array) -> Array:
    """Add `residual` (run_count, output_count, row_count) to `total`, which lacks `error_factor`."""
    kind, scaled = measures.reduction_kind, residual * measures.target_scales[:, None]
    terms = add_error_term(kind, scaled, 0.0)
    return np.maximum(total, terms.max(axis=(1, 2))) if kind == LARGEST else total + sum_per_run(terms)


def measure_validation_loss(outputs: Array, targets: Array, output_range: tuple[float, float]) -> Array:
    """Return the loss (run_count,) of `outputs` (run_count, output_count, row_count)."""
    return sum_per_run(compute_validation_residual(outputs, targets, *output_range) ** 2) / targets.size


def sum_per_run(values: Array) -> Array:
    # One contiguous row for each run: NumPy then adds in the same order however many runs there are.
    return values.reshape(len(values), -1).sum(axis=1)
